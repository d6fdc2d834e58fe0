// Kernels that work along rows, a tile at a time, so that a row may be longer than a core's memory.
#pragma once

#include <array>

#include "base/simd.h"
#include "base/tile.h"
#include "meshc/enums.h"

namespace meshc {

/// One value for each row of a tile.
template <class T>
using PerRow = std::array<T, kTileSide>;

/// Folds the tiles of one tile row into a value for each row. Padding takes no part.
template <class T>
class RowTotals {
 public:
  explicit RowTotals(ReduceKind kind);

  void add(const T* tile, Extent extent);

  /// Sums (x - centre)^2.
  void add_squares(const T* tile, Extent extent, const PerRow<T>& centres);

  /// Sums exp(x - peak), and keeps the terms in `terms`. No x may exceed its row's peak.
  void add_exponentials(const T* tile, Extent extent, const PerRow<T>& peaks, T* terms);

  PerRow<T> finish(int rows) const;

 private:
  template <class Combine, class Map>
  void fold(const T* tile, Extent extent, Combine combine, Map map);

  ReduceKind kind_;
  T identity_;
  Simd<T> partials_[kTileSide];
};

/// result = (x - shift) * factor, by row, then times `scale` and plus `bias`, by column. Those two
/// are the first rows of tiles, or null.
template <class T>
struct RowScaling {
  const PerRow<T>& shifts;
  const PerRow<T>& factors;
  const T* scale = nullptr;
  const T* bias = nullptr;
};

template <class T>
void scale_rows(const T* tile, int rows, const RowScaling<T>& scaling, T* result);

/// result = a * b, for the first `count` values of a tile.
void multiply_faces(const float* a, const float* b, int count, float* result);

/// sums += a * b, for the first `count` values of a face.
void add_face_product(const float* a, const float* b, int count, float* sums);

/// Continues each row's running combination through a tile.
template <class T>
void scan_rows(ReduceKind kind, const T* tile, Extent extent, PerRow<T>& running, T* result);

}  // namespace meshc
