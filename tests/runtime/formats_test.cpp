#include "base/formats.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace meshc {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The exponent, then the first eight codes.
template <int kBits>
std::vector<int> encoded(const std::array<float, 16>& values, Rounding rounding) {
  std::uint8_t exponent = 0;
  std::uint8_t codes[16];
  BlockFloat<kBits>::encode(values.data(), 1, rounding, &exponent, codes);
  std::vector<int> result = {exponent};
  for (int i = 0; i < 8; ++i) {
    result.push_back(kBits == 8 ? codes[i] : codes[i / 2] >> (i % 2 * 4) & 0xF);
  }
  return result;
}

TEST_CASE("the host encodes block floats with ties to even") {
  const std::array<float, 16> values = {1.0F,       -0.75F, 1.9999F, 0.0234375F,
                                        0.0390625F, 0.3F,   -0.001F, 0.375F};
  CHECK(encoded<8>(values, Rounding::Host) ==
        std::vector{127, 0x40, 0xB0, 0x7F, 0x02, 0x02, 0x13, 0x00, 0x18});
  CHECK(encoded<4>(values, Rounding::Host) ==
        std::vector{127, 0x4, 0xB, 0x7, 0x0, 0x0, 0x1, 0x0, 0x2});
}

TEST_CASE("the device rounds bfp8 ties away and truncates bfp4") {
  const std::array<float, 16> values = {1.0F, 0.0390625F, 0.375F, -0.001F};
  CHECK(encoded<8>(values, Rounding::Device) == std::vector{127, 0x40, 0x03, 0x18, 0, 0, 0, 0, 0});
  CHECK(encoded<4>(values, Rounding::Device) == std::vector{127, 0x4, 0x0, 0x1, 0, 0, 0, 0, 0});
}

TEST_CASE("the device's rounding never makes a finite value of a block infinite") {
  const std::array<float, 16> values = {std::numeric_limits<float>::lowest()};
  CHECK(encoded<8>(values, Rounding::Device) == std::vector{254, 0xFF, 0, 0, 0, 0, 0, 0, 0});
}

TEST_CASE("the device packs a block alike among any others, with or without a NaN in them") {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> fraction(-2, 2);
  for (int blocks = 1; blocks <= 70; ++blocks) {
    // The last block is the one that may have the NaN.
    std::vector<float> values((blocks + 1) * 16);
    for (int block = 0; block < blocks; ++block) {
      const int exponent = static_cast<int>(random() % 200) - 100;
      for (int i = 0; i < 16; ++i) {
        values[block * 16 + i] = std::ldexp(fraction(random), exponent - i % 4 * 2);
      }
    }

    for (const float last : {0.0F, std::numeric_limits<float>::quiet_NaN()}) {
      values.back() = last;
      std::vector<std::uint8_t> exponents(blocks + 1), codes(values.size());
      BlockFloat<8>::encode(values.data(), blocks + 1, Rounding::Device, exponents.data(),
                            codes.data());
      for (int block = 0; block < blocks; ++block) {
        std::array<float, 16> own;
        std::copy_n(&values[block * 16], 16, own.begin());
        std::vector<int> found(&codes[block * 16], &codes[block * 16 + 8]);
        found.insert(found.begin(), exponents[block]);
        REQUIRE(found == encoded<8>(own, Rounding::Device));
      }
    }
  }
}

TEST_CASE("a code is its magnitude times the block's step, at every exponent") {
  const std::uint8_t codes[16] = {0x40, 0xB0, 0x7F, 0x01};
  for (int exponent = 0; exponent < 255; ++exponent) {
    const auto shared = static_cast<std::uint8_t>(exponent);
    float values[16];
    BlockFloat<8>::decode(&shared, codes, 1, values);
    const double step = std::ldexp(1.0, exponent - 127 - 6);
    REQUIRE(std::vector<double>(values, values + 5) ==
            std::vector{64 * step, -48 * step, 127 * step, step, 0.0});
  }
}

TEST_CASE("bf16 ties go to even on the host and away from zero on the device") {
  const float tie = 1.0F + 0x1p-8F;
  CHECK(to_bf16(tie) == 0x3F80);
  CHECK(to_device_bf16<Rounding::Host>(tie) == 0x3F80);
  CHECK(to_device_bf16<Rounding::Device>(-tie) == 0xBF81);
}

TEST_CASE("the device's bf16 keeps subnormals, signs and NaN, and saturates finite values") {
  const float lowest = std::numeric_limits<float>::lowest();
  CHECK(to_device_bf16<Rounding::Device>(-1e-40F) == 0x8001);
  CHECK(to_device_bf16<Rounding::Device>(-0.0F) == 0x8000);
  CHECK(to_device_bf16<Rounding::Device>(std::nanf("")) == 0x7FC0);
  CHECK(to_device_bf16<Rounding::Device>(lowest) == 0xFF7F);
  CHECK(to_device_bf16<Rounding::Device>(-kInfinity) == 0xFF80);
  CHECK(to_device_bf16<Rounding::Host>(std::nanf("")) == 0x7FC0);
  CHECK(to_bf16(lowest) == 0xFF80);
}

TEST_CASE("every finite half has its IEEE value, and midpoints round to even") {
  for (std::uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double value =
        std::ldexp((bits & 0x3FF) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    const double midpoint = value + std::ldexp(0.5, std::max(exponent, 1) - 25);
    REQUIRE(from_f16(bits) == value);
    REQUIRE(to_f16(static_cast<float>(-value)) == (bits | 0x8000));
    REQUIRE(to_f16(static_cast<float>(midpoint)) == bits + bits % 2);
    REQUIRE(to_f16(narrow_for_second_rounding(midpoint * (1 + 1e-12))) == bits + 1);
  }
  CHECK(from_f16(0xFC00) == -kInfinity);
  CHECK(std::isnan(from_f16(to_f16(std::nanf("")))));
}

}  // namespace
}  // namespace meshc
