// Calls generated functions with arguments from standard input, and prints what comes of each call.

#pragma once

#include <bit>
#include <iostream>
#include <map>

#include "spec/support.h"

namespace driver {

template <class Value>
struct Reader;

template <class Value>
Value read() {
  return Reader<Value>::read();
}

inline spec::Int read_number() {
  spec::Int number = 0;
  std::cin >> number;
  return number;
}

/// Integers, booleans and enums.
template <class Value>
struct Reader {
  static Value read() { return static_cast<Value>(read_number()); }
};

template <>
struct Reader<double> {
  static double read() { return std::bit_cast<double>(read_number()); }
};

template <class Item>
struct Reader<std::vector<Item>> {
  static std::vector<Item> read() {
    std::vector<Item> items;
    for (spec::Int count = read_number(); count > 0; --count) {
      items.push_back(driver::read<Item>());
    }
    return items;
  }
};

template <>
struct Reader<std::string> {
  static std::string read() {
    const auto bytes = driver::read<std::vector<char>>();
    return {bytes.begin(), bytes.end()};
  }
};

template <class Value>
struct Reader<std::optional<Value>> {
  static std::optional<Value> read() {
    return read_number() == 0 ? std::nullopt : std::optional(driver::read<Value>());
  }
};

template <class... Attributes>
struct Reader<std::variant<Attributes...>> {
  using Variant = std::variant<Attributes...>;

  static Variant read() {
    Variant (*const readers[])() = {[]() -> Variant { return driver::read<Attributes>(); }...};
    return readers[read_number()]();
  }
};

template <class Parameter>
using Stored = std::conditional_t<std::is_same_v<Parameter, std::string_view>, std::string,
                                  std::decay_t<Parameter>>;

/// A constructor, since braces make the reads happen in order. Tuples would be slow to compile.
template <class Result, class... Parameters>
struct Answer {
  Answer(Result (*function)(Parameters...), const Stored<Parameters>&... arguments) {
    if constexpr (std::is_void_v<Result>) {
      function(arguments...);
    } else {
      using spec::to_string;
      text = to_string(function(arguments...));
    }
  }

  std::string text = "none";
};

template <class Result, class... Parameters>
std::string call(Result (*function)(Parameters...)) {
  return Answer<Result, Parameters...>{function, read<Stored<Parameters>>()...}.text;
}

/// Prints one answer, ended by a zero byte, for each function name that it reads.
inline void serve(const std::map<std::string_view, std::string (*)()>& functions) {
  for (std::string name; std::cin >> name;) {
    try {
      const std::string value = functions.at(name)();
      std::cout << "valid: " << value << '\0';
    } catch (const spec::Error& error) {
      std::cout << "invalid: " << error.what() << '\0';
    }
  }
}

}  // namespace driver
