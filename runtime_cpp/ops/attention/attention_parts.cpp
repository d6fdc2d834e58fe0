#include "ops/attention/attention_parts.h"

#include <algorithm>
#include <memory>

namespace meshc {

Interval AttentionPlan::keys_for(Interval queries) const {
  if (!band) {
    return {0, keys};
  }
  const Int first = std::clamp<Int>(queries.first - band->behind, 0, keys - 1);
  const Interval tiles = Interval{first, std::max<Int>(0, queries.end + band->ahead)}.tiles();
  return Interval::of_tiles(tiles.first, std::max<Int>(0, tiles.size())) & Interval{0, keys};
}

HeadPart AttentionPlan::part_from(Int column, Int end) const {
  const Int value_size = result.columns / heads.count;
  const Int head = column / value_size;
  const Int query = heads.query.first + head * heads.query.stride;
  const Int key = heads.key.first + head / heads.group * heads.key.stride;
  const Int value =
      heads.value.first + head / heads.group * heads.value.stride + column % value_size;

  // Values that take more tiles than a step has are done in parts, each with the scores anew.
  const Int count = std::min({end - column, (head + 1) * value_size - column,
                              schedule.step_columns * kTileSide - value % kTileSide});
  return {head,
          {column, column + count},
          {query, query + heads.size},
          {key, key + heads.size},
          {value, value + count}};
}

float Panel::largest_magnitude(Interval keys, Interval columns) const {
  float largest = 0;
  for_each_part(columns, kTileSide, [&](Interval some) {
    const Extent extent{static_cast<int>(keys.size()), static_cast<int>(some.size())};
    largest = std::max(largest,
                       meshc::largest_magnitude(tile(0, keys.first, some.first),
                                                static_cast<int>(some.first % kTileSide), extent));
  });
  return largest;
}

ScoreMasker::ScoreMasker(Core& core, const AttentionPlan& plan)
    : core_(core),
      plan_(plan),
      masks_(plan.adjust.inputs() - 1),
      frame_(plan.adjust.make_frame(core.registers())),
      readers_(core.registers().take<TileReader<float>>(masks_)),
      arranged_(core.registers().take<QueryRow>(masks_ * kTileSide)) {
  for (int mask = 0; mask < masks_; ++mask) {
    std::construct_at(readers_ + mask, core, kFirstMask + mask);
  }
}

void ScoreMasker::apply(const ScoreTile& tile, QueryRow* scores) {
  if (plan_.band && plan_.band->comes_first) {
    apply_band(tile, scores);
  }
  apply_chain(tile, scores);
  if (plan_.band && !plan_.band->comes_first) {
    apply_band(tile, scores);
  }
}

void ScoreMasker::apply_chain(const ScoreTile& tile, QueryRow* scores) {
  // Most tiles of an added mask hide nothing, and the host need not add those.
  bool changes = core_.has_data() && plan_.adjust.steps() > 0;
  for (int mask = 0; mask < masks_; ++mask) {
    const MaskTile values = read_mask(mask, tile);
    changes = changes && !(plan_.only_adds_mask && is_zero(values.values, values.extent));
    if (changes) {
      QueryRow* rows = arranged_ + mask * kTileSide;
      arrange(values, static_cast<int>(tile.keys.size()), rows);
      frame_.values[1 + mask] = {*rows};
    }
  }

  core_.count_vector_passes(plan_.adjust.steps());
  core_.count_function(plan_.adjust.cycles());
  if (changes) {
    frame_.values[0] = {*scores};
    plan_.adjust.run(frame_, *scores, static_cast<int>(tile.keys.size()) * kTileSide);
  }
}

ScoreMasker::MaskTile ScoreMasker::read_mask(int mask, const ScoreTile& tile) {
  const std::size_t operand = kFirstMask + mask;
  Int matrix = plan_.batches[operand](tile.matrix);
  if (operand >= plan_.first_head_mask) {
    matrix = matrix * plan_.heads.count + tile.head;
  }

  const Geometry& own = readers_[mask].geometry();
  const Int row = own.rows == 1 ? 0 : tile.queries.first / kTileSide;
  const Int column = own.columns == 1 ? 0 : tile.keys.first / kTileSide;
  const TileIndex index{matrix * own.matrix_tile_rows + row, column};
  return {readers_[mask].read(index), own.extent(index), own.rows == 1, own.columns == 1};
}

void ScoreMasker::arrange(const MaskTile& mask, int keys, QueryRow* rows) {
  if (mask.is_one_row) {
    for (int key = 0; key < keys; ++key) {
      const Floats value(mask.values[tile_offset(0, mask.is_one_column ? 0 : key)]);
      for (int lane = 0; lane < kTileSide; lane += kFloatLanes) {
        value.store(rows[key] + lane);
      }
    }
  } else if (mask.is_one_column) {
    columns_to_rows(mask.values, 0, mask.extent, rows);
    for (int key = 1; key < keys; ++key) {
      std::ranges::copy(rows[0], rows[key]);
    }
  } else {
    // Whole faces are quicker, and nothing reads the rows that their padding makes.
    const int columns = keys > kFaceSide ? kTileSide : kFaceSide;
    columns_to_rows(mask.values, 0, {mask.extent.rows, columns}, rows);
  }
}

void ScoreMasker::apply_band(const ScoreTile& tile, QueryRow* scores) {
  const Band& band = *plan_.band;
  if (tile.keys.end - 1 <= tile.queries.first + band.ahead &&
      tile.keys.first >= tile.queries.end - 1 - band.behind) {
    return;
  }

  core_.count_vector_passes(1);
  const Floats fill(band.fill);
  for (Int key = 0; key < tile.keys.size() && core_.has_data(); ++key) {
    // The lanes of the queries that see this key.
    const Int own = tile.keys.first + key - tile.queries.first;
    const auto first = static_cast<int>(std::clamp<Int>(own - band.ahead, 0, kTileSide));
    const auto end = static_cast<int>(std::clamp<Int>(own + band.behind + 1, 0, kTileSide));

    for (int lane = 0; lane < kTileSide; lane += kFloatLanes) {
      const Mask<float> sees = first_lanes<float>(end - lane) && !first_lanes<float>(first - lane);
      const Floats score = Floats::load(scores[key] + lane);
      select(sees, score, band.adds ? score + fill : fill).store(scores[key] + lane);
    }
  }
}

}  // namespace meshc
