#include "device/core.h"

namespace meshc {

Core::Core(const Chip& chip, Mode mode, const Workload& workload, std::size_t turn,
           std::byte* memory, Arena& registers, Ledger& ledger)
    : chip_(chip),
      mode_(mode),
      workload_(workload),
      turn_(turn),
      memory_(memory),
      scratch_end_(workload.scratch_offset),
      registers_(registers),
      ledger_(ledger) {
  ledger_.begin_core(index());
  for (std::size_t position = 0; position < workload.operands; ++position) {
    const LandingBuffer& buffer = workload.buffers[position];
    ledger_.work().buffer_bytes += buffer.tiles * buffer.tensor->tile_bytes();
  }
}

const LandingBuffer& Core::operand(std::size_t position) const {
  if (position >= workload_.operands) {
    fail("there is no operand ", position, "; this call has ", workload_.operands);
  }
  return workload_.buffers[position];
}

const LandingBuffer& Core::result(std::size_t position) const {
  if (workload_.operands + position >= workload_.buffers.size()) {
    fail("there is no result ", position, "; the op has ",
         workload_.buffers.size() - workload_.operands);
  }
  return workload_.buffers[workload_.operands + position];
}

std::byte* Core::slot(const LandingBuffer& buffer, Int slot) const {
  if (slot < 0 || slot >= buffer.tiles) {
    fail("needs ", slot + 1, " tiles of a buffer that has ", buffer.tiles,
         "; give the schedule larger buffers or smaller steps");
  }
  return has_data() ? memory_ + buffer.offset + slot * buffer.tensor->tile_bytes() : nullptr;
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

void Core::check_access(const Storage& tensor, TileIndex tile) const {
  if (!tensor.buffer()->is_live) {
    fail("uses a buffer that has been freed; deallocate it after its last use");
  }
  const Geometry& geometry = tensor.geometry();
  if (!geometry.all_tiles().contains(tile)) {
    fail("overruns its tensor: there is no tile (", tile.row, ", ", tile.column, ") among ",
         geometry.tile_rows, "x", geometry.tile_columns);
  }
}

std::string Core::name_of(int core) const {
  return text("core (", core / chip_.grid.columns, ", ", core % chip_.grid.columns, ")");
}

std::byte* Core::take_scratch(Int bytes) {
  const Int start = scratch_end_;
  scratch_end_ += round_up(bytes, 16);
  if (scratch_end_ > workload_.bytes) {
    fail("needs ", scratch_end_ - workload_.scratch_offset, " bytes of scratch and has ",
         workload_.bytes - workload_.scratch_offset, "; give the schedule more, or smaller steps");
  }
  return has_data() ? memory_ + start : nullptr;
}

}  // namespace meshc
