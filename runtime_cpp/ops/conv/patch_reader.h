// Reads rectangles of an operand that need not line up with its tiles.
#pragma once

#include <algorithm>

#include "device/tile_reader.h"
#include "kernels/vector/shuffle.h"

namespace meshc {

/// A rectangle of the source, and where it goes in a row of adjacent tiles.
struct Patch {
  /// Source rows count on through all matrices, and may repeat or run backwards.
  Int row;
  Int row_step;
  Int column;

  int rows;
  int columns;
  int to_row;
  int to_column;
};

/// Where a value stands in a row of adjacent tiles.
constexpr int strip_offset(int row, int column) {
  return column / kTileSide * kTileSize + tile_offset(row, column);
}

template <class T>
class PatchReader {
 public:
  using Walk = typename TileReader<T>::Walk;

  PatchReader(Core& core, std::size_t operand, Walk walk = Walk::AlongRows)
      : tiles_(core, operand, walk), has_data_(core.has_data()) {}

  const Geometry& geometry() const { return tiles_.geometry(); }

  TileReader<T>& tiles() { return tiles_; }

  /// Calls `visit(rows, columns, to_row, to_column)` for pieces that lie within one face on both
  /// sides. A dry run makes the same transfers and visits nothing.
  template <class Visit>
  void for_each_piece(const Patch& patch, Visit&& visit) {
    for (int done = 0; done < patch.rows;) {
      const Int row = patch.row + done * patch.row_step;
      const Int padded_row = geometry().padded_row(row);
      const int to_row = patch.to_row + done;
      const int rows = std::min(
          {patch.rows - done, left_in_face(to_row), rows_in_face(row, padded_row, patch.row_step)});
      const auto stride = static_cast<int>(rows == 1 ? kFaceSide : patch.row_step * kFaceSide);

      for (int across = 0; across < patch.columns;) {
        const Int column = patch.column + across;
        const auto in_tile = static_cast<int>(column & (kTileSide - 1));
        const int to_column = patch.to_column + across;
        const int columns =
            std::min({patch.columns - across, left_in_face(in_tile), left_in_face(to_column)});

        const T* tile = tiles_.read({padded_row / kTileSide, column / kTileSide});
        if (has_data_) {
          const T* first = tile + tile_offset(static_cast<int>(padded_row), in_tile);
          visit(FaceRows<T>{first, rows, stride}, columns, to_row, to_column);
        }
        across += columns;
      }
      done += rows;
    }
  }

  void copy(const Patch& patch, T* strip) {
    for_each_piece(patch, [strip](FaceRows<T> from, int columns, int row, int column) {
      T* to = strip + strip_offset(row, column);
      if (from.count == 1) {
        // Whoever takes single rows usually comes back for the next, too late for the host to
        // guess.
        __builtin_prefetch(from.first + kFaceSide);
        return copy_rows(FaceRows<T>{from.first, 1}, columns, to);
      }
      copy_rows(from, columns, to);
    });
  }

 private:
  /// How many rows, `step` apart, stay within the face and the matrix of the first.
  int rows_in_face(Int row, Int padded_row, Int step) const {
    const auto position = static_cast<int>(padded_row & (kFaceSide - 1));
    if (step <= 0) {
      return step == 0 ? kTileSide : static_cast<int>(position / -step) + 1;
    }
    if (step >= kFaceSide) {
      return 1;
    }
    const Int left =
        std::min<Int>(kFaceSide - position, geometry().rows - row % geometry().by_rows);
    return static_cast<int>(step == 1 ? left : (left + step - 1) / step);
  }

  TileReader<T> tiles_;
  bool has_data_;
};

}  // namespace meshc
