// What the kernels of products share: a block of sums that stays in registers.
#pragma once

#include <algorithm>

#include "base/simd.h"
#include "base/tile.h"

namespace meshc {

/// Three quarters of the registers hold sums; the rest take the operands.
inline constexpr int kSumRegisters = kVectorRegisters * 3 / 4;

/// The columns that a kernel keeps in registers: a tile's on AVX-512, and a face's elsewhere.
inline constexpr int kStrip = std::max(2 * kFloatLanes, kFaceSide);
inline constexpr int kStripVectors = kStrip / kFloatLanes;

/// The terms in one round of a block's inner loop. Unrolling a whole face costs up to a tenth on
/// Zen 5, while narrow vectors have no instructions to spare for a shorter loop.
inline constexpr int kRoundTerms = kStrip == kTileSide ? 2 : kFaceSide;

/// Calls `visit(sum, row, first column)`. The loops must unroll, or the sums would live in memory.
template <int kRows, int kVectors, class Visit>
[[gnu::always_inline]] inline void for_each_sum(Floats (&sums)[kRows][kVectors], Visit visit) {
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) {
      visit(sums[row][vector], row, vector * kFloatLanes);
    }
  }
}

/// sums += a column of a left tile * a row of a right one.
template <int kRows, int kVectors>
[[gnu::always_inline]] inline void add_outer_product(const float* left,
                                                     const Floats (&right)[kVectors],
                                                     Floats (&sums)[kRows][kVectors]) {
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = Floats(left[tile_offset(r, 0)]) * right[c / kFloatLanes] + sum;
  });
}

/// Ends a term of an unrolled loop. Clang would put some products off, and spill their operands.
template <int kRows, int kVectors>
[[gnu::always_inline]] inline void settle(Floats (&sums)[kRows][kVectors]) {
  for_each_sum(sums, []([[maybe_unused]] Floats& sum, int, int) {
#if defined(__clang__) && defined(__x86_64__)
    asm volatile("" : "+v"(sum.lanes));
#elif defined(__clang__) && defined(__aarch64__)
    asm volatile("" : "+w"(sum.lanes));
#endif
  });
}

/// Calls `visit(first, count)` for the fewest parts of at most `most`. They are of even size, since
/// a small register block cannot hide the latency of its sums.
template <class Visit>
[[gnu::always_inline]] constexpr void for_each_even_part(int total, int most, Visit visit) {
  for (int first = 0, parts = (total + most - 1) / most; parts > 0; --parts) {
    const int count =
        std::min(most, parts == 1 ? total - first : (total - first + parts - 1) / parts);
    visit(first, count);
    first += count;
  }
}

}  // namespace meshc
