// One thin SIMD type. Floats fill the widest register of the instruction set; the 64-bit compute
// types have one lane, so the same kernel source serves them all. The awkward cases (NaN in max,
// integer overflow, division by zero) are settled here, once.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace meshc {

// Vectors wider than the hardware's are split into very slow code, so the width follows the ISA.
#if defined(__AVX512F__)
inline constexpr int kFloatLanes = 16;
inline constexpr int kVectorRegisters = 32;
#elif defined(__AVX__)
inline constexpr int kFloatLanes = 8;
inline constexpr int kVectorRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kFloatLanes = 4;
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kFloatLanes = 4;
inline constexpr int kVectorRegisters = 16;
#endif

inline constexpr int kCacheLineBytes = 64;

using FloatLanes = float __attribute__((vector_size(4 * kFloatLanes)));
using IntLanes = std::int32_t __attribute__((vector_size(4 * kFloatLanes)));
using WordLanes = std::uint32_t __attribute__((vector_size(4 * kFloatLanes)));

template <class T>
inline constexpr bool kIsWide = std::is_same_v<T, float>;

/// The outcome of a comparison, lane by lane.
template <class T>
struct Mask {
  bool lanes;

  friend Mask operator&&(Mask a, Mask b) { return {a.lanes && b.lanes}; }

  friend Mask operator||(Mask a, Mask b) { return {a.lanes || b.lanes}; }

  friend Mask operator==(Mask a, Mask b) { return {a.lanes == b.lanes}; }

  friend Mask operator!=(Mask a, Mask b) { return {a.lanes != b.lanes}; }

  friend Mask operator!(Mask a) { return {!a.lanes}; }
};

template <>
struct Mask<float> {
  IntLanes lanes;

  friend Mask operator&&(Mask a, Mask b) { return {a.lanes & b.lanes}; }

  friend Mask operator||(Mask a, Mask b) { return {a.lanes | b.lanes}; }

  friend Mask operator==(Mask a, Mask b) { return {~(a.lanes ^ b.lanes)}; }

  friend Mask operator!=(Mask a, Mask b) { return {a.lanes ^ b.lanes}; }

  friend Mask operator!(Mask a) { return {~a.lanes}; }
};

template <class T>
struct Simd {
  using Lanes = std::conditional_t<kIsWide<T>, FloatLanes, T>;
  static constexpr int kLanes = kIsWide<T> ? kFloatLanes : 1;

  Lanes lanes;

  Simd() = default;

  // Subtracting zero copies the value to every lane and keeps the sign of -0.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  explicit Simd(Number value) : lanes(static_cast<T>(value) - Lanes{}) {}

  /// 1 where the mask holds, and 0 elsewhere.
  explicit Simd(Mask<T> mask) : Simd(select(mask, Simd(1), Simd(0))) {}

  static Simd of(Lanes lanes) {
    Simd result;
    result.lanes = lanes;
    return result;
  }

  static Simd load(const T* from) {
    Simd result;
    std::memcpy(&result.lanes, from, sizeof(Lanes));
    return result;
  }

  void store(T* to) const { std::memcpy(to, &lanes, sizeof(Lanes)); }

  T operator[]([[maybe_unused]] int lane) const {
    if constexpr (kIsWide<T>) {
      return lanes[lane];
    } else {
      return lanes;
    }
  }

  friend Simd select(Mask<T> mask, Simd a, Simd b) { return of(mask.lanes ? a.lanes : b.lanes); }

  friend Simd operator+(Simd a, Simd b) { return of(a.wrapping() + b.wrapping()); }

  friend Simd operator-(Simd a, Simd b) { return of(a.wrapping() - b.wrapping()); }

  friend Simd operator*(Simd a, Simd b) { return of(a.wrapping() * b.wrapping()); }

  friend Simd operator-(Simd a) { return of(-a.wrapping()); }

  friend Simd operator/(Simd a, Simd b) {
    if constexpr (std::integral<T>) {
      if (b.lanes == 0) {
        return Simd(0);
      }
      if (std::is_signed_v<T> && b.lanes == static_cast<T>(-1)) {
        return -a;
      }
    }
    return of(a.lanes / b.lanes);
  }

  friend Mask<T> operator==(Simd a, Simd b) { return {a.lanes == b.lanes}; }

  friend Mask<T> operator!=(Simd a, Simd b) { return {a.lanes != b.lanes}; }

  friend Mask<T> operator<(Simd a, Simd b) { return {a.lanes < b.lanes}; }

  friend Mask<T> operator<=(Simd a, Simd b) { return {a.lanes <= b.lanes}; }

  friend Mask<T> operator>(Simd a, Simd b) { return {a.lanes > b.lanes}; }

  friend Mask<T> operator>=(Simd a, Simd b) { return {a.lanes >= b.lanes}; }

  friend Simd operator~(Simd a) { return of(~a.lanes); }

  friend Simd operator&(Simd a, Simd b) { return of(a.lanes & b.lanes); }

  friend Simd operator|(Simd a, Simd b) { return of(a.lanes | b.lanes); }

  friend Simd operator^(Simd a, Simd b) { return of(a.lanes ^ b.lanes); }

