// Flash attention over caches, up to a length that is data. attention_split.h explains the words.
#include <algorithm>
#include <memory>

#include "device/fabric/fabric.h"
#include "meshc/execute.h"
#include "ops/cache/cache_prefetch.h"
#include "ops/cache/partial_results.h"
#include "ops/cache/query_tiles.h"
#include "ops/cache/sequences.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

constexpr std::size_t kAttendingUsers = 3;

struct CachedPlan {
  const Chip& chip;
  AttentionSplit split;
  SequenceOperands operands;
  Int step_tiles;
  float scale;
  float soft_cap;
  MathFidelity fidelity;
  std::optional<AttentionUnits> units;
};

/// Counts the reads of whole tile rows of a tensor, as reading them one by one would.
void count_reads(Core& core, const Chip& chip, const Storage& tensor, Interval rows,
                 const CoreGroup& group) {
  // Interleaved pages go round the banks, so the first round stands for all.
  const Int columns = tensor.geometry().tile_columns;
  const Int tiles = rows.size() * columns;
  const bool repeats = tensor.layout().memory == TensorMemoryLayout::Interleaved;
  const Int period = repeats ? bank_count(tensor.layout().space, chip) : tiles;

  for (Int at = 0; at < std::min(period, tiles) && group.requester == core.index(); ++at) {
    const Location location = tensor.locate(TileIndex{rows.first + at / columns, at % columns});
    const auto times = static_cast<int>(ceil_div(tiles - at, period));
    core.count_multicast(tensor, location, times * tensor.tile_bytes(), group, times);
  }
}

/// One core's jobs. `Queries` is how the host keeps a tile of queries.
template <class Queries>
class CachedAttention {
 public:
  CachedAttention(Core& core, const CachedPlan& plan, KeptResults& kept);

  void run() {
    for (Int job = core_.index() % split_.jobs; job < split_.jobs; job += split_.cores) {
      do_job(job, core_.index() / split_.jobs);
    }
  }

 private:
  /// A tile of queries, token by token and then head by head.
  struct Tile {
    Int strip;
    Interval tokens;
    Interval heads;

    /// The keys that any of its queries sees, and those that all of them do.
    Interval keys;
    Interval common_keys;

    /// Null in a dry run.
    Queries* queries;

    int count() const { return static_cast<int>(tokens.size() * heads.size()); }
  };

  void do_job(Int index, Int part);
  CacheRows guess_next_rows(Int index, Int user, Interval keys) const;
  void load_strip(const Job& job, Int strip, Int position);
  void read_queries(const Job& job, Interval tokens);
  void stream(Int kv_head, Int user, Interval keys, CacheRows after);
  void take_step(Tile& tile, Interval step);
  void count_steps(Tile& tile, Interval keys);
  void collect(const Job& job, Int strip, const PartialResult& result) const;
  void write_strip(const Job& job, Int strip, std::span<const PartialResult> parts);

  template <class Visit>
  void for_each_strip(const Job& job, Visit visit) const {
    for (Int strip = job.first_strip; strip < split_.strips; strip += split_.shares) {
      visit(strip);
    }
  }

  Core& core_;
  const CachedPlan& plan_;
  const AttentionSplit& split_;
  const CachedShape& shape_;
  KeptResults& kept_;
  TileReader<float> query_tiles_;
  ResultWriter writer_;
  TileContext context_;
  CoreGroup sharers_ = {};

  /// One strip as rows: its queries at first, and its sums in the end.
  PartialResult rows_;
  Tile* tiles_;
  Int tile_count_ = 0;
  CachePrefetch prefetch_;
};

