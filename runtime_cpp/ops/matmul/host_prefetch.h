// Fetches the tiles of a contraction's coming steps into the host's cache. This only tunes the
// emulator: it changes no result and no counter of the modelled chip.
#pragma once

#include "ops/matmul/contraction.h"

namespace meshc {

struct PrefetchCursor;

/// Queues a rectangle of tiles for prefetching, column by column, unless the host has it cached.
void announce_panel(const Storage& tensor, const Block& panel, Lookahead& lookahead);

/// Runs ahead of one host thread, through the steps of the cores that it will probably take next.
template <class T>
class HostPrefetch {
 public:
  HostPrefetch(Core& core, const ContractionPlan<T>& plan, const LeftOperand<T>& left);

  /// Gives the prefetches that the step's kernels are to issue.
  Prefetcher begin_step(const ContractionStep& step);
  void end_step(const Prefetcher& prefetcher);

 private:
  void announce(const ContractionStep& step);
  void advance();

  Core& core_;
  const ContractionPlan<T>& plan_;
  const LeftOperand<T>& left_;
  PrefetchCursor& cursor_;
};

}  // namespace meshc
