#include "base/formats.h"

#include <cmath>
#include <limits>

#include "base/widening.h"

namespace meshc {
namespace {

constexpr int kBlock = 16;
constexpr int kBatchBlocks = 64;

constexpr std::int32_t kSignBit = std::numeric_limits<std::int32_t>::min();
constexpr std::int32_t kExponentField = 0x7F800000;

IntLanes capped(IntLanes x, std::int32_t most) {
  return x < most ? x : most;
}

IntLanes is_nan(IntLanes bits) {
  return (bits & ~kSignBit) > kExponentField;
}

/// The packer first rounds each value to 6 fraction bits, with ties away from zero.
constexpr std::int32_t kPackerUnit = 1 << 17;

Floats before_packing(Floats values) {
  const IntLanes bits = bits_of(values);
  const IntLanes size = bits & ~kSignBit;
  const IntLanes rounded =
      (capped(size, kExponentField - kPackerUnit) + kPackerUnit / 2) & -kPackerUnit;
  return floats_from(size >= kExponentField ? bits : rounded | (bits & kSignBit));
}

/// The codes of values in a block whose largest exponent field is `shared`.
template <int kBits, Rounding kRounding>
IntLanes codes_of(IntLanes bits, std::int32_t shared) {
  constexpr int kWidth = kBits - 1;
  const IntLanes exponent = bits >> 23 & 0xFF;
  const IntLanes distance = is_nan(bits) ? 0 : shared - exponent;
  const IntLanes significand = exponent == 0 ? 0 : (bits & 0x7FFFFF) | 0x800000;

  IntLanes magnitude;
  if constexpr (kRounding == Rounding::Host) {
    constexpr int kDropped = 24 - kWidth;
    const IntLanes aligned = significand >> capped(distance, 31);
    const IntLanes half = (1 << (kDropped - 1)) - 1 + (aligned >> kDropped & 1);
    magnitude = capped((aligned + half) >> kDropped, (1 << kWidth) - 1);
  } else {
    const IntLanes aligned = significand >> 16 >> capped(distance, 8);
    magnitude = capped((aligned + 1) >> 1, 127) >> (7 - kWidth);
  }
  const IntLanes number = magnitude == 0 ? 0 : magnitude | (bits >> 31 & 1 << kWidth);
  return is_nan(bits) ? 1 << kWidth : number;
}

std::int32_t largest_exponent(const float* block) {
  Floats largest(0);
  for (int i = 0; i < kBlock; i += kFloatLanes) {
    // This passes over NaN.
    largest = at_least(largest, abs(Floats::load(block + i)));
  }
  return std::bit_cast<std::int32_t>(across_lanes(largest, at_least<float>)) >> 23;
}

/// Gives a block's exponent, and a word for each of its codes.
template <int kBits, Rounding kRounding>
std::int32_t encode_block(const float* values, std::int32_t* codes) {
  float rounded[kBlock];
  if constexpr (kRounding == Rounding::Device) {
    for (int i = 0; i < kBlock; i += kFloatLanes) {
      before_packing(Floats::load(values + i)).store(rounded + i);
    }
    values = rounded;
  }

  const std::int32_t shared = largest_exponent(values);
  for (int i = 0; i < kBlock; i += kFloatLanes) {
    const IntLanes some = codes_of<kBits, kRounding>(bits_of(Floats::load(values + i)), shared);
    std::memcpy(codes + i, &some, sizeof(some));
  }
  return shared;
}

// Magnitudes from this one on, and exponents below this one, cannot be scaled to whole steps.
constexpr std::int32_t kHuge = 254 << 23;
constexpr std::int32_t kLeastScaled = 8;

/// The shared exponents of up to a block for each lane, after the packer's first rounding.
IntLanes packed_exponents(const float* values, int blocks) {
  Floats largest[kFloatLanes];
#pragma GCC unroll 16
  for (int lane = 0; lane < kFloatLanes; ++lane) {
    const float* block = values + std::min(lane, blocks - 1) * kBlock;
    IntLanes most = {};
    for (int i = 0; i < kBlock; i += kFloatLanes) {
      const IntLanes size = bits_of(abs(Floats::load(block + i)));
      most = size > most ? size : most;
    }
    largest[lane] = floats_from(capped(most, kHuge));
  }
  return (bits_of(across_each(largest, at_least<float>)) + kPackerUnit / 2) >> 23;
}

/// Encodes blocks as the device does, in a third of the instructions: it scales the values to whole
/// steps. False if one has a NaN, or lies at either end of the range of exponents.
template <int kBits>
bool pack_blocks(const float* values, int blocks, std::uint8_t* exponents, std::int32_t* codes) {
  std::int32_t shared[kBatchBlocks];
  float per_step[kBatchBlocks];
  IntLanes is_extreme = {};
  for (int first = 0; first < blocks; first += kFloatLanes) {
    const IntLanes some = packed_exponents(values + first * kBlock, blocks - first);
    is_extreme |= (some >= kHuge >> 23) | ((0 < some) & (some < kLeastScaled));
    std::memcpy(shared + first, &some, sizeof(some));
    floats_from((260 - (some < kLeastScaled ? kLeastScaled : some)) << 23).store(per_step + first);
  }
  if (has_any_bit(is_extreme)) [[unlikely]] {
    return false;
  }

  for (int block = 0; block < blocks; ++block) {
    exponents[block] = static_cast<std::uint8_t>(shared[block]);
    for (int i = 0; i < kBlock; i += kFloatLanes) {
      const int at = block * kBlock + i;
      const IntLanes bits = bits_of(Floats::load(values + at));
      const Floats size = floats_from((bits + kPackerUnit / 2) & -kPackerUnit & ~kSignBit);
      const Floats steps = size * Floats(per_step[block]) + Floats(0.5F);
      const IntLanes magnitude = __builtin_convertvector(steps.lanes, IntLanes) >> (8 - kBits);
      const IntLanes some = magnitude == 0 ? 0 : magnitude | (bits >> 31 & 1 << (kBits - 1));
      std::memcpy(codes + at, &some, sizeof(some));
    }
  }
  return true;
}

template <int kBits, Rounding kRounding>
[[gnu::flatten]] void encode_batch(const float* values, int blocks, std::uint8_t* exponents,
                                   std::uint8_t* codes) {
  std::int32_t wide_codes[kBatchBlocks * kBlock];
  if (kRounding != Rounding::Device || !pack_blocks<kBits>(values, blocks, exponents, wide_codes)) {
    for (int block = 0; block < blocks; ++block) {
      exponents[block] = static_cast<std::uint8_t>(
          encode_block<kBits, kRounding>(values + block * kBlock, wide_codes + block * kBlock));
    }
  }

  const int count = blocks * kBlock;
  for (int i = 0; i < count * kBits / 8; ++i) {
    codes[i] = static_cast<std::uint8_t>(
        kBits == 8 ? wide_codes[i] : wide_codes[2 * i] | wide_codes[2 * i + 1] << 4);
  }
}

template <bool kHasNan>
void widen_batch(const std::uint8_t* exponents, const std::int8_t* magnitudes, int blocks,
                 float* __restrict values) {
  for (int block = 0; block < blocks; ++block) {
#pragma GCC unroll 4
    for (int i = 0; i < kBlock; i += kFloatLanes) {
      const int at = block * kBlock + i;
      widen_block<kHasNan>(magnitudes + at, exponents[block]).store(values + at);
    }
  }
}

}  // namespace

float from_f16(std::uint16_t bits) {
  const std::uint32_t sign = std::uint32_t{bits & 0x8000U} << 16;
  const std::uint32_t size = std::uint32_t{bits & 0x7FFFU} << 13;
  if (size >= 0x0F800000) {
    return std::bit_cast<float>(sign | size | 0x7F800000);
  }
  // Scaling by the difference of the biases also normalises subnormal halves.
  return std::bit_cast<float>(sign | size) * 0x1p112F;
}

std::uint16_t to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = bits >> 16 & 0x8000;
  const std::uint32_t size = bits & 0x7FFFFFFF;