template <class Queries>
CachedAttention<Queries>::CachedAttention(Core& core, const CachedPlan& plan, KeptResults& kept)
    : core_(core),
      plan_(plan),
      split_(plan.split),
      shape_(split_.shape),
      kept_(kept),
      query_tiles_(core, kQuery),
      writer_(core, split_),
      context_{.core = core,
               .size = shape_.size,
               .scale = plan.scale,
               .soft_cap = plan.soft_cap,
               .fidelity = plan.fidelity,
               .units = plan.units,
               .keys = {core, plan.fidelity, kKey},
               .values = {core, plan.fidelity, kValue},
               .step_tiles = plan.step_tiles,
               .scores = core.scratch<float>(plan.step_tiles * kTileSize),
               .weights = {core, plan.fidelity, &ProductTerm::left, plan.step_tiles}},
      rows_{&split_, core.registers().take<float>(PartialResult::floats(split_))},
      prefetch_(core, plan.step_tiles) {
  const Int size_tiles = tiles_for(shape_.size);
  core.slot(core.operand(kKey), plan.step_tiles * size_tiles - 1);
  core.slot(core.operand(kValue), plan.step_tiles * size_tiles - 1);

  // A tile's queries and sums, and its peaks and totals.
  const Int most = ceil_div(split_.strips, split_.shares) * split_.bundle_tiles;
  tiles_ = core.registers().take<Tile>(most);
  for (Int i = 0; i < most; ++i) {
    float* memory = core.scratch<float>(2 * (size_tiles * kTileSize + kTileSide));
    std::construct_at(tiles_ + i)->queries =
        core.has_data() ? std::construct_at(core.registers().take<Queries>(1), context_, memory)
                        : nullptr;
  }
}

template <class Queries>
void CachedAttention<Queries>::do_job(Int index, Int part) {
  const Job job = split_.job(index);
  Sequence sequence;
  plan_.operands.read(core_, job.sequence, {&sequence, 1});
  if (sequence.is_idle()) {
    if (part == 0) {
      for_each_strip(job, [&](Int strip) { write_strip(job, strip, {}); });
    }
    return;
  }

  const Interval keys = shape_.keys_for(sequence.position, {0, shape_.tokens});
  const Int parts = kept_.parts(core_) = split_.parts_for(keys);
  if (part >= parts) {
    return;
  }

  tile_count_ = 0;
  sharers_ = split_.sharers(core_.index(), index);
  for_each_strip(job, [&](Int strip) { load_strip(job, strip, sequence.position); });
  const Interval own = split_.part_of(keys, part);
  for_each_part(job.heads, shape_.group(), [&](Interval heads) {
    const Int kv_head = heads.first / shape_.group();
    stream(kv_head, sequence.user, own,
           heads.end < job.heads.end ? CacheRows{sequence.user * shape_.kv_heads + kv_head + 1, own}
                                     : guess_next_rows(index, sequence.user, keys));
  });

  if (parts > 1) {
    collect(job, job.first_strip, kept_.own(core_));
    return;
  }
  core_.count_vector_passes(tile_count_ * tiles_for(shape_.size));
  for_each_strip(job, [&](Int strip) {
    collect(job, strip, rows_);
    write_strip(job, strip, {&rows_, 1});
  });
}

/// What the host streams after a job, if users come in order and all have as many keys.
template <class Queries>
CacheRows CachedAttention<Queries>::guess_next_rows(Int index, Int user, Interval keys) const {
  const bool has_more = index + split_.cores < split_.jobs;
  const Int core = core_.index() + !has_more;
  const Job next = split_.job(has_more ? index + split_.cores : core % split_.jobs);
  const Int next_user = user + next.sequence - split_.job(index).sequence;
  if (next_user < 0 || next_user >= plan_.operands.cache_users) {
    return {};
  }
  return {next_user * shape_.kv_heads + next.heads.first / shape_.group(),
          split_.part_of(keys, core / split_.jobs)};
}

template <class Queries>
void CachedAttention<Queries>::load_strip(const Job& job, Int strip, Int position) {
  const Interval tokens = split_.tokens_of(strip);
  const auto keys_of = [&](Int token) { return shape_.keys_for(position, {token, token + 1}); };
  read_queries(job, tokens);

  for (Int head = job.heads.first; head < job.heads.end;) {
    const Int end = std::min(head + split_.tile_heads, round_up(head + 1, shape_.group()));
    Tile& tile = tiles_[tile_count_++];
    tile = {.strip = strip,
            .tokens = tokens,
            .heads = {head, end},
            .keys = shape_.keys_for(position, tokens),
            .common_keys = keys_of(tokens.first) & keys_of(tokens.end - 1),
            .queries = tile.queries};

    if (core_.has_data()) {
      tile.queries->begin(tile.count());
      for (int query = 0; query < tile.count(); ++query) {
        const Int token = query / tile.heads.size();
        const Int own = head - job.heads.first + query % tile.heads.size();
        tile.queries->set(query, rows_.sums(token) + own * shape_.size,
                          keys_of(tokens.first + token));
      }
      tile.queries->seal();
    }
    head = end;
  }
}

