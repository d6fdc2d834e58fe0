#include "device/tile_reader.h"

#include <cstring>
#include <memory>

#include "base/poison.h"
#include "device/transfers/row_major.h"
#include "device/transfers/unpacked_tiles.h"
#include "kernels/matmul/prefetcher.h"

namespace meshc {
namespace {

constexpr int kLinesOfNextTile = 16;

bool is_multicast(const CoreGroup* group) {
  return group != nullptr && group->top_left != group->bottom_right;
}

/// Of a multicast's receivers, only the one that asks for it has anything to count.
bool has_to_count(const Core& core, const CoreGroup* group) {
  return !is_multicast(group) || group->requester == core.index();
}

[[gnu::always_inline]] inline void count_fetch(Core& core, const Storage& tensor, Location location,
                                               const CoreGroup* group, int tiles = 1) {
  if (is_multicast(group)) {
    core.count_multicast(tensor, location, tiles * tensor.tile_bytes(), *group, tiles);
  } else if (!core.owns(tensor, location)) {
    core.count_read(tensor, location, tiles * tensor.tile_bytes(), tiles);
  }
}

/// Transfers a rectangle of tiles that need no copy, and calls `visit(slot, tile, stored)` for
/// each.
template <class Visit>
[[gnu::always_inline]] inline void view_block(Core& core, const Storage& source, const Block& block,
                                              bool along_rows, const CoreGroup* group,
                                              Visit visit) {
  // Checking the corners checks every tile, and a view needs nothing else but to be counted.
  core.check_access(source, {block.first_row, block.first_column});
  core.check_access(source, {block.end_row() - 1, block.end_column() - 1});

  const bool counts = has_to_count(core, group);
  const bool has_data = core.has_data();

  // The tiles of a column that come from one bank are found and counted together.
  const Storage::Period period = source.period_down(block.first_row, block.rows);
  for (Int top = block.first_row; top < std::min(block.first_row + period.rows, block.end_row());
       ++top) {
    for (Int column = block.first_column; column < block.end_column(); ++column) {
      Location location = source.locate(TileIndex{top, column});
      int tiles = 0;
      for (TileIndex tile{top, column}; tile.row < block.end_row(); tile.row += period.rows) {
        visit(block.position_of(tile, along_rows), tile,
              has_data ? source.bytes_at(location) : nullptr);
        location.offset += period.bytes;
        ++tiles;
      }
      if (counts) {
        count_fetch(core, source, location, group, tiles);
      }
    }
  }
}

/// The unpacked tiles of a product's two operands. Made on first use, since f32 needs none.
thread_local std::unique_ptr<UnpackedTiles> unpacked_by_operand[2];

}  // namespace

std::byte* fetch_tile(Core& core, const LandingBuffer& buffer, Int slot, TileIndex tile,
                      const CoreGroup* group) {
  const Storage& tensor = *buffer.tensor;
  std::byte* landing = core.slot(buffer, slot);
  core.check_access(tensor, tile);

  if (!tensor.is_tiled()) {
    gather_tile(core, tensor, tile, landing);
    return landing;
  }

  const Location location = tensor.locate(tile);
  count_fetch(core, tensor, location, group);

  if (core.is_checked()) {
    std::memcpy(landing, tensor.bytes_at(location), tensor.tile_bytes());
    return landing;
  }
  return core.has_data() ? tensor.bytes_at(location) : nullptr;
}

void view_columns(Core& core, const Storage& tensor, const Block& block, const CoreGroup* group,
                  const std::byte** stored) {
  view_block(core, tensor, block, false, group,
             [&](Int slot, TileIndex, const std::byte* view) { stored[slot] = view; });
}

void count_block(Core& core, const Storage& tensor, const Block& block, const CoreGroup* group) {
  if (has_to_count(core, group)) {
    view_block(core, tensor, block, true, group, [](Int, TileIndex, const std::byte*) {});
  }
}

void fetch_columns(Core& core, const LandingBuffer& buffer, const Block& block,
                   const CoreGroup* group, const std::byte** stored) {
  if (block.rows * block.columns > 0 && buffer.tensor->is_tiled() && !core.is_checked()) {
    core.slot(buffer, block.rows * block.columns - 1);
    return view_columns(core, *buffer.tensor, block, group, stored);
  }
  block.for_each_tile([&](TileIndex tile) {
    const Int slot = block.position_of(tile, false);
    stored[slot] = fetch_tile(core, buffer, slot, tile, group);
  });
}

template <class T>
TileReader<T>::TileReader(Core& core, std::size_t operand, Walk walk)
    : core_(&core),
      buffer_(&core.operand(operand)),
      row_step_(walk == Walk::AlongRows ? geometry().tile_columns : 1),
      column_step_(walk == Walk::AlongRows ? 1 : geometry().tile_rows),
      by_slots_(slots()),
      held_(core.registers().take<Held>(slots())),
      operand_(operand) {
  std::uninitialized_default_construct_n(held_, slots());
  if (core.has_data() && !is_ready_to_use<T>(*buffer_)) {
    unpacked_ = core.registers().take<T>(slots() * kTileSize);
  }
}

template <class T>
const T* TileReader<T>::read_into(Int slot, TileIndex tile, const CoreGroup* group) {
  std::byte* stored = fetch_tile(*core_, *buffer_, slot, tile, group);
  T* values = reinterpret_cast<T*>(stored);

  if (unpacked_ != nullptr) {
    values = unpack(tile, stored, slot, shared_);
  }
  if (core_->is_checked() && buffer_->unpacking.form == Unpacking::kValues) {
    fill_padding(values, geometry().extent(tile), poison<T>());
  }
  held_[slot] = {tile, values};
  return values;
}

template <class T>
void TileReader<T>::read_block(const Block& block, Walk walk, const CoreGroup* group,
                               const T** values) {
  if (block.rows * block.columns == 0) {
    return;
  }

  const bool along_rows = walk == Walk::AlongRows;
  UnpackedTiles* shared = shared_values(group);
  if (!tensor().is_tiled() || core_->is_checked() || (unpacked_ != nullptr && shared == nullptr)) {
    return block.for_each_tile([&](TileIndex tile) {
      const Int slot = block.position_of(tile, along_rows);
      values[slot] = read_into(slot, tile, group);
    });
  }

  const auto take = [&](Int slot, TileIndex tile, const std::byte* stored) {
    values[slot] = shared ? unpack(tile, stored, slot, shared) : reinterpret_cast<const T*>(stored);
    held_[slot] = {tile, values[slot]};
  };
  core_->slot(*buffer_, block.rows * block.columns - 1);
  view_block(*core_, tensor(), block, along_rows, group, take);
}

template <class T>
T* TileReader<T>::unpack(TileIndex tile, const std::byte* stored, Int slot,
                         UnpackedTiles* shared) const {
  const auto found = shared ? shared->find(stored) : UnpackedTiles::Found{};
  T* values = found.values ? reinterpret_cast<T*>(found.values) : unpacked_ + slot * kTileSize;
  if (found.is_new || !found.values) {
    // The tile to the right is often next, and would otherwise start from cold.
    if (tensor().is_tiled() && tile.column + 1 < geometry().tile_columns) {
      const std::span next = tensor().host_bytes({tile.row, tile.column + 1});
      prefetch_lines(reinterpret_cast<std::uintptr_t>(next.data()), kLinesOfNextTile);
    }
    unpack_tile(tensor().encoding(), tensor().packing(), buffer_->unpacking,
                geometry().extent(tile), stored, values);
  }
  return values;
}

template <class T>
UnpackedTiles* TileReader<T>::shared_values(const CoreGroup* group) const {
  if (!std::is_same_v<T, float> || unpacked_ == nullptr || core_->is_checked() ||
      !tensor().is_tiled() || !is_multicast(group) || operand_ >= std::size(unpacked_by_operand)) {
    return nullptr;
  }
  std::unique_ptr<UnpackedTiles>& shared = unpacked_by_operand[operand_];
  if (!shared) {
    shared = std::make_unique<UnpackedTiles>();
  }
  shared->serve(*core_, *group);
  return shared.get();
}

#define INSTANTIATE(T) template class TileReader<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
