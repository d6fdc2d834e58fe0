#include "ops/matmul/host_prefetch.h"

#include <cstdint>
#include <optional>

#include "kernels/matmul/matmul.h"

namespace meshc {

/// How far a host thread has looked ahead. It lasts from one core to the next.
struct PrefetchCursor {
  std::uint64_t workload = 0;
  int chip = 0;
  std::size_t expected_turn = 0;

  std::size_t turn = 0;
  std::optional<ContractionStep> step;
  Lookahead lookahead;
};

namespace {

thread_local PrefetchCursor cursor_of_thread;

Int prefetch_calls_in(const ContractionStep& step, const Geometry& result) {
  Int calls = 0;
  for (Int row = step.block.first_row; row < step.block.end_row(); ++row) {
    calls += prefetch_calls(result.extent({row, step.block.first_column}), step.depth);
  }
  return calls * step.block.columns;
}

}  // namespace

void announce_panel(const Storage& tensor, const Block& panel, Lookahead& lookahead) {
  const auto address = [&](Int row, Int column) {
    return reinterpret_cast<std::uintptr_t>(tensor.host_bytes({row, column}).data());
  };
  if (tensor.is_tiled() && panel.rows * panel.columns > 0 &&
      lookahead.lacks(address(panel.first_row, panel.first_column))) {
    for (Int column = panel.first_column; column < panel.end_column(); ++column) {
      for (Int row = panel.first_row; row < panel.end_row(); ++row) {
        lookahead.add(address(row, column));
      }
    }
  }
}

template <class T>
HostPrefetch<T>::HostPrefetch(Core& core, const ContractionPlan<T>& plan,
                              const LeftOperand<T>& left)
    : core_(core), plan_(plan), left_(left), cursor_(cursor_of_thread) {
  if (cursor_.workload != core.workload_serial() || cursor_.chip != core.chip() ||
      cursor_.expected_turn != core.turn()) {
    cursor_.workload = core.workload_serial();
    cursor_.chip = core.chip();
    cursor_.turn = core.turn();
    cursor_.step = plan.first_step(core.block());
    cursor_.lookahead.restart();
  }
  cursor_.expected_turn = core.turn() + 1;
}

template <class T>
Prefetcher HostPrefetch<T>::begin_step(const ContractionStep& step) {
  for (; cursor_.step && cursor_.lookahead.has_room(); advance()) {
    announce(*cursor_.step);
  }
  return cursor_.lookahead.begin_step(core_.operand(kRightOperand).tensor->tile_bytes(),
                                      prefetch_calls_in(step, plan_.result));
}

template <class T>
void HostPrefetch<T>::end_step(const Prefetcher& prefetcher) {
  cursor_.lookahead.end_step(prefetcher);
}

template <class T>
void HostPrefetch<T>::announce(const ContractionStep& step) {
  Lookahead& lookahead = cursor_.lookahead;
  left_.announce(step, lookahead);
  announce_panel(*core_.operand(kRightOperand).tensor, plan_.right_tiles(step), lookahead);
  for (std::size_t i = 0; i < plan_.streamed.size() && plan_.is_last(step); ++i) {
    announce_panel(*core_.operand(plan_.streamed[i]).tensor, step.block, lookahead);
  }
  lookahead.close_step();
}

template <class T>
void HostPrefetch<T>::advance() {
  cursor_.step = plan_.step_after(*cursor_.step, *core_.block_at(cursor_.turn));
  if (!cursor_.step && core_.block_at(++cursor_.turn) != nullptr) {
    cursor_.step = plan_.first_step(*core_.block_at(cursor_.turn));
  }
}

#define INSTANTIATE(T) template class HostPrefetch<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
