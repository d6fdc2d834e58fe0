#include "ops/cache/query_tiles.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace meshc {
namespace {

int in_tile(Int position) {
  return narrow(position % kTileSide);
}

}  // namespace

ManyQueries::ManyQueries(TileContext& context, float* memory)
    : context_(context),
      queries_(reinterpret_cast<QueryRow*>(memory)),
      sums_(queries_ + round_up(context.size, kTileSide)),
      terms_(context.core, context.fidelity, &ProductTerm::left, tiles_for(context.size)),
      strips_(context.core.registers().take<Strip>(
          2 * terms_.terms() * std::max(tiles_for(context.size), context.step_tiles))) {}

void ManyQueries::begin(int queries) {
  count_ = queries;
  softmax_ = OnlineSoftmax(queries);
  std::fill_n(*queries_, 2 * tiles_for(context_.size) * kTileSize, 0.0F);
}

void ManyQueries::set(int query, const float* values, Interval visible) {
  visible_[query] = visible;
  for (Int column = 0; column < context_.size; ++column) {
    queries_[column][query] = values[column];
  }
}

void ManyQueries::seal() {
  for (Int slot = 0; slot < tiles_for(context_.size); ++slot) {
    terms_.set(slot, queries_[slot * kTileSide]);
  }
}

RunningSoftmax ManyQueries::get(int query, float* sums) const {
  for (Int column = 0; column < context_.size; ++column) {
    sums[column] = sums_[column][query];
  }
  return {softmax_.peak(query), softmax_.total(query)};
}

QueryRow* ManyQueries::scores_of(Int key) const {
  return reinterpret_cast<QueryRow*>(context_.scores) + (key - origin_);
}

void ManyQueries::add(Interval keys) {
  origin_ = keys.first - in_tile(keys.first);
  score(keys);

  // Queries come in the order of their positions.
  const Interval seen_by_all = visible_[0] & visible_[count_ - 1];
  bool hides_only_finite = true;
  for_each_part(keys, kTileSide, [&](Interval some) {
    if ((some & seen_by_all) != some) {
      hide(some);
      const Interval rows{some.first - in_tile(some.first), some.end};
      hides_only_finite &=
          std::isfinite(context_.values.largest_magnitude(rows, {0, context_.size}));
    }
  });

  softmax_.raise_peaks(scores_of(keys.first), narrow(keys.size()));
  for_each_part(keys, kTileSide, [&](Interval some) {
    softmax_.exponentiate(scores_of(some.first), narrow(some.size()));
    if (context_.units) {
      context_.units->round_weights(scores_of(some.first), narrow(some.size()));
    }
    const Int slot = (some.first - origin_) / kTileSide;
    context_.weights.set(slot, context_.scores + slot * kTileSize);
  });
  hides_only_finite ? add_values(keys, sums_) : add_values_query_by_query(keys);
}

void ManyQueries::score(Interval keys) {
  const Interval columns{0, context_.size};
  const PanelProduct whole{queries_, count_,  context_.keys,        keys,
                           columns,  nullptr, scores_of(keys.first)};

  if (!context_.units || !context_.units->multiply_keys(context_.core, whole, context_.scale)) {
    for_each_part(keys, kTileSide, [&](Interval some) {
      Strip* end = strips_;
      for (Int term = 0; term < terms_.terms(); ++term) {
        for_each_part(columns, kFaceSide, [&](Interval piece) {
          *end++ = {context_.keys.tile(term, some.first, piece.first) +
                        tile_offset(0, in_tile(piece.first)),
                    terms_.rows(term, 0) + piece.first, narrow(piece.size())};
        });
      }
      for_each_part(some, kFaceSide, [&](Interval face) {
        multiply_keys({{strips_, end},
                       tile_offset(in_tile(face.first), 0),
                       narrow(face.size()),
                       count_,
                       context_.scale,
                       nullptr,
                       scores_of(face.first)});
      });
    });
  }
  if (context_.soft_cap > 0) {
    cap_scores(*whole.result, narrow(keys.size()) * kTileSide, context_.soft_cap);
  }
}

void ManyQueries::hide(Interval keys) {
  for (int query = 0; query < count_; ++query) {
    const Interval before = keys & Interval{keys.first, visible_[query].first};
    const Interval after = keys & Interval{visible_[query].end, keys.end};
    for (const Interval hidden : {before, after}) {
      for (Int key = hidden.first; key < hidden.end; ++key) {
        (*scores_of(key))[query] = -std::numeric_limits<float>::infinity();
      }
    }
  }
}

void ManyQueries::add_values(Interval keys, QueryRow* sums) {
  const Interval columns{0, context_.size};
  const PanelProduct whole{scores_of(keys.first), count_, context_.values, keys, columns,
                           softmax_.carry(),      sums};
  if (context_.units && context_.units->multiply_values(context_.core, whole)) {
    return;
  }

  for_each_part(columns, kFaceSide, [&](Interval piece) {
    Strip* end = strips_;
    for (Int term = 0; term < terms_.terms(); ++term) {
      for_each_part(keys, kFaceSide, [&](Interval face) {
        *end++ = {context_.values.tile(term, face.first, piece.first) +
                      tile_offset(in_tile(face.first), 0),
                  context_.weights.rows(term, 0) + (face.first - origin_), narrow(face.size())};
      });
    }
    multiply_values({{strips_, end},
                     tile_offset(0, in_tile(piece.first)),
                     narrow(piece.size()),
                     count_,
                     1.0F,
                     softmax_.carry(),
                     sums + piece.first});
  });
}

