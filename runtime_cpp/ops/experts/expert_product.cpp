#include "ops/experts/expert_product.h"

#include <algorithm>

#include "kernels/matmul/thin.h"

namespace meshc {
namespace {

std::span<const ProductTerm> terms_that_drop_bits(const Core& core, MathFidelity fidelity) {
  const std::optional term =
      only_term(fidelity, core.operand(0).tensor->encoding(), core.operand(1).tensor->encoding());
  const bool keeps_all = term && term->left.keeps_all() && term->right.keeps_all();
  return product_terms(keeps_all ? MathFidelity::Exact : fidelity);
}

}  // namespace

template <class T>
ExpertProduct<T>::ExpertProduct(Core& core, const ExpertPlan& plan)
    : core_(core),
      plan_(plan),
      left_(core, 0),
      right_(core, 1),
      sums_(core.scratch<T>(plan.sum_rows * plan.schedule.step_columns * kTileSize)),
      terms_(terms_that_drop_bits(core, plan.fidelity)),
      list_size_((1 + plan.schedule.step_columns) * plan.schedule.step_depth) {
  const Int term_tiles = std::ssize(terms_) * list_size_;
  tiles_ = core.registers().take<const T*>(list_size_ + term_tiles);
  if (term_tiles > 0 && core.has_data()) {
    term_values_ = core.registers().take<T>(term_tiles * kTileSize);
  }

  const Storage& right = right_.tensor();
  if (kIsWide<T> && !plan.unit && terms_.empty() && right.packing().empty() &&
      can_stream(right.encoding(), ~0U)) {
    streamed_ = core.registers().take<const std::byte*>(list_size_ + StreamedTiles::kAhead);
  }
}

template <class T>
void ExpertProduct<T>::run(Int expert, const Block& columns, Int first_choice, Choices choices,
                           const CoreGroup* group) {
  const Geometry& right = right_.geometry();
  const Int step_depth = plan_.schedule.step_depth;
  is_thin_ = streamed_ != nullptr && std::ssize(choices) <= kThinRows;

  for (Int depth = 0; depth < right.matrix_tile_rows; depth += step_depth) {
    Block panel{expert * right.matrix_tile_rows + depth, columns.first_column,
                std::min(step_depth, right.matrix_tile_rows - depth), columns.columns};
    load_right(panel, group);
    panel.first_row = depth;
    if (!choices.empty()) {
      split_into_terms(step_depth, panel.rows * panel.columns);
    }

    for (Int row = 0; row < tiles_for(std::ssize(choices)); ++row) {
      const int rows = values_in_tile(std::ssize(choices), row);
      gather(first_choice, choices.subspan(row * kTileSide, rows), panel);
      split_into_terms(0, panel.rows);
      for (Int column = 0; column < panel.columns; ++column) {
        const Extent extent{rows, values_in_tile(right.columns, panel.first_column + column)};
        multiply_tile(panel, column, extent, tile_of_sums(row, column));
      }
    }
  }
}

template <class T>
void ExpertProduct<T>::load_right(const Block& panel, const CoreGroup* group) {
  if (!is_thin_) {
    return right_.read_block(panel, TileReader<T>::Walk::DownColumns, group,
                             tiles_ + plan_.schedule.step_depth);
  }
  fetch_columns(core_, core_.operand(1), panel, group, streamed_);
  const Int count = panel.rows * panel.columns;
  std::fill_n(streamed_ + count, StreamedTiles::kAhead, streamed_[count - 1]);
}

template <class T>
void ExpertProduct<T>::gather(Int first_choice, Choices choices, const Block& panel) {
  Int rows[kTileSide];
  std::ranges::transform(
      choices, rows, [&](Int choice) { return (first_choice + choice) / plan_.choices_per_row; });

  const Int place = core_.block().first_column / plan_.schedule.block_columns;
  CoreGroup group = core_.assignment().same_rows;
  Int& turn = choices.size() == kTileSide ? full_turns_ : other_turns_;
  for (Int tile = 0; tile < panel.rows; ++tile) {
    group.requester = turn++ % plan_.across == place ? core_.index() : -1;
    tiles_[tile] = left_.read(tile, {rows, choices.size()}, panel.first_row + tile, group);
  }
}

template <class T>
void ExpertProduct<T>::split_into_terms(Int first, Int count) {
  if constexpr (kIsWide<T>) {
    for (Int term = 0; term < std::ssize(terms_) && core_.has_data(); ++term) {
      for (Int i = first; i < first + count; ++i) {
        T* kept = term_values_ + (term * list_size_ + i) * kTileSize;
        keep_bits(tiles_[i], first == 0 ? terms_[term].left : terms_[term].right, kept);
        tiles_[(1 + term) * list_size_ + i] = kept;
      }
    }
  }
}

template <class T>
void ExpertProduct<T>::multiply_tile(const Block& panel, Int column, Extent extent, T* sums) {
  const Int left_over = right_.geometry().rows - panel.first_row * kTileSide;
  TileProduct<T> product{
      .left = tiles_,
      .right = tiles_ + plan_.schedule.step_depth + column * panel.rows,
      .depth = static_cast<int>(std::min(panel.rows * kTileSide, left_over)),
      .extent = extent,
      .start = panel.first_row == 0 ? TileOperand<T>{kZeros<T>, kOneValue} : TileOperand<T>{sums},
      .result = sums};

  Prefetcher idle;
  if (plan_.unit) {
    return plan_.unit->template multiply<T>(core_, product, idle);
  }
  core_.count_products(panel.rows, fidelity_phases(plan_.fidelity));
  if (!core_.has_data()) {
    return;
  }

  if constexpr (kIsWide<T>) {
    if (is_thin_) {
      return multiply_thin(product,
                           {streamed_ + column * panel.rows, right_.tensor().encoding(), ~0U});
    }
  }
  if (term_values_ == nullptr) {
    return multiply(product, idle);
  }
  for (std::size_t term = 0; term < terms_.size(); ++term) {
    product.left += list_size_;
    product.right += list_size_;
    multiply(product, idle);
    product.start = {sums};
  }
}

template class ExpertProduct<float>;
template class ExpertProduct<double>;

}  // namespace meshc
