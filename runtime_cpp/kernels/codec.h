// Converts between stored values and the four types that kernels compute in: float, double,
// std::int64_t and std::uint64_t.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "base/error.h"
#include "base/formats.h"
#include "base/tile.h"
#include "meshc/enums.h"

namespace meshc {

/// Explicitly instantiates a template for each compute type.
#define MESHC_FOR_COMPUTE_TYPES(INSTANTIATE) \
  INSTANTIATE(float)                         \
  INSTANTIATE(double)                        \
  INSTANTIATE(std::int64_t)                  \
  INSTANTIATE(std::uint64_t)

/// Calls `visit.operator()<T>()` with the compute type that holds every value of `element` exactly.
template <class Visit>
void with_compute_type(ElementType element, Visit&& visit) {
  if (element == ElementType::F64) {
    visit.template operator()<double>();
  } else if (element == ElementType::U64) {
    visit.template operator()<std::uint64_t>();
  } else if (is_float(element) || element == ElementType::Bool) {
    visit.template operator()<float>();
  } else {
    visit.template operator()<std::int64_t>();
  }
}

struct Encoding {
  ElementType element = ElementType::F32;
  DataFormat format = DataFormat::Native;

  bool operator==(const Encoding&) const = default;

  /// Whether each row of a face shares an exponent.
  bool has_blocks() const { return format == DataFormat::Bfp8 || format == DataFormat::Bfp4; }

  bool is_bf16() const {
    return format == DataFormat::Bf16 ||
           (format == DataFormat::Native && element == ElementType::BF16);
  }

  /// Whether stored values are already of type T.
  template <class T>
  bool stores() const {
    constexpr ElementType kElement = std::is_same_v<T, float>    ? ElementType::F32
                                     : std::is_same_v<T, double> ? ElementType::F64
                                     : std::is_signed_v<T>       ? ElementType::I64
                                                                 : ElementType::U64;
    return format == DataFormat::Native && element == kElement;
  }
};

/// Converts `count` values from `offset` on, within a tile or a row. With blocks, `stored` is the
/// start of a tile and both numbers are multiples of 16.
template <class T>
void decode(Encoding encoding, const std::byte* stored, int offset, int count, T* values);

template <class T>
void encode(Encoding encoding, Rounding rounding, const T* values, int offset, int count,
            std::byte* stored);

}  // namespace meshc
