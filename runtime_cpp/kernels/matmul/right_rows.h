// Loads rows of a product's right tile as they are stored, in f32 or in bf16.
//
// Sums are kept in the order of lanes in which the rows come. `shuffle` brings a row of sums into
// that order, and `unshuffle` back.
#pragma once

#include <cstdint>
#include <utility>

#include "base/tile.h"
#include "base/widening.h"

namespace meshc {

struct RowsOfF32 {
  using Value = float;

  template <int kVectors>
  [[gnu::always_inline]] static void load(const Value* row, Floats (&values)[kVectors]) {
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) {
      values[vector] = Floats::load(row + tile_offset(0, vector * kFloatLanes));
    }
  }

  template <int kVectors>
  static void shuffle(Floats (&)[kVectors]) {}

  template <int kVectors>
  static void unshuffle(Floats (&)[kVectors]) {}
};

/// Even and odd columns go to different vectors, as that takes a single instruction for each.
struct RowsOfBf16 {
  using Value = std::uint16_t;

  template <int kVectors>
  [[gnu::always_inline]] static void load(const Value* row, Floats (&values)[kVectors]) {
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; vector += 2) {
      const auto pairs = WordLanes(load_pairs(row + tile_offset(0, vector * kFloatLanes)));
      values[vector] = floats_from(IntLanes(pairs << 16));
      values[vector + 1] = floats_from(IntLanes(pairs & 0xFFFF0000));
    }
  }

  template <int kVectors>
  [[gnu::always_inline]] static void shuffle(Floats (&row)[kVectors]) {
    for_each_pair(row, []<int... kLanes>(FloatLanes a, FloatLanes b, Lanes<kLanes...>) {
      return std::pair(__builtin_shufflevector(a, b, 2 * kLanes...),
                       __builtin_shufflevector(a, b, 2 * kLanes + 1 ...));
    });
  }

  template <int kVectors>
  [[gnu::always_inline]] static void unshuffle(Floats (&row)[kVectors]) {
    for_each_pair(row, []<int... kLanes>(FloatLanes even, FloatLanes odd, Lanes<kLanes...>) {
      return std::pair(__builtin_shufflevector(even, odd, source_of(kLanes)...),
                       __builtin_shufflevector(even, odd, source_of(kFloatLanes + kLanes)...));
    });
  }

 private:
  template <int... kLanes>
  using Lanes = std::integer_sequence<int, kLanes...>;

  static constexpr int source_of(int column) { return column / 2 + column % 2 * kFloatLanes; }

  template <int kVectors, class Shuffle>
  [[gnu::always_inline]] static void for_each_pair(Floats (&row)[kVectors], Shuffle shuffle) {
#pragma GCC unroll 4
    for (int at = 0; at < kVectors; at += 2) {
      const auto [first, second] =
          shuffle(row[at].lanes, row[at + 1].lanes, std::make_integer_sequence<int, kFloatLanes>());
      row[at] = Floats::of(first);
      row[at + 1] = Floats::of(second);
    }
  }

  /// Two vectors' worth of a row. On AVX-512 that is all of it, which lies in two faces.
  [[gnu::always_inline]] static IntLanes load_pairs(const Value* first) {
#if defined(__AVX512F__)
    Vector<std::int32_t, kFloatLanes / 2> left, right;
    std::memcpy(&left, first, sizeof(left));
    std::memcpy(&right, first + kFaceSize, sizeof(right));
    return __builtin_shufflevector(left, right, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14,
                                   15);
#else
    IntLanes pairs;
    std::memcpy(&pairs, first, sizeof(pairs));
    return pairs;
#endif
  }
};

}  // namespace meshc
