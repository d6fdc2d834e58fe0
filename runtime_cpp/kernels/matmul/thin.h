// Products of a few rows, as in decoding. They use each weight only once or twice and so wait for
// memory. The right tiles therefore stream past as they are stored, and are widened in registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/codec.h"
#include "kernels/matmul/matmul.h"

namespace meshc {

/// The most rows of a thin product.
inline constexpr int kThinRows = 4;

/// The right tiles of a thin product.
struct StreamedTiles {
  /// The list goes on with this many of the tiles that the host reads next, for prefetching.
  static constexpr int kAhead = 6;

  const std::byte* const* tiles;
  Encoding encoding;

  /// The bits of each value that are multiplied.
  std::uint32_t mask;
};

/// Whether tiles in this encoding can stream past under this mask.
bool can_stream(Encoding encoding, std::uint32_t mask);

/// Gives the same bits as `multiply` does for the widened tiles. It ignores `product.right`.
void multiply_thin(const TileProduct<float>& product, const StreamedTiles& right);

}  // namespace meshc
