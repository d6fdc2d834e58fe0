// What the 5x7-bit multiplier sees of its operands at each fidelity.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/codec.h"

namespace meshc {

/// A range of a float's bits: its value under the mask `upto`, less its value under `without`.
struct BitRange {
  std::uint32_t upto = ~0U;
  std::uint32_t without = 0;

  /// Whether the range keeps infinities. Only the first term does: later ones could meet zero bits.
  bool is_in_first_term = true;

  /// Whether it leaves alone all values that have no other bits than these.
  bool keeps_all(std::uint32_t bits = ~0U) const {
    return (bits & ~upto) == 0 && without == 0 && is_in_first_term;
  }
};

/// A product is the sum of its terms. Phases that share one operand's bits make up one term.
struct ProductTerm {
  BitRange left;
  BitRange right;
};

/// The terms of a product at this fidelity. Empty for exact products.
std::span<const ProductTerm> product_terms(MathFidelity fidelity);

/// The bits that can be set in a float that was stored in this encoding.
std::uint32_t stored_bits(Encoding encoding);

/// The term of a product of such values, unless several can be nonzero. A range that would drop
/// none of their bits keeps all.
std::optional<ProductTerm> only_term(MathFidelity fidelity, Encoding left, Encoding right);

void keep_bits(const float* tile, BitRange range, float* result, int count = kTileSize);

}  // namespace meshc
