#include "ops/attention/attention_core.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "ops/streaming_writer.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

/// One tile row of queries, while a core works on one of its heads.
struct QueryTile {
  Int row;
  Interval queries;

  /// The keys that are multiplied. The band hides all others.
  Interval keys;

  /// The columns of the operand that `transposed` holds, and their largest magnitude if the band
  /// adds to scores.
  Interval held;
  float largest;
  QueryRow* transposed;
  TermTiles terms;

  OnlineSoftmax softmax;
  QueryRow* sums;
  bool has_sums;

  /// Heads that share a tile of the result fill it in turn.
  StreamingWriter<float>::Open output;
};

class Attention {
 public:
  Attention(Core& core, const AttentionPlan& plan, const std::optional<AttentionUnits>& units);

  void run();

 private:
  void attend(std::span<QueryTile> tiles, const HeadPart& part);
  void take_step(std::span<QueryTile> tiles, const HeadPart& part, Interval step);
  void check_hidden(std::span<QueryTile> tiles, const HeadPart& part, Interval step, Interval keys);
  bool has_no_weight(const QueryTile& tile, const HeadPart& part, Interval keys, float bound);
  void score(QueryTile& tile, const HeadPart& part, Interval step, Interval keys);
  void load_queries(QueryTile& tile, Interval columns);
  bool count_keys(QueryTile& tile, Interval keys, Interval columns, const float* carry);
  bool count_values(QueryTile& tile, Interval keys, Interval columns);
  void count_tile_products(Interval keys, Interval columns);
  void multiply_by_keys(QueryTile& tile, Interval keys, Interval columns, const float* carry);
  void add_values(QueryTile& tile, const HeadPart& part, Interval keys);
  bool adds_nothing(const QueryTile& tile, const HeadPart& part, Interval keys, QueryRow* scores);
  void hint_next_queries(const QueryTile& tile, const HeadPart& part) const;
  void finish(QueryTile& tile, const HeadPart& part, Int slot);

  Int matrix_of(AttentionOperand operand) const { return plan_.batches[operand](matrix_); }

  Core& core_;
  const AttentionPlan& plan_;
  const std::optional<AttentionUnits>& units_;
  TileReader<float> queries_;
  Panel keys_;
  Panel values_;
  ScoreMasker masker_;
  StreamingWriter<float> writer_;

  /// How many tiles of a head's columns are multiplied at a time: all, unless L1 is short.
  Int size_tiles_;

  QueryRow* scores_;
  TermTiles weights_;
  QueryTile* tiles_;
  Strip* strips_;
  Interval* weighty_keys_;
  QueryRow ones_;
  Int matrix_ = 0;
};

Attention::Attention(Core& core, const AttentionPlan& plan,
                     const std::optional<AttentionUnits>& units)
    : core_(core),
      plan_(plan),
      units_(units),
      queries_(core, kQuery),
      keys_(core, plan, kKey),
      values_(core, plan, kValue),
      masker_(core, plan),
      writer_(core, plan.streams),
      size_tiles_(std::max<Int>(1, keys_.slots() / plan.schedule.step_depth)),
      scores_(core.scratch<QueryRow>(plan.schedule.step_depth * kTileSide)),
      weights_(core, plan.fidelity, &ProductTerm::left, plan.schedule.step_depth),
      tiles_(core.registers().take<QueryTile>(plan.schedule.step_rows)),
      strips_(core.registers().take<Strip>(2 * weights_.terms() *
                                           std::max(size_tiles_, plan.schedule.step_depth))),
      weighty_keys_(core.registers().take<Interval>(plan.schedule.step_depth)) {
  std::ranges::fill(ones_, 1.0F);

  const Int query_tiles = std::min(size_tiles_, tiles_for(plan.heads.size));
  for (Int i = 0; i < plan.schedule.step_rows; ++i) {
    std::construct_at(
        tiles_ + i,
        QueryTile{.row = 0,
                  .queries = {},
                  .keys = {},
                  .held = {},
                  .largest = 0,
                  .transposed = core.scratch<QueryRow>(query_tiles * kTileSide),
                  .terms = {core, plan.fidelity, &ProductTerm::left, query_tiles},
                  .softmax = OnlineSoftmax(0),
                  .sums = core.scratch<QueryRow>(plan.schedule.step_columns * kTileSide),
                  .has_sums = false,
                  .output = {}});
  }
}

