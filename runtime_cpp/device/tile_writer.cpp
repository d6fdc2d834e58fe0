#include "device/tile_writer.h"

#include <algorithm>
#include <cstring>

#include "base/poison.h"
#include "device/transfers/row_major.h"

namespace meshc {
namespace {

// In checked mode, a guard of poison follows each open tile and shows whether a kernel overran it.
constexpr int kGuardValues = kTileSize;

Int values_per_slot(const Core& core) {
  return kTileSize + (core.is_checked() ? kGuardValues : 0);
}

/// Packing stores a tile in one burst, which would wait for lines that other threads have read.
void hint_destination(const Storage& tensor, TileIndex tile) {
  if (tensor.is_tiled() && tensor.geometry().extent(tile).rows > kFaceSide) {
    const std::span bytes = tensor.host_bytes(tile);
    for (std::size_t at = 0; at < bytes.size(); at += kCacheLineBytes) {
      __builtin_prefetch(&bytes[at], 1);
    }
  }
  asm volatile("");
}

void count_send(Core& core, const Storage& tensor, Location to) {
  if (!core.owns(tensor, to)) {
    core.count_write(tensor, to, tensor.tile_bytes());
  }
}

}  // namespace

void send_tile(Core& core, const Storage& tensor, TileIndex tile, const std::byte* stored) {
  if (!tensor.is_tiled()) {
    scatter_tile(core, tensor, tile, stored);
    return;
  }
  const Location location = tensor.locate(tile);
  count_send(core, tensor, location);
  if (core.has_data() && stored != tensor.bytes_at(location)) {
    std::memcpy(tensor.bytes_at(location), stored, tensor.tile_bytes());
  }
}

template <class T>
TileWriter<T>::TileWriter(Core& core, std::size_t result, Rounding rounding)
    : core_(&core),
      buffer_(&core.result(result)),
      rounding_(rounding),
      is_first_result_(result == 0),
      is_in_place_(core.has_data() && !core.is_checked() && buffer_->tensor->is_tiled() &&
                   buffer_->tensor->encoding().template stores<T>()) {
  if (core.is_checked() || (core.has_data() && !buffer_->tensor->encoding().template stores<T>())) {
    unpacked_ = core.registers().take<T>(slots() * values_per_slot(core));
  }
}

template <class T>
typename TileWriter<T>::Open TileWriter<T>::open(TileIndex tile, Int slot) {
  const Storage& tensor = *buffer_->tensor;
  core_->check_access(tensor, tile);
  if (is_first_result_ && !core_->block().contains(tile)) {
    fail("overruns its shard of the result: tile (", tile.row, ", ", tile.column,
         ") belongs to another core");
  }

  T* values = reinterpret_cast<T*>(core_->slot(*buffer_, slot));
  const Location location = tensor.is_tiled() ? tensor.locate(tile) : Location();
  if (is_in_place_) {
    values = reinterpret_cast<T*>(tensor.bytes_at(location));
  } else if (unpacked_ != nullptr) {
    values = unpacked_ + slot * values_per_slot(*core_);
    hint_destination(tensor, tile);
  }
  if (core_->is_checked()) {
    std::fill_n(values, values_per_slot(*core_), poison<T>());
  }

  // Copied whole, the index would be loaded as a vector, and wait for a kernel's earlier stores.
  return {values, geometry().extent(tile), {tile.row, tile.column}, slot, location};
}

template <class T>
void TileWriter<T>::close(const Open& open) {
  const Storage& tensor = *buffer_->tensor;
  if (is_in_place_) {
    return count_send(*core_, tensor, open.location);
  }
  if (core_->is_checked()) {
    check(open);
  }

  auto* stored = reinterpret_cast<std::byte*>(open.values);
  if (unpacked_ != nullptr) {
    // Padding must not set a block's shared exponent.
    if (tensor.encoding().has_blocks() && open.extent.columns % kFaceSide != 0) {
      fill_padding(open.values, open.extent, T(0));
    }
    const bool in_place = tensor.is_tiled() && !core_->is_checked();
    stored = in_place ? tensor.bytes_at(open.location) : core_->slot(*buffer_, open.slot);
    for_each_span(open.extent, [&](int offset, int count) {
      encode(tensor.encoding(), rounding_, open.values + offset, offset, count, stored);
    });
  }
  send_tile(*core_, tensor, open.tile, stored);
}

template <class T>
void TileWriter<T>::check(const Open& open) const {
  const T* guard = open.values + kTileSize;
  if (!std::all_of(guard, guard + kGuardValues, is_poison<T>)) {
    fail("overruns tile (", open.tile.row, ", ", open.tile.column, ") of its shard of the result");
  }
  for (int row = 0; row < open.extent.rows; ++row) {
    for_each_piece(row, 0, open.extent.columns, [&](int offset, int done, int count) {
      const T* piece = open.values + offset;
      if (std::count_if(piece, piece + count, is_poison<T>) > 0) {
        const Int column = done + (std::find_if(piece, piece + count, is_poison<T>) - piece);
        fail("lets padding, or memory that nothing wrote, into the result at row ",
             geometry().first_row(open.tile.row) + row, ", column ",
             open.tile.column * kTileSide + column);
      }
    });
  }
}

#define INSTANTIATE(T) template class TileWriter<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
