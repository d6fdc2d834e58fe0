#include "ops/matmul/thin_product.h"

#include <algorithm>
#include <utility>

#include "device/processors.h"
#include "kernels/matmul/thin.h"

namespace meshc {
namespace {

/// The most left tiles that a host thread keeps unpacked.
constexpr Int kMostLeftTiles = 4096;

/// The left tiles that one host thread's cores have received in one op. Many get the same by
/// multicast, so each is found and unpacked only once.
class ReceivedLeft {
 public:
  const float* const* row(const Core& core, Int tile_row) {
    const LandingBuffer& buffer = core.operand(0);
    const Geometry& geometry = buffer.tensor->geometry();
    if (workload_ != core.workload_serial() || chip_ != core.chip()) {
      workload_ = core.workload_serial();
      chip_ = core.chip();
      room_.clear();
      tiles_.assign(geometry.tile_rows * geometry.tile_columns, nullptr);
    }

    const float** tiles = &tiles_[tile_row * geometry.tile_columns];
    for (Int column = geometry.tile_columns; tiles[0] == nullptr;) {
      --column;
      tiles[column] = values_of(buffer, {tile_row, column});
    }
    return tiles;
  }

 private:
  const float* values_of(const LandingBuffer& buffer, TileIndex tile) {
    const Storage& left = *buffer.tensor;
    const std::byte* stored = left.host_bytes(tile).data();
    if (is_ready_to_use<float>(buffer)) {
      // Another thread has often written it.
      const auto* values = reinterpret_cast<const float*>(stored);
      __builtin_prefetch(values);
      __builtin_prefetch(values + kFaceSize);
      return values;
    }
    float* values = room_.take<float>(kTileSize);
    unpack_tile(left.encoding(), left.packing(), buffer.unpacking, left.geometry().extent(tile),
                stored, values);
    return values;
  }

  std::uint64_t workload_ = 0;
  int chip_ = 0;
  std::vector<const float*> tiles_;
  Arena room_;
};

thread_local ReceivedLeft received_by_thread;

/// Lists the first right tiles of a step, and repeats the last if it has too few.
void list_first_tiles(const Core& core, const Block& panel, std::span<const std::byte*> tiles) {
  const Storage& right = *core.operand(kRightOperand).tensor;
  TileIndex tile{panel.first_row, panel.first_column};
  for (const std::byte*& listed : tiles) {
    listed = right.host_bytes(tile).data();
    if (tile.row + 1 < panel.end_row()) {
      ++tile.row;
    } else if (tile.column + 1 < panel.end_column()) {
      tile = {panel.first_row, tile.column + 1};
    }
  }
}

ContractionStep with_whole_depth(ContractionStep step, const ContractionPlan<float>& plan) {
  step.depth = static_cast<int>(plan.depth);
  return step;
}

/// The step that the host probably takes after the core's last, or else that one.
ContractionStep step_of_next_core(const Core& core, const ContractionPlan<float>& plan,
                                  const ContractionStep& last) {
  const Block* block = core.block_at(core.turn() + 1);
  return block != nullptr ? plan.first_step(*block) : last;
}

}  // namespace

bool can_view_whole_depth(const OpRun& run) {
  const Storage& left = run.operands()[0].storage();
  const Int left_tiles = left.geometry().tile_rows * left.geometry().tile_columns;
  return run.device().mode() == Mode::Normal && left.is_tiled() &&
         run.operands()[kRightOperand].storage().is_tiled() && 0 < left_tiles &&
         left_tiles <= kMostLeftTiles;
}

void expect_weights_after(const Core& core, ThreadPool& pool) {
  // The first thread is never idle: it sets up the next op.
  const std::size_t turns = core.turns();
  if (core.thread() == 0 ||
      std::cmp_not_equal(core.turn(), pool.first_task(turns, core.thread()))) {
    return;
  }
  const auto next = core.operand(kRightOperand).tensor->buffer()->next_matrix.lock();
  if (!next) {
    return;
  }

  const Geometry& tiles = next->geometry();
  IdlePrefetch& prefetch = pool.idle_prefetch(core.thread());
  prefetch.restart(next->tile_bytes());

  // From its own columns to the last, and then back from its first, as it would help the others.
  const Int first = pool.first_task(tiles.tile_columns, core.thread());
  for (Int done = 0; done < tiles.tile_columns && prefetch.has_room(); ++done) {
    const Int column =
        first + done < tiles.tile_columns ? first + done : tiles.tile_columns - 1 - done;
    for (Int row = 0; row < tiles.tile_rows && prefetch.has_room(); ++row) {
      prefetch.add(next->host_bytes({row, column}).data());
    }
  }
}

void multiply_thin_block(Core& core, const ContractionPlan<float>& plan,
                         const BatchMap& left_batches) {
  const LandingBuffer& left = core.operand(0);
  const LandingBuffer& right = core.operand(kRightOperand);
  const Schedule& schedule = plan.schedule;
  const Int depth_tiles = plan.right.matrix_tile_rows;
  const bool keeps_panels = depth_tiles <= schedule.step_depth;

  BiasAndEpilogue<float> bias_and_epilogue(core, plan);
  core.scratch<float>(schedule.step_rows * schedule.step_columns * kTileSize);
  const std::byte** streamed = core.registers().take<const std::byte*>(
      schedule.step_columns * depth_tiles + StreamedTiles::kAhead);
  Int held_row = -1;
  Block held_right;

  for (std::optional next = plan.first_step(core.block()); next;) {
    const Block block = next->block;
    core.slot(left, block.rows * next->depth_tiles() - 1);
    core.slot(right, block.columns * next->depth_tiles() - 1);
    const ContractionStep step = with_whole_depth(*next, plan);
    next = plan.step_after(step, core.block());

    const Block left_panel = plan.left_tiles(step, left_batches);
    if (std::exchange(held_row, block.first_row) != block.first_row || !keeps_panels) {
      count_block(core, *left.tensor, left_panel, &core.assignment().same_rows);
    }
    const Block right_panel = plan.right_tiles(step);
    if (std::exchange(held_right, right_panel) != right_panel || !keeps_panels) {
      view_columns(core, *right.tensor, right_panel, plan.sharers_of_right(core), streamed);
    }
    const ContractionStep ahead = next ? *next : step_of_next_core(core, plan, step);
    list_first_tiles(core, plan.right_tiles(with_whole_depth(ahead, plan)),
                     {streamed + block.columns * depth_tiles, StreamedTiles::kAhead});

    for (Int column = 0; column < block.columns; ++column) {
      for (Int row = 0; row < block.rows; ++row) {
        const TileIndex tile{block.first_row + row, block.first_column + column};
        core.count_products(depth_tiles, plan.phases);
        bias_and_epilogue.finish_in_place(tile, [&](float* result, Clamp clamp) {
          multiply_thin({.left = received_by_thread.row(core, left_panel.first_row + row),
                         .right = nullptr,
                         .depth = step.depth,
                         .extent = plan.result.extent(tile),
                         .start = bias_and_epilogue.start(tile.column),
                         .result = result,
                         .clamp = clamp},
                        {streamed + column * depth_tiles, right.tensor->encoding(),
                         right.unpacking.kept.upto});
        });
      }
    }
  }
}

}  // namespace meshc
