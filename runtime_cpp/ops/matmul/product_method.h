// Chooses how the host multiplies an op's tiles. The choice changes no counter.
#pragma once

#include <optional>
#include <span>

#include "kernels/unpacking.h"
#include "ops/run.h"

namespace meshc {

struct ProductMethod {
  /// A `Contraction` takes a thin product as tiles, which gives the same bits.
  enum Kernel { kTiles, kThin, kPairs, kByBf16 };

  /// For the product of the first two operands, which are floats. Their readers drop the bits that
  /// the multiplier does not see, unless the product has several terms.
  static ProductMethod on_tiles(OpRun& run, MathFidelity fidelity);

  /// The same where the left tiles are read as they are, which allows the other kernels.
  static ProductMethod for_matmul(OpRun& run, MathFidelity fidelity);

  bool can_skip_zeros() const { return kernel == kTiles || kernel == kByBf16; }

  Kernel kernel = kTiles;

  /// Empty unless there are several.
  std::span<const ProductTerm> terms = {};
};

}  // namespace meshc
