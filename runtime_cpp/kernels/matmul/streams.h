// The right tiles of a thin product in each format, as they stream past and are widened in
// registers.
//
// A stream holds one tile at a time, beside some rows of the left tile that it meets. `open` says
// whether `add` may take its terms; `load` gives the plain values of any tile. Sums are kept in the
// order of lanes that `add` likes best, into which `shuffle` brings a row and `unshuffle` back.
#pragma once

#include <utility>

#include "base/widening.h"
#include "kernels/matmul/register_block.h"

namespace meshc {

inline constexpr int kTileVectors = kTileSide / kFloatLanes;

using TileRow = Floats[kTileVectors];

/// sums += a column of the left tile * a row of the right one.
template <int kRows>
[[gnu::always_inline]] inline void add_outer_product(const float* left, const TileRow& values,
                                                     TileRow (&sums)[kRows]) {
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = Floats(left[tile_offset(r, 0)]) * values[c / kFloatLanes] + sum;
  });
}

template <class Visit>
[[gnu::always_inline]] inline void for_each_vector_of_row(Visit visit) {
#pragma GCC unroll 8
  for (int vector = 0; vector < kTileVectors; ++vector) {
    visit(vector, tile_offset(0, vector * kFloatLanes));
  }
}

struct InPlainOrder {
  static void shuffle(TileRow&) {}

  static void unshuffle(TileRow&) {}
};

template <int kRows>
struct StreamOfF32 : InPlainOrder {
  static constexpr int kTileBytes = 4 * kTileSize;

  bool open(const std::byte* tile, const float*) {
    values = reinterpret_cast<const float*>(tile);
    return true;
  }

  [[gnu::always_inline]] void load(std::size_t face_row, std::int32_t, TileRow& row) const {
    for_each_vector_of_row([&](int vector, int offset) {
      row[vector] = Floats::load(values + face_row * kFaceSide + offset);
    });
  }

  template <bool kMasks>
  [[gnu::always_inline]] void add(const float* left, std::size_t face_row, std::int32_t mask,
                                  TileRow (&sums)[kRows]) const {
    TileRow row;
    load(face_row, mask, row);
    add_outer_product(left, row, sums);
  }

  const float* values;
};

/// Even and odd columns go to different vectors, as that takes a single instruction for each.
template <int kRows>
struct StreamOfBf16 {
  static constexpr int kTileBytes = 2 * kTileSize;

  static void shuffle(TileRow& row) {
    for_each_pair(row, []<int... kLanes>(FloatLanes a, FloatLanes b, Lanes<kLanes...>) {
      return std::pair(__builtin_shufflevector(a, b, 2 * kLanes...),
                       __builtin_shufflevector(a, b, 2 * kLanes + 1 ...));
    });
  }

  static void unshuffle(TileRow& row) {
    for_each_pair(row, []<int... kLanes>(FloatLanes even, FloatLanes odd, Lanes<kLanes...>) {
      return std::pair(__builtin_shufflevector(even, odd, source_of(kLanes)...),
                       __builtin_shufflevector(even, odd, source_of(kFloatLanes + kLanes)...));
    });
  }

  bool open(const std::byte* tile, const float*) {
    bytes = tile;
    return true;
  }

  template <bool kMasks = true>
  [[gnu::always_inline]] void load(std::size_t face_row, std::int32_t mask, TileRow& row) const {
    constexpr auto kUpper = std::bit_cast<std::int32_t>(0xFFFF0000);
#pragma GCC unroll 4
    for (int vector = 0; vector < kTileVectors; vector += 2) {
      const IntLanes pairs = load_pairs(bytes + 2 * kFaceSide * face_row, vector * kFloatLanes);
      const auto even = IntLanes(WordLanes(pairs) << 16);
      row[vector] = floats_from(kMasks ? even & mask : even);
      row[vector + 1] = floats_from(pairs & (mask & kUpper));
    }
  }

  template <bool kMasks>
  [[gnu::always_inline]] void add(const float* left, std::size_t face_row, std::int32_t mask,
                                  TileRow (&sums)[kRows]) const {
    TileRow row;
    load<kMasks>(face_row, mask, row);
    add_outer_product(left, row, sums);
  }

  const std::byte* bytes;

 private:
  template <int... kLanes>
  using Lanes = std::integer_sequence<int, kLanes...>;

  static constexpr int source_of(int column) { return column / 2 + column % 2 * kFloatLanes; }

  template <class Shuffle>
  [[gnu::always_inline]] static void for_each_pair(TileRow& row, Shuffle shuffle) {
#pragma GCC unroll 4
    for (int at = 0; at < kTileVectors; at += 2) {
      const auto [first, second] =
          shuffle(row[at].lanes, row[at + 1].lanes, std::make_integer_sequence<int, kFloatLanes>());
      row[at] = Floats::of(first);
      row[at + 1] = Floats::of(second);
    }
  }

  /// Two vectors' worth of a row from a column on, which may lie in two faces.
  [[gnu::always_inline]] static IntLanes load_pairs(const std::byte* row, int column) {
    if constexpr (2 * kFloatLanes <= kFaceSide) {
      IntLanes pairs;
      std::memcpy(&pairs, row + 2 * tile_offset(0, column), sizeof(pairs));
      return pairs;
    } else {
      Vector<std::int32_t, kFloatLanes / 2> left, right;
      std::memcpy(&left, row, sizeof(left));
      std::memcpy(&right, row + 2 * kFaceSize, sizeof(right));
      return [&]<int... kLanes>(Lanes<kLanes...>) {
        return __builtin_shufflevector(left, right, kLanes...);
      }(std::make_integer_sequence<int, kFloatLanes>());
    }
  }
};

/// A block's step multiplies the left factor, once for 16 values. That gives the same bits while
/// neither is so large or so small that the product could round.
template <int kBits, int kRows>
struct StreamOfBlocks : InPlainOrder {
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
        const auto field = WordLanes(load_extended<std::int8_t>(exponents + block)) & 0xFF;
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
    const auto words = std::bit_cast<std::array<std::uint64_t, kFloatLanes / 2>>(is_extreme);
    return !has_nan && std::ranges::all_of(words, [](std::uint64_t word) { return word == 0; });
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
      const IntLanes steps = load_extended<std::int8_t>(magnitudes + face_row * kFaceSide + offset);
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
using StreamOfBfp8 = StreamOfBlocks<8, kRows>;

template <int kRows>
using StreamOfBfp4 = StreamOfBlocks<4, kRows>;

}  // namespace meshc
