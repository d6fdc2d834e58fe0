// The host's arithmetic for a convolution of floats, on tiles that a core has received.
#pragma once

#include <span>
#include <vector>

#include "kernels/conv/window_lines.h"
#include "ops/conv/face_list.h"
#include "ops/conv/window_tables.h"

namespace meshc {

/// How the host computes a convolution. Only shapes decide it, so no schedule changes a result.
struct WindowMethod {
  WindowMethod(const SlidingWindow& sliding, Groups groups);

  Groups groups;

  /// The pieces of the sum for each phase, so that a transposed convolution skips the gaps between
  /// pixels. Empty where several groups fill a vector, and are computed together.
  std::vector<DepthPieces> pieces;

  /// The line kernel. Null unless one group fills a vector and the window is of a common size.
  LineKernel by_lines = nullptr;
};

/// The operands of the steps that make up the sums of some tiles.
struct ReceivedBlock {
  Block block;
  const WindowTables<float>& image;

  /// The tiles of weights and of sums, both by column and then by row.
  const float* const* weights;
  float* sums;

  float* sums_of(Int row, Int column) const {
    return sums + (column * block.rows + row) * kTileSize;
  }
};

class WindowMultiplier {
 public:
  WindowMultiplier(Core& core, const ContractionPlan<float>& plan, const WindowMethod& method);

  /// Adds the products to the sums. Meanwhile, it prefetches what is needed afterwards.
  void multiply(const ReceivedBlock& received, const FaceList& afterwards);

  /// In place of that, for a method that goes by lines: takes each tile from its bias to the
  /// result.
  void finish_by_lines(const ReceivedBlock& received, const FaceList& afterwards,
                       BiasAndEpilogue<float>& bias_and_epilogue);

 private:
  using Pieces = std::span<const DepthPiece>;

  /// The part of a block that belongs to one group.
  struct Share {
    const ReceivedBlock& received;
    Int group;
    Int first_column;
    Int end_column;
  };

  ColumnRange columns_of(const Share& share, Int column) const;
  const float* const* weights_of(const ReceivedBlock& received, Int column) const;
  WindowProduct product_at(const Share& share, Int row, Int column) const;

  template <class Visit>
  void for_each_chunk(const Share& share, Pieces pieces, Visit visit);

  void multiply_all_groups(const ReceivedBlock& received);
  void multiply_directly(const Share& share, int phase);

  const Core& core_;
  const ContractionPlan<float>& plan_;
  const WindowMethod& method_;

  // What to prefetch: during one chunk, and with whatever room the chunks have to spare.
  std::uintptr_t* faces_;
  std::span<const std::uintptr_t> later_faces_;

  /// Each tap's row of weights, if the method goes by lines.
  const float** weight_rows_ = nullptr;
};

}  // namespace meshc
