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

/// A quad is up to four windows of one line. It has a face row of values for each point.
inline constexpr int kQuadSize = kPoints * kFaceSide;

/// Transforms the face of channels that holds a piece, for each quad of a tile row. Also notes
/// which of its channels are not zero in all of a quad's pixels.
void transform_pixels(const PixelTable<float>& table, const DepthPiece& piece,
                      std::span<const RowRange> quads, float* points, Terms* live_channels);

/// The most that one product may have.
inline constexpr int kMostPieces = 8;

/// The products for one strip of columns.
struct Product {
  /// Both by piece, and then by quad. Channels that no quad of a register block has live are
  /// skipped.
  const float* points;
  const Terms* live_channels;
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
