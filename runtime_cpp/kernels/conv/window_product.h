// The product of a tile row's windows and a column of weights, with the pixels read in place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/simd.h"
#include "kernels/conv/windows.h"
#include "kernels/matmul/live_terms.h"
#include "kernels/matmul/prefetcher.h"

namespace meshc {

/// Terms of a convolution's sum that lie in one face of the image and in one of the weights.
struct DepthPiece {
  /// The tap's entry in the tables of all channel tiles, and the first channel's offset in a pixel.
  int entry;
  int offset;

  int weight_row;
  int count;

  /// The first channel's place in its face.
  int first_lane() const { return offset & (kFaceSide - 1); }
};

/// Consecutive columns of a tile.
struct ColumnRange {
  int begin;
  int end;

  /// The lanes within the range, of the vector that starts at this column.
  Mask<float> lanes_at(int column) const {
    return first_lanes<float>(end - column) && !first_lanes<float>(begin - column);
  }
};

/// A row of a column of tiles.
inline const float* row_in(const float* const* tiles, int row) {
  const auto position = static_cast<unsigned>(row);
  return tiles[position / kTileSide] + kRowOffsets[position % kTileSide];
}

/// Faces that the host should have in its cache soon. A kernel prefetches a row per two terms.
class FaceQueue {
 public:
  /// The last face is repeated for ever, which costs less than a branch.
  explicit FaceQueue(std::span<const std::uintptr_t> faces) {
    if (!faces.empty()) {
      faces_ = faces.data();
      last_row_ = (faces.size() - 1) * kFaceSide;
    }
  }

  std::size_t faces_taken() const { return row_ / kFaceSide; }

  /// The address of the first of so many rows.
  std::uintptr_t take(int rows) {
    const std::uintptr_t address = faces_[row_ / kFaceSide] + row_ % kFaceSide * kCacheLineBytes;
    row_ = std::min(row_ + rows, last_row_);
    return address;
  }

 private:
  // An unmapped address would cost a page walk.
  static constexpr float kCached[kFaceSize] = {};
  static inline const std::uintptr_t kIdle = reinterpret_cast<std::uintptr_t>(kCached);

  const std::uintptr_t* faces_ = &kIdle;
  std::size_t last_row_ = 0;
  std::size_t row_ = 0;
};

/// sums += windows * weights, in some rows and columns of a tile. The others keep their values.
struct WindowProduct {
  PixelTable<float> table;
  const float* const* weights;
  std::span<const std::uint8_t> rows;
  ColumnRange columns;
  float* sums;

  /// The nonzero terms, by block of rows and then by piece. If given, the others are left out.
  const Terms* live_terms = nullptr;
};

void multiply_windows(const WindowProduct& product, std::span<const DepthPiece> pieces,
                      FaceQueue& upcoming);

/// Fills in what `live_terms` takes, and says whether that pays. The pixels must lie in faces.
bool find_live_terms(const WindowProduct& product, std::span<const DepthPiece> pieces,
                     Terms* terms);

/// Whether groups with so many channels, and as many outputs, exactly fill a vector.
constexpr bool groups_fill_vector(std::int64_t width) {
  return 1 < width && width <= kFloatLanes && kFloatLanes % width == 0;
}

/// The product for all such groups of a tile at once, in as many leading rows as the product
/// lists. The table is that of the tile's channels.
void multiply_small_groups(const WindowProduct& product, int width, FaceQueue& upcoming);

}  // namespace meshc
