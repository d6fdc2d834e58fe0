// What Tensix does to finished sums: the element-wise unit adds a bias, and the packer rounds them.
#pragma once

#include "kernels/operand.h"
#include "kernels/silicon/accumulator.h"

namespace meshc::silicon {

/// Both are read with 11 bits of significand, and the smaller is rounded to the larger's last bit.
void add_bias(Accumulator accumulator, TileOperand<float> bias, int count, float* sums);

/// Keeps so many fraction bits, with ties away from zero. NaN becomes an infinity of its sign, and
/// denormals and -0 become +0.
void round_as_packer(int fraction_bits, int count, float* values);

}  // namespace meshc::silicon