template <class Queries>
void CachedAttention<Queries>::read_queries(const Job& job, Interval tokens) {
  const Interval columns = writer_.columns_of(job);
  const Int first_row = job.sequence * shape_.tokens + tokens.first;
  RowAccess<float> query_rows(core_, core_.operand(kQuery));
  hint_columns(core_, *core_.operand(kQuery).tensor, first_row, columns.first, columns.end);

  for_each_part(columns, kFaceSide, [&](Interval face) {
    const auto count = static_cast<int>(face.size());
    const auto target = [&](Int token) { return rows_.sums(token) + (face.first - columns.first); };
    if (!split_.moves_tiles) {
      for (Int token = 0; token < tokens.size(); ++token) {
        query_rows.read(first_row + token, face.first, count, target(token));
      }
      return;
    }

    const float* tile = query_tiles_.read({first_row / kTileSide, face.first / kTileSide});
    for (int token = 0; token < tokens.size() && core_.has_data(); ++token) {
      std::copy_n(tile + tile_offset(token, face.first % kTileSide), count, target(token));
    }
  });
}

/// Takes some keys and values of one head past the tiles of queries that use it.
template <class Queries>
void CachedAttention<Queries>::stream(Int kv_head, Int user, Interval keys, CacheRows after) {
  const Int matrix = user * shape_.kv_heads + kv_head;
  const auto for_each_tile = [&](auto visit) {
    for (Tile& tile : std::span(tiles_, tile_count_)) {
      if (tile.heads.first / shape_.group() == kv_head) {
        visit(tile);
      }
    }
  };

  if (!core_.has_data()) {
    const Int top = matrix * tiles_for(shape_.capacity);
    for (const AttentionOperand cache : {kKey, kValue}) {
      count_reads(core_, plan_.chip, *core_.operand(cache).tensor,
                  {top + keys.tiles().first, top + keys.tiles().end}, sharers_);
    }
    for_each_tile([&](Tile& tile) { count_steps(tile, keys & tile.keys); });
    return;
  }

  context_.keys.share_with(sharers_);
  context_.values.share_with(sharers_);
  for_each_part(keys, plan_.step_tiles * kTileSide, [&](Interval step) {
    if constexpr (std::is_same_v<Queries, FewQueries>) {
      context_.prefetcher = prefetch_.during(step, {matrix, keys}, after, tiles_[0].count());
    }
    context_.keys.load(matrix, step, {0, shape_.size});
    context_.values.load(matrix, step, {0, shape_.size});
    for_each_tile([&](Tile& tile) {
      if (const Interval seen = step & tile.keys; seen.size() > 0) {
        take_step(tile, seen);
      }
    });
  });
}

template <class Queries>
void CachedAttention<Queries>::take_step(Tile& tile, Interval keys) {
  const Int key_tiles = keys.tiles().size();
  const Int size_tiles = tiles_for(shape_.size);
  Int passes = key_tiles * (attention_softmax_passes() + (plan_.soft_cap > 0)) + size_tiles;
  for_each_part(keys, kTileSide,
                [&](Interval some) { passes += (some & tile.common_keys).size() < kTileSide; });
  core_.count_vector_passes(passes);
  const FunctionCycles& cycles = core_.function_cycles();
  core_.count_function(cycles.softmax + (plan_.soft_cap > 0 ? scalar_cycles(cycles, "tanh") : 0),
                       key_tiles);

  if (!plan_.units) {
    core_.count_products(2 * key_tiles * size_tiles, fidelity_phases(plan_.fidelity));
  } else if (!core_.has_data()) {
    const PanelProduct counted{nullptr,          tile.count(), context_.keys, keys,
                               {0, shape_.size}, nullptr,      nullptr};
    plan_.units->multiply_keys(core_, counted, plan_.scale);
    plan_.units->multiply_values(core_, counted);
  }
  if (core_.has_data()) {
    tile.queries->add(keys);
  }
}

