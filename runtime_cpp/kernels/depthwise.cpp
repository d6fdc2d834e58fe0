#include "kernels/depthwise.h"

#include <array>
#include <utility>

#include "kernels/register_block.h"

namespace meshc {
namespace {

/// With seven weights and a pixel, so many sums fill 16 registers.
constexpr int kMostNeighbours = 8;

/// Adds one row of the kernel to neighbouring windows, in one vector of their channels.
template <int kTaps, int kStep, int kWindows>
[[gnu::always_inline]] inline void add_sweep(const float* const* pixels,
                                             const float* const* weight_rows, std::ptrdiff_t offset,
                                             Floats (&sums)[kWindows][1]) {
  Floats weights[kTaps];
#pragma GCC unroll 8
  for (int tap = 0; tap < kTaps; ++tap) {
    weights[tap] = Floats::load(weight_rows[tap] + offset);
  }

#pragma GCC unroll 32
  for (int entry = 0; entry < (kWindows - 1) * kStep + kTaps; ++entry) {
    const Floats pixel = Floats::load(pixels[entry] + offset);
    for_each_sum(sums, [&](Floats& sum, int window, int) {
      if (const int tap = entry - window * kStep; 0 <= tap && tap < kTaps) {
        sum = pixel * weights[tap] + sum;
      }
    });
  }
}

template <int kTaps, int kStep, int kWindows>
void sum_neighbours(const LineFold& line, int row) {
  const TapFold<float> fold = line.fold;
  const float* const* pixels = fold.table.pixels + fold.table.row_entries[row];
  const std::size_t taps = fold.table.tap_entries.size();

#pragma GCC unroll 1
  for (int column = 0; column < line.columns; column += kFloatLanes) {
    const int offset = tile_offset(0, column);
    Floats sums[kWindows][1];
    for_each_sum(sums, [start = fold.start.load(offset)](Floats& sum, int, int) { sum = start; });

#pragma GCC unroll 1
    for (std::size_t tap = 0; tap < taps; tap += kTaps) {
      add_sweep<kTaps, kStep>(pixels + fold.table.tap_entries[tap], line.weights + tap, offset,
                              sums);
    }
    for_each_sum(sums, [&](Floats& sum, int window, int) {
      fold.clamp(sum).store(fold.totals + kRowOffsets[row + window] + offset);
    });
  }
}

template <int kTaps, int kStep, int... kIndices>
constexpr auto neighbour_kernels(std::integer_sequence<int, kIndices...>) {
  return std::array{sum_neighbours<kTaps, kStep, kIndices + 1>...};
}

template <int kTaps, int kStep>
void sum_lines(const LineFold& fold) {
  static constexpr auto kKernels =
      neighbour_kernels<kTaps, kStep>(std::make_integer_sequence<int, kMostNeighbours>());

  std::size_t prefetched = 0;
  for (const RowRange line : fold.lines) {
    for_each_even_part(line.count, kMostNeighbours, [&](int done, int windows) {
      fold.fold.prefetch_for(line.first + done + windows, prefetched);
      kKernels[windows - 1](fold, line.first + done);
    });
  }
}

}  // namespace

LineKernel line_kernel(int taps, int step) {
  static constexpr struct {
    int taps;
    int step;
    LineKernel kernel;
  } kCommon[] = {{3, 1, sum_lines<3, 1>},
                 {3, 2, sum_lines<3, 2>},
                 {5, 1, sum_lines<5, 1>},
                 {5, 2, sum_lines<5, 2>},
                 {7, 1, sum_lines<7, 1>}};

  for (const auto& common : kCommon) {
    if (common.taps == taps && common.step == step) {
      return common.kernel;
    }
  }
  return nullptr;
}

}  // namespace meshc
