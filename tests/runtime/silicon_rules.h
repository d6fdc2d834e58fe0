// The rules of docs/reference/silicon.md, one value at a time, with nothing done for speed.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

namespace meshc::testing::rules {

using Wide = std::int64_t;

struct Options {
  int phases;
  bool is_bf16;
  bool has_flaw;
};

struct Number {
  bool is_negative;
  int exponent;
  Wide significand;

  explicit Number(float value) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    is_negative = bits >> 31 != 0;
    exponent = static_cast<int>(bits >> 23 & 0xFF);
    significand = exponent == 0 ? 0 : (bits & 0x7FFFFF) + 0x800000;
  }
};

struct Term {
  Wide value = 0;
  int exponent = 0;
};

inline Wide shift_ties_up(Wide value, int places) {
  return places >= 31 ? 0 : places == 0 ? value : (value + (Wide{1} << (places - 1))) >> places;
}

inline Wide shift_ties_away(Wide value, int places) {
  return value < 0 ? -shift_ties_up(-value, places) : shift_ties_up(value, places);
}

inline Term product(float left, float right, int phase) {
  const Number x(left), w(right);
  if (x.exponent == 0 || w.exponent == 0) {
    return {};
  }
  const Wide x_bits = x.significand >> 13, w_bits = w.significand >> 13;
  const Wide size = (phase < 2 ? x_bits / 16 : x_bits % 16 * 8) *
                    (phase % 2 == 0 ? w_bits / 64 : w_bits % 64 / 2);
  const int lowering = (phase % 2) * 5 + (phase / 2) * 7;
  return {x.is_negative != w.is_negative ? -size : size, x.exponent + w.exponent - 127 - lowering};
}

inline Term sum_of_eight(const Term* products) {
  Term sum;
  for (int k = 0; k < 8; ++k) {
    sum.exponent = std::max(sum.exponent, products[k].exponent);
  }
  for (int k = 0; k < 8 && sum.exponent > 0; ++k) {
    sum.value += shift_ties_away(products[k].value, sum.exponent - products[k].exponent) * 8192;
  }
  return sum;
}

inline float result_of(Wide total, int exponent, Options options) {
  if (total == 0) {
    return 0;
  }
  const int kept = options.is_bf16 ? 8 : 24;
  Wide size = std::abs(total);
  if (const int extra = static_cast<int>(std::bit_width<std::uint64_t>(size)) - kept; extra > 0) {
    size = shift_ties_up(size, extra) << extra;
  }
  const int width = static_cast<int>(std::bit_width<std::uint64_t>(size));
  const int field = exponent + width - 24 + (options.has_flaw && total == -1 ? 27 : 0);
  if (field <= 0) {
    return 0;
  }
  const Wide bits =
      field >= 255 ? 0x7F800000 : Wide{field} << 23 | ((size << 24 >> width) & 0x7FFFFF);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits | Wide{total < 0} << 31));
}

inline float add(float accumulator, Term first, Term second, Options options) {
  const Number old(accumulator);
  const int exponent = std::max({first.exponent, second.exponent, old.exponent});
  const auto aligned = [&](Term term, auto shift) {
    const Wide value = shift(term.value, exponent - term.exponent);
    return options.is_bf16 ? shift(value, 13) * 8192 : value;
  };
  const Term own{old.is_negative ? -old.significand : old.significand, old.exponent};
  const Wide total = aligned(first, shift_ties_up) + aligned(second, shift_ties_up) +
                     aligned(own, shift_ties_away);
  return result_of(total, exponent, options);
}

/// Continues `sum` with x[k] * w[k * stride], for each k below `depth`.
inline float dot(const float* x, const float* w, int stride, int depth, Options options,
                 float sum = 0) {
  for (int tile = 0; tile < depth; tile += 32) {
    for (int phase = 0; phase < options.phases; ++phase) {
      for (int first = tile; first < tile + 32; first += 16) {
        Term products[16];
        for (int k = first; k < std::min(first + 16, depth); ++k) {
          products[k - first] = product(x[k], w[k * stride], phase);
        }
        sum = add(sum, sum_of_eight(products), sum_of_eight(products + 8), options);
      }
    }
  }
  return sum;
}

}  // namespace meshc::testing::rules
