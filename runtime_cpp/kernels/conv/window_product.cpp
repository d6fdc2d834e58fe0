#include "kernels/conv/window_product.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "kernels/matmul/nonzero.h"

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
    sum = Floats::load(corner + kRowOffsets[rows[r]] + tile_offset(0, c));
  });
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void store_sums(const WindowProduct& product,
                                              const std::uint8_t* rows, int column,
                                              Floats (&sums)[kRows][kVectors]) {
  float* corner = product.sums + tile_offset(0, column);
  const ColumnRange columns = product.columns;
  float* results[kRows];
  for (int r = 0; r < kRows; ++r) {
    results[r] = corner + kRowOffsets[rows[r]];
  }
  if (column < columns.begin || columns.end < column + kVectors * kFloatLanes) {
    for_each_sum(sums, [&](Floats& sum, int r, int c) {
      sum = select(columns.lanes_at(column + c), sum, Floats::load(results[r] + tile_offset(0, c)));
    });
  }
  for_each_sum(sums, [&](Floats& sum, int r, int c) { sum.store(results[r] + tile_offset(0, c)); });
}

/// The pieces of a product. Where they pair up to whole tiles, a kernel finds both at once.
struct Depth {
  std::span<const DepthPiece> pieces;
  int faces;

  explicit Depth(std::span<const DepthPiece> all) : pieces(all), faces(2 - all.size() % 2) {
    for (std::size_t i = 0; i < all.size() && faces == 2; i += 2) {
      faces = fill_tile(all[i], all[i + 1]) ? 2 : 1;
    }
  }

  static bool fill_tile(const DepthPiece& a, const DepthPiece& b) {
    return a.count + b.count == kTileSide && a.entry == b.entry &&
           a.offset + kFaceSize == b.offset && a.weight_row % kTileSide == 0 &&
           a.weight_row + kFaceSide == b.weight_row;
  }
};

/// Adds `count` terms from channel `k` on. Meanwhile it fetches the next piece's weights, and a
/// line from `later` on for every two terms.
template <int kVectors, class AddTerm>
[[gnu::always_inline]] inline void add_all_terms(std::ptrdiff_t k, int count, const float* weights,
                                                 const float* next_weights, std::uintptr_t later,
                                                 AddTerm add_term) {
  const auto add_round = [&](int terms) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int i = 0; i < terms; ++i) {
      if (i % 2 == 1) {
        prefetch_lines(later + i / 2 * kCacheLineBytes, 1);
      }
      for (int c = 0; c < kVectors * kFloatLanes; c += kFaceSide) {
        __builtin_prefetch(next_weights + tile_offset(i, c));
      }
      asm volatile("" : "+r"(k), "+r"(weights), "+r"(next_weights));
      add_term(k + i, weights + i * kFaceSide);
    }
    k += terms;
    weights += terms * kFaceSide;
    next_weights += terms * kFaceSide;
    later += terms / 2 * kCacheLineBytes;
  };

  if (kRoundTerms == kFaceSide && count == kFaceSide) {
    return add_round(kFaceSide);
  }
  const std::ptrdiff_t end = k + count;
  if (count % 2 == 1) {
    add_round(1);
  }
#pragma GCC unroll 1
  while (k != end) {
    add_round(2);
  }
}

