// Lists the keys and values that the host should prefetch, since a few queries would mostly wait
// for them. It changes no result and no counter.
#pragma once

#include <cstdint>

#include "device/core.h"
#include "kernels/matmul/prefetcher.h"
#include "ops/conv/interval.h"

namespace meshc {

/// Some positions of one head of one user.
struct CacheRows {
  Int matrix = 0;
  Interval keys;
};

class CachePrefetch {
 public:
  CachePrefetch(Core& core, Int step_tiles);

  /// Fetches as many rows as a step has, one step ahead: those of its own, and then those `after`.
  Prefetcher during(Interval step, CacheRows own, CacheRows after, int queries);

 private:
  std::uintptr_t* list_faces(CacheRows rows, std::uintptr_t* listed) const;

  const Storage& keys_;
  const Storage& values_;
  Int step_keys_;
  std::uintptr_t* faces_;
};

}  // namespace meshc
