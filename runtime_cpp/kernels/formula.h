// Turns the scalar formula of an element-wise op into functions over tiles, and finds them by name.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/simd_math.h"
#include "kernels/operand.h"

namespace meshc {

/// Computes a tile's first `count` values, a multiple of 16. The result may overwrite an operand.
template <class T>
using TileFunction = void (*)(const TileOperand<T>* operands, T* result, int count);

struct Formula {
  std::string_view name;
  int arity = 0;

  /// Its functions and operators, with a space between each two.
  std::string_view operations;

  /// The tile function for each compute type. Null where the op is not defined.
  std::tuple<TileFunction<float>, TileFunction<double>, TileFunction<std::int64_t>,
             TileFunction<std::uint64_t>>
      functions = {};
};

template <class Definition, class T>
[[gnu::flatten]] void apply_to_tile(const TileOperand<T>* operands, T* result, int count) {
  [&]<std::size_t... kPositions>(std::index_sequence<kPositions...>) {
    // A local copy, which the compiler knows that storing results cannot change.
    const std::array local = {operands[kPositions]...};
    for (int row = 0; row < count; row += kFaceSide) {
      const std::array rows = {local[kPositions].face_row(row)...};
      for (int i = 0; i < kFaceSide; i += Simd<T>::kLanes) {
        Definition::apply(Simd<T>::load(rows[kPositions] + i)...).store(result + row + i);
      }
    }
  }(std::make_index_sequence<Definition::arity>());
}

template <class Definition>
Formula make_formula() {
  Formula formula{Definition::name, Definition::arity, Definition::operations};
  const auto define = [&]<class... Types>() {
    ((std::get<TileFunction<Types>>(formula.functions) = apply_to_tile<Definition, Types>), ...);
  };
  if constexpr (Definition::on_floats) {
    define.template operator()<float, double>();
  }
  if constexpr (Definition::on_integers) {
    define.template operator()<std::int64_t, std::uint64_t>();
  }
  return formula;
}

/// Makes a formula available to chains. It replaces an earlier one of the same name.
void register_formula(const Formula& formula);

Formula find_formula(std::string_view name);

bool has_formula(std::string_view name);

}  // namespace meshc
