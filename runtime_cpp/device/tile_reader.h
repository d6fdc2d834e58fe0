// Brings an operand's tiles to a core, from any layout and in any format, as values of type T.
#pragma once

#include <cstddef>
#include <functional>

#include "device/core.h"

namespace meshc {

/// Transfers a tile into a slot of the operand's buffer, and gives its stored bytes. Outside
/// checked mode, those may be a view of the source. With a group, the transfer is a multicast.
std::byte* fetch_tile(Core& core, const LandingBuffer& buffer, Int slot, TileIndex tile,
                      const CoreGroup* group = nullptr);

/// Does the same for a rectangle, column by column into the first slots, and lists the tiles.
void fetch_columns(Core& core, const LandingBuffer& buffer, const Block& block,
                   const CoreGroup* group, const std::byte** stored);

// For a kernel that makes the transfers of several steps at once, and has checked that each step's
// fit their buffer. The tensor must be tiled. The first gives views, and the second only counts.
void view_columns(Core& core, const Storage& tensor, const Block& block, const CoreGroup* group,
                  const std::byte** stored);
void count_block(Core& core, const Storage& tensor, const Block& block, const CoreGroup* group);

/// Whether a kernel on values of type T takes a buffer's tiles without unpacking.
template <class T>
bool is_ready_to_use(const LandingBuffer& buffer) {
  return buffer.unpacking.form == Unpacking::kAsStored ||
         (buffer.tensor->encoding().stores<T>() && buffer.tensor->packing().empty() &&
          buffer.unpacking.only_decodes());
}

class UnpackedTiles;

/// Reads an operand's tiles. A tile stays valid until its slot is used again. Its padding may hold
/// anything.
template <class T>
class TileReader {
 public:
  /// Which tiles get neighbouring slots in `read`.
  enum class Walk { AlongRows, DownColumns };

  /// `operand` counts the tensors that the call passes, so an absent optional one takes no number.
  TileReader(Core& core, std::size_t operand, Walk walk = Walk::AlongRows);

  const Geometry& geometry() const { return buffer_->tensor->geometry(); }

  const Storage& tensor() const { return *buffer_->tensor; }

  Int slots() const { return buffer_->tiles; }

  /// Uses the buffer as a direct-mapped cache, so a tile that is still there is not read again.
  const T* read(TileIndex tile, const CoreGroup* group = nullptr) {
    const Int number = tile.row * row_step_ + tile.column * column_step_;
    const Int slot = number % by_slots_;
    if (held_[slot].tile != tile) {
      return read_into(slot, tile, group);
    }
    return held_[slot].values;
  }

  const T* read_into(Int slot, TileIndex tile, const CoreGroup* group = nullptr);

  /// Says that some other cores read many of the same tiles, each by a transfer of its own. The
  /// host then unpacks those only once.
  void expect_same_reads_by(const CoreGroup& group) { shared_ = shared_values(&group); }

  /// Reads a rectangle into the first slots, in the order of `walk`, and lists its values.
  void read_block(const Block& block, Walk walk, const CoreGroup* group, const T** values);

  /// Whether values that were read lie outside the slots, and so last until this core is done.
  bool is_view(const T* values) const {
    const bool is_unpacked_in_slot = unpacked_ != nullptr &&
                                     std::greater_equal<>()(values, unpacked_) &&
                                     std::less<>()(values, unpacked_ + slots() * kTileSize);
    return tensor().is_tiled() && !core_->is_checked() && !is_unpacked_in_slot;
  }

 private:
  struct Held {
    TileIndex tile = {-1, -1};
    const T* values = nullptr;
  };

  /// The tile's values, in the slot's room unless `shared` has a place for them.
  T* unpack(TileIndex tile, const std::byte* stored, Int slot, UnpackedTiles* shared) const;
  UnpackedTiles* shared_values(const CoreGroup* group) const;

  Core* core_;
  const LandingBuffer* buffer_;
  Int row_step_;
  Int column_step_;
  Divisor by_slots_;
  Held* held_;
  std::size_t operand_;

  /// Room for each slot's values, where the stored ones are not of type T.
  T* unpacked_ = nullptr;
  UnpackedTiles* shared_ = nullptr;
};

}  // namespace meshc