  friend Simd operator<<(Simd a, Simd b) {
    return b.wrapping() < 64 ? of(a.wrapping() << b.lanes) : Simd(0);
  }

  friend Simd operator>>(Simd a, Simd b) {
    return of(b.wrapping() < 64 ? a.lanes >> b.lanes : a.lanes >> 63 >> 1);
  }

 private:
  // Signed overflow is undefined, so integers do their arithmetic unsigned.
  auto wrapping() const {
    if constexpr (std::integral<T>) {
      return static_cast<std::uint64_t>(lanes);
    } else {
      return lanes;
    }
  }
};

using Floats = Simd<float>;

inline IntLanes bits_of(Floats x) {
  return std::bit_cast<IntLanes>(x.lanes);
}

inline Floats floats_from(IntLanes bits) {
  return Floats::of(std::bit_cast<FloatLanes>(bits));
}

/// 0, 1, 2, ...
inline IntLanes lane_numbers() {
  static constexpr std::int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  IntLanes numbers;
  std::memcpy(&numbers, kNumbers, sizeof(numbers));
  return numbers;
}

/// A mask of the first `count` lanes.
template <class T>
Mask<T> first_lanes(int count) {
  if constexpr (kIsWide<T>) {
    return {lane_numbers() < count};
  } else {
    return {count > 0};
  }
}

/// Applies a scalar function to each lane.
template <class T, class Function, class... Others>
Simd<T> each_lane(Function function, Simd<T> x, Others... others) {
  T results[Simd<T>::kLanes];
  for (int lane = 0; lane < Simd<T>::kLanes; ++lane) {
    results[lane] = function(x[lane], others[lane]...);
  }
  return Simd<T>::load(results);
}

/// Exchanges lane i with lane i ^ kDistance.
template <int kDistance, int... kLanes>
Floats swap_lanes(Floats x, std::integer_sequence<int, kLanes...>) {
  return Floats::of(__builtin_shufflevector(x.lanes, x.lanes, (kLanes ^ kDistance)...));
}

/// Combines the lanes pairwise, by a function of two vectors.
template <class T, class Combine, int kDistance = Simd<T>::kLanes / 2>
T across_lanes(Simd<T> x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    const Floats swapped = swap_lanes<kDistance>(x, std::make_integer_sequence<int, kFloatLanes>());
    return across_lanes<T, Combine, kDistance / 2>(combine(x, swapped), combine);
  }
}

/// The larger value, or x if either is NaN. One instruction on x86.
template <class T>
Simd<T> at_least(Simd<T> x, Simd<T> bound) {
  return Simd<T>::of(bound.lanes > x.lanes ? bound.lanes : x.lanes);
}

/// The smaller value, or x if either is NaN.
template <class T>
Simd<T> at_most(Simd<T> x, Simd<T> bound) {
  return Simd<T>::of(bound.lanes < x.lanes ? bound.lanes : x.lanes);
}

/// The maximum of each lane. NaN on either side wins, and +0 is above -0.
template <class T>
Simd<T> max(Simd<T> a, Simd<T> b) {
  Simd<T> larger = at_least(a, b);
  if constexpr (kIsWide<T>) {
    larger = floats_from(bits_of(larger) & (bits_of(b) | 0x7FFFFFFF));
  } else if constexpr (std::floating_point<T>) {
    larger = select(a == b && Mask<T>{std::signbit(a.lanes)}, b, larger);
  }
  return select(b != b, b, larger);
}

/// The minimum of each lane. NaN on either side wins, and -0 is below +0.
template <class T>
Simd<T> min(Simd<T> a, Simd<T> b) {
  Simd<T> smaller = at_most(a, b);
  if constexpr (kIsWide<T>) {
    smaller = floats_from(bits_of(smaller) | (bits_of(b) & ~0x7FFFFFFF));
  } else if constexpr (std::floating_point<T>) {
    smaller = select(a == b && Mask<T>{std::signbit(b.lanes)}, b, smaller);
  }
  return select(b != b, b, smaller);
}

template <class T>
Simd<T> abs(Simd<T> x) {
  if constexpr (kIsWide<T>) {
    return floats_from(bits_of(x) & 0x7FFFFFFF);
  } else if constexpr (std::floating_point<T>) {
    return Simd<T>(std::abs(x.lanes));
  } else {
    return select(x < Simd<T>(0), -x, x);
  }
}

/// Combines the lanes of `rows[i]` into lane i, for as many rows as lanes. It overwrites the rows.
template <int kDistance = kFloatLanes / 2, class Combine>
[[gnu::always_inline]] inline Floats across_each(Floats* rows, Combine combine) {
  if constexpr (kDistance == 0) {
    return rows[0];
  } else {
    const Mask<float> is_lower{(lane_numbers() & kDistance) == 0};
#pragma GCC unroll 8
    for (int i = 0; i < kDistance; ++i) {
      const Floats other = select(is_lower, rows[i + kDistance], rows[i]);
      rows[i] =
          combine(select(is_lower, rows[i], rows[i + kDistance]),
                  swap_lanes<kDistance>(other, std::make_integer_sequence<int, kFloatLanes>()));
    }
    return across_each<kDistance / 2>(rows, combine);
  }
}

}  // namespace meshc