/// Keeps `kRows` rows of `kVectors` vectors in registers through all the pieces. A sparse block
/// adds only the `live` terms of each.
template <bool kIsSparse, int kRows, int kVectors>
void multiply_window_block(const WindowProduct& product, const Depth& depth,
                           const std::uint8_t* rows, int column, const Terms* live,
                           FaceQueue& upcoming) {
  Floats sums[kRows][kVectors];
  load_sums(product, rows, column, sums);

  struct {
    const float* const* entries[kRows];
    const float* const* weights;
    std::ptrdiff_t column_offset;
    const DepthPiece* end;
    std::ptrdiff_t faces;
    FaceQueue queue;
  } walk{{},          product.weights, tile_offset(0, column), std::to_address(depth.pieces.end()),
         depth.faces, upcoming};

  for (int r = 0; r < kRows; ++r) {
    walk.entries[r] = product.table.pixels + product.table.row_entries[rows[r]];
  }

  for (const DepthPiece* next = depth.pieces.data(); next != walk.end;) {
    // Keeps the walk in memory. GCC would spill it to vector registers, whose moves wait behind
    // the products and so hold up the next piece's loads.
    asm("" : "+m"(walk));

    const DepthPiece& piece = *next;
    next += walk.faces;
    const DepthPiece& after = next == walk.end ? piece : *next;

    const float* pixels[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      if (!kIsSparse || kPrefetchesSparseRows) {
        const float* next_pixel = walk.entries[r][after.entry] + after.offset;
        __builtin_prefetch(next_pixel);
        __builtin_prefetch(next_pixel + (walk.faces - 1) * kFaceSize);
      }
      pixels[r] = walk.entries[r][piece.entry];
    }
    const auto add_term = [&](std::ptrdiff_t k, const float* row) __attribute__((always_inline)) {
      for_each_sum(sums, [&](Floats& sum, int r, int c) {
        sum = Floats(pixels[r][k]) * Floats::load(row + tile_offset(0, c)) + sum;
      });
      settle(sums);
    };

    const float* weights = row_in(walk.weights, piece.weight_row) + walk.column_offset;
    const float* next_weights = row_in(walk.weights, after.weight_row) + walk.column_offset;
    std::uintptr_t later = walk.queue.take(walk.faces * piece.count >> 1);
    std::ptrdiff_t first = piece.offset;
#pragma GCC unroll 1
    for (std::ptrdiff_t faces = walk.faces; faces > 0; --faces) {
      if constexpr (kIsSparse) {
        prefetch_lines(later, kFaceSide / 2);
        for_each_term(*live++, [&](std::size_t k) __attribute__((always_inline)) {
          add_term(first + k, weights + k * kFaceSide);
        });
      } else {
        add_all_terms<kVectors>(first, piece.count, weights, next_weights, later, add_term);
      }
      first += kFaceSize;
      weights += tile_offset(kFaceSide, 0);
      next_weights += tile_offset(kFaceSide, 0);
      later += kFaceSide / 2 * kCacheLineBytes;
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

/// The rows in a register block. Narrower groups than a vector also keep each row's pixel in a
/// register.
constexpr int group_rows(int width) {
  return width == kFloatLanes ? kMostWindows : kVectorRegisters / 4;
}

constexpr auto kAllLanes = std::make_integer_sequence<int, kFloatLanes>();

/// Gives each lane channel `kChannel` of its own group.
template <int kWidth, int kChannel, int... kLanes>
Floats spread_in_groups(const float* pixel, std::integer_sequence<int, kLanes...>) {
  if constexpr (kWidth == kFloatLanes) {
    return Floats(pixel[kChannel]);
  } else {
    const FloatLanes lanes = Floats::load(pixel).lanes;
    return Floats::of(
        __builtin_shufflevector(lanes, lanes, (kLanes / kWidth * kWidth + kChannel)...));
  }
}

template <int... kChannels>
void multiply_groups_in_vector(const WindowProduct& product, int row, int column,
                               FaceQueue& upcoming, std::integer_sequence<int, kChannels...>) {
  constexpr int kWidth = sizeof...(kChannels);
  constexpr int kRows = group_rows(kWidth);
  constexpr int kPrefetchedRows = 4;
  const PixelTable<float>& table = product.table;
  const int offset = tile_offset(0, column);
  float* result = product.sums + tile_offset(row, column);

  Floats sums[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    sums[r] = Floats::load(result + r * kFaceSide);
  }
  for (int tap = 0; tap < std::ssize(table.tap_entries); ++tap) {
    const float* weights = row_in(product.weights, tap * kWidth) + offset;
    const float* const* entries = table.pixels + table.tap_entries[tap];
    const float* pixels[kRows];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      pixels[r] = entries[table.row_entries[row + r]] + offset;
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
#pragma GCC unroll 8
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
    for (int row = 0; row < std::ssize(product.rows); row += group_rows(kWidth)) {
      multiply_groups_in_vector(product, row, column, upcoming,
                                std::make_integer_sequence<int, kWidth>());
    }
  }
}

}  // namespace

void multiply_windows(const WindowProduct& product, std::span<const DepthPiece> pieces,
                      FaceQueue& upcoming) {
  const auto [begin, end] = product.columns;
  const Depth depth(pieces);
  const auto all_rows = static_cast<int>(product.rows.size());

  for (int column = begin - begin % kFloatLanes; column < end;) {
    const bool is_strip = column % kStrip == 0 && column + kStrip - kFloatLanes < end;
    if (is_strip && product.live_terms != nullptr) {
      for_each_sparse_block(all_rows, [&](int block, int row, int rows) {
        kSparseWindowKernels[rows - 1](product, depth, &product.rows[row], column,
                                       product.live_terms + block * pieces.size(), upcoming);
      });
    } else {
      const auto* kernels = is_strip ? kStripKernels.data() : kVectorKernels.data();
      for_each_even_part(
          all_rows, is_strip ? kMostStripWindows : kMostWindows, [&](int row, int rows) {
            kernels[rows - 1](product, depth, &product.rows[row], column, nullptr, upcoming);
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
      const int before = piece.first_lane();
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
  multiply_groups_of<kFloatLanes>(product, width, upcoming);
}

}  // namespace meshc
