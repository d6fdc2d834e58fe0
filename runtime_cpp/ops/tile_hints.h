// Hints to the host's cache for ops that do little arithmetic on each tile. They change no result
// and no counter.
#pragma once

#include <algorithm>

#include "device/core.h"
#include "kernels/matmul/prefetcher.h"

namespace meshc {

/// Whether the op that wrote a tensor has probably left it in the cache, so that prefetching it
/// would only cost time.
inline bool is_probably_cached(const Storage& tensor) {
  constexpr Int kMostCachedBytes = 8 << 20;
  const Geometry& tiles = tensor.geometry();
  return !tensor.buffer()->is_weight && !tensor.buffer()->is_state &&
         tiles.tile_rows * tiles.tile_columns * tensor.tile_bytes() <= kMostCachedBytes;
}

/// Starts to fetch a tile's real values. One that the tensor lacks is ignored.
inline void hint_tile(const Core& core, const Storage& tensor, TileIndex tile) {
  if (core.has_data() && tensor.is_tiled() && tensor.geometry().all_tiles().contains(tile)) {
    const std::span bytes = tensor.host_bytes(tile);
    const Extent extent = tensor.geometry().extent(tile);
    const std::size_t row_bytes = bytes.size() * kFaceSide / kTileSize;

    for (int row = 0; row < extent.rows; row += kFaceSide) {
      const std::size_t real = std::min(extent.rows - row, kFaceSide) * row_bytes;
      for (int column = 0; column < extent.columns; column += kFaceSide) {
        const std::byte* face = bytes.data() + tile_offset(row, column) / kFaceSide * row_bytes;
        const auto address = reinterpret_cast<std::uintptr_t>(face);
        const auto lines = static_cast<int>((real + kCacheLineBytes - 1) / kCacheLineBytes);
        lines == kFaceSide ? prefetch_lines(address, kFaceSide) : prefetch_lines(address, lines);
      }
    }
  }
}

/// Starts to fetch some columns of one row of a tiled tensor. Rows count on through all matrices.
inline void hint_columns(const Core& core, const Storage& tensor, Int row, Int first, Int end) {
  if (core.has_data() && tensor.is_tiled()) {
    const Int padded = tensor.geometry().padded_row(row);
    for (Int column = first - first % kFaceSide; column < end; column += kFaceSide) {
      const std::span bytes = tensor.host_bytes({padded / kTileSide, column / kTileSide});
      const int offset = tile_offset(padded % kTileSide, column % kTileSide);
      const std::byte* start = bytes.data() + offset * bytes.size() / kTileSize;
      prefetch_lines(reinterpret_cast<std::uintptr_t>(start), 1);
    }
  }
}

/// Starts to fetch a tile's width of one row of a row-major tensor.
inline void hint_row(const Core& core, const Storage& tensor, Int row, Int column) {
  if (core.has_data() && !tensor.is_tiled()) {
    const std::byte* start = tensor.bytes_at(tensor.locate(row, column).start);
    prefetch_lines(reinterpret_cast<std::uintptr_t>(start), 3);
  }
}

/// Starts to fetch the first row of each tile of a vector, which lies in two faces.
inline void hint_vector(const Core& core, const Storage& tensor) {
  if (core.has_data() && tensor.is_tiled()) {
    for (Int column = 0; column < tensor.geometry().tile_columns; ++column) {
      const std::span bytes = tensor.host_bytes({0, column});
      const auto tile = reinterpret_cast<std::uintptr_t>(bytes.data());
      prefetch_lines(tile, 1);
      prefetch_lines(tile + bytes.size() / 4, 1);
    }
  }
}

}  // namespace meshc
