#include "kernels/winograd.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>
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

/// Weights as the core has received them. With `kX`, they are mixed from three taps.
template <int kX>
struct ReceivedWeights {
  const PieceRows* taps;

  /// Calls `add(lane, weights by column)` for the live lanes.
  template <class Add>
  [[gnu::always_inline]] void for_each(const Product& product, Lanes live, FaceQueue& upcoming,
                                       Add add) const {
    for (std::size_t index = 0; index < product.pieces.size(); ++index, live >>= kFaceSide) {
      prefetch_lines(upcoming.take(kFaceSide), kFaceSide);

      const std::size_t before = product.pieces[index].first_lane();
      const float* const rows[] = {taps[0][index], taps[kX == 0 ? 0 : 1][index],
                                   taps[kX == 0 ? 0 : 2][index]};
      for_each_term(static_cast<Terms>(live) >> before,
                    [&](std::size_t k) __attribute__((always_inline)) {
                      add(index * kFaceSide + before + k, [&](int column) {
                        const auto tap = [&](int list) {
                          return Floats::load(rows[list] + k * kFaceSide + tile_offset(0, column));
                        };
                        return kX == 0 ? tap(0) : weight_at<kX>(tap(0), tap(1), tap(2));
                      });
                    });
    }
  }
};

/// A face row for each lane of a chunk. One loop takes them all, so only one exit is mispredicted.
struct MixedWeights {
  const float* rows;

  template <class Add>
  [[gnu::always_inline]] void for_each(const Product&, Lanes live, FaceQueue& upcoming,
                                       Add add) const {
    prefetch_lines(upcoming.take(kFaceSide), kFaceSide);
    for_each_term(live, [&](std::size_t lane) __attribute__((always_inline)) {
      add(lane, [&](int column) { return Floats::load(rows + lane * kFaceSide + column); });
    });
  }
};

Lanes live_in_any(const Lanes* live_lanes, int quads) {
  return std::accumulate(live_lanes, live_lanes + quads, Lanes{0}, std::bit_or());
}

/// Keeps one point of `kQuads` quads in registers.
template <class Weights, int kQuads>
void multiply_point(const Product& product, Weights weights, int point, int first_quad,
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

  const float* points = product.points + first_quad * kQuadPoints + point * kChunkLanes;
  const Lanes live = live_in_any(product.live_lanes + first_quad, kQuads);
  weights.for_each(product, live, upcoming,
                   [&](std::size_t lane, auto weights_at) __attribute__((always_inline)) {
                     for_each_sum(sums, [&](Floats& sum, int q, int c) {
                       sum = Floats(points[lane + q * kQuadPoints]) * weights_at(c) + sum;
                     });
                   });

  for_each_sum(sums, [&](Floats& sum, int q, int c) { sum.store(stored(q, c)); });
}

/// The kernels for 1, 2, ... quads.
template <class Weights, int... kIndices>
constexpr auto point_kernels(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_point<Weights, kIndices + 1>...};
}

template <class Weights>
void multiply_all_quads(const Product& product, Weights weights, int point, FaceQueue& upcoming) {
  static constexpr auto kKernels =
      point_kernels<Weights>(std::make_integer_sequence<int, kMostQuads>());
  for_each_even_part(product.quads, kMostQuads, [&](int first, int quads) {
    kKernels[quads - 1](product, weights, point, first, upcoming);
  });
}

using ChunkRows = float[kChunkLanes * kFaceSide];

/// Mixes one row of the taps for each `kX`, and writes whole cache lines one after another.
template <int... kXs>
void mix_row(const float* const* taps, std::size_t row, std::size_t lane, ChunkRows* mixed) {
  Floats g[kTaps][kRowVectors];
  for (int tap = 0; tap < kTaps; ++tap) {
    for (int v = 0; v < kRowVectors; ++v) {
      g[tap][v] = Floats::load(taps[tap] + row * kFaceSide + v * kFloatLanes);
    }
  }
  const auto write = [&]<int kX>(float* rows) __attribute__((always_inline)) {
    for (int v = 0; v < kRowVectors; ++v) {
      weight_at<kX>(g[0][v], g[1][v], g[2][v]).store(rows + lane * kFaceSide + v * kFloatLanes);
    }
  };
  (write.template operator()<kXs>(*mixed++), ...);
}

