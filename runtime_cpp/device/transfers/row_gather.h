// Builds a tile from rows that lie anywhere in a matrix.
#pragma once

#include <span>

#include "device/core.h"

namespace meshc {

/// Gathers into the slots of a tiled operand's buffer, one transfer for each row of a face.
template <class T>
class RowGather {
 public:
  RowGather(Core& core, std::size_t operand);

  /// The tile whose row i is row `rows[i]` of a tile column. All cores of the group call this, and
  /// its requester multicasts the pieces. The tile stays valid until its slot is used again.
  const T* read(Int slot, std::span<const Int> rows, Int tile_column, const CoreGroup& group);

 private:
  Core& core_;
  const LandingBuffer& buffer_;
  T* values_ = nullptr;
};

}  // namespace meshc