void Attention::run() {
  const Block& block = core_.block();
  const Geometry& result = plan_.result;
  const Interval columns =
      Interval::of_tiles(block.first_column, block.columns) & Interval{0, result.columns};

  for (Int row = block.first_row; row < block.end_row();) {
    const Int count = std::min({plan_.schedule.step_rows, block.end_row() - row,
                                result.matrix_tile_rows - result.within_matrix(row)});
    const std::span tiles(tiles_, count);
    matrix_ = result.matrix_of(row);
    for (QueryTile& tile : tiles) {
      tile.row = row++;
      tile.queries = Interval::of_tiles(result.within_matrix(tile.row)) & Interval{0, result.rows};
      tile.held = {};
    }

    for (Int column = columns.first; column < columns.end;) {
      const HeadPart part = plan_.part_from(column, columns.end);
      attend(tiles, part);
      column = part.result.end;
    }
  }
}

void Attention::attend(std::span<QueryTile> tiles, const HeadPart& part) {
  // Keys that come in parts would be gone by the time that they turn out to matter.
  const bool skips = part.key.tiles().size() <= size_tiles_;
  const Int first_key = plan_.keys_for(tiles.front().queries).first;
  for (QueryTile& tile : tiles) {
    tile.keys =
        skips ? Interval{first_key, plan_.keys_for(tile.queries).end} : Interval{0, plan_.keys};
    tile.has_sums = false;
    tile.softmax = OnlineSoftmax(narrow(tile.queries.size()));
  }

  // Hidden keys come last, when there are peaks to compare them with.
  const Int step_keys = plan_.schedule.step_depth * kTileSide;
  const Int start = first_key - first_key % step_keys;
  for (const Interval keys : {Interval{start, plan_.keys}, Interval{0, start}}) {
    for_each_part(keys, step_keys, [&](Interval step) { take_step(tiles, part, step); });
  }

  for (Int slot = 0; slot < std::ssize(tiles); ++slot) {
    finish(tiles[slot], part, slot);
  }
}

void Attention::take_step(std::span<QueryTile> tiles, const HeadPart& part, Interval step) {
  values_.load(matrix_of(kValue), step, part.value);
  for (QueryTile& tile : tiles) {
    if (const Interval keys = step & tile.keys; keys.size() > 0) {
      score(tile, part, step, keys);
      if (keys.end == tile.keys.end) {
        hint_next_queries(tile, part);
      }
      add_values(tile, part, keys);
    }
  }

  // The first queries have the fewest keys.
  for_each_part(step, kTileSide, [&](Interval keys) {
    if ((keys & tiles.front().keys) != keys) {
      check_hidden(tiles, part, step, keys);
    }
  });
}

/// A tile of keys that the band hides still counts if a value is not finite, or if a score can
/// undo the mask. Only then is it multiplied. The counters leave that out, to depend on no data.
void Attention::check_hidden(std::span<QueryTile> tiles, const HeadPart& part, Interval step,
                             Interval keys) {
  const bool adds = plan_.band->adds;
  keys_.load(matrix_of(kKey), step, part.key);
  core_.count_vector_passes(part.value.tiles().size() + (adds ? part.key.tiles().size() : 0));

  const bool has_data = core_.has_data();
  const bool is_finite = !has_data || std::isfinite(values_.largest_magnitude(keys, part.value));
  const float largest_key = has_data && adds ? keys_.largest_magnitude(keys, part.key) : 0;

  for (QueryTile& tile : tiles) {
    if ((keys & tile.keys) == keys) {
      continue;
    }
    load_queries(tile, part.query);
    core_.count_vector_passes(masker_.reads_masks() ? plan_.adjust.steps() + 1 : 0);
    const CoreWork counted = core_.work();

    // Doubling covers all rounding.
    const float sum = tile.largest * largest_key * static_cast<float>(2 * plan_.heads.size);
    const float bound = sum * std::abs(plan_.scale);
    if (!has_no_weight(tile, part, keys, bound) || !is_finite) {
      score(tile, part, step, keys);
      add_values(tile, part, keys);
    }
    core_.work() = counted;
  }
}

