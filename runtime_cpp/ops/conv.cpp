// Convolution: dense, grouped and depthwise.
#include <algorithm>

#include "meshc/execute.h"
#include "ops/float_convolution.h"
#include "ops/patches.h"
#include "ops/window_reader.h"

namespace meshc {
namespace {

/// Where groups share a tile, the tile is computed for each of them, and each keeps its columns.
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

/// Runs on the vector unit, so fidelity does not apply.
template <class T>
void convolve_depthwise(Core& core, const ContractionPlan<T>& plan, const SlidingWindow& sliding,
                        const NeutralTile<T>& zeros) {
  TileReader<T> weights(core, kRightOperand, TileReader<T>::Walk::DownColumns);
  WindowReader<T> windows(core, sliding, zeros);
  SumEnds<T> ends(core, plan);

  const auto sum_tile = [&](TileIndex tile, T* sums, Clamp clamp) {
    core.count_vector_passes(plan.depth);
    TapFold<T> fold{{},
                    plan.result.extent(tile).rows,
                    ends.start(tile.column),
                    sums,
                    windows.faces_after(tile)};

    for (Int band = 0; band < windows.bands(tile); ++band) {
      const PixelTable<T> table = windows.read_band(tile, band);
      for (Int row = 0; row < plan.right.tile_rows; ++row) {
        const T* taps = weights.read({row, tile.column});
        if (core.has_data()) {
          fold.table = table.part(row * kTileSide, values_in_tile(plan.depth, row));
          if (band + 1 == windows.bands(tile) && row + 1 == plan.right.tile_rows) {
            fold.clamp = clamp;
          }
          add_weighted_taps(fold, taps);
          fold.go_on();
        }
      }
    }
  };
  for_each_tile_down_columns(core.block(), [&](TileIndex tile) {
    ends.finish_in_place(tile, [&](T* sums, Clamp clamp) { sum_tile(tile, sums, clamp); });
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

template <class T>
void convolve(OpRun& run, const ContractionPlan<T>& plan, const SlidingWindow& sliding,
              Groups groups) {
  const HostOrder order = order_for_reuse(run.operands()[0], run.operands()[kRightOperand]);
  if (groups.is_depthwise()) {
    const NeutralTile<T> zeros(0);
    run.on_cores([&](Core& core) { convolve_depthwise(core, plan, sliding, zeros); }, order);
    return;
  }
  if constexpr (kIsWide<T>) {
    if (plan.fidelity == MathFidelity::Exact && !plan.unit) {
      const WindowMethod method(sliding, groups);
      run.on_cores([&](Core& core) { FloatConvolution(core, plan, sliding, method).run(); }, order);
      return;
    }
  }
  const DepthPieces pieces(sliding, groups, [](int) { return true; });
  run.on_cores([&](Core& core) { convolve_patches(core, plan, sliding, groups, pieces); }, order);
}

}  // namespace

void execute::conv(OpRun& run, const Tensor& input, const Tensor& weight,
                   const std::optional<Tensor>& bias, const std::vector<Tensor>&,
                   const Window& window, Int groups, const Chain& epilogue, MathFidelity fidelity,
                   const Tensor& result) {
  const SlidingWindow sliding(window);
  const Groups sizes{groups, input.shape()[2] / groups, weight.shape()[1] / groups};
  with_compute_type(result.element(), [&]<class T>() {
    ContractionPlan<T> plan(run, bias.has_value(), epilogue, fidelity);
    if (sizes.fill_tiles()) {
      plan.column_period = tiles_for(sizes.outputs);
    }
    convolve(run, plan, sliding, sizes);
  });
}

}  // namespace meshc
