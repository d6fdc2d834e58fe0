// Lets waiting threads pull memory into the host's caches. It reads no value and changes no result.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace meshc {

/// Ranges that lie equally far apart, as a tensor does in the banks of a memory. One thread names
/// them while others fetch. A mix of old and new numbers is harmless, as any address is.
class IdlePrefetch {
 public:
  /// How far one thread has come.
  struct Cursor {
    std::uintptr_t first = 0;
    std::size_t done = 0;
  };

  void expect(const std::byte* first, std::size_t stride, int ranges) {
    first_.store(reinterpret_cast<std::uintptr_t>(first), std::memory_order_relaxed);
    stride_.store(stride, std::memory_order_relaxed);
    ranges_.store(ranges, std::memory_order_relaxed);
  }

  /// Fetches a line of each range that falls to one of so many threads. False once it has enough.
  bool fetch_some(Cursor& cursor, int thread, int threads) const {
    if (const auto first = first_.load(std::memory_order_relaxed); first != cursor.first) {
      cursor = {first};
    }
    const int ranges = ranges_.load(std::memory_order_relaxed);
    const std::size_t stride = stride_.load(std::memory_order_relaxed);
    for (int range = thread; range < ranges; range += threads) {
      __builtin_prefetch(
          reinterpret_cast<const void*>(cursor.first + range * stride + cursor.done));
    }
    cursor.done += kLineBytes;
    return thread < ranges && cursor.done * ranges < kMostBytes;
  }

 private:
  static constexpr std::size_t kLineBytes = 64;
  static constexpr std::size_t kMostBytes = std::size_t{4} << 20;

  std::atomic<std::uintptr_t> first_ = 0;
  std::atomic<std::size_t> stride_ = 0;
  std::atomic<int> ranges_ = 0;
};

}  // namespace meshc
