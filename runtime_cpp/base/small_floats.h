// The formats f16 and f8, bit for bit. Nothing here branches, so loops over it vectorise.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace meshc {

/// The magnitudes of a float with subnormals, apart from its special values.
template <int kMantissaBits, int kBias>
struct SmallMagnitude {
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr std::int32_t kRebias = (127 - kBias) << 23;
  static constexpr std::int32_t kSmallestNormal = kRebias + (1 << 23);

  /// The f32 whose last bit is worth one subnormal step.
  static constexpr std::int32_t kStepper = kSmallestNormal + (kDropped << 23);

  /// Takes the bits of an f32, and rounds to nearest with ties to even.
  static std::int32_t encode(std::int32_t size) {
    const std::int32_t normal =
        (size - kRebias + (1 << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
    const float stepped = std::bit_cast<float>(size) + std::bit_cast<float>(kStepper);
    return choose(size < kSmallestNormal, std::bit_cast<std::int32_t>(stepped) - kStepper, normal);
  }

  static std::int32_t decode(std::int32_t code) {
    const float subnormal = std::bit_cast<float>(kStepper + code) - std::bit_cast<float>(kStepper);
    return choose(code < 1 << kMantissaBits, std::bit_cast<std::int32_t>(subnormal),
                  (code << kDropped) + kRebias);
  }

  /// A branchless select. With `?:`, the compiler would move the float arithmetic into a branch.
  static std::int32_t choose(bool first, std::int32_t a, std::int32_t b) {
    return b ^ ((a ^ b) & -std::int32_t{first});
  }
};

inline constexpr std::int32_t kInfinityBits = 0x7F800000;

/// IEEE's half. What rounds to more than 65,504 becomes infinite.
struct DeviceF16 {
  using Bits = std::uint16_t;
  using Magnitude = SmallMagnitude<10, 15>;

  static float decode(Bits bits) {
    const std::int32_t code = bits & 0x7FFF;
    const std::int32_t special = code >= 0x7C00 ? kInfinityBits : 0;
    return std::bit_cast<float>(Magnitude::decode(code) | special | (bits & 0x8000) << 16);
  }

  static Bits encode(float value) {
    const auto bits = std::bit_cast<std::int32_t>(value);
    const std::int32_t size = bits & 0x7FFFFFFF;
    const std::int32_t code =
        Magnitude::encode(std::min(size, std::bit_cast<std::int32_t>(65536.0F)));

    const std::int32_t number = code | (bits >> 16 & 0x8000);
    return static_cast<Bits>(Magnitude::choose(size > kInfinityBits, 0x7E00, number));
  }
};

/// E4M3FNUZ. What would be minus zero is its one NaN, which also stands for an overflow.
struct DeviceF8 {
  using Bits = std::uint8_t;
  using Magnitude = SmallMagnitude<3, 8>;

  static float decode(Bits bits) {
    const std::int32_t number = Magnitude::decode(bits & 0x7F) | (bits & 0x80) << 24;
    return std::bit_cast<float>(Magnitude::choose(bits == 0x80, 0x7FC00000, number));
  }

  static Bits encode(float value) {
    const auto bits = std::bit_cast<std::int32_t>(value);
    const std::int32_t size = bits & 0x7FFFFFFF;
    const std::int32_t code =
        Magnitude::encode(std::min(size, std::bit_cast<std::int32_t>(256.0F)));

    // The code after the largest number's is 0x80, with either sign.
    return static_cast<Bits>(Magnitude::choose(code == 0, 0, code | (bits >> 24 & 0x80)));
  }
};

}  // namespace meshc
