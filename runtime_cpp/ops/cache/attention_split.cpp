#include "ops/cache/attention_split.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace meshc {
namespace {

/// A shorter part would cost more to merge than it saves.
constexpr Int kLeastPartTiles = 2;

}  // namespace

AttentionSplit::AttentionSplit(const CachedShape& whole, Grid chip_grid, Int step_rows)
    : shape(whole), grid(chip_grid) {
  const Int group = shape.group();
  moves_tiles = shape.tokens % kTileSide == 0 || (shape.sequences == 1 && shape.tokens > kTileSide);
  tile_heads = moves_tiles ? 1 : std::min<Int>(group, kTileSide);
  strip_tokens = std::min(shape.tokens, kTileSide / tile_heads);
  strips = ceil_div(shape.tokens, strip_tokens);

  // In a block format, the row of a face is the least that can be written.
  const Int aligned = moves_tiles ? kTileSide / std::gcd(shape.size, kTileSide)
                                  : group * kFaceSide / std::gcd(group * shape.size, kFaceSide);
  bundle_heads = std::min(aligned, shape.heads);
  bundles = ceil_div(shape.heads, bundle_heads);
  bundle_tiles = moves_tiles ? bundle_heads : bundle_heads / group * ceil_div(group, tile_heads);

  // The busiest core gets the fewest strips. Larger jobs win a tie, since they read keys less
  // often.
  const Int chip_cores = grid.rows * grid.columns;
  Int fewest = std::numeric_limits<Int>::max();
  for (Int held = std::clamp<Int>(step_rows / bundle_tiles, 1, strips); held >= 1; --held) {
    const Int tried = ceil_div(strips, held);
    const Int rounds = ceil_div(shape.sequences * bundles * tried, chip_cores);
    if (rounds * held < fewest) {
      fewest = rounds * held;
      shares = tried;
    }
  }

  jobs = shape.sequences * bundles * shares;
  const Int most_parts = std::min(tiles_for(shape.capacity) / kLeastPartTiles, most_key_parts());
  parts = std::max<Int>(1, std::min(chip_cores / jobs, most_parts));
  cores = std::min(chip_cores, jobs * parts);
}

Job AttentionSplit::job(Int index) const {
  const Int first = index / shares % bundles * bundle_heads;
  return {index / shares / bundles,
          {first, std::min(first + bundle_heads, shape.heads)},
          index % shares};
}

Interval AttentionSplit::tokens_of(Int strip) const {
  return {strip * strip_tokens, std::min((strip + 1) * strip_tokens, shape.tokens)};
}

CoreGroup AttentionSplit::sharers(int core, Int job) const {
  const Int group = shape.group();
  const Int alike = shares * (group % bundle_heads == 0 ? group / bundle_heads : 1);
  const Int first = std::max<Int>(0, core - job % alike);
  const Int last = std::min(cores, core - job % alike + alike) - 1;

  const bool wraps = first / grid.columns != last / grid.columns;
  const Int top_left = wraps ? first - first % grid.columns : first;
  const Int bottom_right = wraps ? round_up(last + 1, grid.columns) - 1 : last;
  return {static_cast<int>(first), static_cast<int>(top_left), static_cast<int>(bottom_right)};
}

Int AttentionSplit::parts_for(Interval keys) const {
  return std::clamp<Int>(keys.tiles().size() / kLeastPartTiles, 1, parts);
}

Interval AttentionSplit::part_of(Interval keys, Int part) const {
  const Interval tiles = keys.tiles();
  const Int count = parts_for(keys);
  const auto start = [&](Int at) { return (tiles.first + tiles.size() * at / count) * kTileSide; };
  return keys & Interval{start(part), start(part + 1)};
}

}  // namespace meshc
