#include "kernels/silicon/packer.h"

namespace meshc::silicon {

void add_bias(Accumulator accumulator, TileOperand<float> bias, int count, float* sums) {
  for (int offset = 0; offset < count; offset += kFloatLanes) {
    const IntLanes a = bits_of(Floats::load(sums + offset));
    const IntLanes b = bits_of(bias.load(offset));
    const IntLanes exponent = larger(exponent_field(a), exponent_field(b));
    const auto aligned = [&](IntLanes bits) {
      const IntLanes size =
          rounding_shift(significand(bits) >> 13, exponent - exponent_field(bits));
      return with_sign(size, bits >> 31);
    };

    const Term sum{aligned(a) + aligned(b), exponent};
    const Term none{IntLanes{}, IntLanes{}};
    floats_from(accumulator.is_bf16 ? accumulate<true>(IntLanes{}, sum, none, false)
                                    : accumulate<false>(IntLanes{}, sum, none, false))
        .store(sums + offset);
  }
}

void round_as_packer(int fraction_bits, int count, float* values) {
  const std::int32_t unit = 1 << (23 - fraction_bits);
  for (int offset = 0; offset < count; offset += kFloatLanes) {
    const IntLanes bits = bits_of(Floats::load(values + offset));
    const IntLanes field = exponent_field(bits);
    const IntLanes size = ((field == 255 ? 0x7F800000 : bits & 0x7FFFFFFF) + unit / 2) & -unit;
    floats_from(field == 0 ? 0 : size | (bits & ~0x7FFFFFFF)).store(values + offset);
  }
}

}  // namespace meshc::silicon
