#include "ops/matmul/contraction.h"

#include <algorithm>
#include <utility>

#include "kernels/matmul/fidelity.h"
#include "kernels/matmul/pairs.h"
#include "ops/matmul/host_prefetch.h"

namespace meshc {
namespace {

/// How far a step from `position` may go.
Int step_length(Int position, Int wanted, Int end, Int period) {
  return std::min({wanted, end - position, period - position % period});
}

/// How many tiles of both operands the largest step has.
Int operand_tiles(const Schedule& schedule) {
  return (schedule.step_rows + schedule.step_columns) * schedule.step_depth;
}

}  // namespace

template <class T>
ContractionPlan<T>::ContractionPlan(const OpRun& run, bool has_bias, const Chain& epilogue,
                                    MathFidelity fidelity)
    : schedule(run.schedule()),
      result(run.results()[0].storage().geometry()),
      right(run.operands()[kRightOperand].storage().geometry()),
      right_batches(run.operands()[kRightOperand].shape(), run.results()[0].shape()),
      depth(right.rows),
      has_bias(has_bias),
      phases(static_cast<int>(
          fidelity_phases(kIsWide<T> && !schedule.silicon ? fidelity : MathFidelity::Exact))),
      unit(MatrixUnit::of(run)),
      epilogue(run, epilogue, kBiasOperand + has_bias),
      may_skip_zeros(run.operands()[kRightOperand].storage().buffer()->is_finite),
      sums_bytes(kIsWide<T> && !is_float(run.operands()[kRightOperand].element())),
      row_period(right.matrices > 1 ? result.matrix_tile_rows : result.tile_rows),
      column_period(result.tile_columns) {
  const Tensor& output = run.results()[0];
  for (std::size_t extra = kBiasOperand + has_bias; extra < run.operands().size(); ++extra) {
    if (run.operands()[extra].shape() == output.shape()) {
      streamed.push_back(extra);
    }
  }

  const Int most_tiles = run.device().chip().l1_bytes / kTileSize;
  if (std::max({schedule.step_rows, schedule.step_columns, schedule.step_depth}) > most_tiles) {
    fail("the schedule's steps have more tiles than L1 can hold; use smaller steps");
  }
}

template <class T>
ContractionStep ContractionPlan<T>::step_at(const Block& block, Int row, Int column,
                                            Int depth_tile) const {
  const Int values = std::min(schedule.step_depth * kTileSide, depth - depth_tile * kTileSide);
  return {{row, column, step_length(row, schedule.step_rows, block.end_row(), row_period),
           step_length(column, schedule.step_columns, block.end_column(), column_period)},
          depth_tile,
          static_cast<int>(values)};
}

template <class T>
std::optional<ContractionStep> ContractionPlan<T>::step_after(const ContractionStep& step,
                                                              const Block& block) const {
  const Block& done = step.block;
  if (!is_last(step)) {
    return step_at(block, done.first_row, done.first_column,
                   step.first_depth_tile + step.depth_tiles());
  }
  if (done.end_row() < block.end_row()) {
    return step_at(block, done.end_row(), done.first_column, 0);
  }
  if (done.end_column() < block.end_column()) {
    return step_at(block, block.first_row, done.end_column(), 0);
  }
  return std::nullopt;
}

template <class T>
Block ContractionPlan<T>::right_tiles(const ContractionStep& step) const {
  const Int matrix = right_batches(result.matrix_of(step.block.first_row));
  return {matrix * right.matrix_tile_rows + step.first_depth_tile, step.block.first_column,
          step.depth_tiles(), step.block.columns};
}

template <class T>
BiasAndEpilogue<T>::BiasAndEpilogue(Core& core, const ContractionPlan<T>& plan)
    : epilogue_(core, plan.epilogue), writer_(core) {
  if (plan.has_bias) {
    bias_.emplace(core, kBiasOperand);
  }
  if (const std::optional clamp = plan.epilogue.program.as_clamp(); clamp && !plan.unit) {
    clamp_ = *clamp;
    only_clamps_ = true;
  }
}

template <class T>
TileOperand<T> BiasAndEpilogue<T>::start(Int column) {
  return bias_ ? TileOperand<T>{bias_->read({0, column}), kFirstRow}
               : TileOperand<T>{kZeros<T>, kOneValue};
}

template <class T>
void BiasAndEpilogue<T>::finish(TileIndex tile, const T* sums, const SiliconSums* packer) {
  const auto open = writer_.open(tile);
  epilogue_.run(tile, open.extent, open.values, sums);
  if constexpr (kIsWide<T>) {
    if (packer != nullptr && open.values != nullptr) {
      packer->round_result(open.extent, open.values);
    }
  }
  writer_.close(open);
}

template <class T>
Contraction<T>::Contraction(Core& core, const ContractionPlan<T>& plan, LeftOperand<T>& left)
    : core_(core),
      plan_(plan),
      left_(left),
      right_(core, kRightOperand),
      bias_and_epilogue_(core, plan),
      left_tiles_(core.registers().take<const T*>(operand_tiles(plan.schedule))),
      right_tiles_(left_tiles_ + plan.schedule.step_rows * plan.schedule.step_depth),
      live_terms_(core.registers().take<const LiveTerms*>(plan.schedule.step_rows)) {
  const Int sum_tiles = plan.schedule.step_rows * plan.schedule.step_columns;
  if (!plan.schedule.silicon) {
    sums_ = core.scratch<T>(sum_tiles * kTileSize);
  } else if constexpr (kIsWide<T>) {
    sums_ = silicon_.emplace(core, plan.unit->silicon()->accumulator, sum_tiles).accumulator();
  }

  const Int term_tiles = std::ssize(plan.method.terms) * operand_tiles(plan.schedule);
  if (term_tiles > 0 && core.has_data()) {
    term_tiles_ = core.registers().take<const T*>(term_tiles);
    term_values_ = core.registers().take<T>(term_tiles * kTileSize);
  }
}

template <class T>
void Contraction<T>::run() {
  HostPrefetch<T> prefetch(core_, plan_, left_);

  std::optional<ContractionStep> step = plan_.first_step(core_.block());
  for (bool loads_left = true; step;) {
    load(*step, loads_left);
    if (core_.has_data()) {
      prefetcher_ = prefetch.begin_step(*step);
    }
    multiply_step(*step, plan_.is_last(*step));
    prefetch.end_step(prefetcher_);

    const std::optional<ContractionStep> next = plan_.step_after(*step, core_.block());
    loads_left = next && !left_.same_tiles(*step, *next);
    step = next;
  }
}

template <class T>
const T* Contraction<T>::sum_tile(TileIndex tile) {
  const Block block{tile.row, tile.column, 1, 1};
  for (std::optional step = plan_.first_step(block); step; step = plan_.step_after(*step, block)) {
    load(*step, true);
    multiply_step(*step, false);
  }
  return sums_;
}

template <class T>
void Contraction<T>::load(const ContractionStep& step, bool loads_left) {
  if (loads_left) {
    left_.load(step, left_tiles_);
    split_into_terms(left_tiles_, step.block.rows * step.depth_tiles(), &ProductTerm::left);

    const bool skips = plan_.may_skip_zeros && plan_.method.can_skip_zeros();
    for (Int row = 0; row < step.block.rows && core_.has_data(); ++row) {
      live_terms_[row] =
          skips ? left_.live_terms(step, row, left_tiles_ + row * step.depth_tiles()) : nullptr;
    }
  }

  const Block right = plan_.right_tiles(step);
  if (right != std::exchange(loaded_right_, right)) {
    right_.read_block(right, TileReader<T>::Walk::DownColumns, plan_.sharers_of_right(core_),
                      right_tiles_);
    split_into_terms(right_tiles_, right.rows * right.columns, &ProductTerm::right);
  }
}

template <class T>
void Contraction<T>::split_into_terms(const T** tiles, Int count, BitRange ProductTerm::* side) {
  if constexpr (kIsWide<T>) {
    for (Int term = 0; term < std::ssize(plan_.method.terms) && core_.has_data(); ++term) {
      const Int first = term * operand_tiles(plan_.schedule) + (tiles - left_tiles_);
      for (Int i = 0; i < count; ++i) {
        keep_bits(tiles[i], plan_.method.terms[term].*side, term_values_ + (first + i) * kTileSize);
        term_tiles_[first + i] = term_values_ + (first + i) * kTileSize;
      }
    }
  }
}

template <class T>
void Contraction<T>::multiply_step(const ContractionStep& step, bool finishes) {
  for (Int column = 0; column < step.block.columns; ++column) {
    for (Int row = 0; row < step.block.rows; ++row) {
      if (silicon_) {
        multiply_as_silicon(step, row, column, finishes);
        continue;
      }

      T* sums = core_.has_data() ? sums_ + (column * step.block.rows + row) * kTileSize : nullptr;
      if constexpr (kIsWide<T>) {
        if (plan_.sums_bytes) {
          multiply_bytes(step, row, column, sums);
          if (finishes) {
            finish({step.block.first_row + row, step.block.first_column + column}, sums);
          }
          continue;
        }
      }
      if (finishes) {
        bias_and_epilogue_.finish_in_place(
            {step.block.first_row + row, step.block.first_column + column},
            [&](T* result, Clamp clamp) { multiply_tile(step, row, column, sums, result, clamp); });
      } else {
        multiply_tile(step, row, column, sums, sums, {});
      }
    }
  }
}

template <class T>
void Contraction<T>::multiply_tile(const ContractionStep& step, Int row, Int column,
                                   const T* partial, T* sums, Clamp clamp) {
  const TileIndex tile{step.block.first_row + row, step.block.first_column + column};
  TileProduct<T> product{.left = left_tiles_ + row * step.depth_tiles(),
                         .right = right_tiles_ + column * step.depth_tiles(),
                         .depth = step.depth,
                         .extent = plan_.result.extent(tile),
                         .start = step.first_depth_tile == 0 ? bias_and_epilogue_.start(tile.column)
                                                             : TileOperand<T>{partial},
                         .result = sums};
  if (plan_.unit) {
    return plan_.unit->template multiply<T>(core_, product, prefetcher_);
  }

  core_.count_products(step.depth_tiles(), plan_.phases);
  if (!core_.has_data()) {
    return;
  }

  product.clamp = clamp;
  product.live_terms = live_terms_[row];
  if constexpr (kIsWide<T>) {
    if (plan_.method.kernel == ProductMethod::kPairs) {
      return multiply_pairs(product, prefetcher_);
    }
    if (plan_.method.kernel == ProductMethod::kByBf16) {
      return multiply_by_bf16(product, prefetcher_);
    }
  }
  term_tiles_ == nullptr ? multiply(product, prefetcher_) : multiply_terms(product);
}

template <class T>
void Contraction<T>::multiply_terms(const TileProduct<T>& whole) {
  const Int terms = std::ssize(plan_.method.terms);
  for (Int term = 0; term < terms; ++term) {
    const T** tiles = term_tiles_ + term * operand_tiles(plan_.schedule);
    TileProduct<T> product = whole;
    product.left = tiles + (whole.left - left_tiles_);
    product.right = tiles + (whole.right - left_tiles_);
    product.start = term == 0 ? whole.start : TileOperand<T>{whole.result};
    product.clamp = term + 1 == terms ? whole.clamp : Clamp();
    multiply(product, prefetcher_);
  }
}

/// The bias comes last here, and each step of the depth is one of the chip's K blocks.
template <class T>
void Contraction<T>::multiply_as_silicon(const ContractionStep& step, Int row, Int column,
                                         bool finishes) {
  if constexpr (kIsWide<T>) {
    const TileIndex tile{step.block.first_row + row, step.block.first_column + column};
    const Int slot = column * step.block.rows + row;
    const bool has_data = core_.has_data();

    TileOperand<T> start{kZeros<T>, kOneValue};
    if (step.first_depth_tile > 0 && has_data) {
      silicon_->load(slot);
      start = {sums_};
    }
    plan_.unit->template multiply<T>(
        core_,
        {left_tiles_ + row * step.depth_tiles(), right_tiles_ + column * step.depth_tiles(),
         step.depth, plan_.result.extent(tile), start, sums_},
        prefetcher_);

    if (!plan_.is_last(step)) {
      return has_data ? silicon_->pack(slot) : void();
    }
    const TileOperand<T> bias = bias_and_epilogue_.start(tile.column);
    if (plan_.has_bias && has_data) {
      silicon_->add_bias(slot, bias);
    }
    if (finishes) {
      finish(tile, sums_);
    }
  }
}

#define INSTANTIATE(T)                \
  template struct ContractionPlan<T>; \
  template class BiasAndEpilogue<T>;  \
  template class Contraction<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
