#include "device/partition.h"

#include <algorithm>
#include <span>

#include "device/memory/storage.h"

namespace meshc {
namespace {

/// The group of `count` cores whose positions in the schedule's grid are `stride` apart.
CoreGroup group_of(std::span<const CorePlace> places, int width, Int first, Int stride, Int count) {
  const CorePlace& requester = places[first];
  auto [top, left] = requester;
  auto [bottom, right] = requester;

  for (Int member = 1; member < count; ++member) {
    const CorePlace& place = places[first + member * stride];
    top = std::min(top, place.row);
    bottom = std::max(bottom, place.row);
    left = std::min(left, place.column);
    right = std::max(right, place.column);
  }
  return {requester.row * width + requester.column, top * width + left, bottom * width + right};
}

/// Fails unless a schedule's list of cores is empty or gives each block a core of its own.
void check_cores(Ints cores, Int blocks) {
  std::ranges::sort(cores);
  const bool repeats = std::ranges::adjacent_find(cores) != cores.end();
  if (!cores.empty() && (std::ssize(cores) != blocks || repeats)) {
    fail("the schedule has ", blocks, " blocks for the cores ", to_string(cores),
         "; list a different core for each block");
  }
}

}  // namespace

std::vector<Assignment> partition(const Chip& chip, const Schedule& schedule,
                                  const Geometry& result, HostOrder order) {
  const Grid& grid = schedule.grid;
  if (grid.rows > chip.grid.rows || grid.columns > chip.grid.columns) {
    fail("the schedule's ", grid.rows, "x", grid.columns, " grid does not fit the chip's ",
         chip.grid.rows, "x", chip.grid.columns, " cores; compile the model for this target");
  }
  const Int down = ceil_div(result.tile_rows, schedule.block_rows);
  const Int across = ceil_div(result.tile_columns, schedule.block_columns);
  if (down * across > grid.rows * grid.columns) {
    fail("the schedule cuts the result into ", down * across, " blocks for ",
         grid.rows * grid.columns, " cores; use larger blocks or more cores");
  }
  if (down * across == 0) {
    return {};
  }

  check_cores(schedule.cores, down * across);

  const auto width = static_cast<int>(chip.grid.columns);
  std::vector<CorePlace> places(down * across);
  for (Int position = 0; position < down * across; ++position) {
    places[position] = schedule.cores.empty()
                           ? place_at(grid, schedule.orientation, position)
                           : place_at(grid, ShardOrientation::RowMajor, schedule.cores[position]);
  }

  std::vector<CoreGroup> columns(across);
  for (Int j = 0; j < across; ++j) {
    columns[j] = group_of(places, width, j, across, down);
  }

  std::vector<Assignment> assignments(down * across);
  for (Int i = 0; i < down; ++i) {
    const CoreGroup row = group_of(places, width, i * across, 1, across);
    for (Int j = 0; j < across; ++j) {
      Block block{i * schedule.block_rows, j * schedule.block_columns};
      block.rows = std::min(schedule.block_rows, result.tile_rows - block.first_row);
      block.columns = std::min(schedule.block_columns, result.tile_columns - block.first_column);

      const Int turn = order == HostOrder::AlongRows ? i * across + j : j * down + i;
      assignments[turn] = {places[i * across + j].core(chip), block, row, columns[j]};
    }
  }
  return assignments;
}

}  // namespace meshc
