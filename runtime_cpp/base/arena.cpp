#include "base/arena.h"

#include <algorithm>

namespace meshc {
namespace {

constexpr std::size_t kFirstChunkBytes = std::size_t{2} << 20;

}  // namespace

void Arena::clear() {
  // The last chunk is the largest, so keeping it alone soon ends all growth.
  if (chunks_.size() > 1) [[unlikely]] {
    chunks_.erase(chunks_.begin(), chunks_.end() - 1);
  }
  left_ += next_ - start_;
  next_ = start_;
}

void Arena::grow(std::size_t bytes) {
  const std::size_t doubled = chunks_.empty() ? kFirstChunkBytes : 2 * chunks_.back()->size();
  chunks_.push_back(std::make_unique<Mapping>(std::max(bytes, doubled), Mapping::Pages::Huge));
  next_ = start_ = chunks_.back()->data();
  left_ = chunks_.back()->size();
}

}  // namespace meshc