  std::uint32_t half = 0x7C00;
  if (std::isnan(value)) {
    const std::uint32_t payload = size >> 13 & 0x3FF;
    half |= payload == 0 ? 0x200 : payload;
  } else if (std::abs(value) < 0x1p-14F) {
    half = static_cast<std::uint32_t>(std::nearbyint(std::abs(value) * 0x1p24F));
  } else if (std::abs(value) < 65520.0F) {
    half = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
  }
  return static_cast<std::uint16_t>(sign | half);
}

float narrow_for_second_rounding(double value) {
  const auto nearest = static_cast<float>(value);
  if (!std::isfinite(nearest) || nearest == value) {
    return nearest;
  }
  const bool rounded_outwards = std::abs(nearest) > std::abs(value);
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - rounded_outwards) | 1U);
}

template <int kBits>
void BlockFloat<kBits>::encode(const float* values, int blocks, Rounding rounding,
                               std::uint8_t* exponents, std::uint8_t* codes) {
  const auto encode_some = rounding == Rounding::Host ? encode_batch<kBits, Rounding::Host>
                                                      : encode_batch<kBits, Rounding::Device>;
  for (int done = 0; done < blocks; done += kBatchBlocks) {
    encode_some(values + done * kValues, std::min(kBatchBlocks, blocks - done), exponents + done,
                codes + done * kBytes);
  }
}

template <int kBits>
void BlockFloat<kBits>::decode(const std::uint8_t* exponents, const std::uint8_t* codes, int blocks,
                               float* values) {
  for (int done = 0; done < blocks; done += kBatchBlocks) {
    const int count = std::min(kBatchBlocks, blocks - done);
    alignas(64) std::int8_t magnitudes[kBatchBlocks * kValues];
    const std::uint8_t* some = codes + done * kBytes;
    const bool has_nan = count % 2 == 0
                             ? sign_magnitudes<kBits, kCodeLanes>(some, count * kValues, magnitudes)
                             : sign_magnitudes<kBits, kValues>(some, count * kValues, magnitudes);
    const auto widen = has_nan ? widen_batch<true> : widen_batch<false>;
    widen(exponents + done, magnitudes, count, values + done * kValues);
  }
}

template struct BlockFloat<8>;
template struct BlockFloat<4>;

}  // namespace meshc
