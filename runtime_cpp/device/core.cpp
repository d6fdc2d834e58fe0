#include "device/core.h"

namespace meshc {

Core::Core(const Chip& chip, Mode mode, const Workload& workload, std::size_t turn,
           std::byte* memory, Arena& registers, Ledger& ledger, int thread)
    : chip_(chip),
      mode_(mode),
      workload_(workload),
      turn_(turn),
      memory_(memory),
      scratch_end_(workload.scratch_offset),
      registers_(registers),
      ledger_(ledger),
      thread_(thread) {
  Int buffer_bytes = 0;
  for (const LandingBuffer& buffer : std::span(workload.buffers).first(workload.operands)) {
    buffer_bytes += buffer.tiles * buffer.tensor->tile_bytes();
  }
  ledger_.begin_core(index(), buffer_bytes);
}

void Core::refuse_operand(std::size_t position) const {
  fail("there is no operand ", position, "; this call has ", workload_.operands);
}

void Core::refuse_result(std::size_t position) const {
  fail("there is no result ", position, "; the op has ",
       workload_.buffers.size() - workload_.operands);
}

void Core::refuse_slot(const LandingBuffer& buffer, Int slot) {
  fail("needs ", slot + 1, " tiles of a buffer that has ", buffer.tiles,
       "; give the schedule larger buffers or smaller steps");
}

const std::byte* Core::local_tile(const Tensor& tensor, TileIndex tile) const {
  const Storage& storage = tensor.storage();
  check_access(storage, tile);
  if (storage.layout().space != MemorySpace::L1 || !storage.is_tiled()) {
    fail("reads a tensor directly that is not tiled in L1; use a TileReader");
  }
  const Location location = storage.locate(tile);
  if (!owns(storage, location)) {
    fail("reads tile (", tile.row, ", ", tile.column, ") directly from the L1 of ",
         name_of(location.bank),
         "; other memory is reached only by a transfer, so use a TileReader");
  }
  return has_data() ? storage.on_chip(workload_.chip_distance).bytes_at(location) : nullptr;
}

void Core::refuse_access(const Storage& tensor, TileIndex tile) {
  if (!tensor.buffer()->is_live) {
    fail("uses a buffer that has been freed; deallocate it after its last use");
  }
  fail("overruns its tensor: there is no tile (", tile.row, ", ", tile.column, ") among ",
       tensor.geometry().tile_rows, "x", tensor.geometry().tile_columns);
}

std::string Core::name_of(int core) const {
  return text("core (", core / chip_.grid.columns, ", ", core % chip_.grid.columns, ")");
}

std::byte* Core::take_scratch(Int bytes) {
  const Int start = scratch_end_;
  scratch_end_ += (bytes + kScratchAlignment - 1) / kScratchAlignment * kScratchAlignment;
  if (scratch_end_ > workload_.bytes) {
    fail("needs ", scratch_end_ - workload_.scratch_offset, " bytes of scratch and has ",
         workload_.bytes - workload_.scratch_offset, "; give the schedule more, or smaller steps");
  }
  return has_data() ? memory_ + start : nullptr;
}

}  // namespace meshc
