// How a cached attention is split over cores. codegen/meshc/cost/caches.py counts the same split.
//
// A *tile of queries* holds up to 32 of them that share a KV head. A *bundle* is the fewest heads
// whose columns of the result can be written without touching another bundle's, and a *strip* is
// the tokens of one tile. A *job* is some strips of one bundle of one sequence. Cores take the jobs
// in turn, and if cores are left over, each job's keys are cut into *parts*.
#pragma once

#include "device/partition.h"
#include "ops/conv/interval.h"

namespace meshc {

struct CachedShape {
  Int sequences;
  Int tokens;
  Int heads;
  Int kv_heads;
  Int size;
  Int capacity;

  /// The most keys that a query sees.
  Int window;

  Int group() const { return heads / kv_heads; }

  /// The keys that some tokens of a sequence see between them.
  Interval keys_for(Int position, Interval some) const {
    const auto end_for = [&](Int token) { return std::min(position + token + 1, capacity); };
    return {std::max<Int>(0, end_for(some.first) - window), end_for(some.end - 1)};
  }
};

struct Job {
  Int sequence;
  Interval heads;

  /// Its strips lie `AttentionSplit::shares` apart, so that jobs get early and late ones alike.
  Int first_strip;
};

struct AttentionSplit {
  /// A core holds `step_rows` tiles of queries at a time, or a bundle's if those are more.
  AttentionSplit(const CachedShape& shape, Grid grid, Int step_rows);

  Job job(Int index) const;
  Interval tokens_of(Int strip) const;

  /// The cores that need the same keys as this one, while it does a job.
  CoreGroup sharers(int core, Int job) const;

  /// Into how many parts some keys are cut, and one of those.
  Int parts_for(Interval keys) const;
  Interval part_of(Interval keys, Int part) const;

  CachedShape shape;
  Grid grid;

  /// Whether strips are whole tile rows of the queries. If not, rows are moved one by one, and the
  /// heads of a group share a tile.
  bool moves_tiles;
  Int tile_heads;
  Int strip_tokens;
  Int strips;

  Int bundle_heads;
  Int bundles;
  Int bundle_tiles;

  /// The jobs among which the strips of one bundle of one sequence are shared.
  Int shares = 1;
  Int jobs;
  Int parts;
  Int cores;
};

}  // namespace meshc
