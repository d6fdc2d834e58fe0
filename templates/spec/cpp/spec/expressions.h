// The operations of spec expressions. Each means and fails as it does in Python.

#pragma once

#include <initializer_list>
#include <numeric>
#include <type_traits>
#include <utility>

#include "spec/support.h"

namespace spec {

/// An error whose text has one value in place of each `{}`. Literal braces are doubled.
inline Error format_error(std::string_view pattern, std::initializer_list<std::string> values) {
  std::string text;
  const std::string* value = values.begin();

  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern.substr(i, 2) == "{}") {
      text += *value++;
    } else {
      text += pattern[i];
    }
    i += pattern[i] == '{' || pattern[i] == '}';
  }
  return Error(text);
}

template <class... Values>
[[gnu::cold, gnu::noinline]] Error failure(std::string_view pattern, const Values&... values) {
  return format_error(pattern, {to_string(values)...});
}

// Numbers

/// An integer in the middle of a calculation, where Python's have no limit.
struct Wide {
#ifdef __SIZEOF_INT128__
  __extension__ using Value = __int128;
  __extension__ using Magnitude = unsigned __int128;
#else
  using Value = Int;
  using Magnitude = std::make_unsigned_t<Int>;
#endif

  Wide(Int number) : value(number) {}

  friend Wide operator+(Wide left, Wide right) {
    return left.unless(__builtin_add_overflow(left.value, right.value, &left.value));
  }

  friend Wide operator-(Wide left, Wide right) {
    return left.unless(__builtin_sub_overflow(left.value, right.value, &left.value));
  }

  /// For signed factors, Clang's builtin may call a function that GCC's support library lacks.
  friend Wide operator*(Wide left, Wide right) {
    const bool is_negative = (left.value < 0) != (right.value < 0);
    Magnitude size = 0;
    const bool overflows = __builtin_mul_overflow(left.magnitude(), right.magnitude(), &size);

    left.value = static_cast<Value>(is_negative ? -size : size);
    return left.unless(overflows || (size != 0 && (left.value < 0) != is_negative));
  }

  Wide operator-() const { return Wide(0) - *this; }

  Magnitude magnitude() const {
    return value < 0 ? -static_cast<Magnitude>(value) : static_cast<Magnitude>(value);
  }

  Wide unless(bool overflows) const {
    if (overflows) {
      fail_undefined();
    }
    return *this;
  }

  Value value;
};

inline Int fit(Wide number) {
  const auto narrowed = static_cast<Int>(number.value);
  return static_cast<Int>(number.unless(narrowed != number.value).value);
}

inline Int abs(Int number) {
  return number < 0 ? fit(-Wide(number)) : number;
}

/// The remainder that has the sign of the divisor.
constexpr Int floor_mod(Int dividend, Int divisor) {
  check_division(0, divisor);
  const Int remainder = divisor == -1 ? 0 : dividend % divisor;
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

inline double divide(double dividend, double divisor) {
  if (divisor == 0) {
    fail_undefined();
  }
  return dividend / divisor;
}

// Optionals and interfaces

template <class Value>
const Value& present(const std::optional<Value>& optional) {
  if (!optional) {
    fail_undefined();
  }
  return *optional;
}

template <class Attribute, class Interface>
const Attribute& narrow(const Interface& value) {
  if (!std::holds_alternative<Attribute>(value)) {
    fail_undefined();
  }
  return std::get<Attribute>(value);
}

// Lists

template <class Item>
Int len(const std::vector<Item>& items) {
  return static_cast<Int>(items.size());
}

/// A negative index counts from the end.
template <class Item>
typename std::vector<Item>::const_reference at(const std::vector<Item>& items, Int index) {
  if (index < -len(items) || index >= len(items)) {
    fail_undefined();
  }
  return items[static_cast<std::size_t>(index < 0 ? index + len(items) : index)];
}

inline constexpr Int kToTheEnd = std::numeric_limits<Int>::max();

template <class Item>
auto slice_ends(const std::vector<Item>& items, Int start, Int stop) {
  const auto position = [&](Int index) {
    return items.begin() + std::clamp<Int>(index < 0 ? index + len(items) : index, 0, len(items));
  };
  return std::pair(position(start), std::max(position(start), position(stop)));
}

template <class Item>
std::vector<Item> slice(const std::vector<Item>& items, Int start, Int stop = kToTheEnd) {
  const auto [first, last] = slice_ends(items, start, stop);
  return {first, last};
}

/// Needs no copy of the slice, which shows in the time that every op takes to be verified.
inline Int slice_prod(const Ints& values, Int start, Int stop = kToTheEnd) {
  const auto [first, last] = slice_ends(values, start, stop);
  return prod(first, last);
}

template <class Item, class... Lists>
std::vector<Item> concat(std::vector<Item> items, const Lists&... lists) {
  (items.insert(items.end(), lists.begin(), lists.end()), ...);
  return items;
}

template <class Item>
bool contains(const std::vector<Item>& items, const std::type_identity_t<Item>& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

template <class Item>
bool is_among(const Item& item, std::initializer_list<Item> items) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

inline Ints range(Int start, Int stop) {
  constexpr std::uint64_t kLongest = 65536;
  if (start < stop && std::uint64_t(stop) - std::uint64_t(start) > kLongest) {
    fail_undefined();
  }

  Ints values(start < stop ? static_cast<std::size_t>(stop - start) : 0);
  std::iota(values.begin(), values.end(), start);
  return values;
}

inline Ints range(Int stop) {
  return range(0, stop);
}

inline Ints sorted(Ints values) {
  std::sort(values.begin(), values.end());
  return values;
}

inline Int sum(const Ints& values) {
  Int total = 0;
  for (const Int value : values) {
    total = fit(Wide(total) + value);
  }
  return total;
}

inline Int min(const Ints& values) {
  return at(sorted(values), 0);
}

inline Int max(const Ints& values) {
  return at(sorted(values), -1);
}

template <class Items, class Predicate>
bool all(const Items& items, Predicate holds) {
  return std::all_of(items.begin(), items.end(), holds);
}

template <class Items, class Predicate>
bool any(const Items& items, Predicate holds) {
  return std::any_of(items.begin(), items.end(), holds);
}

template <class Item, class Predicate>
std::vector<Item> filter(std::vector<Item> items, Predicate holds) {
  std::erase_if(items, [&](const Item& item) { return !holds(item); });
  return items;
}

template <class Item, class Function>
auto map(const std::vector<Item>& items, Function function) {
  std::vector<std::invoke_result_t<Function, const Item&>> values;
  values.reserve(items.size());

  for (const auto& item : items) {
    values.push_back(function(item));
  }
  return values;
}

}  // namespace spec
