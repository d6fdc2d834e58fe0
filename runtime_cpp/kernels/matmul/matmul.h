// The product of a row of tiles and a column of tiles.
#pragma once

#include "base/tile.h"
#include "kernels/matmul/clamp.h"
#include "kernels/matmul/live_terms.h"
#include "kernels/matmul/prefetcher.h"
#include "kernels/operand.h"

namespace meshc {

/// result = clamp(start + sum over i of left[i] * right[i]). Padding along the depth is never read.
template <class T>
struct TileProduct {
  const T* const* left;
  const T* const* right;

  /// How many values are summed; the lists hold a tile for every 32 of them.
  int depth;
  Extent extent;

  /// A bias row, earlier partial sums or zero. It may be the result itself.
  TileOperand<T> start;
  T* result;
  Clamp clamp = {};

  /// The nonzero terms of each left tile. If given, the other terms may be left out.
  const LiveTerms* live_terms = nullptr;
};

template <class T>
void multiply(const TileProduct<T>& product, Prefetcher& prefetcher);

/// The same, with the same bits, for right tiles that hold bf16. It widens them in registers.
void multiply_by_bf16(const TileProduct<float>& product, Prefetcher& prefetcher);

/// About how often a product of floats advances its prefetcher.
int prefetch_calls(Extent extent, int depth);

}  // namespace meshc
