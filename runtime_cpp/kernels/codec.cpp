#include "kernels/codec.h"

#include <algorithm>
#include <concepts>
#include <limits>

#include "base/small_floats.h"

namespace meshc {
namespace {

constexpr int kExponentBytes = kTileSize / kFaceSide;

/// A cast that is defined for every value. Floats saturate at 64 bits and NaN gives 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::floating_point<From> && std::integral<To>) {
    using Wide = std::conditional_t<std::same_as<To, std::uint64_t>, To, std::int64_t>;
    if (value >= static_cast<From>(std::numeric_limits<Wide>::max())) {
      return static_cast<To>(std::numeric_limits<Wide>::max());
    }
    if (value >= 0) {
      return static_cast<To>(static_cast<Wide>(value));
    }
    return static_cast<To>(value < 0 ? static_cast<std::int64_t>(std::max(value, From(-0x1p63)))
                                     : 0);
  } else {
    return static_cast<To>(value);
  }
}

/// The float from which a 16-bit float is rounded.
template <class T>
float before_halving(T value) {
  if constexpr (std::same_as<T, float>) {
    return value;
  } else {
    return narrow_for_second_rounding(static_cast<double>(value));
  }
}

template <class Stored>
struct Plain {
  using Bits = Stored;

  static Stored read(Stored bits) { return bits; }

  template <class T>
  static Stored write(T value) {
    return convert<Stored>(value);
  }
};

struct Boolean {
  using Bits = std::uint8_t;

  static int read(Bits bits) { return bits != 0; }

  template <class T>
  static Bits write(T value) {
    return value != 0;
  }
};

template <float (*kRead)(std::uint16_t), std::uint16_t (*kWrite)(float)>
struct Half {
  using Bits = std::uint16_t;

  static float read(Bits bits) { return kRead(bits); }

  template <class T>
  static Bits write(T value) {
    return kWrite(before_halving(value));
  }
};

template <class Format>
struct Small {
  using Bits = typename Format::Bits;

  static float read(Bits bits) { return Format::decode(bits); }

  template <class T>
  static Bits write(T value) {
    return Format::encode(before_halving(value));
  }
};

/// Calls `visit` with the description of an encoding that has no blocks.
template <class Visit>
void with_scalar_codec(Encoding encoding, Rounding rounding, Visit visit) {
  if (encoding.format == DataFormat::Bf16) {
    return rounding == Rounding::Host ? visit(Half<from_bf16, to_device_bf16<Rounding::Host>>())
                                      : visit(Half<from_bf16, to_device_bf16<Rounding::Device>>());
  }
  if (encoding.format == DataFormat::F16) {
    return visit(Small<DeviceF16>());
  }
  if (encoding.format == DataFormat::F8) {
    return visit(Small<DeviceF8>());
  }
  switch (encoding.element) {
    case ElementType::Bool:
      return visit(Boolean());
    case ElementType::I8:
      return visit(Plain<std::int8_t>());
    case ElementType::I16:
      return visit(Plain<std::int16_t>());
    case ElementType::I32:
      return visit(Plain<std::int32_t>());
    case ElementType::I64:
      return visit(Plain<std::int64_t>());
    case ElementType::U8:
      return visit(Plain<std::uint8_t>());
    case ElementType::U16:
      return visit(Plain<std::uint16_t>());
    case ElementType::U32:
      return visit(Plain<std::uint32_t>());
    case ElementType::U64:
      return visit(Plain<std::uint64_t>());
    case ElementType::F16:
      return visit(Half<from_f16, to_f16>());
    case ElementType::BF16:
      return visit(Half<from_bf16, to_bf16>());
    case ElementType::F32:
      return visit(Plain<float>());
    case ElementType::F64:
      return visit(Plain<double>());
  }
  fail(static_cast<int>(encoding.element), " is not an element type");
}

/// Calls `visit(format, exponents, codes)` for the blocks of a tile from `offset` on.
template <class Byte, class Visit>
void with_blocks(Encoding encoding, Byte* tile, int offset, Visit visit) {
  const auto visit_as = [&]<class Format>(Format format) {
    const int block = offset / Format::kValues;
    visit(format, tile + block, tile + kExponentBytes + block * Format::kBytes);
  };
  encoding.format == DataFormat::Bfp8 ? visit_as(BlockFloat<8>()) : visit_as(BlockFloat<4>());
}

/// Rounds as the device does, in a third of the instructions, unless a value is beyond bf16's
/// range.
bool round_usual_to_bf16(const float* values, int count, std::uint16_t* stored) {
  std::uint32_t largest = 0;
  for (int at = 0; at < count; ++at) {
    const auto bits = std::bit_cast<std::uint32_t>(values[at]);
    largest = std::max(largest, bits << 1);
    stored[at] = static_cast<std::uint16_t>((bits + 0x8000) >> 16);
  }
  return largest <= 0x7F7F0000U << 1;
}

}  // namespace

template <class T>
void decode(Encoding encoding, const std::byte* stored, int offset, int count, T* values) {
  if (!encoding.has_blocks()) {
    with_scalar_codec(encoding, Rounding::Host, [=]<class Codec>(Codec) {
      const auto* bits = reinterpret_cast<const typename Codec::Bits*>(stored) + offset;
      std::transform(bits, bits + count, values, [](auto b) { return convert<T>(Codec::read(b)); });
    });
  } else if constexpr (std::same_as<T, float>) {
    with_blocks(encoding, reinterpret_cast<const std::uint8_t*>(stored), offset,
                [=](auto format, auto* exponents, auto* codes) {
                  format.decode(exponents, codes, count / format.kValues, values);
                });
  } else {
    float floats[kTileSize];
    decode(encoding, stored, offset, count, floats);
    std::transform(floats, floats + count, values, convert<T, float>);
  }
}

template <class T>
void encode(Encoding encoding, Rounding rounding, const T* values, int offset, int count,
            std::byte* stored) {
  if constexpr (std::same_as<T, float>) {
    if (encoding.format == DataFormat::Bf16 && rounding == Rounding::Device &&
        round_usual_to_bf16(values, count, reinterpret_cast<std::uint16_t*>(stored) + offset)) {
      return;
    }
  }
  if (!encoding.has_blocks()) {
    with_scalar_codec(encoding, rounding, [=]<class Codec>(Codec) {
      auto* bits = reinterpret_cast<typename Codec::Bits*>(stored) + offset;
      std::transform(values, values + count, bits, [](T value) { return Codec::write(value); });
    });
  } else if constexpr (std::same_as<T, float>) {
    with_blocks(encoding, reinterpret_cast<std::uint8_t*>(stored), offset,
                [=](auto format, auto* exponents, auto* codes) {
                  format.encode(values, count / format.kValues, rounding, exponents, codes);
                });
  } else {
    float floats[kTileSize] = {};
    std::transform(values, values + count, floats, convert<float, T>);
    encode(encoding, rounding, floats, offset, count, stored);
  }
}

#define INSTANTIATE(T)                                               \
  template void decode<T>(Encoding, const std::byte*, int, int, T*); \
  template void encode<T>(Encoding, Rounding, const T*, int, int, std::byte*);
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
