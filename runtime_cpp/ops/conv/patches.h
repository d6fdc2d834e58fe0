// The left operand of a convolution: tiles of windows, gathered from the image a step at a time.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/vector/shuffle.h"
#include "ops/conv/window_tables.h"
#include "ops/matmul/host_prefetch.h"

namespace meshc {

/// Builds the windows of one step in scratch, so the whole im2col matrix never exists.
template <class T>
class Patches final : public LeftOperand<T> {
 public:
  Patches(Core& core, const Schedule& schedule, const SlidingWindow& sliding, Groups groups,
          const DepthPieces& pieces)
      : core_(core),
        sliding_(sliding),
        groups_(groups),
        pieces_(pieces),
        image_(core, sliding, groups, schedule.step_rows),
        patches_(core.scratch<T>(schedule.step_rows * schedule.step_depth * kTileSize)),
        live_terms_(core.registers().take<LiveTerms>(schedule.step_rows * schedule.step_depth)) {}

  /// Picks the group, where a step's columns do not say which is meant.
  void choose_group(Int group) { chosen_group_ = group; }

  void load(const ContractionStep& step, const T** tiles) override {
    const Int group = group_of(step);
    image_.receive(step, {group, group + 1});

    for (Int row = 0; row < step.block.rows && core_.has_data(); ++row) {
      T* strip = patches_ + row * step.depth_tiles() * kTileSize;
      gather(step, row, pieces_.of(group), strip);
      for (Int tile = 0; tile < step.depth_tiles(); ++tile) {
        *tiles++ = strip + tile * kTileSize;
      }
    }
  }

  bool same_tiles(const ContractionStep& a, const ContractionStep& b) const override {
    return LeftOperand<T>::same_tiles(a, b) && group_of(a) == group_of(b);
  }

  const LiveTerms* live_terms(const ContractionStep& step, Int row,
                              const T* const* tiles) const override {
    if constexpr (kIsWide<T>) {
      const int rows = image_.windows(row).rows;
      const std::span found(live_terms_ + row * step.depth_tiles(), step.depth_tiles());
      if (found.size() > 1 && looks_sparse(tiles[0], rows)) {
        for (Int i = 0; i < step.depth_tiles(); ++i) {
          found[i] = find_live_terms(tiles[i], {rows, values_in_tile(step.depth, i)});
        }
        return are_few(found) ? found.data() : nullptr;
      }
    }
    return nullptr;
  }

  void announce(const ContractionStep& step, Lookahead& lookahead) const override {
    if (joins_pixels(groups_) && step.first_depth_tile == 0) {
      const Block under = sliding_.tiles_under(core_, step.block);
      announce_panel(*core_.operand(0).tensor, {under.first_row, 0, under.rows, 1}, lookahead);
    }
  }

 private:
  Int group_of(const ContractionStep& step) const {
    return chosen_group_.value_or(step.block.first_column * kTileSide / groups_.outputs);
  }

  void gather(const ContractionStep& step, Int step_row, std::span<const DepthPiece> pieces,
              T* strip) const {
    const PixelTable<T> table = image_.table(step_row);
    const int rows = image_.windows(step_row).rows;
    const auto first = static_cast<int>(step.first_depth_tile * kTileSide);

    auto piece = std::ranges::lower_bound(pieces, first, {}, &DepthPiece::weight_row);
    for (; piece != pieces.end() && piece->weight_row < first + step.depth; ++piece) {
      const int column = piece->weight_row - first;
      T* tile = strip + column / kTileSide * kTileSize;
      const auto pixel_of = [pixels = table.pixels + piece->entry, entries = table.row_entries,
                             offset = piece->offset](int row) {
        return pixels[entries[row]] + offset;
      };

      if (joins_pixels(groups_)) {
        overwrite_from_column(pixel_of, rows, column, tile);
        continue;
      }
      for (int row = 0; row < rows; ++row) {
        copy_rows(FaceRows<T>{pixel_of(row), 1}, piece->count, tile + tile_offset(row, column));
      }
    }
  }

  Core& core_;
  const SlidingWindow& sliding_;
  Groups groups_;
  const DepthPieces& pieces_;
  std::optional<Int> chosen_group_;
  WindowTables<T> image_;
  T* patches_;
  LiveTerms* live_terms_;
};

}  // namespace meshc
