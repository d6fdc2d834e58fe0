// What every generated dialect builds on: integers, element types, errors and text.

#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace spec {

using Int = std::int64_t;
using Ints = std::vector<Int>;
using Shape = Ints;

/// A value or an op breaks a rule of its spec.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A scoped enum can hold any integer, so code after an exhaustive switch throws this.
template <class Enum>
[[gnu::cold, gnu::noinline]] Error invalid_case(std::string_view type, Enum value) {
  return Error(std::to_string(static_cast<Int>(value)) + " is not a valid " + std::string(type));
}

// Element types

enum class ElementType { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

struct ElementFacts {
  std::string_view spelling;
  Int bytes;
};

inline const ElementFacts& facts_of(ElementType element) {
  static constexpr ElementFacts kFacts[] = {
      {"bool", 1}, {"i8", 1},  {"i16", 2}, {"i32", 4},  {"i64", 8}, {"u8", 1},  {"u16", 2},
      {"u32", 4},  {"u64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8},
  };

  if (element < ElementType::Bool || element > ElementType::F64) {
    throw invalid_case("ElementType", element);
  }
  return kFacts[static_cast<int>(element)];
}

constexpr bool is_float(ElementType element) {
  return ElementType::F16 <= element && element <= ElementType::F64;
}

constexpr bool is_integer(ElementType element) {
  return ElementType::I8 <= element && element <= ElementType::U64;
}

/// Whether it holds negative values, as floats do too.
constexpr bool is_signed(ElementType element) {
  return is_float(element) || (ElementType::I8 <= element && element <= ElementType::I64);
}

inline Int byte_size(ElementType element) {
  return facts_of(element).bytes;
}

// Arithmetic, with Python's rounding

/// One text for all causes, because C++ does not fix which of two operands fails first.
[[noreturn]] inline void fail_undefined() {
  throw Error(
      "a rule of the spec has no value here: an index is out of range, a divisor is 0, "
      "a value is absent or a size overflows");
}

constexpr void check_division(Int dividend, Int divisor) {
  if (divisor == 0 || (divisor == -1 && dividend == std::numeric_limits<Int>::min())) {
    fail_undefined();
  }
}

constexpr Int floor_div(Int dividend, Int divisor) {
  check_division(dividend, divisor);
  return dividend / divisor - (dividend % divisor != 0 && (dividend < 0) != (divisor < 0));
}

constexpr Int ceil_div(Int dividend, Int divisor) {
  check_division(dividend, divisor);
  return dividend / divisor + (dividend % divisor != 0 && (dividend < 0) == (divisor < 0));
}

inline Int prod(Ints::const_iterator first, Ints::const_iterator last) {
  if (std::find(first, last, 0) != last) {
    return 0;
  }

  Int product = 1;
  for (; first != last; ++first) {
    if (__builtin_mul_overflow(product, *first, &product)) {
      fail_undefined();
    }
  }
  return product;
}

inline Int prod(const Ints& values) {
  return prod(values.begin(), values.end());
}

// Text, the same as Python's

inline std::string to_string(ElementType element) {
  return std::string(facts_of(element).spelling);
}

inline std::string to_string(std::string_view text) {
  return std::string(text);
}

template <std::integral Integer>
std::string to_string(Integer value) {
  if constexpr (std::same_as<Integer, bool>) {
    return value ? "true" : "false";
  } else {
    return std::to_string(value);
  }
}

/// The shortest text that reads back as the same value, always with a point.
inline std::string to_string(double value) {
  if (!std::isfinite(value)) {
    return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf";
  }

  const bool is_moderate = value == 0 || (1e-4 <= std::abs(value) && std::abs(value) < 1e16);
  const auto format = is_moderate ? std::chars_format::fixed : std::chars_format::scientific;

  char digits[32];
  std::string text(digits, std::to_chars(digits, digits + sizeof digits, value, format).ptr);

  if (text.find('.') == std::string::npos) {
    text.insert(std::min(text.find('e'), text.size()), ".0");
  }
  return text;
}

template <class... Attributes>
std::string to_string(const std::variant<Attributes...>& value) {
  return std::visit([](const auto& attribute) { return to_string(attribute); }, value);
}

template <class Item>
std::string to_string(const std::vector<Item>& items) {
  std::string text = "[";
  for (std::size_t i = 0; i < items.size(); ++i) {
    text.append(i == 0 ? "" : ", ").append(to_string(items[i]));
  }
  return text.append("]");
}

template <class Value>
std::string to_string(const std::optional<Value>& value) {
  return value ? to_string(*value) : "none";
}

// Verification of values that hold attributes

inline void verify(ElementType element) {
  facts_of(element);
}

template <class... Attributes>
void verify(const std::variant<Attributes...>& value) {
  std::visit([](const auto& attribute) { verify(attribute); }, value);
}

template <class Item>
void verify(const std::vector<Item>& items) {
  for (const Item& item : items) {
    verify(item);
  }
}

template <class Value>
void verify(const std::optional<Value>& value) {
  if (value) {
    verify(*value);
  }
}

}  // namespace spec
