// One core's sums of a matmul or convolution under silicon arithmetic. The accumulator holds one
// tile at a time, and between the blocks of the depth its sums wait in L1, packed.
#pragma once

#include "device/core.h"
#include "kernels/operand.h"
#include "kernels/silicon/accumulator.h"

namespace meshc {

class SiliconSums {
 public:
  /// Takes scratch for so many tiles of partial sums.
  SiliconSums(Core& core, silicon::Accumulator accumulator, Int tiles);

  /// The accumulator's tile. This and all below are of no use in a dry run.
  float* accumulator() const { return tile_; }

  void pack(Int slot);
  void load(Int slot);

  /// The element-wise unit reads the sums as they were packed.
  void add_bias(Int slot, TileOperand<float> bias);

  /// Rounds a tile as the packer does on its way to the result.
  void round_result(Extent extent, float* values) const;

 private:
  void round_to(Encoding encoding, int count, float* values) const;

  silicon::Accumulator accumulator_;
  Encoding result_;

  /// A bf16 accumulator is packed in the result's format, if that is narrower still.
  Encoding partial_;

  Int slot_bytes_;
  std::byte* slots_;
  float* tile_;
};

}  // namespace meshc
