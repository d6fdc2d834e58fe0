#include "kernels/vector/rows.h"

#include <algorithm>

#include "base/simd_math.h"
#include "kernels/codec.h"
#include "kernels/vector/combine.h"
#include "kernels/vector/combiner.h"

namespace meshc {
namespace {

constexpr auto kAdd = [](auto a, auto b) { return a + b; };

}  // namespace

template <class T>
RowTotals<T>::RowTotals(ReduceKind kind) : kind_(kind), identity_(identity<T>(kind)) {
  std::ranges::fill(partials_, Simd<T>(identity_));
}

/// Combines `map(values, row, offset)` into the partial results.
template <class T>
template <class Combine, class Map>
void RowTotals<T>::fold(const T* tile, Extent extent, Combine combine, Map map) {
  const auto fold_rows = [&](auto keep_real) {
    for (int row = 0; row < extent.rows; ++row) {
      Simd<T> partial = partials_[row];
#pragma GCC unroll 4
      for (int column = 0; column < kTileSide; column += Simd<T>::kLanes) {
        const int offset = tile_offset(row, 0) + tile_offset(0, column);
        const Simd<T> mapped = map(Simd<T>::load(tile + offset), row, offset);
        partial = combine(partial, keep_real(mapped, column));
      }
      partials_[row] = partial;
    }
  };

  if (extent.columns == kTileSide) {
    fold_rows([](Simd<T> values, int) { return values; });
  } else {
    fold_rows([&](Simd<T> values, int column) {
      return select(first_lanes<T>(extent.columns - column), values, Simd<T>(identity_));
    });
  }
}

template <class T>
void RowTotals<T>::add(const T* tile, Extent extent) {
  with_combiner(kind_, [&](auto combiner) {
    fold(tile, extent, combiner, [](Simd<T> values, int, int) { return values; });
  });
}

template <class T>
void RowTotals<T>::add_squares(const T* tile, Extent extent, const PerRow<T>& centres) {
  fold(tile, extent, kAdd, [&](Simd<T> values, int row, int) {
    const Simd<T> distance = values - Simd<T>(centres[row]);
    return distance * distance;
  });
}

template <class T>
void RowTotals<T>::add_exponentials(const T* tile, Extent extent, const PerRow<T>& peaks,
                                    T* terms) {
  if constexpr (std::floating_point<T>) {
    fold(tile, extent, kAdd, [&](Simd<T> values, int row, int offset) {
      const Simd<T> term = exp(values - Simd<T>(peaks[row]));
      term.store(terms + offset);
      return term;
    });
  } else {
    fail("integers have no exponential");
  }
}

template <class T>
PerRow<T> RowTotals<T>::finish(int rows) const {
  PerRow<T> totals = {};
  with_combiner(kind_, [&](auto combiner) {
    for (int row = 0; row < rows; ++row) {
      totals[row] = across_lanes(partials_[row], combiner);
    }
  });
  return totals;
}

template <class T>
void scale_rows(const T* tile, int rows, const RowScaling<T>& scaling, T* result) {
  constexpr int kVectors = kTileSide / Simd<T>::kLanes;
  Simd<T> scales[kVectors];
  Simd<T> biases[kVectors];
  for (int v = 0; v < kVectors; ++v) {
    const int offset = tile_offset(0, v * Simd<T>::kLanes);
    scales[v] = scaling.scale ? Simd<T>::load(scaling.scale + offset) : Simd<T>(1);
    // Adding -0 changes nothing, not even the sign of a zero.
    biases[v] = scaling.bias ? Simd<T>::load(scaling.bias + offset) : -Simd<T>(0);
  }

  for (int row = 0; row < rows; ++row) {
    const Simd<T> shift(scaling.shifts[row]);
    const Simd<T> factor(scaling.factors[row]);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int offset = tile_offset(row, 0) + tile_offset(0, v * Simd<T>::kLanes);
      const Simd<T> scaled = (Simd<T>::load(tile + offset) - shift) * factor;
      (scaled * scales[v] + biases[v]).store(result + offset);
    }
  }
}

void multiply_faces(const float* a, const float* b, int count, float* result) {
  for (int at = 0; at < count; at += kFloatLanes) {
    (Floats::load(a + at) * Floats::load(b + at)).store(result + at);
  }
}

void add_face_product(const float* a, const float* b, int count, float* sums) {
  for (int at = 0; at < count; at += kFloatLanes) {
    (Floats::load(a + at) * Floats::load(b + at) + Floats::load(sums + at)).store(sums + at);
  }
}

template <class T>
void scan_rows(ReduceKind kind, const T* tile, Extent extent, PerRow<T>& running, T* result) {
  with_combiner(kind, [&](auto combiner) {
    for (int row = 0; row < extent.rows; ++row) {
      Simd<T> total(running[row]);
      for (int column = 0; column < extent.columns; ++column) {
        total = combiner(total, Simd<T>(tile[tile_offset(row, column)]));
        result[tile_offset(row, column)] = total[0];
      }
      running[row] = total[0];
    }
  });
}

#define INSTANTIATE(T)                                                  \
  template class RowTotals<T>;                                          \
  template void scale_rows<T>(const T*, int, const RowScaling<T>&, T*); \
  template void scan_rows<T>(ReduceKind, const T*, Extent, PerRow<T>&, T*);
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
