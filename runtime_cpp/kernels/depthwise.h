// A depthwise convolution of floats in which neighbouring windows share each load of a pixel.
#pragma once

#include <span>

#include "kernels/windows.h"

namespace meshc {

/// Sums a tile's whole windows. The taps are added in the order of `add_weighted_taps`.
struct LineFold {
  TapFold<float> fold;
  std::span<const RowRange> lines;
  int columns;

  /// Each tap's row of the weights.
  const float* const* weights;
};

using LineKernel = void (*)(const LineFold&);

/// For windows that are `step` pixels apart and have so many taps along a line. Null unless they
/// are of a common size.
LineKernel line_kernel(int taps, int step);

}  // namespace meshc
