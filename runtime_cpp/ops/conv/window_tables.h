// The image of a convolution that mixes channels: what its steps transfer, and where each pixel is.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "kernels/conv/window_product.h"
#include "ops/conv/window.h"
#include "ops/matmul/contraction.h"

namespace meshc {

struct Groups {
  Int count;
  Int channels;
  Int outputs;

  /// Whether no tile of the result holds outputs of two groups.
  bool fill_tiles() const { return count == 1 || outputs % kTileSide == 0; }

  bool is_depthwise() const {
    return meshc::is_depthwise(count, count * channels, count * outputs);
  }
};

/// Whether a sweep's pixels are copied side by side, so that a piece runs on from tap to tap.
/// Pixels of a few channels would otherwise make tiny pieces, far apart.
inline bool joins_pixels(Groups groups) {
  return groups.count == 1 && groups.channels <= kFaceSide / 2;
}

struct GroupRange {
  Int begin;
  Int end;

  bool operator==(const GroupRange&) const = default;
};

/// The groups that have outputs in some columns of tiles.
GroupRange groups_in(Groups groups, Int first_column, Int end_column);

/// Each group's sum, cut into pieces.
class DepthPieces {
 public:
  /// Cuts the sums into pieces, for the chosen taps only.
  DepthPieces(const SlidingWindow& sliding, Groups groups,
              const std::function<bool(int)>& is_chosen);

  std::span<const DepthPiece> of(Int group) const {
    return {pieces_.data() + starts_[group], pieces_.data() + starts_[group + 1]};
  }

 private:
  std::vector<DepthPiece> pieces_;
  std::vector<std::size_t> starts_;
};

/// Holds on to tiles whose slots a later transfer may overwrite. Views need no copy.
template <class T>
class KeptTiles {
 public:
  explicit KeptTiles(Core& core) : core_(core) {}

  const T* keep(const TileReader<T>& reader, const T* tile) {
    if (!core_.has_data() || reader.is_view(tile)) {
      return tile;
    }
    if (in_use_ == copies_.size()) {
      copies_.push_back(core_.registers().take<T>(kTileSize));
    }
    std::copy_n(tile, kTileSize, copies_[in_use_]);
    return copies_[in_use_++];
  }

  void release_all() { in_use_ = 0; }

 private:
  Core& core_;
  std::vector<T*> copies_;
  std::size_t in_use_ = 0;
};

template <class T>
class WindowTables {
 public:
  WindowTables(Core& core, const SlidingWindow& sliding, Groups groups, Int step_rows);

  /// Transfers the pixels that a step multiplies. Steps must come in order along the depth. The
  /// tables then hold what they brought, until the next first step.
  void receive(const ContractionStep& step, GroupRange groups);

  /// The pixel table for a row of the step and a tile of channels. Pieces count through all tables.
  PixelTable<T> table(Int row, Int channel_tile = 0) const {
    return {entries_of(row, channel_tile), windows(row).row_entries, sliding_.tap_entries};
  }

  const WindowRow& windows(Int row) const { return step_windows_[row]; }

 private:
  const T** entries_of(Int row, Int channel_tile) const {
    return tables_ + (row * image_.geometry().tile_columns + channel_tile) * sliding_.entries();
  }

  void begin(const Block& block);
  void receive_sweep(Int sweep, Int channel_tile, bool is_first_tap);

  T* joined_at(Int row, Int entry) const {
    return joined_ + row * (sliding_.entries() * groups_.channels + kFaceSide) +
           entry * groups_.channels;
  }

  Core& core_;
  const SlidingWindow& sliding_;
  Groups groups_;
  TileReader<T> image_;
  std::span<const WindowRow> windows_;
  std::span<const WindowRow> step_windows_;
  PixelAddresses<T> pixels_;
  const T** tables_;
  T* joined_ = nullptr;

  /// Whether transfers reuse slots, because the buffer cannot hold all pixels under a step's rows.
  bool overwrites_tiles_ = false;
  KeptTiles<T> kept_;
};

}  // namespace meshc
