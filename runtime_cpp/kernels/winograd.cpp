#include "kernels/winograd.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kernels/nonzero.h"

namespace meshc::winograd {
namespace {

constexpr int kRowVectors = kFaceSide / kFloatLanes;
constexpr int kMostQuads = std::min(10, kSumRegisters / kStripVectors);

// With the widest vectors, a register block holds all quads of a tile row, so it can as well mix
// each weight from the taps as it goes. Smaller blocks share weights that are mixed beforehand.
constexpr bool kMixesInRegisters = kStrip == kTileSide;

/// The points are the values, at 0, 1, -1, 2, -2 and infinity, of the polynomial whose coefficients
/// are the taps. Sums are preferred to products, as some processors have spare units for them.
template <int kX>
Floats weight_at(Floats g0, Floats g1, Floats g2) {
  const Floats even = Floats(kX * kX) * g2 + g0;
  const Floats odd = kX * kX == 1 ? g1 : g1 + g1;
  return kX > 0 ? even + odd : even - odd;
}

/// Where each piece's rows of a strip begin.
using PieceRows = const float* [kMostPieces];

/// Keeps one point of `kQuads` quads in registers. With `kX`, it mixes three lists of weights.
template <int kX, int kQuads>
void multiply_point(const Product& product, const PieceRows* weights, int point, int first_quad,
                    FaceQueue& upcoming) {
  const int corner = first_quad * kQuadSize + point * kFaceSide;
  float* const faces[] = {product.products + corner,
                          product.products + corner + product.quads * kQuadSize};

  Floats sums[kQuads][kStripVectors];
  const auto stored = [&](int q, int c) {
    return faces[c / kFaceSide] + q * kQuadSize + c % kFaceSide;
  };
  if (product.adds) {
    for_each_sum(sums, [&](Floats& sum, int q, int c) { sum = Floats::load(stored(q, c)); });
  } else {
    for_each_sum(sums, [](Floats& sum, int, int) { sum = Floats(0); });
  }

  const float* points = product.points + corner;
  const Terms* live = product.live_channels + first_quad;
  for (std::size_t index = 0; index < product.pieces.size(); ++index) {
    const DepthPiece& piece = product.pieces[index];
    prefetch_lines(upcoming.take(kFaceSide), kFaceSide);

    Terms terms = 0;
    for (int q = 0; q < kQuads; ++q) {
      terms |= live[q];
    }
    const int before = piece.offset & (kFaceSide - 1);
    const float* channels = points + before;
    const float* const taps[] = {weights[0][index], weights[kX == 0 ? 0 : 1][index],
                                 weights[kX == 0 ? 0 : 2][index]};

    for_each_term(terms >> before & first_terms(piece.count),
                  [&](std::size_t k) __attribute__((always_inline)) {
                    for_each_sum(sums, [&](Floats& sum, int q, int c) {
                      const auto tap = [&](int list) {
                        return Floats::load(taps[list] + k * kFaceSide + tile_offset(0, c));
                      };
                      const Floats weight =
                          kX == 0 ? tap(0) : weight_at<kX>(tap(0), tap(1), tap(2));
                      sum = Floats(channels[k + q * kQuadSize]) * weight + sum;
                    });
                  });
    points += product.quads * kQuadSize;
    live += product.quads;
  }

  for_each_sum(sums, [&](Floats& sum, int q, int c) { sum.store(stored(q, c)); });
}

/// The kernels for 1, 2, ... quads.
template <int kX, int... kIndices>
constexpr auto point_kernels(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_point<kX, kIndices + 1>...};
}

template <int kX>
void multiply_all_quads(const Product& product, const PieceRows* weights, int point,
                        FaceQueue& upcoming) {
  static constexpr auto kKernels = point_kernels<kX>(std::make_integer_sequence<int, kMostQuads>());
  for_each_even_part(product.quads, kMostQuads, [&](int first, int quads) {
    kKernels[quads - 1](product, weights, point, first, upcoming);
  });
}

/// Mixes one row of a face for each `kX`, and writes whole cache lines one after another.
template <int... kXs>
void mix_row(const float* const* taps, int at, float (*faces)[kFaceSize]) {
  Floats g[kTaps][kRowVectors];
  for (int tap = 0; tap < kTaps; ++tap) {
    for (int v = 0; v < kRowVectors; ++v) {
      g[tap][v] = Floats::load(taps[tap] + at + v * kFloatLanes);
    }
  }
  const auto write = [&]<int kX>(float* face) __attribute__((always_inline)) {
    for (int v = 0; v < kRowVectors; ++v) {
      weight_at<kX>(g[0][v], g[1][v], g[2][v]).store(face + at + v * kFloatLanes);
    }
  };
  (write.template operator()<kXs>(*faces++), ...);
}

/// The points between the first and the last, which are those that mix the taps.
template <int... kXs>
void multiply_mixed_points(const Product& product, const PieceRows* taps, FaceQueue& upcoming) {
  if constexpr (kMixesInRegisters) {
    int point = 0;
    (multiply_all_quads<kXs>(product, taps, ++point, upcoming), ...);
  } else {
    constexpr int kMixed = sizeof...(kXs);
    alignas(kCacheLineBytes) float values[kMostPieces][kMixed][kFaceSize];
    PieceRows mixed[kMixed];

    for (std::size_t index = 0; index < product.pieces.size(); ++index) {
      const float* const rows[] = {taps[0][index], taps[1][index], taps[2][index]};
      for (int row = 0, end = product.pieces[index].count; row < end; ++row) {
        mix_row<kXs...>(rows, row * kFaceSide, values[index]);
      }
      for (int i = 0; i < kMixed; ++i) {
        mixed[i][index] = values[index][i];
      }
    }
    for (int i = 0; i < kMixed; ++i) {
      multiply_all_quads<0>(product, &mixed[i], 1 + i, upcoming);
    }
  }
}

}  // namespace

