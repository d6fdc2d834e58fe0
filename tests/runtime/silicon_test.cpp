// The vector kernels of silicon arithmetic, against the plain rules.
#include <cmath>

#include "fixtures.h"
#include "kernels/silicon/packer.h"
#include "kernels/silicon/product.h"
#include "silicon_rules.h"

namespace meshc::testing {
namespace {

/// Any bits, with exponents in a range of their own, and perhaps many zeros or short fractions.
std::vector<float> awkward_floats(Int count, std::mt19937& random) {
  const auto pick = [&](std::initializer_list<std::uint32_t> choices) {
    return choices.begin()[random() % choices.size()];
  };
  const std::uint32_t least = pick({0, 1, 60, 85, 120, 120, 170, 240});
  const std::uint32_t range = std::min(pick({1, 3, 16, 100, 256}), 256 - least);
  const std::uint32_t fraction = pick({0x7FFFFF, 0x7F0000, 0x700000, 0x2000});
  const std::uint32_t zeros = pick({0, 5, 9});

  std::vector<float> values(count);
  for (float& value : values) {
    const auto bits = static_cast<std::uint32_t>(random() & (0x80000000 | fraction));
    const auto field = static_cast<std::uint32_t>(least + random() % range);
    value = random() % 10 < zeros ? 0 : std::bit_cast<float>(bits | field << 23);
  }
  return values;
}

std::uint32_t float_bits(float value) {
  return std::bit_cast<std::uint32_t>(value);
}

TEST_CASE("silicon matmuls follow the plain rules for any bits, shape and schedule") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 150; ++trial) {
    const Int m = between(random, 1, 40), k = between(random, 0, 130), n = between(random, 1, 40);
    const auto x = awkward_floats(m * k, random);
    const auto w = awkward_floats(k * n, random);
    const rules::Options options{trial % 4 + 1, random() % 2 == 0, random() % 2 == 0};

    constexpr MathFidelity kFidelities[] = {MathFidelity::LoFi, MathFidelity::HiFi2,
                                            MathFidelity::HiFi3, MathFidelity::HiFi4};
    Schedule schedule{{1, 2}, 2, 1, {9, 9, 1}, 9 * 4096};
    schedule.step_rows = between(random, 1, 3);
    schedule.step_depth = between(random, 1, 3);
    schedule.silicon = Silicon{kFidelities[trial % 4], options.is_bf16, options.has_flaw};

    Device device(small_chip(), {2, Mode::Normal});
    const Tensor product =
        matmul(device, upload(device, {m, k}, x), upload(device, {k, n}, w), std::nullopt, {}, {},
               schedule.silicon->fidelity, Launch("node", Placement{kDram}, schedule));

    const std::vector<float> actual = download(device, product);
    Int wrong = 0;
    for (Int at = 0; at < m * n; ++at) {
      const float expected = rules::dot(x.data() + at / n * k, k == 0 ? nullptr : &w[at % n],
                                        static_cast<int>(n), static_cast<int>(k), options);
      wrong += float_bits(actual[at]) != float_bits(expected);
    }
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("the packer rounds ties away, and has no NaN, denormal or minus zero") {
  float values[kFaceSide] = {1 + 0x1p-8F, -1 - 0x1p-8F, 1 + 0x1p-9F, -NAN, -0.0F, -1e-40F, 3.4e38F};
  const float expected[kFaceSide] = {1 + 0x1p-7F, -1 - 0x1p-7F, 1, -INFINITY, 0, 0, INFINITY};

  silicon::round_as_packer(7, kFaceSide, values);
  for (int i = 0; i < kFaceSide; ++i) {
    CHECK(float_bits(values[i]) == float_bits(expected[i]));
  }
}

}  // namespace
}  // namespace meshc::testing