/// Whether hidden keys get the weight zero, given a bound on their scores before any mask.
bool Attention::has_no_weight(const QueryTile& tile, const HeadPart& part, Interval keys,
                              float bound) {
  // Without masks, one key stands for all.
  const Interval tried = masker_.reads_masks() ? keys : Interval{keys.first, keys.first + 1};
  if (!core_.has_data()) {
    masker_.apply({matrix_, part.head, tile.queries, tried}, nullptr);
    return true;
  }
  std::fill_n(*scores_, tried.size() * kTileSide, bound);
  masker_.apply({matrix_, part.head, tile.queries, tried}, scores_);
  return std::isfinite(bound) && tile.softmax.is_negligible(scores_, narrow(tried.size()));
}

/// Leaves a row for each of `keys` in `scores_`.
void Attention::score(QueryTile& tile, const HeadPart& part, Interval step, Interval keys) {
  for (Int first = part.key.first; first < part.key.end;) {
    const Interval columns = part.key & Interval::of_tiles(first / kTileSide, size_tiles_) &
                             Interval{first, part.key.end};
    const Int shift = part.query.first - part.key.first;
    load_queries(tile, {columns.first + shift, columns.end + shift});
    keys_.load(matrix_of(kKey), step, columns);

    const float* carry = first == part.key.first ? nullptr : ones_;
    if (!count_keys(tile, keys, columns, carry) && core_.has_data()) {
      multiply_by_keys(tile, keys, columns, carry);
    }
    first = columns.end;
  }

  for_each_part(keys, kTileSide, [&](Interval some) {
    QueryRow* scores = core_.has_data() ? scores_ + (some.first - keys.first) : nullptr;
    masker_.apply({matrix_, part.head, tile.queries, some}, scores);
  });
}

void Attention::load_queries(QueryTile& tile, Interval columns) {
  if (tile.held == columns) {
    return;
  }
  tile.held = columns;
  tile.largest = 0;

  const Int row =
      matrix_of(kQuery) * queries_.geometry().matrix_tile_rows + tile.queries.first / kTileSide;
  for_each_part(columns, kTileSide, [&](Interval some) {
    const float* values = queries_.read({row, some.first / kTileSide});
    if (!core_.has_data()) {
      return;
    }
    const int first = narrow(some.first % kTileSide);
    const Extent extent{narrow(tile.queries.size()), narrow(some.size())};
    columns_to_rows(values, first, extent, tile.transposed + (some.first - columns.first));
    if (plan_.band && plan_.band->adds) {
      tile.largest = std::max(tile.largest, largest_magnitude(values, first, extent));
    }
  });

  for (Int slot = 0; slot < tiles_for(columns.size()) && core_.has_data(); ++slot) {
    tile.terms.set(slot, tile.transposed[slot * kTileSide]);
  }
}

/// Counts the product with keys. Returns true if an intrinsic's lanes have computed it as well.
bool Attention::count_keys(QueryTile& tile, Interval keys, Interval columns, const float* carry) {
  if (!units_) {
    count_tile_products(keys, columns);
    return false;
  }
  return units_->multiply_keys(
      core_, {tile.transposed, narrow(tile.queries.size()), keys_, keys, columns, carry, scores_},
      plan_.scale);
}

/// Counts the product with values. Returns true if an intrinsic's lanes have computed it as well.
bool Attention::count_values(QueryTile& tile, Interval keys, Interval columns) {
  if (!units_) {
    count_tile_products(keys, columns);
    return false;
  }
  const float* carry = tile.has_sums ? tile.softmax.carry() : nullptr;
  return units_->multiply_values(
      core_, {scores_, narrow(tile.queries.size()), values_, keys, columns, carry, tile.sums});
}

void Attention::count_tile_products(Interval keys, Interval columns) {
  core_.count_products(keys.tiles().size() * tiles_for(columns.size()),
                       fidelity_phases(plan_.fidelity));
}

void Attention::multiply_by_keys(QueryTile& tile, Interval keys, Interval columns,
                                 const float* carry) {
  for_each_part(keys, kTileSide, [&](Interval some) {
    Strip* end = strips_;
    for (Int term = 0; term < tile.terms.terms(); ++term) {
      for_each_part(columns, kFaceSide, [&](Interval piece) {
        *end++ = {keys_.tile(term, some.first, piece.first) +
                      tile_offset(0, narrow(piece.first % kTileSide)),
                  tile.terms.rows(term, 0) + (piece.first - columns.first), narrow(piece.size())};
      });
    }

    for_each_part(some, kFaceSide, [&](Interval face) {
      multiply_keys({{strips_, end},
                     tile_offset(narrow(face.first % kTileSide), 0),
                     narrow(face.size()),
                     narrow(tile.queries.size()),
                     plan_.scale,
                     carry,
                     scores_ + (face.first - keys.first)});
    });
  });
}

