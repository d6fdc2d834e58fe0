#include "ops/conv/float_convolution.h"

#include <utility>

#include "ops/tile_hints.h"

namespace meshc {
namespace {

void fill_with_bias(TileOperand<float> bias, float* sums) {
#pragma GCC unroll 64
  for (int offset = 0; offset < kTileSize; offset += kFloatLanes) {
    bias.load(offset).store(sums + offset);
  }
}

}  // namespace

FloatConvolution::FloatConvolution(Core& core, const ContractionPlan<float>& plan,
                                   const SlidingWindow& sliding, const WindowMethod& method)
    : core_(core),
      plan_(plan),
      sliding_(sliding),
      method_(method),
      groups_(method.groups),
      image_(core, sliding, groups_, plan.schedule.step_rows),
      weight_reader_(core, kRightOperand),
      multiplier_(core, plan, method),
      bias_and_epilogue_(core, plan),
      kept_weights_(core),
      upcoming_(core) {
  const Schedule& schedule = plan.schedule;
  const Int sum_tiles = schedule.step_rows * schedule.step_columns;
  sums_ = core.scratch<float>(sum_tiles * kTileSize);

  // The modelled core gathers a step's windows here. The host reads them in place.
  core.scratch<float>(schedule.step_rows * schedule.step_depth * kTileSize);

  step_weights_ = core.registers().take<const float*>(schedule.step_depth * schedule.step_columns);
  weights_ = core.registers().take<const float*>(plan.right.tile_rows * schedule.step_columns);
}

void FloatConvolution::run() {
  for (std::optional step = plan_.first_step(core_.block()); step;) {
    const std::optional<ContractionStep> next = plan_.step_after(*step, core_.block());
    receive_image(*step);
    receive_weights(*step);

    if (plan_.is_last(*step)) {
      count_products(step->block);
      compute(step->block, next);
    }
    step = next;
  }
}

void FloatConvolution::receive_image(const ContractionStep& step) {
  const Block& block = step.block;
  const Block patches{block.first_row, step.first_depth_tile, block.rows, step.depth_tiles()};
  const GroupRange groups = groups_in(groups_, block.first_column, block.end_column());
  if (patches != image_step_ || groups != image_groups_) {
    image_.receive(step, groups);
    image_step_ = patches;
    image_groups_ = groups;
  }
}

void FloatConvolution::receive_weights(const ContractionStep& step) {
  const Block tiles = plan_.right_tiles(step);
  if (tiles == std::exchange(weight_step_, tiles)) {
    return;
  }
  if (step.first_depth_tile == 0) {
    kept_weights_.release_all();
  }
  weight_reader_.read_block(tiles, TileReader<float>::Walk::DownColumns,
                            &core_.assignment().same_columns, step_weights_);

  const float* const* received = step_weights_;
  for (Int column = 0; column < tiles.columns; ++column) {
    for (Int row = tiles.first_row; row < tiles.end_row(); ++row) {
      weights_[column * plan_.right.tile_rows + row] =
          kept_weights_.keep(weight_reader_, *received++);
    }
  }
}

void FloatConvolution::compute(const Block& block, const std::optional<ContractionStep>& next) {
  const ReceivedBlock received{block, image_, weights_, sums_};
  if (core_.has_data() && method_.by_lines != nullptr) {
    return multiplier_.finish_by_lines(received, faces_after(block, next), bias_and_epilogue_);
  }
  start_sums(block);
  if (core_.has_data()) {
    multiplier_.multiply(received, faces_after(block, next));
  }
  finish(block);
}

void FloatConvolution::start_sums(const Block& block) {
  for (Int column = 0; column < block.columns; ++column) {
    const TileOperand<float> start = bias_and_epilogue_.start(block.first_column + column);
    for (Int row = 0; row < block.rows && core_.has_data(); ++row) {
      fill_with_bias(start, sums_ + (column * block.rows + row) * kTileSize);
    }
  }
}

/// Counts a block's products. Where groups share a tile, the modelled core computes the tile for
/// each of them.
void FloatConvolution::count_products(const Block& block) {
  for (Int column = block.first_column; column < block.end_column(); ++column) {
    const GroupRange groups = groups_in(groups_, column, column + 1);
    core_.count_products(block.rows * plan_.right.tile_rows * (groups.end - groups.begin),
                         plan_.phases);
  }
}

/// The block's result and extras, and what the host's next step reads and this one did not.
const FaceList& FloatConvolution::faces_after(const Block& block,
                                              const std::optional<ContractionStep>& next) {
  upcoming_.clear();
  upcoming_.add(*core_.result(0).tensor, block);
  for (const std::size_t extra : plan_.streamed) {
    upcoming_.add(*core_.operand(extra).tensor, block);
  }

  const Block* next_core = core_.block_at(core_.turn() + 1);
  if (!next && next_core == nullptr) {
    return upcoming_;
  }
  const ContractionStep step = next ? *next : plan_.first_step(*next_core);
  if (step.block.first_column != block.first_column) {
    upcoming_.add(*core_.operand(kRightOperand).tensor, plan_.right_tiles(step));
  }

  // Windows that skip pixels would use little of what a range of tiles brings.
  const bool pays = sliding_.entry_step == 1 && !is_probably_cached(*core_.operand(0).tensor);
  if (pays && (step.block.first_row != block.first_row || groups_.count > 1)) {
    const GroupRange groups = groups_in(groups_, step.block.first_column, step.block.end_column());
    Block pixels = sliding_.tiles_under(core_, step.block);
    pixels.first_column = groups.begin * groups_.channels / kTileSide;
    pixels.columns = tiles_for(groups.end * groups_.channels) - pixels.first_column;
    if (step.block.first_row == block.end_row()) {
      pixels = rows_from(pixels, image_.windows(block.rows - 1).end_tile_row);
    }
    upcoming_.add(*core_.operand(0).tensor, pixels);
  }
  return upcoming_;
}

void FloatConvolution::finish(const Block& block) {
  for (Int column = 0; column < block.columns; ++column) {
    for (Int row = 0; row < block.rows; ++row) {
      float* sums = core_.has_data() ? sums_ + (column * block.rows + row) * kTileSize : nullptr;
      bias_and_epilogue_.finish({block.first_row + row, block.first_column + column}, sums);
    }
  }
}

}  // namespace meshc
