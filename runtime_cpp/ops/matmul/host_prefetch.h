// Fetches the tiles of a contraction's coming steps into the host's cache. This only tunes the
// emulator: it changes no result and no counter of the modelled chip.
#pragma once

#include "ops/matmul/contraction.h"

namespace meshc {

struct PrefetchCursor;

/// Queues a rectangle of tiles for prefetching, column by column, unless the host has it cached.
void announce_panel(const Storage& tensor, const Block& panel, Lookahead& lookahead);

/// Has waiting threads fetch what follows a weight. Weights lie in the order of their use, and the
/// small ops between two thin products would leave the host's memory idle.
void expect_weights_after(OpRun& run, const Buffer& weight);

/// Lists the first right tiles that the host will probably read after a step's. It leaves the rest
/// of the list alone where there are too few.
template <class T>
void list_tiles_after(const Core& core, const ContractionPlan<T>& plan, const ContractionStep& step,
                      std::span<const std::byte*> tiles);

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

  Core& core_;
  const ContractionPlan<T>& plan_;
  const LeftOperand<T>& left_;
  PrefetchCursor& cursor_;
};

}  // namespace meshc
