// Winograd's F(4, 3) along the lines of an image: four neighbouring windows of three taps take six
// products instead of twelve (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
//
// A core's 32 pixels rarely span two lines, so the form with two dimensions would gain nothing.
// Weights are transformed as they are read, and all divisions are left to the end, so
// that small whole numbers stay exact.
#pragma once

#include <span>

#include "kernels/window_product.h"

namespace meshc::winograd {

inline constexpr int kTaps = 3;
inline constexpr int kWindows = 4;
inline constexpr int kPoints = kWindows + kTaps - 1;

/// A chunk of the depth has up to so many pieces, and each takes the lanes of a whole face.
inline constexpr int kMostPieces = 4;
inline constexpr int kChunkLanes = kMostPieces * kFaceSide;

/// A bit for each lane of a chunk.
using Lanes = std::uint64_t;

/// A quad is up to four windows of one line. For each point, it has the lanes of a chunk, and a
/// face row of products.
inline constexpr int kQuadPoints = kPoints * kChunkLanes;
inline constexpr int kQuadSize = kPoints * kFaceSide;

/// The lanes that hold the pieces' channels.
Lanes lanes_of(std::span<const DepthPiece> chunk);

/// Transforms a chunk for each quad of a tile row, and notes which lanes are not zero in all of a
/// quad's pixels.
void transform_pixels(const PixelTable<float>& table, std::span<const DepthPiece> chunk,
                      std::span<const RowRange> quads, float* points, Lanes* live_lanes);

/// The products for one strip of columns.
struct Product {
  /// Both by quad. Lanes that no quad of a register block has live are skipped.
  const float* points;
  const Lanes* live_lanes;
  int quads;

  /// The pieces are those of first taps. The other taps' rows follow `tap_rows` apart.
  std::span<const DepthPiece> pieces;
  const float* const* weights;
  int tap_rows;
  int column;

  /// By face, and then by quad. Without `adds`, they start from zero.
  float* products;
  bool adds;
};

void multiply(const Product& product, FaceQueue& upcoming);

/// Whether the products of the face at `column` give finite sums. Otherwise they are of no use,
/// since the transforms turn an infinity into NaN and spread it to windows that do not hold it.
bool stay_finite(const float* products, int quads, int column, ColumnRange columns);

/// Transforms those products back, and adds them to a tile.
void add_products(const float* products, std::span<const RowRange> quads, int column,
                  ColumnRange columns, float* sums);

}  // namespace meshc::winograd
