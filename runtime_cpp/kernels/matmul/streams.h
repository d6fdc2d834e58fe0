// The right tiles of a thin product in each format, as they stream past and are widened in
// registers.
//
// A stream holds one tile at a time, beside some rows of the left tile that it meets. `open` says
// whether `add` may take its terms; `load` gives the plain values of any tile.
#pragma once

#include "base/widening.h"
#include "kernels/matmul/register_block.h"
#include "kernels/matmul/right_rows.h"

namespace meshc {

inline constexpr int kTileVectors = kTileSide / kFloatLanes;

using TileRow = Floats[kTileVectors];

template <class Visit>
[[gnu::always_inline]] inline void for_each_vector_of_row(Visit visit) {
#pragma GCC unroll 8
  for (int vector = 0; vector < kTileVectors; ++vector) {
    visit(vector, tile_offset(0, vector * kFloatLanes));
  }
}

/// For the formats whose rows can be loaded straight from the tile.
template <class Stored, int kRows>
struct StreamOfRows {
  using Rows = Stored;

  static constexpr int kTileBytes = sizeof(typename Rows::Value) * kTileSize;

  bool open(const std::byte* tile, const float*) {
    values = reinterpret_cast<const typename Rows::Value*>(tile);
    return true;
  }

  template <bool kMasks = true>
  [[gnu::always_inline]] void load(std::size_t face_row, std::int32_t mask, TileRow& row) const {
    Rows::load(values + face_row * kFaceSide, row);
    if constexpr (kMasks) {
      for_each_vector_of_row([&](int at, int) { row[at] = floats_from(bits_of(row[at]) & mask); });
    }
  }

  template <bool kMasks>
  [[gnu::always_inline]] void add(const float* left, std::size_t face_row, std::int32_t mask,
                                  TileRow (&sums)[kRows]) const {
    TileRow row;
    load<kMasks>(face_row, mask, row);
    add_outer_product(left, row, sums);
  }

  const typename Rows::Value* values;
};

/// A block's step multiplies the left factor, once for 16 values. That gives the same bits while
/// neither is so large or so small that the product could round.
template <int kBits, int kRows>
struct StreamOfBlocks {
  using Rows = RowsOfF32;

  static constexpr int kExponents = kTileSize / kFaceSide;
  static constexpr int kTileBytes = kExponents + kTileSize * kBits / 8;

  bool open(const std::byte* tile, const float* left) {
    exponents = reinterpret_cast<const std::uint8_t*>(tile);
    const bool has_nan =
        sign_magnitudes<kBits, kCodeLanes>(exponents + kExponents, kTileSize, magnitudes);

    IntLanes is_extreme = {};
    for_each_vector_of_row([&](int vector, int offset) {
      const int k = vector * kFloatLanes;
      Floats steps[2];
      for (int face = 0; face < 2; ++face) {
        const int block = tile_offset(k, face * kFaceSide) / kFaceSide;
        const auto field = WordLanes(load_extended(exponents + block)) & 0xFF;
        steps[face] = floats_from(IntLanes((field - kFractionBits) << 23));
        is_extreme |= field - (127 - kMostExponent) > 2 * kMostExponent;
      }
      for (int r = 0; r < kRows; ++r) {
        const Floats factors = Floats::load(left + tile_offset(r, 0) + offset);
        const auto size = WordLanes(bits_of(abs(factors)));
        is_extreme |=
            (size != 0) & (size - ((127 - kMostExponent) << 23) > 2 * kMostExponent << 23);
        for (int face = 0; face < 2; ++face) {
          (factors * steps[face]).store(scaled[r] + tile_offset(k, face * kFaceSide) / kFaceSide);
        }
      }
    });
    return !has_nan && !has_any_bit(is_extreme);
  }

  [[gnu::always_inline]] void load(std::size_t face_row, std::int32_t mask, TileRow& row) const {
    for_each_vector_of_row([&](int vector, int offset) {
      const Floats values = widen_block<true>(magnitudes + face_row * kFaceSide + offset,
                                              exponents[face_row + offset / kFaceSide]);
      row[vector] = floats_from(bits_of(values) & mask);
    });
  }

  template <bool kMasks>
  [[gnu::always_inline]] void add(const float*, std::size_t face_row, std::int32_t mask,
                                  TileRow (&sums)[kRows]) const {
    for_each_vector_of_row([&](int vector, int offset) {
      const IntLanes steps = load_extended(magnitudes + face_row * kFaceSide + offset);
      Floats values = Floats::of(__builtin_convertvector(steps, FloatLanes));
      values = kMasks ? floats_from(bits_of(values) & mask) : values;
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        sums[r][vector] = Floats((scaled[r] + face_row)[offset / kFaceSize * kFaceSide]) * values +
                          sums[r][vector];
      }
    });
  }

  const std::uint8_t* exponents;
  alignas(kCacheLineBytes) std::int8_t magnitudes[kTileSize];
  alignas(kCacheLineBytes) float scaled[kRows][kExponents];

 private:
  static constexpr unsigned kFractionBits = 6;
  static constexpr unsigned kMostExponent = 56;
};

template <int kRows>
using StreamOfF32 = StreamOfRows<RowsOfF32, kRows>;

template <int kRows>
using StreamOfBf16 = StreamOfRows<RowsOfBf16, kRows>;

template <int kRows>
using StreamOfBfp8 = StreamOfBlocks<8, kRows>;

template <int kRows>
using StreamOfBfp4 = StreamOfBlocks<4, kRows>;

}  // namespace meshc
