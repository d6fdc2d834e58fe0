// A tensor seen as a stack of matrices, and as the grid of tiles that covers them.
#pragma once

#include <algorithm>

#include "base/divisor.h"
#include "base/error.h"
#include "base/tile.h"

namespace meshc {

/// A position in the grid of tiles. Rows count on through all matrices.
struct TileIndex {
  Int row = 0;
  Int column = 0;

  bool operator==(const TileIndex&) const = default;
};

/// A rectangle of tiles.
struct Block {
  Int first_row = 0;
  Int first_column = 0;
  Int rows = 0;
  Int columns = 0;

  Int end_row() const { return first_row + rows; }

  Int end_column() const { return first_column + columns; }

  bool operator==(const Block&) const = default;

  bool contains(TileIndex tile) const {
    return first_row <= tile.row && tile.row < end_row() && first_column <= tile.column &&
           tile.column < end_column();
  }

  /// A tile's number, counting row by row or column by column.
  Int position_of(TileIndex tile, bool along_rows) const {
    const Int row = tile.row - first_row;
    const Int column = tile.column - first_column;
    return along_rows ? row * columns + column : column * rows + row;
  }

  template <class Visit>
  void for_each_tile(Visit&& visit) const {
    for (Int row = first_row; row < end_row(); ++row) {
      for (Int column = first_column; column < end_column(); ++column) {
        visit(TileIndex{row, column});
      }
    }
  }
};

inline Int tiles_for(Int values) {
  return (values + kTileSide - 1) / kTileSide;
}

/// How many of `total` values fall into the tile with this number.
inline int values_in_tile(Int total, Int tile) {
  return static_cast<int>(std::min<Int>(kTileSide, total - tile * kTileSide));
}

struct Geometry {
  Int matrices;
  Int rows;
  Int columns;
  Int matrix_tile_rows = tiles_for(rows);
  Int tile_rows = matrices * matrix_tile_rows;
  Int tile_columns = tiles_for(columns);
  Divisor by_rows = Divisor(rows);
  Divisor by_matrix_tile_rows = Divisor(matrix_tile_rows);

  Block all_tiles() const { return {0, 0, tile_rows, tile_columns}; }

  Int matrix_of(Int tile_row) const { return tile_row / by_matrix_tile_rows; }

  Int within_matrix(Int tile_row) const { return tile_row % by_matrix_tile_rows; }

  Extent extent(TileIndex tile) const {
    return {values_in_tile(rows, within_matrix(tile.row)), values_in_tile(columns, tile.column)};
  }

  /// The first row of a tile row, counting the real rows of all matrices.
  Int first_row(Int tile_row) const {
    return matrix_of(tile_row) * rows + within_matrix(tile_row) * kTileSide;
  }

  /// Where such a row stands once each matrix is padded to whole tiles.
  Int padded_row(Int row) const {
    return row + row / by_rows * (matrix_tile_rows * kTileSide - rows);
  }
};

}  // namespace meshc
