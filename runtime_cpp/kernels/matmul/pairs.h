// Products of values that fit bf16, two terms in each lane, for AVX-512's bf16 dot product.
// The sums stay in f32, and take their terms in the usual order.
#pragma once

#include "kernels/matmul/matmul.h"

namespace meshc {

// It pays where it issues as often as an FMA does, as on AMD's processors, which alone have SSE4A.
#if defined(__AVX512BF16__) && defined(__SSE4A__)
inline constexpr bool kHasDotProduct = true;
#else
inline constexpr bool kHasDotProduct = false;
#endif

// Each puts neighbours along the depth into one word, and leaves out the padding. The pairs take
// the room of a tile of floats.
void pair_left_tile(const float* values, Extent extent, float* pairs);
void pair_right_tile(const float* values, Extent extent, float* pairs);

/// Works as `multiply` does, on tiles of pairs.
void multiply_pairs(const TileProduct<float>& product, Prefetcher& prefetcher);

}  // namespace meshc
