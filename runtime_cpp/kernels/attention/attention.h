// The arithmetic of attention on one tile row of queries.
//
// Queries, scores and sums are kept transposed, as `QueryRow`s with a lane for each query. The
// softmax then needs no step across lanes, and keys and values are read in place, one value at a
// time, wherever their head starts.
#pragma once

#include <span>

#include "base/tile.h"
#include "meshc/enums.h"

namespace meshc {

/// One value for each query of a tile. Thirty-two of these take the room of a tile.
using QueryRow = float[kTileSide];

/// Part of a sum: `depth` values within one face of keys or values, each times a row of `rows`.
struct Strip {
  const float* values;
  const QueryRow* rows;
  int depth;
};

/// result = factor * sum + carry * result, for up to 16 rows.
struct StripProduct {
  std::span<const Strip> strips;

  /// Where the first row's values stand, relative to each strip's.
  int offset;
  int rows;
  int queries;
  float factor;

  /// Each query's factor for the old result. If this is null, the result is not read.
  const float* carry;
  QueryRow* result;
};

/// Multiplies by keys. Strips run along the rows of a face, and each of those gives a row of the
/// result.
void multiply_keys(const StripProduct& product);

/// Multiplies by values. Strips run down the columns of a face, and each of those gives a row of
/// the result.
void multiply_values(const StripProduct& product);

/// Makes a row of each of some columns of a tile.
void columns_to_rows(const float* tile, int first_column, Extent extent, QueryRow* rows);

/// Makes a column of a tile of each row.
void rows_to_columns(const QueryRow* rows, int first_column, Extent extent, float* tile);

/// The largest magnitude in some columns of a tile. NaN counts as infinite.
float largest_magnitude(const float* tile, int first_column, Extent extent);

bool is_zero(const float* tile, Extent extent);

/// The softmax of each query over the keys so far.
class OnlineSoftmax {
 public:
  explicit OnlineSoftmax(int queries);

  /// Takes note of the largest among the next scores.
  void raise_peaks(const QueryRow* scores, int keys);

  /// What the sums of earlier keys must be multiplied by, since the peaks have risen.
  const float* carry() const { return carry_; }

  float peak(int query) const { return peaks_[query]; }

  /// The sum of a query's weights so far.
  float total(int query) const { return totals_[query]; }

  /// Whether each of these scores is so far below its peak that its weight is exactly zero.
  bool is_negligible(const QueryRow* scores, int keys) const;

  /// Turns scores into weights, which are not normalised. A NaN goes into the total alone.
  void exponentiate(QueryRow* scores, int keys);

  /// Divides weighted sums by the total of their weights. A guard makes those weights zero, which
  /// still gives NaN with a value that is not finite.
  void normalise(QueryRow* sums, int rows, NanGuard guard) const;

 private:
  QueryRow peaks_;
  QueryRow totals_;
  QueryRow carry_;
  int queries_;
};

}  // namespace meshc