void Attention::add_values(QueryTile& tile, const HeadPart& part, Interval keys) {
  const Int rescaled = tile.has_sums ? tiles_for(part.value.size()) : 0;
  core_.count_vector_passes(keys.tiles().size() * attention_softmax_passes() + rescaled);
  core_.count_function(core_.function_cycles().softmax, keys.tiles().size());
  if (!core_.has_data()) {
    count_values(tile, keys, part.value);
    tile.has_sums = true;
    return;
  }

  tile.softmax.raise_peaks(scores_, narrow(keys.size()));
  Int weighty = 0;
  for_each_part(keys, kTileSide, [&](Interval some) {
    QueryRow* scores = scores_ + (some.first - keys.first);
    if (!adds_nothing(tile, part, some, scores)) {
      tile.softmax.exponentiate(scores, narrow(some.size()));
      if (units_) {
        units_->round_weights(scores, narrow(some.size()));
      }
      weights_.set(weighty, *scores);
      weighty_keys_[weighty++] = some;
    }
  });
  if (count_values(tile, keys, part.value)) {
    tile.has_sums = true;
    return;
  }

  for_each_part(part.value, kFaceSide, [&](Interval columns) {
    Strip* end = strips_;
    for (Int term = 0; term < weights_.terms(); ++term) {
      for (Int slot = 0; slot < weighty; ++slot) {
        for_each_part(weighty_keys_[slot], kFaceSide, [&](Interval face) {
          const int row = narrow(face.first % kTileSide);
          *end++ = {values_.tile(term, face.first, columns.first) + tile_offset(row, 0),
                    weights_.rows(term, slot) + row, narrow(face.size())};
        });
      }
    }
    multiply_values({{strips_, end},
                     tile_offset(0, narrow(columns.first % kTileSide)),
                     narrow(columns.size()),
                     narrow(tile.queries.size()),
                     1.0F,
                     tile.has_sums ? tile.softmax.carry() : nullptr,
                     tile.sums + (columns.first - part.value.first)});
  });
  tile.has_sums = true;
}

/// Whether the host may skip keys because their weights are all zero. The counters still include
/// them, so as not to depend on data.
bool Attention::adds_nothing(const QueryTile& tile, const HeadPart& part, Interval keys,
                             QueryRow* scores) {
  if (plan_.adjust.steps() == 0 || (units_ && units_->reads_all_weights()) ||
      !tile.softmax.is_negligible(scores, narrow(keys.size()))) {
    return false;
  }

  // Zero times an infinity is not zero.
  return std::isfinite(values_.largest_magnitude(keys, part.value));
}

/// Fetches the queries that the next core probably starts with.
void Attention::hint_next_queries(const QueryTile& tile, const HeadPart& part) const {
  for (Int column = part.query.tiles().first; column < part.query.tiles().end; ++column) {
    hint_tile(core_, queries_.tensor(), {tile.row + core_.block().rows, column});
  }
}

void Attention::finish(QueryTile& tile, const HeadPart& part, Int slot) {
  core_.count_vector_passes(tiles_for(part.result.size()));
  if (core_.has_data()) {
    if (!tile.has_sums) {
      std::fill_n(*tile.sums, part.result.size() * kTileSide, 0.0F);
    }
    tile.softmax.normalise(tile.sums, narrow(part.result.size()), plan_.guard);
  }

  for_each_part(part.result, kTileSide, [&](Interval columns) {
    if (columns.first % kTileSide == 0) {
      tile.output = writer_.open({tile.row, columns.first / kTileSide}, slot);
    }
    if (core_.has_data()) {
      rows_to_columns(tile.sums + (columns.first - part.result.first),
                      narrow(columns.first % kTileSide),
                      {narrow(tile.queries.size()), narrow(columns.size())}, tile.output.values);
    }
    if (columns.end % kTileSide == 0 || columns.end == plan_.result.columns) {
      writer_.close(tile.output);
    }
  });
}

}  // namespace

void attend_on_core(Core& core, const AttentionPlan& plan,
                    const std::optional<AttentionUnits>& units) {
  Attention(core, plan, units).run();
}

}  // namespace meshc
