// A tile of queries while keys and values stream past it, in the two ways that the host keeps one.
// The modelled core, and so every counter, is the same for both.
#pragma once

#include <optional>

#include "kernels/attention/few_queries.h"
#include "ops/attention/attention_units.h"

namespace meshc {

/// What the query tiles of one core share.
struct TileContext {
  Core& core;
  Int size;
  float scale;
  float soft_cap;
  MathFidelity fidelity;
  const std::optional<AttentionUnits>& units;

  Panel keys;
  Panel values;

  /// A step's scores, in `step_tiles` tiles, and the weights that they become.
  Int step_tiles;
  float* scores;
  TermTiles weights;

  /// Fetches the next step's keys and values, which a few queries would mostly wait for.
  Prefetcher prefetcher = {};
};

/// Keeps its queries transposed, with a SIMD lane for each.
class ManyQueries {
 public:
  /// `memory` has two tiles for each tile of a head's columns.
  ManyQueries(TileContext& context, float* memory);

  /// Starts anew. Each query then gets its values, and the keys that it sees, before `seal`.
  void begin(int queries);
  void set(int query, const float* values, Interval visible);
  void seal();

  /// Attends to keys that the panels hold.
  void add(Interval keys);

  /// Gives a query's weighted sums, which are not normalised, and its softmax.
  RunningSoftmax get(int query, float* sums) const;

 private:
  QueryRow* scores_of(Int key) const;
  void score(Interval keys);
  void hide(Interval keys);
  void add_values(Interval keys, QueryRow* sums);
  void add_values_query_by_query(Interval keys);

  TileContext& context_;
  QueryRow* queries_;
  QueryRow* sums_;
  TermTiles terms_;
  Strip* strips_;
  OnlineSoftmax softmax_{0};
  Interval visible_[kTileSide];
  int count_ = 0;

  /// The key of the first row of scores.
  Int origin_ = 0;

  /// Two copies of the sums, made when first needed.
  QueryRow* spare_ = nullptr;
};

/// The same for fewer queries than would fill the lanes. It keeps them as rows.
class FewQueries {
 public:
  static constexpr int kMost = 12;

  FewQueries(TileContext& context, float* memory);

  void begin(int queries);
  void set(int query, const float* values, Interval visible);
  void seal();
  void add(Interval keys);
  RunningSoftmax get(int query, float* sums) const;

 private:
  /// Calls `visit(query, first, end)` with the rows of a tile of keys that each query sees.
  template <class Visit>
  void for_each_query(Interval tile, Visit visit) const;

  void score(Interval keys, Int origin);
  void weigh(Interval keys, Int origin);
  void add_values(Interval keys, Int origin);

  TileContext& context_;

  /// The distances between the rows of two queries, and between their scores.
  Int stride_;
  Int score_stride_;

  float* queries_;
  float* sums_;
  TermTiles terms_;
  const float** key_tiles_;
  RunningSoftmax softmax_[kMost];
  Interval visible_[kMost];
  int count_ = 0;
};

}  // namespace meshc
