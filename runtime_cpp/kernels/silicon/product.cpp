#include "kernels/silicon/product.h"

namespace meshc::silicon {
namespace {

using ShortLanes = std::int16_t __attribute__((vector_size(4 * kFloatLanes)));
using HalfShortLanes = std::int16_t __attribute__((vector_size(2 * kFloatLanes)));

/// So many products are aligned to their largest exponent and summed. An instruction has two
/// groups.
constexpr int kGroup = 8;
constexpr int kGroups = kTileSide / kGroup;

/// By how much each phase lowers the exponents of its products.
constexpr int kLowering[] = {0, 5, 7, 12};

/// Stands for the exponent of zero, so that its products never have a group's largest.
constexpr int kZeroExponent = -1000;

/// With exponent fields in this range, floats hold all products and all sums exactly.
constexpr int kLeastModerate = 85;
constexpr int kMostModerate = 184;

template <class Lanes, class Value>
Lanes load(const Value* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof(lanes));
  return lanes;
}

template <class Lanes, class Value>
void store(Lanes lanes, Value* to) {
  std::memcpy(to, &lanes, sizeof(lanes));
}

template <class Value>
using Matrix = Value[kTileSide][kTileSide];

/// A tile in plain rows, with zeros for its padding, taken apart as the phases read it.
struct Operand {
  struct Split {
    std::int32_t high_bits;
    std::int32_t all_bits;
    float factor;
  };

  Operand(const float* tile, int rows, Extent extent, Split split) {
    IntLanes is_extreme{};
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < kTileSide; column += kFloatLanes) {
        const int real = row < extent.rows ? extent.columns - column : 0;
        const IntLanes stored = load<IntLanes>(tile + tile_offset(row, column));
        const IntLanes field = exponent_field(stored) & (lane_numbers() < real);
        const IntLanes value = field == 0 ? 0 : stored;
        is_extreme |= field != 0 && (field < kLeastModerate || field > kMostModerate);

        const Floats high = floats_from(value & split.high_bits);
        const Floats low = floats_from(value & split.all_bits) - high;
        (high * Floats(split.factor)).store(&parts[0][row][column]);
        (low * Floats(split.factor)).store(&parts[1][row][column]);
        store(value, &bits[row][column]);
        store(__builtin_convertvector(field == 0 ? kZeroExponent : field, HalfShortLanes),
              &exponents[row][column]);
      }
    }
    for (int lane = 0; lane < kFloatLanes; ++lane) {
      is_moderate &= is_extreme[lane] == 0;
    }
  }

  alignas(64) Matrix<std::int32_t> bits;
  alignas(64) Matrix<std::int16_t> exponents;

  /// The values of the high bits and of the low ones. They are of use only if `is_moderate`.
  alignas(64) Matrix<float> parts[2];
  bool is_moderate = true;
};

constexpr Operand::Split kLeft{-0x20000, -0x2000, 1};

// A product has at most 12 bits, so this factor moves it off a tie, away from zero, and no further.
constexpr Operand::Split kRight{-0x80000, -0x4000, 1 + 0x1p-13F};

class TilePair {
 public:
  TilePair(const float* left, const float* right, int depth, Extent extent)
      : extent_(extent),
        instructions_(depth > kFaceSide ? 2 : 1),
        left_(left, extent.rows, {extent.rows, depth}, kLeft),
        right_(right, instructions_ * kFaceSide, {depth, extent.columns}, kRight) {
    for (int group = 0; group < 2 * instructions_; ++group) {
      find_largest_exponents(group);
    }
  }

  bool is_moderate() const { return left_.is_moderate && right_.is_moderate; }

