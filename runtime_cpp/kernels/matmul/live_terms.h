// The terms of a product that a few neighbouring rows need. After a ReLU, many channels are zero in
// all of them. Leaving such a term out changes no sum, provided that the weights are finite.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "base/tile.h"
#include "kernels/matmul/register_block.h"

namespace meshc {

/// A set of up to 16 terms, in which bit k stands for the k-th.
using Terms = std::uint16_t;

/// The rows of a sparse block. Fewer could skip more terms, but would load more for each product.
inline constexpr int kSparseRows = std::min(8, kSumRegisters / kStripVectors);
inline constexpr int kSparseBlocks = 2 * ((kFaceSide + kSparseRows - 1) / kSparseRows);

/// Narrow vectors lose more by prefetching a block's left rows than by the misses that it prevents.
inline constexpr bool kPrefetchesSparseRows = kStrip == kTileSide;

/// Whether a kernel gains by leaving out the other terms.
constexpr bool are_few(std::int64_t live, std::int64_t all) {
  return live * 100 < all * 92;
}

constexpr Terms first_terms(int count) {
  return static_cast<Terms>((1U << std::clamp(count, 0, kFaceSide)) - 1);
}

/// Calls `visit(block, first row, rows)`. No block crosses from one face to the next.
template <class Visit>
[[gnu::always_inline]] inline void for_each_sparse_block(int rows, Visit visit) {
  int block = 0;
  for (int face = 0; face < rows; face += kFaceSide) {
    for_each_even_part(std::min(rows - face, kFaceSide), kSparseRows,
                       [&](int first, int count) { visit(block++, face + first, count); });
  }
}

template <class Visit>
[[gnu::always_inline]] inline void for_each_term(std::uint64_t terms, Visit visit) {
#pragma GCC unroll 1
  for (std::uint64_t left = terms; left != 0; left &= left - 1) {
    visit(static_cast<std::size_t>(std::countr_zero(left)));
  }
}

/// The nonzero terms of one tile of a left operand, by block of rows and then by face.
struct LiveTerms {
  Terms terms[kSparseBlocks][2];

  /// The terms of all blocks.
  std::uint16_t live;
  std::uint16_t all;
};

inline bool are_few(std::span<const LiveTerms> tiles) {
  std::int64_t live = 0;
  std::int64_t all = 0;
  for (const LiveTerms& tile : tiles) {
    live += tile.live;
    all += tile.all;
  }
  return are_few(live, all);
}

/// A glance at the first rows of a tile without columns of padding. It spares most products that
/// have too few zeros the search for them.
bool looks_sparse(const float* tile, int rows);

LiveTerms find_live_terms(const float* tile, Extent extent);

}  // namespace meshc
