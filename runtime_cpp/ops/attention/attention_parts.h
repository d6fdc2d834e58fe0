// What a core of an attention works from: the plan, panels of keys and values, and the masks.
#pragma once

#include <optional>
#include <vector>

#include "kernels/attention/attention.h"
#include "kernels/matmul/fidelity.h"
#include "kernels/vector/chain.h"
#include "ops/conv/interval.h"
#include "ops/elementwise/broadcast.h"
#include "ops/run.h"

namespace meshc {

enum AttentionOperand : std::size_t { kQuery, kKey, kValue, kFirstMask };

inline int narrow(Int count) {
  return static_cast<int>(count);
}

/// Some columns of the result that belong to one head, and the operands' columns behind them.
struct HeadPart {
  Int head;
  Interval result;
  Interval query;
  Interval key;
  Interval value;
};

/// What all cores have in common.
struct AttentionPlan {
  /// The whole tiles of keys from the first that some queries may see to the last.
  Interval keys_for(Interval queries) const;

  /// Whether those begin at the first key for all queries.
  bool starts_at_first_key() const { return !band || band->behind >= result.rows - 1; }

  /// As many of the result's columns before `end` as one step can take of one head.
  HeadPart part_from(Int column, Int end) const;

  const Schedule& schedule;
  const Geometry& result;
  Int keys;
  Heads heads;
  float scale;
  ChainProgram<float> adjust;
  bool only_adds_mask;
  NanGuard guard;
  std::optional<Band> band;
  MathFidelity fidelity;

  /// Each operand's batch map. Operands from `first_head_mask` on have a matrix for each head.
  std::vector<BatchMap> batches;
  std::size_t first_head_mask;
  bool streams;
};

/// Tiles as the multiplier sees them: once if it is exact, and else once for each term.
class TermTiles {
 public:
  TermTiles(Core& core, MathFidelity fidelity, BitRange ProductTerm::* side, Int slots,
            std::uint32_t bits = ~0U)
      : terms_(product_terms(fidelity)),
        side_(side),
        bits_(bits),
        slots_(slots),
        tiles_(core.registers().take<const float*>(terms() * slots)),
        kept_(core.registers().take<float>(terms_.size() * slots * kTileSize)) {}

  Int terms() const { return std::max<Int>(1, std::ssize(terms_)); }

  void set(Int slot, const float* tile) {
    tiles_[slot] = tile;
    for (Int term = 0; term < std::ssize(terms_) && tile != nullptr; ++term) {
      const BitRange range = terms_[term].*side_;
      float* kept = kept_ + (term * slots_ + slot) * kTileSize;
      tiles_[term * slots_ + slot] = range.keeps_all(bits_) ? tile : kept;
      if (!range.keeps_all(bits_)) {
        keep_bits(tile, range, kept);
      }
    }
  }

  const float* tile(Int term, Int slot) const { return tiles_[term * slots_ + slot]; }

  /// A tile viewed as `QueryRow`s. The tiles must have been set from neighbouring memory.
  const QueryRow* rows(Int term, Int slot) const {
    return reinterpret_cast<const QueryRow*>(tile(term, slot));
  }

 private:
  std::span<const ProductTerm> terms_;
  BitRange ProductTerm::* side_;

  /// The bits that can be set in the tiles' values.
  std::uint32_t bits_;
  Int slots_;
  const float** tiles_;
  float* kept_;
};

/// The tiles of keys or values that one step works on.
class Panel {
 public:
  Panel(Core& core, MathFidelity fidelity, AttentionOperand operand)
      : reader_(core, operand),
        tiles_(core, fidelity, &ProductTerm::right, reader_.slots(),
               stored_bits(reader_.tensor().encoding())) {}

  Panel(Core& core, const AttentionPlan& plan, AttentionOperand operand)
      : Panel(core, plan.fidelity, operand) {
    // Cores above one another read the same tiles, unless a window or their matrices part them.
    // Cores side by side read the same keys if each takes some columns of one head in one go.
    const Schedule& schedule = plan.schedule;
    if (plan.starts_at_first_key() && plan.result.matrices == 1 &&
        schedule.block_rows < plan.result.tile_rows) {
      group_ = &core.assignment().same_columns;
    } else if (operand == kKey && plan.heads.count == 1 &&
               plan.heads.value.first % kTileSide == 0 &&
               schedule.block_columns <= schedule.step_columns) {
      group_ = &core.assignment().same_rows;
    }
  }

  Int slots() const { return reader_.slots(); }

  /// Makes later loads multicasts to a group, which must outlive them, and drops what is held.
  void share_with(const CoreGroup& group) {
    group_ = &group;
    held_ = {};
  }

  void load(Int matrix, Interval keys, Interval columns) {
    const Interval down = keys.tiles();
    const Interval across = columns.tiles();
    first_row_ = matrix * reader_.geometry().matrix_tile_rows;
    const Block block{first_row_ + down.first, across.first, down.size(), across.size()};
    if (block != held_) {
      held_ = block;
      Int slot = 0;
      block.for_each_tile([&](TileIndex tile) {
        tiles_.set(slot, reader_.read_into(slot, tile, group_));
        ++slot;
      });
    }
  }

  /// The tile that holds a key's value in some column.
  const float* tile(Int term, Int key, Int column) const {
    const Int row = first_row_ + key / kTileSide - held_.first_row;
    return tiles_.tile(term, row * held_.columns + column / kTileSide - held_.first_column);
  }

  /// The largest magnitude in some columns of up to a tile of keys. NaN counts as infinite.
  float largest_magnitude(Interval keys, Interval columns) const;

 private:
  TileReader<float> reader_;
  TermTiles tiles_;
  const CoreGroup* group_ = nullptr;
  Block held_;
  Int first_row_ = 0;
};

/// One tile of one head's scores.
struct ScoreTile {
  Int matrix;
  Int head;
  Interval queries;
  Interval keys;
};

/// Takes scores through the op's chain and its band.
class ScoreMasker {
 public:
  ScoreMasker(Core& core, const AttentionPlan& plan);

  void apply(const ScoreTile& tile, QueryRow* scores);

  bool reads_masks() const { return masks_ > 0; }

 private:
  struct MaskTile {
    const float* values;
    Extent extent;
    bool is_one_row;
    bool is_one_column;
  };

  MaskTile read_mask(int mask, const ScoreTile& tile);
  static void arrange(const MaskTile& mask, int keys, QueryRow* rows);
  void apply_chain(const ScoreTile& tile, QueryRow* scores);
  void apply_band(const ScoreTile& tile, QueryRow* scores);

  Core& core_;
  const AttentionPlan& plan_;
  int masks_;
  ChainProgram<float>::Frame frame_;
  TileReader<float>* readers_;

  /// A tile of each mask, arranged like the scores.
  QueryRow* arranged_;
};

}  // namespace meshc
