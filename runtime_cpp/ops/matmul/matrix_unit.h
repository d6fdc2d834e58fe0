// Runs and counts an op's products on the intrinsic that its schedule names, or as silicon does.
#pragma once

#include <optional>

#include "kernels/matmul/matmul.h"
#include "kernels/silicon/product.h"
#include "ops/run.h"

namespace meshc {

class LaneKernel;
class LaneMatrices;
struct LaneWork;

class MatrixUnit {
 public:
  /// The unit for the product of the first two operands. Absent if the op multiplies whole tiles
  /// by IEEE rules.
  static std::optional<MatrixUnit> of(const OpRun& run);

  /// The unit for the op's product with this number. The left operand of a later one is the result
  /// of the one before, in the encoding `left`.
  MatrixUnit(const OpRun& run, std::size_t product, Encoding left, const Storage& right);

  /// Counts the product, and computes it unless this is a dry run.
  template <class T>
  void multiply(Core& core, const TileProduct<T>& product, Prefetcher& prefetcher) const;

  /// The multiplier of whole tiles, under silicon arithmetic.
  const std::optional<silicon::Multiplier>& silicon() const { return silicon_; }

  // An op with kernels of its own calls `multiply` if `runs_lanes`, and otherwise `count`.
  bool runs_lanes() const { return runs_lanes_; }

  void multiply(Core& core, LaneMatrices& matrices) const;
  void count(Core& core, Extent extent, int depth) const;

  /// Counts values of the earlier result, if they go through local memory to reach their lanes.
  void count_hand_over(Core& core, Int values) const;

 private:
  void charge(Core& core, const LaneWork& done) const;

  std::optional<silicon::Multiplier> silicon_;

  /// The lane-level kernel. Null for an intrinsic without lanes.
  const LaneKernel* lanes_ = nullptr;
  bool runs_lanes_ = false;

  /// The shape and the cycles of one call of the real instruction.
  Ints mnk_;
  Int cycles_ = 0;

  /// The stored size of a tile of each operand.
  Int left_bytes_ = 0;
  Int right_bytes_ = 0;
};

}  // namespace meshc
