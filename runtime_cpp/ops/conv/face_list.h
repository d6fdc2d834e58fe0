// Lists the faces of tiles that the host should prefetch. It changes no result and no counter.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "device/core.h"

namespace meshc {

/// A block without the rows before `row`.
inline Block rows_from(const Block& block, Int row) {
  const Int first = std::max(block.first_row, row);
  return {first, block.first_column, block.end_row() - first, block.columns};
}

class FaceList {
 public:
  explicit FaceList(Core& core) : faces_(core.registers().take<std::uintptr_t>(kCapacity)) {}

  std::span<const std::uintptr_t> faces() const { return {faces_, count_}; }

  void clear() { count_ = 0; }

  /// Adds the tiles' faces, except those of padding and whatever a cache would not hold.
  void add(const Storage& tensor, const Block& tiles) {
    const Int face_bytes = tensor.tile_bytes() / kTileFaces;
    for (Int row = tiles.first_row; row < tiles.end_row() && tensor.is_tiled(); ++row) {
      for (Int column = tiles.first_column; column < tiles.end_column(); ++column) {
        if (count_ + kTileFaces > kCapacity) {
          return;
        }
        const Extent extent = tensor.geometry().extent({row, column});
        const auto tile = reinterpret_cast<std::uintptr_t>(tensor.host_bytes({row, column}).data());
        for (int face = 0; face < kTileFaces; ++face) {
          faces_[count_] = tile + face * face_bytes;
          count_ += face / 2 * kFaceSide < extent.rows && face % 2 * kFaceSide < extent.columns;
        }
      }
    }
  }

  static constexpr std::size_t kCapacity = 256;

 private:
  std::uintptr_t* faces_;
  std::size_t count_ = 0;
};

}  // namespace meshc
