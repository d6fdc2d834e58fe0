// The arithmetic of attention on one query at a time, for when there are too few to fill a vector.
// The lanes run along a head's columns, so keys and values are read in place, a row at a time.
#pragma once

#include <limits>
#include <span>

#include "base/tile.h"
#include "kernels/matmul/prefetcher.h"

namespace meshc {

// The next two advance their prefetcher once for `Prefetcher::kLines` rows of a face that they
// read.

/// Adds the products of a query and some keys to their `scores`. `tiles` is one tile row of keys,
/// `size` columns wide. The scores of its other rows may gain anything.
void add_scores(const float* query, std::span<const float* const> tiles, int size, int first_key,
                int end_key, float* scores, Prefetcher& prefetcher);

/// Adds some rows of a tile of values, each times its weight, to 32 sums.
void add_weighted_rows(const float* weights, const float* tile, int first_key, int end_key,
                       float* sums, Prefetcher& prefetcher);

/// score = cap * tanh(score / cap), for a multiple of 32 scores.
void cap_scores(float* scores, int count, float cap);

/// The softmax of one query over the keys so far.
struct RunningSoftmax {
  /// Turns the scores from `first` to `end` into weights, which are not normalised, and gives the
  /// factor for the sums of earlier keys. It may change the scores up to a multiple of 32 each way.
  float add(float* scores, int first, int end);

  // A finite start gives scores of -inf the weight 0, where -inf less -inf would be NaN.
  float peak = std::numeric_limits<float>::lowest();
  float total = 0;
};

}  // namespace meshc
