// Reads the pixels under the windows of one tile in place, for kernels that keep channels apart.
#pragma once

#include <algorithm>
#include <span>

#include "device/tile_reader.h"
#include "kernels/matmul/prefetcher.h"
#include "ops/conv/face_list.h"
#include "ops/conv/window.h"

namespace meshc {

/// The order in which neighbouring windows find their shared pixels still in the buffer.
template <class Visit>
void for_each_tile_down_columns(const Block& block, Visit visit) {
  for (Int column = block.first_column; column < block.end_column(); ++column) {
    Block{block.first_row, column, block.rows, 1}.for_each_tile(visit);
  }
}

/// What taps get that miss the image, or the band of it at hand. All cores share it.
template <class T>
struct NeutralTile {
  explicit NeutralTile(T value) {
    std::ranges::fill(outside_image, value);
    std::ranges::fill(outside_band, value);
  }

  alignas(kCacheLineBytes) T outside_image[kTileSize];
  T outside_band[kTileSize];
};

template <class T>
class WindowReader {
 public:
  /// The image is operand 0.
  WindowReader(Core& core, const SlidingWindow& sliding, const NeutralTile<T>& neutral);

  /// How many taps of one row of a result tile meet the image.
  int pixels_met(TileIndex tile, int row) const;

  /// The image's buffer may hold only a band of the pixels under a tile at a time.
  Int bands(TileIndex tile) const {
    const Int rows = windows_of(tile).end_tile_row - windows_of(tile).first_tile_row;
    return rows <= image_.slots() ? 1 : ceil_div(rows, image_.slots());
  }

  /// Transfers the tile's channels of those pixels. Pixels outside the band count as neutral.
  PixelTable<T> read_band(TileIndex tile, Int band);

  /// What a tile's tables point to for pixels outside the band. Empty if it has a single band.
  std::span<const T> outside_band(TileIndex tile) const {
    return std::span(neutral_.outside_band).first(bands(tile) > 1 ? kTileSize : 0);
  }

  /// What the host's next tile will read and write, be it this core's or another's. Empty for an
  /// image that is probably cached.
  std::span<const std::uintptr_t> faces_after(TileIndex tile);

  const WindowRow& windows_of(TileIndex tile) const {
    return windows_[tile.row - core_.block().first_row];
  }

 private:
  Core& core_;
  const SlidingWindow& sliding_;
  TileReader<T> image_;
  std::span<const WindowRow> windows_;
  const NeutralTile<T>& neutral_;
  PixelAddresses<T> pixels_;
  const T** table_;
  FaceList upcoming_;
};

}  // namespace meshc
