#include "kernels/window_product.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/nonzero.h"

namespace meshc {
namespace {

// Each row of a register block needs a general register for its pixel, which leaves no more than 8.
constexpr int kMostWindows = 8;
constexpr int kMostStripWindows = std::min(kMostWindows, kSumRegisters / kStripVectors);

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void load_sums(const WindowProduct& product, const std::uint8_t* rows,
                                             int column, Floats (&sums)[kRows][kVectors]) {
  const float* corner = product.sums + tile_offset(0, column);
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = Floats::load(corner + tile_offset(rows[r], 0) + tile_offset(0, c));
  });
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void store_sums(const WindowProduct& product,
                                              const std::uint8_t* rows, int column,
                                              Floats (&sums)[kRows][kVectors]) {
  float* corner = product.sums + tile_offset(0, column);
  const ColumnRange columns = product.columns;
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    float* result = corner + tile_offset(rows[r], 0) + tile_offset(0, c);
    select(columns.lanes_at(column + c), sum, Floats::load(result)).store(result);
  });
}

/// Keeps `kRows` rows of `kVectors` vectors in registers through all the pieces. A sparse block
/// adds only the `live` terms of each.
template <bool kIsSparse, int kRows, int kVectors>
void multiply_window_block(const WindowProduct& product, std::span<const DepthPiece> pieces,
                           const std::uint8_t* rows, int column, const Terms* live,
                           FaceQueue& upcoming) {
  Floats sums[kRows][kVectors];
  load_sums(product, rows, column, sums);

  struct {
    const float* const* entries[kRows];
    const float* const* weights;
    std::ptrdiff_t column_offset;
    const DepthPiece* end;
    FaceQueue queue;
  } walk{{}, product.weights, tile_offset(0, column), pieces.data() + pieces.size(), upcoming};

  for (int r = 0; r < kRows; ++r) {
    walk.entries[r] = product.table.pixels + product.table.row_entries[rows[r]];
  }

  for (const DepthPiece* next = pieces.data(); next != walk.end; ++next) {
    // Keeps the walk in memory. GCC would spill it to vector registers, whose moves wait behind
    // the products and so hold up the next piece's loads.
    asm("" : "+m"(walk));

    const DepthPiece& piece = *next;
    const DepthPiece& after = next + 1 == walk.end ? piece : next[1];
    const float* pixels[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(walk.entries[r][after.entry] + after.offset);
      pixels[r] = walk.entries[r][piece.entry] + (kIsSparse ? piece.offset : 0);
    }
    const float* weights = row_in(walk.weights, piece.weight_row) + walk.column_offset;
    const auto add_term = [&](std::ptrdiff_t k, const float* row) __attribute__((always_inline)) {
      for_each_sum(sums, [&](Floats& sum, int r, int c) {
        sum = Floats(pixels[r][k]) * Floats::load(row + tile_offset(0, c)) + sum;
      });
    };

    if constexpr (kIsSparse) {
      prefetch_lines(walk.queue.take(kFaceSide / 2), kFaceSide / 2);
      for_each_term(*live++, [&](std::size_t k) __attribute__((always_inline)) {
        add_term(k, weights + k * kFaceSide);
      });
    } else {
      const float* next_weights = row_in(walk.weights, after.weight_row) + walk.column_offset;
      std::uintptr_t ahead = walk.queue.take(piece.count / 2);
      const auto add_next_term = [&](std::ptrdiff_t k) __attribute__((always_inline)) {
        for (int c = 0; c < kVectors * kFloatLanes; c += kFaceSide) {
          __builtin_prefetch(next_weights + tile_offset(0, c));
        }
        add_term(k, weights);
        weights += kFaceSide;
        next_weights += kFaceSide;
      };

      std::ptrdiff_t k = piece.offset;
      if (piece.count % 2 == 1) {
        add_next_term(k++);
      }
#pragma GCC unroll 1
      for (const std::ptrdiff_t end = piece.offset + piece.count; k != end; k += 2) {
        prefetch_lines(std::exchange(ahead, ahead + kCacheLineBytes), 1);
        add_next_term(k);
        add_next_term(k + 1);
      }
    }
  }
  upcoming = walk.queue;

  store_sums(product, rows, column, sums);
}

/// The kernels for 1, 2, ... rows.
template <bool kIsSparse, int kVectors, int... kIndices>
constexpr auto window_kernels(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_window_block<kIsSparse, kIndices + 1, kVectors>...};
}

constexpr auto kStripKernels =
    window_kernels<false, kStripVectors>(std::make_integer_sequence<int, kMostStripWindows>());
constexpr auto kVectorKernels =
    window_kernels<false, 1>(std::make_integer_sequence<int, kMostWindows>());
constexpr auto kSparseWindowKernels =
    window_kernels<true, kStripVectors>(std::make_integer_sequence<int, kSparseRows>());