  template <bool kIsBf16, bool kIsModerate>
  void add_to(float* sums, Multiplier multiplier) const {
    for (int phase = 0; phase < multiplier.phases; ++phase) {
      for (int group = 0; group < 2 * instructions_; group += 2) {
        for (int column = 0; column < extent_.columns; column += kFloatLanes) {
          for (int row = 0; row < extent_.rows; ++row) {
            const auto term = [&](int own) {
              return kIsModerate ? sum_floats(phase, own, row, column)
                                 : sum_integers(phase, own, row, column);
            };
            float* sum = sums + tile_offset(row, column);
            store(accumulate<kIsBf16>(load<IntLanes>(sum), term(group), term(group + 1),
                                      multiplier.accumulator.has_minus_one_flaw),
                  sum);
          }
        }
      }
    }
  }

 private:
  /// All phases share these, since an exponent counts even where a phase's bits are zero.
  void find_largest_exponents(int group) {
    for (int column = 0; column < extent_.columns; column += 2 * kFloatLanes) {
      for (int row = 0; row < extent_.rows; ++row) {
        ShortLanes most{};
#pragma GCC unroll 8
        for (int i = 0; i < kGroup; ++i) {
          const int k = group * kGroup + i;
          const auto sum = load<ShortLanes>(&right_.exponents[k][column]) + left_.exponents[row][k];
          most = sum > most ? sum : most;
        }
        store(most, &largest_[group][row][column]);
      }
    }
  }

  IntLanes largest(int group, int row, int column) const {
    return __builtin_convertvector(load<HalfShortLanes>(&largest_[group][row][column]), IntLanes);
  }

  /// The sum starts from a float whose last place is the group's. Each addition then rounds its
  /// product to that place, and the float's low bits count the sum.
  Term sum_floats(int phase, int group, int row, int column) const {
    const IntLanes exponent =
        larger(largest(group, row, column) - (127 + kLowering[phase]), IntLanes{});
    const IntLanes start = (exponent << 23) + (13 << 23 | 0x400000);

    Floats sum = floats_from(start);
    const float* x = &left_.parts[phase / 2][row][group * kGroup];
    const auto* w = &right_.parts[phase % 2][group * kGroup];
#pragma GCC unroll 8
    for (int k = 0; k < kGroup; ++k) {
      sum = sum + Floats(x[k]) * Floats::load(&w[k][column]);
    }
    return {bits_of(sum) - start, exponent};
  }

  /// The same for any exponents.
  Term sum_integers(int phase, int group, int row, int column) const {
    const IntLanes most = largest(group, row, column);
    IntLanes sum{};
    for (int k = group * kGroup; k < (group + 1) * kGroup; ++k) {
      const IntLanes x = IntLanes{} + left_.bits[row][k];
      const IntLanes w = load<IntLanes>(&right_.bits[k][column]);
      const IntLanes x_bits = phase / 2 == 0 ? significand(x) >> 17 : significand(x) >> 10 & 0x78;
      const IntLanes w_bits = phase % 2 == 0 ? significand(w) >> 19 : significand(w) >> 14 & 0x1F;
      const IntLanes places = larger(most - exponent_field(x) - exponent_field(w), IntLanes{});
      sum += with_sign(rounding_shift(x_bits * w_bits, places), (x ^ w) >> 31);
    }
    const IntLanes exponent = most - (127 + kLowering[phase]);
    return {exponent > 0 ? sum : 0, larger(exponent, IntLanes{})};
  }

  Extent extent_;
  int instructions_;
  Operand left_;
  Operand right_;

  /// For each group and each result, the largest sum of the operands' exponent fields.
  alignas(64) Matrix<std::int16_t> largest_[kGroups];
};

template <bool kIsBf16>
void add(const TilePair& product, float* sums, Multiplier multiplier) {
  if (product.is_moderate()) {
    product.add_to<kIsBf16, true>(sums, multiplier);
  } else {
    product.add_to<kIsBf16, false>(sums, multiplier);
  }
}

}  // namespace

[[gnu::flatten]] void multiply(Multiplier multiplier, const float* left, const float* right,
                               int depth, Extent extent, float* sums) {
  const TilePair product(left, right, depth, extent);
  if (multiplier.accumulator.is_bf16) {
    add<true>(product, sums, multiplier);
  } else {
    add<false>(product, sums, multiplier);
  }
}

}  // namespace meshc::silicon