/// Whole steps that hide no key all count the same, so a dry run takes one of them for all.
template <class Queries>
void CachedAttention<Queries>::count_steps(Tile& tile, Interval keys) {
  const Int step_keys = plan_.step_tiles * kTileSide;
  const Interval unmasked = keys & tile.common_keys;

  for (Int first = keys.first; first < keys.end;) {
    const Interval step{first, std::min(keys.end, round_up(first + 1, step_keys))};
    const bool repeats = (step & unmasked).size() == step_keys;
    const Int times = repeats ? (unmasked.end - first) / step_keys : 1;

    CoreWork total = std::exchange(core_.work(), {});
    take_step(tile, step);
    total.add(core_.work(), times);
    core_.work() = total;
    first += times * step.size();
  }
}

template <class Queries>
void CachedAttention<Queries>::collect(const Job& job, Int strip,
                                       const PartialResult& result) const {
  for (const Tile& tile : std::span(tiles_, tile_count_)) {
    for (int query = 0; tile.queries && tile.strip == strip && query < tile.count(); ++query) {
      const Int token = query / tile.heads.size();
      const Int head = tile.heads.first - job.heads.first + query % tile.heads.size();
      const auto [peak, total] = tile.queries->get(query, result.sums(token) + head * shape_.size);
      result.peak_and_total(token, head)[0] = peak;
      result.peak_and_total(token, head)[1] = total;
    }
  }
}

template <class Queries>
void CachedAttention<Queries>::write_strip(const Job& job, Int strip,
                                           std::span<const PartialResult> parts) {
  for_each_part(writer_.columns_of(job), kTileSide,
                [&](Interval columns) { writer_.write(job, strip, columns, parts); });
}

}  // namespace

void execute::cached_attention(OpRun& run, const Tensor& query, const Tensor& keys, const Tensor&,
                               const Tensor& users, const Tensor&, double scale, double soft_cap,
                               Int window, MathFidelity fidelity, Int assumed_position,
                               const Tensor&) {
  Device& device = run.device();
  const Schedule& schedule = run.schedule();
  if (std::max(schedule.step_rows, schedule.step_depth) > device.chip().l1_bytes / kTileSize) {
    fail("the schedule's steps have more tiles than L1 can hold; use smaller steps");
  }

  const Shape& cache = keys.shape();
  const CachedShape shape{.sequences = users.shape()[0],
                          .tokens = query.shape()[0] / users.shape()[0],
                          .heads = query.shape()[1] / cache[3],
                          .kv_heads = cache[1],
                          .size = cache[3],
                          .capacity = cache[2],
                          .window = window > 0 ? window : cache[2]};
  const Int position = device.take_position(std::min(assumed_position, shape.capacity));
  const CachedPlan plan{.chip = device.chip(),
                        .split = {shape, device.chip().grid, schedule.step_rows},
                        .operands = {kAttendingUsers, cache[0], position},
                        .step_tiles = schedule.step_depth,
                        .scale = static_cast<float>(scale),
                        .soft_cap = static_cast<float>(soft_cap),
                        .fidelity = fidelity,
                        .units = AttentionUnits::of(run)};
  const AttentionSplit& split = plan.split;
  const bool has_few = !plan.units && split.strip_tokens * split.tile_heads <= FewQueries::kMost;
  KeptResults kept(split, device.fabric().chips(), device.mode() != Mode::DryRun);

  const auto attend = [&](Core& core) {
    core.always_transfer();
    has_few ? CachedAttention<FewQueries>(core, plan, kept).run()
            : CachedAttention<ManyQueries>(core, plan, kept).run();
  };
  const auto merge = [&](Core& core) {
    core.always_transfer();
    merge_on_core(core, split, kept);
  };
  std::vector<OpRun::Phase> phases{{attend, prod(query.shape()) * shape.capacity}};
  if (split.parts > 1) {
    phases.push_back({merge, prod(query.shape()) * split.parts});
  }
  run.has_indirect_addresses();
  run.on_first_cores(split.cores, phases);
}

}  // namespace meshc
