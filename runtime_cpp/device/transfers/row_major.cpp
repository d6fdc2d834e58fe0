#include "device/transfers/row_major.h"

#include <cstring>

#include "kernels/matmul/prefetcher.h"

namespace meshc {
namespace {

constexpr int kPrefetchDistance = 4 * kCacheLineBytes;

void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  // A face row of floats, which is worth copying inline.
  constexpr std::size_t kUsualBytes = kFaceSide * sizeof(float);
  bytes == kUsualBytes ? std::memcpy(to, from, kUsualBytes) : std::memcpy(to, from, bytes);
}

/// Calls `visit(start, row, column, values)` for each run of the tile's rows.
template <class Visit>
void for_each_run(const Storage& tensor, TileIndex tile, Visit visit) {
  const Extent extent = tensor.geometry().extent(tile);
  const Int first_row = tensor.geometry().first_row(tile.row);

  // The host's rows follow one another, and each is one run.
  if (tensor.layout().space == MemorySpace::Host) {
    Location start = tensor.locate(first_row, tile.column * kTileSide).start;
    const Int row_bytes = tensor.geometry().columns * (tensor.tile_bytes() / kTileSize);
    for (int row = 0; row < extent.rows; ++row, start.offset += row_bytes) {
      visit(start, row, 0, extent.columns);
    }
    return;
  }
  for (int row = 0; row < extent.rows; ++row) {
    for (int column = 0; column < extent.columns;) {
      const Run run = tensor.locate(first_row + row, tile.column * kTileSide + column);
      const auto values = static_cast<int>(std::min<Int>(run.values, extent.columns - column));
      visit(run.start, row, column, values);
      column += values;
    }
  }
}

/// Calls `count(location, bytes, transfers)` for the runs that are not in the core's own L1.
template <class Count>
void count_runs(const Core& core, const Storage& tensor, TileIndex tile, Count count) {
  const Int value_bytes = tensor.tile_bytes() / kTileSize;

  // The host is one endpoint, and each of its rows one run.
  if (tensor.layout().space == MemorySpace::Host) {
    const Extent extent = tensor.geometry().extent(tile);
    count(Location(), extent.rows * extent.columns * value_bytes, extent.rows);
    return;
  }
  for_each_run(tensor, tile, [&](Location start, int, int, int values) {
    if (!core.owns(tensor, start)) {
      count(start, values * value_bytes, 1);
    }
  });
}

/// Calls `copy(bytes in the tensor, offset in the tile, bytes)` for each piece of every run.
template <class Copy>
void copy_runs(const Storage& tensor, TileIndex tile, Copy copy) {
  const Int value_bytes = tensor.tile_bytes() / kTileSize;
  for_each_run(tensor, tile, [&](Location start, int row, int column, int values) {
    std::byte* bytes = tensor.bytes_at(start);

    // The host cannot follow 32 rows at once by itself, and the tiles to the right come next.
    prefetch_lines(reinterpret_cast<std::uintptr_t>(bytes) + kPrefetchDistance, 2);
    for_each_piece(row, column, values, [&](int offset, int done, int piece) {
      copy(bytes + done * value_bytes, offset * value_bytes, piece * value_bytes);
    });
  });
}

}  // namespace

void gather_tile(Core& core, const Storage& tensor, TileIndex tile, std::byte* stored) {
  count_runs(core, tensor, tile, [&](Location from, Int bytes, int transfers) {
    core.count_read(tensor, from, bytes, transfers);
  });
  if (core.has_data()) {
    copy_runs(tensor, tile, [&](const std::byte* row, Int offset, Int bytes) {
      copy_bytes(stored + offset, row, bytes);
    });
  }
}

void scatter_tile(Core& core, const Storage& tensor, TileIndex tile, const std::byte* stored) {
  count_scatter(core, tensor, tile);
  if (core.has_data()) {
    copy_runs(tensor, tile, [&](std::byte* row, Int offset, Int bytes) {
      copy_bytes(row, stored + offset, bytes);
    });
  }
}

void count_scatter(Core& core, const Storage& tensor, TileIndex tile) {
  count_runs(core, tensor, tile, [&](Location to, Int bytes, int transfers) {
    core.count_write(tensor, to, bytes, transfers);
  });
}

}  // namespace meshc
