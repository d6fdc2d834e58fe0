// Ops that change where and how a tensor is stored, and not what it holds.
#include <algorithm>

#include "device/memory/memories.h"
#include "device/tile_reader.h"
#include "device/tile_writer.h"
#include "device/timing/recorder.h"
#include "meshc/execute.h"
#include "ops/movement/download.h"
#include "ops/movement/rearrange.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

/// A tile of a single row is two cache lines on a page of their own.
constexpr Int kRowTilesAhead = 4;

void move_tiles(OpRun& run, std::size_t operand = 0) {
  run.on_cores([operand](Core& core) {
    core.block().for_each_tile([&](TileIndex tile) {
      if (const Storage& source = *core.operand(operand).tensor; source.geometry().rows == 1) {
        hint_tile(core, source, {tile.row, tile.column + kRowTilesAhead});
      }
      send_tile(core, *core.result(0).tensor, tile,
                fetch_tile(core, core.operand(operand), 0, tile));
    });
  });
}

/// Converts tiles to the result's number format. Only floats have more than one.
void convert_tiles(OpRun& run, Rounding rounding, std::size_t operand = 0) {
  run.on_cores([rounding, operand](Core& core) {
    TileReader<float> reader(core, operand);
    TileWriter<float>(core, 0, rounding).write_block([&](const auto& open) {
      const float* values = reader.read_into(0, open.tile);
      core.count_vector_passes(1);
      if (core.has_data()) {
        std::copy_n(values, open.extent.span(), open.values);
      }
    });
  });
}

}  // namespace

void execute::to_layout(OpRun& run, const Tensor& input, const Tensor& result) {
  const Storage& from = input.storage();
  const Storage& to = result.storage();
  const bool keeps_encoding = from.encoding() == to.encoding();

  // The host's rounding is also the one that leaves every representable value as it is.
  const bool is_upload = from.layout().space == MemorySpace::Host;
  const Rounding rounding = is_upload || keeps_encoding ? Rounding::Host : Rounding::Device;

  if (from.geometry().rows != to.geometry().rows) {
    run_rearrange(run, {{{prod(input.shape()), 1}}}, rounding);
  } else if (keeps_encoding && is_large_download(run)) {
    run.on_cores(download_strips);
  } else if (keeps_encoding) {
    move_tiles(run);
  } else {
    convert_tiles(run, rounding);
  }
}

void execute::to_memory_config(OpRun& run, const Tensor&, const Tensor&) {
  move_tiles(run);
}

void execute::variable(OpRun& run, const Tensor& initial, const Tensor& result) {
  to_layout(run, initial, result);
}

void execute::store(OpRun& run, const Tensor& variable, const Tensor& value, const Tensor& result) {
  constexpr std::size_t kValue = 1;
  const Storage& from = value.storage();
  if (!run.overwrites(variable) && prod(variable.shape()) > 0) {
    fail("its result must lie in its variable's buffer; compile the model again");
  }
  if (from.geometry().rows != result.storage().geometry().rows) {
    fail("the value and the variable must have the same collapse; convert it with to_layout");
  }

  if (from.encoding() == result.storage().encoding()) {
    move_tiles(run, kValue);
  } else {
    convert_tiles(run, Rounding::Device, kValue);
  }
}

void execute::deallocate(OpRun& run, const Tensor& input) {
  run.device().memories().free(input);
  run.device().recorder().note_freed(*input.storage().buffer());
}

}  // namespace meshc
