// Multiplies the rows that chose one expert by some columns of its matrix.
#pragma once

#include "device/transfers/row_gather.h"
#include "ops/experts/routing.h"
#include "ops/matmul/matrix_unit.h"

namespace meshc {

struct ExpertPlan {
  const Schedule& schedule;
  RoutingPlan routing;
  MathFidelity fidelity;
  std::optional<MatrixUnit> unit;

  /// How many choices in a row have the same row of the left operand: top_k, or 1.
  Int choices_per_row;

  /// The tile rows of sums that a core holds, and the blocks of the result down and across.
  Int sum_rows;
  Int down;
  Int across;
};

template <class T>
class ExpertProduct {
 public:
  ExpertProduct(Core& core, const ExpertPlan& plan);

  /// Reads the tile columns of `columns` in an expert's matrix once, by a multicast if there is a
  /// group. `choices` count from `first_choice`, and fill at most `plan.sum_rows` tile rows.
  void run(Int expert, const Block& columns, Int first_choice, Choices choices,
           const CoreGroup* group);

  /// The 16 sums from a column on, for the choice at some position. Null in a dry run.
  const T* sums(Int position, Int column) const {
    return core_.has_data() ? tile_of_sums(position / kTileSide, column / kTileSide) +
                                  tile_offset(position % kTileSide, column % kTileSide)
                            : nullptr;
  }

 private:
  T* tile_of_sums(Int row, Int column) const {
    return core_.has_data() ? sums_ + (row * plan_.schedule.step_columns + column) * kTileSize
                            : nullptr;
  }

  void gather(Int first_choice, Choices choices, const Block& panel);
  void load_right(const Block& panel, const CoreGroup* group);
  void split_into_terms(Int first, Int count);
  void multiply_tile(const Block& panel, Int column, Extent extent, T* sums);

  Core& core_;
  const ExpertPlan& plan_;
  RowGather<T> left_;
  TileReader<T> right_;
  T* sums_;

  /// Empty if the multiplier sees all bits of both operands.
  std::span<const ProductTerm> terms_;

  /// For an expert with few rows, a step's right tiles as they are stored.
  const std::byte** streamed_ = nullptr;
  bool is_thin_ = false;

  /// The left tiles of a step, and from `step_depth` on its right tiles. Below exact fidelity the
  /// same list follows for each term of the product, with the bits that the term sees.
  Int list_size_;
  const T** tiles_;
  T* term_values_ = nullptr;

  /// The cores that share rows take turns at gathering them: at full tiles, and at the others.
  Int full_turns_ = 0;
  Int other_turns_ = 0;
};

}  // namespace meshc
