// Convolution: dense, grouped and depthwise.
#include <algorithm>

#include "meshc/execute.h"
#include "ops/conv/depthwise_convolution.h"
#include "ops/conv/float_convolution.h"
#include "ops/conv/patches.h"

namespace meshc {
namespace {

/// Convolves groups that share a tile. The tile is computed for each, and each keeps its columns.
template <class T>
void convolve_narrow_groups(Core& core, Contraction<T>& contraction, Patches<T>& patches,
                            Groups groups) {
  T* merged = core.registers().take<T>(kTileSize);
  core.block().for_each_tile([&](TileIndex tile) {
    const Extent extent = core.result(0).tensor->geometry().extent(tile);
    for (int column = 0; column < extent.columns;) {
      const Int output = tile.column * kTileSide + column;
      const auto columns = static_cast<int>(
          std::min<Int>(extent.columns - column, groups.outputs - output % groups.outputs));

      patches.choose_group(output / groups.outputs);
      const T* sums = contraction.sum_tile(tile);
      for (int row = 0; row < extent.rows && core.has_data(); ++row) {
        for_each_piece(row, column, columns, [&](int offset, int, int count) {
          std::copy_n(sums + offset, count, merged + offset);
        });
      }
      column += columns;
    }
    contraction.finish(tile, merged);
  });
}

template <class T>
void convolve_patches(Core& core, const ContractionPlan<T>& plan, const SlidingWindow& sliding,
                      Groups groups, const DepthPieces& pieces) {
  Patches<T> patches(core, plan.schedule, sliding, groups, pieces);
  Contraction<T> contraction(core, plan, patches);
  if (groups.fill_tiles()) {
    contraction.run();
  } else {
    convolve_narrow_groups(core, contraction, patches, groups);
  }
}

/// On the chip, each tile of a core's windows is made from rows of pixels.
void count_tilizing(Core& core) {
  const Int depth = core.operand(kRightOperand).tensor->geometry().tile_rows;
  core.count_function(core.function_cycles().tilize, core.block().rows * depth);
}

/// Whether to gather the windows. Reading pixels in place does not pay if they have few channels,
/// or if no two windows share one.
bool is_best_gathered(const SlidingWindow& sliding, Groups groups) {
  return groups.count == 1 && sliding.phases == 1 && (joins_pixels(groups) || sliding.taps() == 1);
}

template <class T>
void convolve(OpRun& run, const ContractionPlan<T>& plan, const SlidingWindow& sliding,
              Groups groups) {
  const HostOrder order =
      order_for_reuse(run.operands()[0], run.operands()[kRightOperand], run.results()[0]);
  if (groups.is_depthwise()) {
    const NeutralTile<T> zeros(0);
    run.on_cores([&](Core& core) { DepthwiseConvolution<T>(core, plan, sliding, zeros).run(); },
                 order);
    return;
  }
  if constexpr (kIsWide<T>) {
    if (plan.method.terms.empty() && !plan.unit && !plan.sums_bytes &&
        !is_best_gathered(sliding, groups)) {
      const WindowMethod method(sliding, groups);
      run.on_cores(
          [&](Core& core) {
            count_tilizing(core);
            FloatConvolution(core, plan, sliding, method).run();
          },
          order);
      return;
    }
  }
  const DepthPieces pieces(sliding, groups, [](int) { return true; });
  run.on_cores(
      [&](Core& core) {
        count_tilizing(core);
        convolve_patches(core, plan, sliding, groups, pieces);
      },
      order);
}

}  // namespace

void execute::conv(OpRun& run, const Tensor& input, const Tensor& weight,
                   const std::optional<Tensor>& bias, const std::vector<Tensor>&,
                   const Window& window, Int groups, const Chain& epilogue, MathFidelity fidelity,
                   const Tensor& result) {
  const SlidingWindow sliding(window);
  const Groups sizes{groups, input.shape()[2] / groups, weight.shape()[1] / groups};
  with_compute_type(working_type(epilogue, result), [&]<class T>() {
    ContractionPlan<T> plan(run, bias.has_value(), epilogue, fidelity);
    if (plan.has_method() && !sizes.is_depthwise()) {
      plan.method = ProductMethod::on_tiles(run, fidelity);
    }
    if (sizes.fill_tiles()) {
      plan.column_period = tiles_for(sizes.outputs);
    }
    convolve(run, plan, sliding, sizes);
  });
}

}  // namespace meshc
