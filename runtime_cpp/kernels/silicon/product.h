// The product of two tiles, bit for bit as Tensix's matrix unit computes it.
#pragma once

#include "base/tile.h"
#include "kernels/silicon/accumulator.h"

namespace meshc::silicon {

struct Multiplier {
  /// From 1 for LoFi to 4 for HiFi4.
  int phases = 4;
  Accumulator accumulator;
};

/// Adds left * right to `sums`. Only the first `depth` of the 32 terms are real, and only the top
/// 11 bits of each operand's significand are read.
void multiply(Multiplier multiplier, const float* left, const float* right, int depth,
              Extent extent, float* sums);

}  // namespace meshc::silicon
