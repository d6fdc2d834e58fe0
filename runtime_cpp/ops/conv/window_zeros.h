// Finds the zeros under a convolution's windows. This only tunes the emulator: the modelled core
// multiplies them like any other value.
#pragma once

#include <span>

#include "device/core.h"
#include "kernels/conv/window_product.h"

namespace meshc {

inline constexpr int kMostChunkPieces = 64;

/// The live terms of a tile row's windows in a chunk of the depth, until the next call. Null unless
/// skipping the others pays. Cores with the same rows have received the same pixels, so a host
/// thread searches those only once.
const Terms* live_window_terms(const Core& core, Int tile_row, const WindowProduct& product,
                               std::span<const DepthPiece> chunk);

}  // namespace meshc