void transform_pixels(const PixelTable<float>& table, const DepthPiece& piece,
                      std::span<const RowRange> quads, float* points, Terms* live_channels) {
  const int face = piece.offset - piece.offset % kFaceSide;
  for (const RowRange quad : quads) {
    const float* const* pixels = table.pixels + piece.entry + table.row_entries[quad.first];
    Floats results[kRowVectors][kPoints];
    unsigned live = 0;
    for (int lane = 0; lane < kFaceSide; lane += kFloatLanes) {
      Floats d[kPoints];
      IntLanes any = {};
#pragma GCC unroll 8
      for (int i = 0; i < kPoints; ++i) {
        const bool is_used = i < kTaps || i < quad.count + kTaps - 1;
        d[i] = is_used ? Floats::load(pixels[i] + face + lane) : Floats(0);
        any |= bits_of(d[i]);
      }
      live |= nonzero_lanes(any) << lane;

      const Floats even_1 = d[4] - Floats(4) * d[2], odd_1 = d[3] - Floats(4) * d[1];
      const Floats even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
      const Floats v[] = {Floats(4) * (d[0] - d[2]) + even_2,
                          even_1 + odd_1,
                          even_1 - odd_1,
                          even_2 + Floats(2) * odd_2,
                          even_2 - Floats(2) * odd_2,
                          (d[5] - d[3]) - Floats(4) * odd_2};
      std::ranges::copy(v, results[lane / kFloatLanes]);
    }

    // Stores are quickest when they fill one cache line after another.
    for (int point = 0; point < kPoints; ++point) {
      for (int v = 0; v < kRowVectors; ++v) {
        results[v][point].store(points + point * kFaceSide + v * kFloatLanes);
      }
    }
    points += kQuadSize;
    *live_channels++ = static_cast<Terms>(live);
  }
}

void multiply(const Product& product, FaceQueue& upcoming) {
  PieceRows taps[kTaps];
  for (std::size_t index = 0; index < product.pieces.size(); ++index) {
    for (int tap = 0; tap < kTaps; ++tap) {
      const int row = product.pieces[index].weight_row + tap * product.tap_rows;
      taps[tap][index] = row_in(product.weights, row) + tile_offset(0, product.column);
    }
  }
  multiply_all_quads<0>(product, &taps[0], 0, upcoming);
  multiply_mixed_points<1, -1, 2, -2>(product, taps, upcoming);
  multiply_all_quads<0>(product, &taps[kTaps - 1], kPoints - 1, upcoming);
}

bool stay_finite(const float* products, int quads, int column, ColumnRange columns) {
  // The way back weighs a quad's products by less than this in all.
  constexpr float kMostGrowth = 32;

  Floats magnitudes(0);
  for (int lane = 0; lane < kFaceSide; lane += kFloatLanes) {
    Floats totals[kPoints] = {};
    for (int quad = 0; quad < quads; ++quad) {
      for (int point = 0; point < kPoints; ++point) {
        const float* values = products + quad * kQuadSize + point * kFaceSide + lane;
        totals[point] = totals[point] + abs(Floats::load(values));
      }
    }
    for (const Floats total : totals) {
      magnitudes = magnitudes + select(columns.lanes_at(column + lane), total, Floats(0));
    }
  }
  const float magnitude = across_lanes(magnitudes, [](Floats a, Floats b) { return a + b; });
  return magnitude < std::numeric_limits<float>::max() / kMostGrowth;
}

void add_products(const float* products, std::span<const RowRange> quads, int column,
                  ColumnRange columns, float* sums) {
  for (const RowRange quad : quads) {
    for (int lane = 0; lane < kFaceSide; lane += kFloatLanes) {
      const auto m = [&](int point) { return Floats::load(products + point * kFaceSide + lane); };
      const Floats even_1 = m(1) + m(2), odd_1 = m(1) - m(2);
      const Floats even_2 = m(3) + m(4), odd_2 = m(3) - m(4);
      const Floats y[] = {(even_2 - Floats(4) * even_1) / Floats(24) + Floats(0.25F) * m(0),
                          (odd_2 - Floats(2) * odd_1) / Floats(12), (even_2 - even_1) / Floats(6),
                          (Floats(2) * odd_2 - odd_1) / Floats(6) + m(5)};

#pragma GCC unroll 4
      for (int i = 0; i < kWindows; ++i) {
        if (i < quad.count) {
          float* result = sums + tile_offset(quad.first + i, column + lane);
          const Floats before = Floats::load(result);
          select(columns.lanes_at(column + lane), before + y[i], before).store(result);
        }
      }
    }
    products += kQuadSize;
  }
}

}  // namespace meshc::winograd