constexpr int kSmallGroupRows = kVectorRegisters / 4;
constexpr auto kAllLanes = std::make_integer_sequence<int, kFloatLanes>();

/// Gives each lane channel `kChannel` of its own group.
template <int kWidth, int kChannel, int... kLanes>
Floats spread_in_groups(Floats pixel, std::integer_sequence<int, kLanes...>) {
  return Floats::of(
      __builtin_shufflevector(pixel.lanes, pixel.lanes, (kLanes / kWidth * kWidth + kChannel)...));
}

template <int... kChannels>
void multiply_groups_in_vector(const WindowProduct& product, int row, int column,
                               FaceQueue& upcoming, std::integer_sequence<int, kChannels...>) {
  constexpr int kWidth = sizeof...(kChannels);
  constexpr int kRows = kSmallGroupRows;
  constexpr int kPrefetchedRows = 4;
  const PixelTable<float>& table = product.table;
  const int offset = tile_offset(0, column);
  float* result = product.sums + tile_offset(row, column);

  Floats sums[kRows];
  for (int r = 0; r < kRows; ++r) {
    sums[r] = Floats::load(result + r * kFaceSide);
  }
  for (int tap = 0; tap < std::ssize(table.tap_entries); ++tap) {
    const float* weights = row_in(product.weights, tap * kWidth) + offset;
    const float* const* entries = table.pixels + table.tap_entries[tap];
    Floats pixels[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      pixels[r] = Floats::load(entries[table.row_entries[row + r]] + offset);
    }
    prefetch_lines(upcoming.take(kPrefetchedRows), kPrefetchedRows);

    const auto add_channel = [&]<int kChannel>() __attribute__((always_inline)) {
      const Floats weight = Floats::load(weights + kChannel * kFaceSide);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        sums[r] = spread_in_groups<kWidth, kChannel>(pixels[r], kAllLanes) * weight + sums[r];
      }
    };
    (add_channel.template operator()<kChannels>(), ...);
  }
  for (int r = 0; r < kRows; ++r) {
    sums[r].store(result + r * kFaceSide);
  }
}

template <int kWidth>
void multiply_groups_of(const WindowProduct& product, int width, FaceQueue& upcoming) {
  if constexpr (kWidth > 2) {
    if (width < kWidth) {
      return multiply_groups_of<kWidth / 2>(product, width, upcoming);
    }
  }
  for (int column = 0; column < product.columns.end; column += kFloatLanes) {
    for (int row = 0; row < std::ssize(product.rows); row += kSmallGroupRows) {
      multiply_groups_in_vector(product, row, column, upcoming,
                                std::make_integer_sequence<int, kWidth>());
    }
  }
}

}  // namespace

void multiply_windows(const WindowProduct& product, std::span<const DepthPiece> pieces,
                      FaceQueue& upcoming) {
  const auto [begin, end] = product.columns;
  const auto all_rows = static_cast<int>(product.rows.size());

  for (int column = begin - begin % kFloatLanes; column < end;) {
    const bool is_strip = column % kStrip == 0 && column + kStrip - kFloatLanes < end;
    if (is_strip && product.live_terms != nullptr) {
      for_each_sparse_block(all_rows, [&](int block, int row, int rows) {
        kSparseWindowKernels[rows - 1](product, pieces, &product.rows[row], column,
                                       product.live_terms + block * pieces.size(), upcoming);
      });
    } else {
      const auto* kernels = is_strip ? kStripKernels.data() : kVectorKernels.data();
      for_each_even_part(
          all_rows, is_strip ? kMostStripWindows : kMostWindows, [&](int row, int rows) {
            kernels[rows - 1](product, pieces, &product.rows[row], column, nullptr, upcoming);
          });
    }
    column += is_strip ? kStrip : kFloatLanes;
  }
}

bool find_live_terms(const WindowProduct& product, std::span<const DepthPiece> pieces,
                     Terms* terms) {
  int live = 0;
  int all = 0;
  for_each_sparse_block(static_cast<int>(product.rows.size()), [&](int block, int row, int rows) {
    // The first block of a product without zeros spares the others the search.
    if (block > 0 && live == all) {
      return;
    }
    const float* const* entries[kSparseRows];
    for (int r = 0; r < kSparseRows; ++r) {
      entries[r] = product.table.pixels +
                   product.table.row_entries[product.rows[row + std::min(r, rows - 1)]];
    }

    for (const DepthPiece& piece : pieces) {
      const int before = piece.offset & (kFaceSide - 1);
      const Terms in_face = nonzero_columns<kSparseRows>(
          [&](int r) { return entries[r][piece.entry] + (piece.offset - before); });
      *terms = in_face >> before & first_terms(piece.count);
      live += std::popcount(*terms++);
      all += piece.count;
    }
  });
  return are_few(live, all);
}

void multiply_small_groups(const WindowProduct& product, int width, FaceQueue& upcoming) {
  multiply_groups_of<kFloatLanes / 2>(product, width, upcoming);
}

}  // namespace meshc
