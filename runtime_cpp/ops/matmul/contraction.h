// What matmul and convolution share: one core's walk through its block in steps, the right operand
// and the bias, the partial sums, and the epilogue. They differ in where the left tiles come from.
#pragma once

#include <optional>
#include <vector>

#include "device/tile_writer.h"
#include "kernels/matmul/lookahead.h"
#include "ops/elementwise/chain_runner.h"
#include "ops/matmul/matrix_unit.h"
#include "ops/matmul/product_method.h"
#include "ops/matmul/silicon_sums.h"

namespace meshc {

/// Operand 1 is the right operand. A bias follows it, if there is one, and then the extras.
inline constexpr std::size_t kRightOperand = 1;
inline constexpr std::size_t kBiasOperand = 2;

/// Each host thread gets some rows of the result, where the next op expects them, unless reading
/// all of the right operand would cost it more than taking those from the others.
inline HostOrder order_for_reuse(const Tensor& left, const Tensor& right, const Tensor& result) {
  const bool shares_right = right.storage().geometry().matrices == 1;
  const bool is_large = prod(right.shape()) / 2 >= prod(left.shape()) + prod(result.shape());
  return shares_right && is_large ? HostOrder::DownColumns : HostOrder::AlongRows;
}

/// An epilogue runs in f32, also where a quantised product then gives integers.
inline ElementType working_type(const Chain& epilogue, const Tensor& result) {
  return epilogue.steps.empty() ? result.element() : ElementType::F32;
}

/// Some tiles of the result, and the part of the summed dimension that is added to them next.
struct ContractionStep {
  Block block;
  Int first_depth_tile = 0;
  int depth = 0;

  Int depth_tiles() const { return tiles_for(depth); }
};

template <class T>
struct ContractionPlan {
  ContractionPlan(const OpRun& run, bool has_bias, const Chain& epilogue, MathFidelity fidelity);

  /// Whether the host's kernels for floats do the products, and `method` is to be chosen.
  bool has_method() const { return kIsWide<T> && !unit; }

  ContractionStep first_step(const Block& block) const {
    return step_at(block, block.first_row, block.first_column, 0);
  }

  std::optional<ContractionStep> step_after(const ContractionStep& step, const Block& block) const;
  ContractionStep step_at(const Block& block, Int row, Int column, Int depth_tile) const;

  bool is_last(const ContractionStep& step) const {
    return step.first_depth_tile * kTileSide + step.depth == depth;
  }

  /// The tiles of the right operand that a step multiplies by.
  Block right_tiles(const ContractionStep& step) const;

  /// The same for a matmul's left operand. A step crosses from one matrix to the next only where
  /// that has both.
  Block left_tiles(const ContractionStep& step, const BatchMap& batches) const {
    const Int row = step.block.first_row;
    return {batches(result.matrix_of(row)) * result.matrix_tile_rows + result.within_matrix(row),
            step.first_depth_tile, step.block.rows, step.depth_tiles()};
  }

  /// Cores above one another share the right operand, unless each matrix has its own.
  const CoreGroup* sharers_of_right(const Core& core) const {
    return right.matrices == 1 ? &core.assignment().same_columns : nullptr;
  }

  const Schedule& schedule;
  const Geometry& result;
  const Geometry& right;
  BatchMap right_batches;
  Int depth;
  bool has_bias;
  int phases;
  std::optional<MatrixUnit> unit;
  BoundChain<T> epilogue;
  ProductMethod method;

  /// Whether a zero on the left adds nothing, because the right operand is known to be finite.
  bool may_skip_zeros;

  /// Whether the floats are a quantised product's bytes, which sum in i32.
  bool sums_bytes;

  /// The positions of the extras that have the result's shape, so each tile is read once.
  std::vector<std::size_t> streamed;

