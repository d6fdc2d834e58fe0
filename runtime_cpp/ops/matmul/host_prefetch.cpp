#include "ops/matmul/host_prefetch.h"

#include <cstdint>
#include <optional>

#include "device/processors.h"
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

/// Goes on to the next step, which after a core's last is the first of the core at the next turn.
template <class T>
void advance_step(const Core& core, const ContractionPlan<T>& plan, std::size_t& turn,
                  std::optional<ContractionStep>& step) {
  step = plan.step_after(*step, *core.block_at(turn));
  if (!step && core.block_at(++turn) != nullptr) {
    step = plan.first_step(*core.block_at(turn));
  }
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

void expect_weights_after(OpRun& run, const Buffer& weight) {
  if (weight.is_weight && weight.first_bank != nullptr) {
    const auto banks = static_cast<int>(run.device().chip().dram_banks.size());
    run.device().processors().pool().idle_prefetch().expect(weight.first_bank + weight.bytes,
                                                            weight.bank_stride, banks);
  }
}

template <class T>
void list_tiles_after(const Core& core, const ContractionPlan<T>& plan, const ContractionStep& step,
                      std::span<const std::byte*> tiles) {
  const Storage& right = *core.operand(kRightOperand).tensor;
  std::size_t turn = core.turn();
  std::optional next = step;
  auto listed = tiles.begin();

  for (std::size_t steps = 0; steps < tiles.size() && listed != tiles.end(); ++steps) {
    advance_step(core, plan, turn, next);
    if (!next || !right.is_tiled()) {
      return;
    }
    const Block panel = plan.right_tiles(*next);
    for (Int column = panel.first_column; column < panel.end_column(); ++column) {
      for (Int row = panel.first_row; row < panel.end_row() && listed != tiles.end(); ++row) {
        *listed++ = right.host_bytes({row, column}).data();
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
  while (cursor_.step && cursor_.lookahead.has_room()) {
    announce(*cursor_.step);
    advance_step(core_, plan_, cursor_.turn, cursor_.step);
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

#define INSTANTIATE(T)                                                      \
  template class HostPrefetch<T>;                                           \
  template void list_tiles_after<T>(const Core&, const ContractionPlan<T>&, \
                                    const ContractionStep&, std::span<const std::byte*>);
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
