// Moves values within and between tiles.
#pragma once

#include <algorithm>
#include <cstring>

#include "kernels/operand.h"

namespace meshc {

/// Copies `kColumns` values of each row to the next row of a face.
template <int kColumns, class T>
void copy_columns(FaceRows<T> from, T* to) {
  for (int row = 0; row < from.count; ++row) {
    std::memcpy(to + row * kFaceSide, from.first + row * from.stride, kColumns * sizeof(T));
  }
}

/// Copies up to 16 columns, in moves of fixed sizes: calling memcpy costs more than so few values.
template <class T, int kPart = kFaceSide>
void copy_rows(FaceRows<T> from, int columns, T* to) {
  if (columns & kPart) {
    copy_columns<kPart>(from, to);
    from.first += kPart;
    to += kPart;
  }
  if constexpr (kPart > 1) {
    if (columns % kPart != 0) {
      copy_rows<T, kPart / 2>(from, columns, to);
    }
  }
}

/// Fills each row of a tile from a column to the end of its face, with the values at `source(row)`.
/// It moves whole vectors, so the 15 values on either side of that address must be readable.
template <class T, class Source>
void overwrite_from_column(Source source, int rows, int column, T* tile) {
  const int kept = column % kFaceSide;
  const auto for_each_vector = [=](auto merge) {
    for (int face = 0; face < rows; face += kFaceSide) {
      T* to = tile + tile_offset(face, column - kept);
      for (int row = face, end = std::min(rows, face + kFaceSide); row < end; ++row) {
        const T* from = source(row) - kept;
        for (int at = 0; at < kFaceSide; at += Simd<T>::kLanes) {
          merge(at, to + at, Simd<T>::load(from + at)).store(to + at);
        }
        to += kFaceSide;
      }
    }
  };

  if (kept == 0) {
    for_each_vector([](int, const T*, Simd<T> fresh) { return fresh; });
  } else {
    for_each_vector([kept](int at, const T* old, Simd<T> fresh) {
      return select(first_lanes<T>(kept - at), Simd<T>::load(old), fresh);
    });
  }
}

/// Writes the real part of `result`, whose extent is given. It must not overlap `tile`.
template <class T>
void transpose_tile(const T* tile, Extent extent, T* result);

/// Fills each row of `result` with the first value of that row of `tile`.
template <class T>
void spread_first_column(const T* tile, int rows, T* result) {
  for (int row = 0; row < rows; ++row) {
    const T value = tile[tile_offset(row, 0)];
    std::fill_n(result + tile_offset(row, 0), kFaceSide, value);
    std::fill_n(result + tile_offset(row, kFaceSide), kFaceSide, value);
  }
}

}  // namespace meshc