/// The points between the first and the last, which are those that mix the taps.
template <int... kXs>
void multiply_mixed_points(const Product& product, const PieceRows* taps, FaceQueue& upcoming) {
  if constexpr (kMixesInRegisters) {
    int point = 0;
    (multiply_all_quads(product, ReceivedWeights<kXs>{taps}, ++point, upcoming), ...);
  } else {
    constexpr int kMixed = sizeof...(kXs);
    alignas(kCacheLineBytes) ChunkRows mixed[kMixed];

    Lanes live = live_in_any(product.live_lanes, product.quads);
    for (std::size_t index = 0; index < product.pieces.size(); ++index, live >>= kFaceSide) {
      const float* const rows[] = {taps[0][index], taps[1][index], taps[2][index]};
      const std::size_t before = product.pieces[index].first_lane();
      for_each_term(static_cast<Terms>(live) >> before, [&](std::size_t row) {
        mix_row<kXs...>(rows, row, index * kFaceSide + before + row, mixed);
      });
    }
    for (int i = 0; i < kMixed; ++i) {
      multiply_all_quads(product, MixedWeights{mixed[i]}, 1 + i, upcoming);
    }
  }
}

/// Transforms one vector of each pixel of a quad. Gives a bit for each lane that is not all zero.
[[gnu::always_inline]] inline Lanes transform_vector(const float* const* pixels, int offset,
                                                     int windows, float* points) {
  Floats d[kPoints];
  IntLanes any = {};
#pragma GCC unroll 8
  for (int i = 0; i < kPoints; ++i) {
    const bool is_used = i < kTaps || i < windows + kTaps - 1;
    d[i] = is_used ? Floats::load(pixels[i] + offset) : Floats(0);
    any |= bits_of(d[i]);
  }

  const Floats even_1 = d[4] - Floats(4) * d[2], odd_1 = d[3] - Floats(4) * d[1];
  const Floats even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
  const Floats values[] = {Floats(4) * (d[0] - d[2]) + even_2,
                           even_1 + odd_1,
                           even_1 - odd_1,
                           even_2 + Floats(2) * odd_2,
                           even_2 - Floats(2) * odd_2,
                           (d[5] - d[3]) - Floats(4) * odd_2};
#pragma GCC unroll 8
  for (int point = 0; point < kPoints; ++point) {
    values[point].store(points + point * kChunkLanes);
  }
  return nonzero_lanes(any);
}

}  // namespace

Lanes lanes_of(std::span<const DepthPiece> chunk) {
  Lanes lanes = 0;
  for (std::size_t index = 0; index < chunk.size(); ++index) {
    lanes |= Lanes{first_terms(chunk[index].count)}
             << (index * kFaceSide + chunk[index].first_lane());
  }
  return lanes;
}

void transform_pixels(const PixelTable<float>& table, std::span<const DepthPiece> chunk,
                      std::span<const RowRange> quads, float* points, Lanes* live_lanes) {
  const Lanes used = lanes_of(chunk);
  for (const RowRange quad : quads) {
    const float* const* entries = table.pixels + table.row_entries[quad.first];
    Lanes live = 0;
    int lane = 0;
    for (const DepthPiece piece : chunk) {
      const int face = piece.offset - piece.first_lane();
#pragma GCC unroll 4
      for (int at = 0; at < kFaceSide; at += kFloatLanes, lane += kFloatLanes) {
        live |= transform_vector(entries + piece.entry, face + at, quad.count, points + lane)
                << lane;
      }
    }
    points += kQuadPoints;
    *live_lanes++ = live & used;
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
  multiply_all_quads(product, ReceivedWeights<0>{&taps[0]}, 0, upcoming);
  multiply_mixed_points<1, -1, 2, -2>(product, taps, upcoming);
  multiply_all_quads(product, ReceivedWeights<0>{&taps[kTaps - 1]}, kPoints - 1, upcoming);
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
