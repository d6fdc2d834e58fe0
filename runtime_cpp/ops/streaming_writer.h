// Writes tiles past the host's caches, for ops that do little arithmetic on each.
//
// A result's memory was usually read by every host thread before. An ordinary store must first take
// each line back from their caches, which costs up to twenty times what a streaming store does.
#pragma once

#include <cstdint>

#include "base/simd.h"
#include "device/processors.h"
#include "device/tile_writer.h"
#include "ops/run.h"

namespace meshc {

#if defined(__x86_64__)
inline constexpr bool kHasStreamingStores = true;

/// A non-temporal store. The thread pool ends each op with a locked instruction, which makes it
/// visible.
inline void stream_to(float* aligned, Floats values) {
  auto& target = *reinterpret_cast<FloatLanes*>(aligned);
#if defined(__AVX__)
  asm volatile("vmovntps %1, %0" : "=m"(target) : "v"(values.lanes));
#else
  asm volatile("movntps %1, %0" : "=m"(target) : "x"(values.lanes));
#endif
}
#else
inline constexpr bool kHasStreamingStores = false;

inline void stream_to(float* aligned, Floats values) {
  values.store(aligned);
}
#endif

/// Whether results should bypass the cache. One thread does better to leave its results in its own
/// cache.
inline bool pays_to_stream(const OpRun& run) {
  return kHasStreamingStores && run.device().processors().threads() > 1;
}

/// Works as a `TileWriter` of the first result does, with the same transfers.
template <class T>
class StreamingWriter {
 public:
  using Open = typename TileWriter<T>::Open;

  StreamingWriter(Core& core, bool streams, Rounding rounding = Rounding::Device)
      : core_(core), writer_(core, 0, rounding) {
    if (kIsWide<T> && streams && writer_.is_in_place()) {
      staged_ = core.registers().take<T>(writer_.slots() * kTileSize);
    }
  }

  const Geometry& geometry() const { return writer_.geometry(); }

  Open open(TileIndex tile, Int slot = 0) {
    Open open = writer_.open(tile, slot);
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(open.values) % sizeof(Floats) == 0;

    // Streaming would also write all the padding between a small tile's values.
    const bool is_large = open.extent.rows >= kFaceSide && open.extent.columns > kFaceSide;
    if (staged_ != nullptr && is_aligned && is_large) {
      open.values = staged_ + slot * kTileSize;
    }
    return open;
  }

  void close(const Open& open) {
    if constexpr (kIsWide<T>) {
      if (staged_ != nullptr && open.values == staged_ + open.slot * kTileSize) {
        auto* target = reinterpret_cast<T*>(core_.result(0).tensor->bytes_at(open.location));
        for (int at = 0; at < open.extent.span(); at += kFloatLanes) {
          stream_to(target + at, Floats::load(open.values + at));
        }
      }
    }
    writer_.close(open);
  }

  template <class Compute>
  void write_block(Compute&& compute) {
    core_.block().for_each_tile([&](TileIndex tile) {
      const Open target = open(tile);
      compute(target);
      close(target);
    });
  }

 private:
  Core& core_;
  TileWriter<T> writer_;
  T* staged_ = nullptr;
};

}  // namespace meshc