/// A weight of zero does not hide a value that is not finite, so each query then takes only the
/// keys that it sees. The counters leave that out, to depend on no data.
void ManyQueries::add_values_query_by_query(Interval keys) {
  const Int size = context_.size;
  spare_ = spare_ ? spare_ : context_.core.registers().take<QueryRow>(2 * size);
  QueryRow* const before = spare_;
  QueryRow* const tried = spare_ + size;

  std::copy_n(*sums_, size * kTileSide, *before);
  add_values(keys, sums_);
  const CoreWork counted = context_.core.work();

  for (int query = 0; query < count_; ++query) {
    const Interval seen = keys & visible_[query];
    std::copy_n(*before, size * kTileSide, *tried);
    if (seen.size() > 0) {
      add_values(seen, tried);
    }
    for (Int column = 0; column < size; ++column) {
      sums_[column][query] = tried[column][query];
    }
  }
  context_.core.work() = counted;
}

FewQueries::FewQueries(TileContext& context, float* memory)
    : context_(context),
      stride_(round_up(context.size, kTileSide)),
      score_stride_(context.step_tiles * kTileSide),
      queries_(memory),
      sums_(memory + stride_ * kTileSide),
      terms_(context.core, context.fidelity, &ProductTerm::left, tiles_for(context.size)),
      key_tiles_(context.core.registers().take<const float*>(tiles_for(context.size))) {}

void FewQueries::begin(int queries) {
  count_ = queries;
  std::fill_n(softmax_, queries, RunningSoftmax());
  std::fill_n(sums_, queries * stride_, 0.0F);
}

void FewQueries::set(int query, const float* values, Interval visible) {
  visible_[query] = visible;
  std::copy_n(values, context_.size, queries_ + query * stride_);
}

void FewQueries::seal() {
  for (Int slot = 0; slot * kTileSize < count_ * stride_; ++slot) {
    terms_.set(slot, queries_ + slot * kTileSize);
  }
}

RunningSoftmax FewQueries::get(int query, float* sums) const {
  std::copy_n(sums_ + query * stride_, context_.size, sums);
  return softmax_[query];
}

template <class Visit>
void FewQueries::for_each_query(Interval tile, Visit visit) const {
  for (int query = 0; query < count_; ++query) {
    if (const Interval seen = tile & visible_[query]; seen.size() > 0) {
      visit(query, in_tile(seen.first), in_tile(seen.first) + narrow(seen.size()));
    }
  }
}

void FewQueries::add(Interval keys) {
  const Int origin = keys.first - in_tile(keys.first);
  score(keys, origin);
  weigh(keys, origin);
  add_values(keys, origin);
}

void FewQueries::score(Interval keys, Int origin) {
  const std::span tiles(key_tiles_, tiles_for(context_.size));
  std::fill_n(context_.scores, count_ * score_stride_, 0.0F);

  for_each_part(keys, kTileSide, [&](Interval some) {
    float* const scores = context_.scores + (some.first - in_tile(some.first) - origin);
    for (Int term = 0; term < terms_.terms(); ++term) {
      for (Int tile = 0; tile < std::ssize(tiles); ++tile) {
        tiles[tile] = context_.keys.tile(term, some.first, tile * kTileSide);
      }
      for_each_query(some, [&](int query, int first, int end) {
        add_scores(terms_.tile(term, 0) + query * stride_, tiles, narrow(context_.size), first, end,
                   scores + query * score_stride_, context_.prefetcher);
      });
    }
  });
}

void FewQueries::weigh(Interval keys, Int origin) {
  const auto scale_by = [](float* values, Int count, float factor) {
    std::transform(values, values + count, values, [factor](float x) { return x * factor; });
  };
  const Int length = keys.tiles().size() * kTileSide;

  for_each_query(keys, [&](int query, int, int) {
    float* const scores = context_.scores + query * score_stride_;
    scale_by(scores, length, context_.scale);
    if (context_.soft_cap > 0) {
      cap_scores(scores, narrow(length), context_.soft_cap);
    }
    const Interval seen = keys & visible_[query];
    const float carry =
        softmax_[query].add(scores, narrow(seen.first - origin), narrow(seen.end - origin));
    scale_by(sums_ + query * stride_, stride_, carry);
  });

  for (Int slot = 0; slot * kTileSize < count_ * score_stride_; ++slot) {
    context_.weights.set(slot, context_.scores + slot * kTileSize);
  }
}

void FewQueries::add_values(Interval keys, Int origin) {
  for_each_part(keys, kTileSide, [&](Interval some) {
    for (Int term = 0; term < terms_.terms(); ++term) {
      const float* weights =
          context_.weights.tile(term, 0) + (some.first - in_tile(some.first) - origin);
      for (Int column = 0; column < context_.size; column += kTileSide) {
        const float* tile = context_.values.tile(term, some.first, column);
        for_each_query(some, [&](int query, int first, int end) {
          add_weighted_rows(weights + query * score_stride_, tile, first, end,
                            sums_ + query * stride_ + column, context_.prefetcher);
        });
      }
    }
  });
}

}  // namespace meshc