  /// No step crosses a multiple of these numbers of tiles.
  Int row_period;
  Int column_period;
};

/// The left tiles of a step.
template <class T>
class LeftOperand {
 public:
  /// Fills `tiles` row by row, `step.depth_tiles()` to a row. They must last until the next call.
  virtual void load(const ContractionStep& step, const T** tiles) = 0;

  /// Whether two steps have the same left tiles.
  virtual bool same_tiles(const ContractionStep& a, const ContractionStep& b) const {
    return a.block.first_row == b.block.first_row && a.first_depth_tile == b.first_depth_tile;
  }

  /// The nonzero terms of a row of the step just loaded. Null unless skipping its zeros pays.
  virtual const LiveTerms* live_terms(const ContractionStep&, Int /*row*/,
                                      const T* const* /*tiles*/) const {
    return nullptr;
  }

  /// Queues the tiles that a step will read, if they are worth prefetching.
  virtual void announce(const ContractionStep&, Lookahead&) const {}

 protected:
  ~LeftOperand() = default;
};

/// Starts sums from the bias, and takes finished ones through the epilogue to the result.
template <class T>
class BiasAndEpilogue {
 public:
  BiasAndEpilogue(Core& core, const ContractionPlan<T>& plan);

  TileOperand<T> start(Int column);
  void finish(TileIndex tile, const T* sums, const SiliconSums* packer = nullptr);

  /// Lets `sum(values, clamp)` put the sums where the result goes, which spares a pass over them.
  /// An epilogue that only clamps is left to it as well.
  template <class Sum>
  void finish_in_place(TileIndex tile, Sum sum) {
    const auto open = writer_.open(tile);
    sum(open.values, clamp_);
    if (only_clamps_) {
      epilogue_.count();
    } else {
      epilogue_.run(tile, open.extent, open.values, open.values);
    }
    writer_.close(open);
  }

 private:
  std::optional<TileReader<T>> bias_;
  ChainRunner<T> epilogue_;
  TileWriter<T> writer_;
  Clamp clamp_;
  bool only_clamps_ = false;
};

template <class T>
class Contraction {
 public:
  Contraction(Core& core, const ContractionPlan<T>& plan, LeftOperand<T>& left);

  /// Computes and writes the core's whole block.
  void run();

  /// Gives the sums of one tile, and leaves finishing it to the caller.
  const T* sum_tile(TileIndex tile);

  void finish(TileIndex tile, const T* sums) {
    bias_and_epilogue_.finish(tile, sums, silicon_ ? &*silicon_ : nullptr);
  }

 private:
  void load(const ContractionStep& step, bool loads_left);
  void split_into_terms(const T** tiles, Int count, BitRange ProductTerm::* side);
  void multiply_step(const ContractionStep& step, bool finishes);
  void multiply_tile(const ContractionStep& step, Int row, Int column, const T* partial, T* sums,
                     Clamp clamp);
  void multiply_terms(const TileProduct<T>& whole);
  void multiply_as_silicon(const ContractionStep& step, Int row, Int column, bool finishes);
  void multiply_bytes(const ContractionStep& step, Int row, Int column, T* sums);

  Core& core_;
  const ContractionPlan<T>& plan_;
  LeftOperand<T>& left_;
  TileReader<T> right_;
  BiasAndEpilogue<T> bias_and_epilogue_;

  // The tiles of a step: by row for the left operand, and by column for the right one.
  const T** left_tiles_;
  const T** right_tiles_;
  Block loaded_right_;

  /// The live terms of each row. Null where there are no zeros to skip.
  const LiveTerms** live_terms_;

  /// Where a product has several terms, the bits of those tiles that each of them sees.
  const T** term_tiles_ = nullptr;
  T* term_values_ = nullptr;

  /// A step's sums, or under silicon arithmetic the accumulator's one tile.
  T* sums_ = nullptr;
  std::optional<SiliconSums> silicon_;
  Prefetcher prefetcher_;
};

template <>
void Contraction<float>::multiply_bytes(const ContractionStep&, Int row, Int column, float* sums);

}  // namespace meshc
