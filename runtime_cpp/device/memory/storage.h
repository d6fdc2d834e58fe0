// Where each page of a tensor lies.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "device/host_array.h"
#include "device/memory/geometry.h"
#include "device/memory/weight_images.h"
#include "kernels/codec.h"
#include "meshc/attributes.h"

namespace meshc {

class Storage;

/// One allocation: the same range of addresses in every bank of a memory. Views share it.
struct Buffer {
  MemorySpace space = MemorySpace::Host;
  Int address = 0;
  Int bytes = 0;
  bool is_weight = false;
  bool is_live = true;

  /// Whether this is state, which outlives a run, and whether a run, even a failed one, wrote to
  /// it.
  bool is_state = false;
  bool is_overwritten = false;

  /// Whether all values are known to be finite. That is only ever known of weights.
  bool is_finite = false;

  /// The host's copy of the range in bank 0, and the distance to the next bank's. Null in a dry
  /// run.
  std::byte* first_bank = nullptr;
  std::size_t bank_stride = 0;

  /// The distance to the next chip's. It is 0 for weights and host tensors.
  std::size_t chip_stride = 0;

  /// Where a weight lies on each chip of this process, if they do not all read the same bytes.
  std::vector<BankImages> shards = {};

  /// For a matrix among the weights, the next one, which probably is used next. Serves prefetching.
  std::weak_ptr<const Storage> next_matrix = {};

  /// Keeps the bytes of a host tensor alive.
  HostArray host = {};
};

/// A byte of a tensor: its bank, and its distance from the buffer's address.
struct Location {
  int bank = 0;
  Int offset = 0;
};

/// Values of one row that are stored side by side.
struct Run {
  Location start;
  Int values = 0;
};

/// A core's row and column.
struct CorePlace {
  int row;
  int column;

  /// Cores are numbered along the chip's rows.
  int core(const Chip& chip) const { return row * static_cast<int>(chip.grid.columns) + column; }
};

/// The core that is at `position` when a grid is walked in order.
inline CorePlace place_at(const Grid& grid, ShardOrientation orientation, Int position) {
  const bool along_rows = orientation == ShardOrientation::RowMajor;
  const Int line = along_rows ? grid.columns : grid.rows;
  const auto outer = static_cast<int>(position / line);
  const auto inner = static_cast<int>(position % line);
  return along_rows ? CorePlace{outer, inner} : CorePlace{inner, outer};
}

class Storage {
 public:
  Storage(const Chip& chip, TensorType type, std::shared_ptr<Buffer> buffer);

  /// The same tensor on the chip that is `distance` after the first one in this process.
  Storage on_chip(int distance) const;

  const TensorType& type() const { return type_; }

  const TileLayout& layout() const { return std::get<TileLayout>(*type_.layout); }

  const Geometry& geometry() const { return geometry_; }

  Encoding encoding() const { return encoding_; }

  Int tile_bytes() const { return tile_bytes_; }

  /// For data-tiled pages, where each stored value of a tile belongs. Otherwise empty.
  std::span<const int> packing() const { return packing_; }

  bool is_tiled() const { return is_tiled_; }

  const std::shared_ptr<Buffer>& buffer() const { return buffer_; }

  /// Where a tile is stored. The pages must be tiled.
  [[gnu::always_inline]] Location locate(TileIndex tile) const {
    if (shard_banks_.empty()) {
      return locate_page(tile.row * geometry_.tile_columns + tile.column);
    }
    return locate_in_shard(tile.row, tile.column);
  }

  /// How the tiles of some rows repeat down a column: after `rows` rows, a tile lies in the same
  /// bank again, `bytes` further on.
  struct Period {
    Int rows;
    Int bytes;
  };

  Period period_down(Int first_row, Int rows) const {
    if (shard_banks_.empty()) {
      return interleaved_period_;
    }
    const bool is_one_shard = first_row % shard_rows_ + rows <= shard_rows_.value();
    return is_one_shard ? Period{1, shard_columns_.value() * page_bytes_} : Period{rows, 0};
  }

  /// The run that starts at a value, in row-major pages. Rows count on through all matrices.
  Run locate(Int row, Int column) const;

  /// The host memory that holds a tile, as a hint for the host's cache.
  std::span<const std::byte> host_bytes(TileIndex tile) const {
    return {bytes_at(locate(tile)), static_cast<std::size_t>(tile_bytes_)};
  }

  /// Where the bank joins the network; see device/transfers/noc.h.
  int endpoint(Location location) const { return first_endpoint_ + location.bank; }

  std::byte* bytes_at(Location location) const {
    return first_bank_ + location.bank * bank_stride_ + location.offset;
  }

 private:
  void deal_shards(const Chip& chip, const ShardSpec& shard);

  Location locate_page(Int page) const {
    return {static_cast<int>(page % banks_), page / banks_ * page_bytes_};
  }

  /// Where a page of a sharded tensor is stored. `row` and `column` count pages.
  Location locate_in_shard(Int row, Int column) const {
    const Int shard = row / shard_rows_ * shards_across_ + column / shard_columns_;
    const Int page = row % shard_rows_ * shard_columns_.value() + column % shard_columns_;
    return {shard_banks_[shard], page * page_bytes_};
  }

  TensorType type_;
  std::shared_ptr<Buffer> buffer_;
  std::byte* first_bank_;
  std::size_t bank_stride_;
  Geometry geometry_;
  Encoding encoding_;
  bool is_tiled_;
  Int tile_bytes_;
  Int page_bytes_;
  Divisor banks_;
  Period interleaved_period_ = {};
  int first_endpoint_;
  std::span<const int> packing_;

  // Sharded layouts only. A shard's sides are in pages, and `run_columns_` in values.
  std::vector<int> shard_banks_;
  Divisor shard_rows_;
  Divisor shard_columns_;
  Int shards_across_ = 1;
  Divisor run_columns_;
};

}  // namespace meshc
