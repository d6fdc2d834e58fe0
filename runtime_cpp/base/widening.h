// Widens a vector of narrow floats in registers, straight from their stored bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "base/simd.h"

namespace meshc {

/// A vector of any size. GCC loses the size of a vector type that a template declares in place.
template <class Lane, int kCount>
struct VectorOf {
  typedef Lane Type __attribute__((vector_size(kCount * sizeof(Lane))));
};

template <class Lane, int kCount>
using Vector = typename VectorOf<Lane, kCount>::Type;

/// Whether any bit of a vector is set. Taken apart as an array, it would wait for its own store.
template <class Lanes>
[[gnu::always_inline]] inline bool has_any_bit(Lanes lanes) {
  constexpr int kWords = sizeof(Lanes) / sizeof(std::uint64_t);
  const auto words = Vector<std::uint64_t, kWords>(lanes);
  if constexpr (kWords == 2) {
    return (words[0] | words[1]) != 0;
  } else {
    return has_any_bit([&]<int... kLower>(std::integer_sequence<int, kLower...>) {
      return __builtin_shufflevector(words, words, kLower...) |
             __builtin_shufflevector(words, words, (kWords / 2 + kLower)...);
    }(std::make_integer_sequence<int, kWords / 2>()));
  }
}

/// One byte for each lane, with its sign extended.
[[gnu::always_inline]] inline IntLanes load_extended(const void* from) {
#if defined(__AVX2__)
  // GCC would take the vector apart and convert it in halves.
  const auto& bytes = *static_cast<const char (*)[kFloatLanes]>(from);
  IntLanes wide;
  asm("vpmovsxbd %1, %0" : "=v"(wide) : "m"(bytes));
  return wide;
#else
  Vector<std::int8_t, kFloatLanes> narrow;
  std::memcpy(&narrow, from, sizeof(narrow));
  return __builtin_convertvector(narrow, IntLanes);
#endif
}

// Blocks are widened in two stages. The first turns codes into signed magnitudes, on bytes, which
// takes a quarter of the instructions that it would on floats. A bfp4 code counts as the bfp8 code
// with the same upper half.

/// Stands for NaN among signed magnitudes, which never reach it. It is also bfp8's code for NaN.
inline constexpr std::int8_t kNanMagnitude = -128;

/// What one step of those magnitudes is worth, by the shared exponent. It may be subnormal.
inline constexpr auto kBlockSteps = [] {
  std::array<float, 256> steps{};
  for (int exponent = 0; exponent < 256; ++exponent) {
    const int field = exponent - 6;
    steps[exponent] = std::bit_cast<float>(field > 0 ? field << 23 : 1 << (22 + field));
  }
  return steps;
}();

/// Some codes of either format, as those of bfp8.
template <int kBits, int kCount>
[[gnu::always_inline]] inline Vector<std::int8_t, kCount> load_codes(const std::uint8_t* codes) {
  Vector<std::uint8_t, kCount * kBits / 8> stored;
  std::memcpy(&stored, codes, sizeof(stored));
  if constexpr (kBits == 8) {
    return Vector<std::int8_t, kCount>(stored);
  } else {
    using Pairs = Vector<std::uint16_t, kCount / 2>;
    const Pairs pairs = __builtin_convertvector(stored, Pairs);
    return Vector<std::int8_t, kCount>((pairs << 4 | pairs << 8) & 0xF0F0);
  }
}

/// The most codes that `sign_magnitudes` can take at a time.
inline constexpr int kCodeLanes = kFloatLanes >= 8 ? 32 : 16;

/// Converts `count` codes, `kCount` at a time, and says whether any of them stands for NaN.
template <int kBits, int kCount>
[[gnu::always_inline]] inline bool sign_magnitudes(const std::uint8_t* codes, int count,
                                                   std::int8_t* magnitudes) {
  using Bytes = Vector<std::int8_t, kCount>;
  Bytes least = {};
#pragma GCC unroll 2
  for (int at = 0; at < count; at += kCount) {
    const auto code = load_codes<kBits, kCount>(codes + at * kBits / 8);
    const auto negated = Bytes(0x80 - Vector<std::uint8_t, kCount>(code));
    const Bytes value = code < 0 ? negated : code;
    std::memcpy(magnitudes + at, &value, kCount);
    least = code < least ? code : least;
  }

  if (!has_any_bit(least == kNanMagnitude)) [[likely]] {
    return false;
  }
  for (int at = 0; at < count; at += kCount) {
    const auto code = load_codes<kBits, kCount>(codes + at * kBits / 8);
    Bytes value;
    std::memcpy(&value, magnitudes + at, kCount);
    value |= code & (code == kNanMagnitude);
    std::memcpy(magnitudes + at, &value, kCount);
  }
  return true;
}

/// A vector of a block's values, from its signed magnitudes and its shared exponent.
template <bool kHasNan>
[[gnu::always_inline]] inline Floats widen_block(const std::int8_t* magnitudes,
                                                 std::uint8_t exponent) {
  const IntLanes steps = load_extended(magnitudes);
  const Floats values =
      Floats::of(__builtin_convertvector(steps, FloatLanes)) * Floats(kBlockSteps[exponent]);
  const Floats nan(std::numeric_limits<float>::quiet_NaN());
  return kHasNan ? select(Mask<float>{steps == kNanMagnitude}, nan, values) : values;
}

}  // namespace meshc
