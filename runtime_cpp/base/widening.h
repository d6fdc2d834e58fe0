// Widens a vector of narrow floats in registers, straight from their stored bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/simd.h"

namespace meshc {

/// One integer of 8 or 16 bits for each lane, with its sign extended.
template <class Narrow>
[[gnu::always_inline]] inline IntLanes load_extended(const void* from) {
  constexpr std::size_t kBytes = kFloatLanes * sizeof(Narrow);
#if defined(__AVX2__)
  // GCC would take the vector apart and convert it in halves.
  const auto& bytes = *static_cast<const char (*)[kBytes]>(from);
  IntLanes wide;
  if constexpr (sizeof(Narrow) == 1) {
    asm("vpmovsxbd %1, %0" : "=v"(wide) : "m"(bytes));
  } else {
    asm("vpmovsxwd %1, %0" : "=v"(wide) : "m"(bytes));
  }
  return wide;
#else
  typedef Narrow NarrowLanes __attribute__((vector_size(kBytes)));
  NarrowLanes narrow;
  std::memcpy(&narrow, from, kBytes);
  return __builtin_convertvector(narrow, IntLanes);
#endif
}

[[gnu::always_inline]] inline Floats widen_bf16(const void* from) {
  return floats_from(IntLanes(WordLanes(load_extended<std::int16_t>(from)) << 16));
}

/// What one step of a block's magnitudes is worth, by its shared exponent. It may be subnormal.
template <int kBits>
inline constexpr auto kBlockSteps = [] {
  std::array<float, 256> steps{};
  for (int exponent = 0; exponent < 256; ++exponent) {
    const int field = exponent - (kBits - 2);
    steps[exponent] = std::bit_cast<float>(field > 0 ? field << 23 : 1 << (22 + field));
  }
  return steps;
}();

/// A block's values from number `first` on, given its codes and its shared exponent.
template <int kBits>
[[gnu::always_inline]] inline Floats widen_block(const std::uint8_t* codes, int first,
                                                 std::uint8_t exponent) {
  constexpr std::int32_t kSignBit = std::numeric_limits<std::int32_t>::min();
  constexpr std::int32_t kQuietNan = 0x7FC00000;

  IntLanes code;
  IntLanes magnitude;
  if constexpr (kBits == 8) {
    code = load_extended<std::int8_t>(codes + first);
    magnitude = code & 0x7F;
  } else {
    std::uint32_t words[2] = {};
    std::memcpy(words, codes + first / 2, kFloatLanes / 2);
    const WordLanes word = lane_numbers() < 8 ? WordLanes{} + words[0] : WordLanes{} + words[1];
    code = IntLanes(word << WordLanes(28 - 4 * (lane_numbers() & 7)));
    magnitude = code >> 28 & 7;
  }

  const Floats step(kBlockSteps<kBits>[exponent]);
  const Floats size = Floats::of(__builtin_convertvector(magnitude, FloatLanes)) * step;
  const IntLanes number = bits_of(size) | (code & kSignBit);
  return floats_from(number == kSignBit ? kQuietNan : number);
}

}  // namespace meshc
