// How Tensix's matrix unit adds terms to its accumulator. docs/reference/silicon.md gives the
// rules.
#pragma once

#include "base/simd.h"

namespace meshc::silicon {

struct Accumulator {
  bool is_bf16 = false;

  /// Wormhole's: a total of -1 in the last place comes out 2^27 times too large.
  bool has_minus_one_flaw = false;
};

/// A sum of products, worth `sum * 2^(exponent - 137)`. With the exponent 0, the sum must be 0.
struct Term {
  IntLanes sum;
  IntLanes exponent;
};

inline IntLanes larger(IntLanes a, IntLanes b) {
  return a > b ? a : b;
}

/// Shifts right to the nearest, with ties toward +infinity. Values must be below 2^30.
inline IntLanes rounding_shift(IntLanes value, IntLanes places) {
  const IntLanes most = IntLanes{} + 31;
  return ((value << 1 >> (places < most ? places : most)) + 1) >> 1;
}

/// `value`, negated in the lanes where `sign` is -1.
inline IntLanes with_sign(IntLanes value, IntLanes sign) {
  return (value ^ sign) - sign;
}

inline IntLanes exponent_field(IntLanes bits) {
  return bits >> 23 & 0xFF;
}

/// The 24 bits with the hidden one. A denormal counts as zero.
inline IntLanes significand(IntLanes bits) {
  return exponent_field(bits) == 0 ? 0 : (bits & 0x7FFFFF) | 0x800000;
}

/// The bits of the accumulator after two terms are added to `old`.
template <bool kIsBf16>
IntLanes accumulate(IntLanes old, Term first, Term second, bool has_minus_one_flaw) {
  const IntLanes old_exponent = exponent_field(old);
  const IntLanes exponent = larger(larger(first.exponent, second.exponent), old_exponent);

  const auto aligned = [&](IntLanes value, IntLanes own_exponent) {
    const IntLanes shifted = rounding_shift(value, exponent - own_exponent);
    return kIsBf16 ? (shifted + 0x1000) & -0x2000 : shifted;
  };
  const IntLanes total = aligned(first.sum << 13, first.exponent) +
                         aligned(second.sum << 13, second.exponent) +
                         with_sign(aligned(significand(old), old_exponent), old >> 31);

  // The conversion normalises twice the magnitude. An odd last bit turns its ties upward.
  const IntLanes size = total < 0 ? -total : total;
  const IntLanes doubled = kIsBf16 ? size + size : size + size - (size >= 1 << 24);
  IntLanes rounded = bits_of(Floats::of(__builtin_convertvector(doubled, FloatLanes)));
  IntLanes scale = exponent - 151;
  if constexpr (kIsBf16) {
    rounded = (rounded + 0x8000) & -0x10000;
  } else if (has_minus_one_flaw) {
    scale += (total == -1) & 27;
  }

  const IntLanes field = (rounded >> 23) + scale;
  const IntLanes magnitude = field >= 255 ? 0x7F800000 : field << 23 | (rounded & 0x7FFFFF);
  return (field > 0 && total != 0) ? magnitude | (total & ~0x7FFFFFFF) : 0;
}

}  // namespace meshc::silicon
