// Lets a waiting thread pull memory into its cache. It reads no value and changes no result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/simd.h"

namespace meshc {

/// The pieces of memory that one thread expects to read in its next task.
class IdlePrefetch {
 public:
  /// About what a thread can fetch while a few small ops run.
  static constexpr std::size_t kMostBytes = std::size_t{768} << 10;

  void restart(std::size_t piece_bytes) {
    pieces_.clear();
    piece_bytes_ = piece_bytes;
    first_ = done_ = 0;
  }

  bool has_room() const { return pieces_.size() * piece_bytes_ < kMostBytes; }

  void add(const std::byte* piece) { pieces_.push_back(reinterpret_cast<std::uintptr_t>(piece)); }

  /// Fetches a line of each of a few pieces. False once all are done.
  bool fetch_some() {
    const std::size_t end = std::min(first_ + kStreams, pieces_.size());
    if (first_ == end) {
      return false;
    }
    for (std::size_t piece = first_; piece < end; ++piece) {
      __builtin_prefetch(reinterpret_cast<const void*>(pieces_[piece] + done_));
    }
    if ((done_ += kCacheLineBytes) >= piece_bytes_) {
      first_ = end;
      done_ = 0;
    }
    return true;
  }

 private:
  static constexpr std::size_t kStreams = 4;

  std::vector<std::uintptr_t> pieces_;
  std::size_t piece_bytes_ = 0;
  std::size_t first_ = 0;
  std::size_t done_ = 0;
};

}  // namespace meshc
