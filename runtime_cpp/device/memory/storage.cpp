#include "device/memory/storage.h"

#include <numeric>
#include <utility>

#include "device/transfers/noc.h"
#include "kernels/mma/lanes_feed.h"

namespace meshc {

Storage::Storage(const Chip& chip, TensorType type, std::shared_ptr<Buffer> buffer)
    : type_(std::move(type)),
      buffer_(std::move(buffer)),
      first_bank_(buffer_->first_bank),
      bank_stride_(buffer_->bank_stride),
      geometry_{matrix_count(type_.shape, layout()), matrix_rows(type_.shape, layout()),
                matrix_columns(type_.shape)},
      encoding_{type_.element, layout().format},
      is_tiled_(layout().page == PageLayout::Tile),
      tile_bytes_(meshc::tile_bytes(type_.element, layout().format)),
      page_bytes_(page_bytes(type_.shape, type_.element, layout(),
                             layout().space == MemorySpace::Host ? 1 : chip.alignment)),
      first_endpoint_(first_endpoint(chip, layout().space)) {
  if (layout().packing) {
    packing_ = unpacked_offsets(*layout().packing);
  }
  if (layout().shard) {
    deal_shards(chip, *layout().shard);
  } else if (layout().memory == TensorMemoryLayout::Interleaved) {
    banks_ = Divisor(bank_count(layout().space, chip));
  }
  const Int common = std::gcd(banks_.value(), geometry_.tile_columns);
  interleaved_period_ = {banks_.value() / common, geometry_.tile_columns / common * page_bytes_};
}

Storage Storage::on_chip(int distance) const {
  Storage copy = *this;
  copy.first_bank_ = first_bank_ ? buffer_->first_bank + distance * buffer_->chip_stride : nullptr;
  if (!buffer_->shards.empty()) {
    copy.first_bank_ = const_cast<std::byte*>(buffer_->shards[distance].first_bank);
    copy.bank_stride_ = buffer_->shards[distance].bank_stride;
  }
  return copy;
}

void Storage::deal_shards(const Chip& chip, const ShardSpec& shard) {
  shard_rows_ = Divisor(is_tiled_ ? shard.height / kTileSide : shard.height);
  shard_columns_ = Divisor(is_tiled_ ? shard.width / kTileSide : 1);
  run_columns_ = Divisor(shard.width);
  shards_across_ = ceil_div(storage_width(type_.shape, layout()), shard.width);
  const Int shards_down = ceil_div(storage_height(type_.shape, layout()), shard.height);

  const bool in_dram = layout().space == MemorySpace::Dram;
  if (in_dram && shards_down * shards_across_ > std::ssize(chip.dram_banks)) {
    fail(shards_down * shards_across_, " shards do not fit the chip's ", chip.dram_banks.size(),
         " DRAM banks; enlarge the shard");
  }
  if (!in_dram && (shard.grid.rows > chip.grid.rows || shard.grid.columns > chip.grid.columns)) {
    fail("a ", shard.grid.rows, "x", shard.grid.columns, " grid of shards does not fit the chip's ",
         chip.grid.rows, "x", chip.grid.columns, " cores; use a smaller grid");
  }

  // Each row of blocks starts a new line of cores, even if it does not fill the one before.
  const bool along_rows = shard.orientation == ShardOrientation::RowMajor;
  const Int line = layout().memory != TensorMemoryLayout::BlockSharded ? shards_across_
                   : along_rows                                        ? shard.grid.columns
                                                                       : shard.grid.rows;
  shard_banks_.reserve(shards_down * shards_across_);
  for (Int down = 0; down < shards_down; ++down) {
    for (Int across = 0; across < shards_across_; ++across) {
      const Int position = down * line + across;
      shard_banks_.push_back(in_dram
                                 ? static_cast<int>(position)
                                 : place_at(shard.grid, shard.orientation, position).core(chip));
    }
  }
}

Run Storage::locate(Int row, Int column) const {
  const Int value_bytes = tile_bytes_ / kTileSize;
  if (shard_banks_.empty()) {
    Location start = locate_page(row);
    start.offset += column * value_bytes;
    return {start, geometry_.columns - column};
  }
  const Int within = column % run_columns_;
  Location start = locate_in_shard(row, column / run_columns_);
  start.offset += within * value_bytes;
  return {start, run_columns_.value() - within};
}

}  // namespace meshc
