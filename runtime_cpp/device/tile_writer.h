// Takes a core's tiles of type T to a result, in any layout and any format.
#pragma once

#include "device/core.h"

namespace meshc {

/// Transfers a tile's stored bytes to the result, unless they already lie there.
void send_tile(Core& core, const Storage& tensor, TileIndex tile, const std::byte* stored);

template <class T>
class TileWriter {
 public:
  /// A tile that is being computed. Its padding may be left with anything.
  struct Open {
    T* values;
    Extent extent;
    TileIndex tile;
    Int slot;

    /// Where the tile is stored, if the result is tiled.
    Location location;
  };

  explicit TileWriter(Core& core, std::size_t result = 0, Rounding rounding = Rounding::Device);

  const Geometry& geometry() const { return buffer_->tensor->geometry(); }

  Int slots() const { return buffer_->tiles; }

  /// Whether values are computed where they are stored.
  bool is_in_place() const { return is_in_place_; }

  /// Starts a tile of the result. Tiles that are open at the same time need different slots.
  Open open(TileIndex tile, Int slot = 0);
  void close(const Open& open);

  /// Writes each tile of the core's block after `compute(open)` has filled it. In a dry run,
  /// `compute` is called too, with null values.
  template <class Compute>
  void write_block(Compute&& compute) {
    core_->block().for_each_tile([&](TileIndex tile) {
      const Open target = open(tile);
      compute(target);
      close(target);
    });
  }

 private:
  void check(const Open& open) const;

  Core* core_;
  const LandingBuffer* buffer_;
  Rounding rounding_;
  bool is_first_result_;
  bool is_in_place_;

  /// Room for each slot's values, where they cannot be computed in place.
  T* unpacked_ = nullptr;
};

}  // namespace meshc
