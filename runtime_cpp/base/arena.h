// A bump allocator for what lives only while one core runs one op.
#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

#include "base/mapping.h"

namespace meshc {

class Arena {
 public:
  /// Room for `count` values, not initialised, that stays in place until `clear`.
  template <class T>
    requires std::is_trivially_destructible_v<T>
  T* take(std::size_t count) {
    const std::size_t bytes = (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    if (bytes > left_) [[unlikely]] {
      grow(bytes);
    }
    std::byte* start = next_;
    next_ += bytes;
    left_ -= bytes;
    return reinterpret_cast<T*>(start);
  }

  void clear();

 private:
  static constexpr std::size_t kAlignment = 64;

  void grow(std::size_t bytes);

  std::vector<std::unique_ptr<Mapping>> chunks_;
  std::byte* start_ = nullptr;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace meshc
