// The shape of a tile: 32x32 values, stored as four row-major 16x16 faces.
#pragma once

#include <algorithm>

namespace meshc {

inline constexpr int kFaceSide = 16;
inline constexpr int kFaceSize = kFaceSide * kFaceSide;
inline constexpr int kTileSide = 2 * kFaceSide;
inline constexpr int kTileSize = kTileSide * kTileSide;
inline constexpr int kTileFaces = kTileSize / kFaceSize;

/// Where the value at (row, column) stands in a tile.
constexpr int tile_offset(int row, int column) {
  return ((row & kFaceSide) << 5) | ((column & kFaceSide) << 4) | ((row & 15) << 4) | (column & 15);
}

/// How many rows or columns are left in the face, from `position` on.
constexpr int left_in_face(int position) {
  return kFaceSide - (position & (kFaceSide - 1));
}

/// The part of a tile that holds real values. The rest is padding, and may hold anything.
struct Extent {
  int rows = kTileSide;
  int columns = kTileSide;

  constexpr bool is_full() const { return rows == kTileSide && columns == kTileSide; }

  /// How many of the tile's leading values cover every real one.
  constexpr int span() const {
    return tile_offset(rows - 1, columns > kFaceSide ? kFaceSide : 0) + kFaceSide;
  }
};

/// Calls `visit(offset, count)` for one or two runs of rows of faces, which hold all real values.
template <class Visit>
constexpr void for_each_span(Extent extent, Visit&& visit) {
  if (extent.rows < kFaceSide && extent.columns > kFaceSide) {
    visit(0, extent.rows * kFaceSide);
    visit(kFaceSize, extent.rows * kFaceSide);
  } else if (extent.rows > kFaceSide && extent.columns <= kFaceSide) {
    visit(0, kFaceSize);
    visit(2 * kFaceSize, extent.span() - 2 * kFaceSize);
  } else {
    visit(0, extent.span());
  }
}

/// Calls `visit(offset, done, count)` for each contiguous piece of `columns` values of a row.
template <class Visit>
constexpr void for_each_piece(int row, int first_column, int columns, Visit&& visit) {
  for (int done = 0; done < columns;) {
    const int count = std::min(columns - done, left_in_face(first_column + done));
    visit(tile_offset(row, first_column + done), done, count);
    done += count;
  }
}

template <class T>
void fill_padding(T* tile, Extent extent, T value) {
  for (int row = 0; row < kTileSide; ++row) {
    const int real = row < extent.rows ? extent.columns : 0;
    for_each_piece(row, real, kTileSide - real,
                   [&](int offset, int, int count) { std::fill_n(tile + offset, count, value); });
  }
}

}  // namespace meshc
