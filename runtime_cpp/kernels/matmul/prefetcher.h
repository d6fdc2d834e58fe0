// Pulls the tiles of the next step into the host's cache while a kernel works on this one.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/simd.h"

namespace meshc {

/// A hint to the host processor alone: it reads no value and changes no result. Prefetching an
/// address that is not mapped is harmless, so addresses are plain numbers.
inline void prefetch_lines(std::uintptr_t address, int lines) {
  for (int line = 0; line < lines; ++line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * kCacheLineBytes), 0, 2);
  }
  // GCC takes a function that only prefetches to have no effect, and drops its calls.
  asm volatile("");
}

/// A hash of so many bits, which differs even for addresses that are whole pages apart.
inline std::size_t scatter_address(std::uintptr_t address, int bits) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return address * kGoldenRatio >> (64 - bits);
}

/// Prefetches tiles piecemeal. It has no branches: a mispredicted one costs more than a second
/// fetch.
class Prefetcher {
 public:
  /// What a kernel fetches from each address that it gets. Wider blocks ask less often.
  static constexpr int kLines = kFloatLanes < 16 ? 8 : 16;

  Prefetcher() = default;

  /// Spreads the tiles evenly over about `calls` calls of `advance`.
  Prefetcher(std::span<const std::uintptr_t> tiles, std::size_t tile_bytes, std::size_t calls) {
    if (!tiles.empty() && calls > 0) {
      tiles_ = tiles.data();
      tile_bits_ = std::bit_width(std::max(tile_bytes, kShareBytes) - 1);
      share_mask_ = (std::size_t{1} << tile_bits_) - kShareBytes;
      last_ = (tiles.size() << tile_bits_) - kShareBytes;
      step_ = std::min(kShareBytes, (last_ + kShareBytes) / calls + 1);
    }
  }

  std::size_t tiles_fetched() const {
    return step_ == 0 ? 0 : (position_ + kShareBytes) >> tile_bits_;
  }

  std::uintptr_t advance() {
    const std::uintptr_t address = tiles_[position_ >> tile_bits_] + (position_ & share_mask_);
    position_ = std::min(position_ + step_, last_);
    return address;
  }

 private:
  static constexpr std::size_t kShareBytes = kLines * kCacheLineBytes;

  // With nothing to fetch, kernels get these lines. An unmapped address would cost a page walk.
  static constexpr std::byte kCached[kShareBytes] = {};
  static inline const std::uintptr_t kIdle = reinterpret_cast<std::uintptr_t>(kCached);

  const std::uintptr_t* tiles_ = &kIdle;
  std::size_t tile_bits_ = 0;

  /// Picks whole shares, so that none runs over a tile's end and leaves the next one's start out.
  std::size_t share_mask_ = 0;

  std::size_t position_ = 0;
  std::size_t step_ = 0;
  std::size_t last_ = 0;
};

}  // namespace meshc
