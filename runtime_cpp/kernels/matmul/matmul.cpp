#include "kernels/matmul/matmul.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/codec.h"
#include "kernels/matmul/right_rows.h"

namespace meshc {
namespace {

constexpr int kFaceVectors = kFaceSide / kFloatLanes;

// Blocks are 6x16 on AVX2 and NEON, and 8x32 on AVX-512.
constexpr int kMostRows = std::min(8, kSumRegisters / kFaceVectors);
constexpr int kMostRowsOfTwoFaces = std::min(8, kSumRegisters / (2 * kFaceVectors));

/// A block of so few rows waits for memory, and prefetches as much as it reads.
constexpr int kFewRows = 2;
constexpr int kCallsOfFewRows = 4;

constexpr int kTermsPerLaterLine = kTileSide / Prefetcher::kLines;

/// The offsets of a register block in its tiles. A full tile's are known at compile time.
struct Corner {
  std::ptrdiff_t row;
  std::ptrdiff_t column;

  /// Those of the rows that come next.
  std::ptrdiff_t row_below;
};

constexpr Corner corner_of(int row, int column, int rows) {
  return {tile_offset(row, 0), tile_offset(0, column), tile_offset(row + rows, 0)};
}

template <class Right, int kRows, int kVectors>
[[gnu::always_inline]] inline void start_block(const TileProduct<float>& product,
                                               std::ptrdiff_t corner,
                                               Floats (&sums)[kRows][kVectors]) {
  const std::ptrdiff_t mask = product.start.mask;
  const float* start = product.start.values + (corner & mask);
  if (mask == kWholeTile) {
    for_each_sum(sums,
                 [&](Floats& sum, int r, int c) { sum = Floats::load(start + tile_offset(r, c)); });
  } else {
    for_each_sum(sums, [&](Floats& sum, int, int c) {
      sum = Floats::load(start + (c < kFaceSide ? c : tile_offset(0, c) & mask));
    });
  }
#pragma GCC unroll 8
  for (auto& row : sums) {
    Right::shuffle(row);
  }
  for_each_sum(sums, [result = product.result + corner](Floats&, int r, int c) {
    if (c % kFaceSide == 0) {
      __builtin_prefetch(result + tile_offset(r, c), 1);
    }
  });
}

template <class Right, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_term(const float* left, const typename Right::Value* right,
                                            Floats (&sums)[kRows][kVectors]) {
  Floats row[kVectors];
  Right::load(right, row);
  add_outer_product(left, row, sums);
}

template <class Right, int kRows, int kVectors>
[[gnu::always_inline]] inline void store_block(const TileProduct<float>& product,
                                               std::ptrdiff_t corner,
                                               Floats (&sums)[kRows][kVectors]) {
#pragma GCC unroll 8
  for (auto& row : sums) {
    Right::unshuffle(row);
  }
  for_each_sum(
      sums, [clamp = product.clamp, result = product.result + corner](Floats& sum, int r, int c) {
        clamp(sum).store(result + tile_offset(r, c));
      });
}

/// Where a block's faces of the two operands begin.
template <class Right>
struct FacePair {
  const float* left;
  const typename Right::Value* right;
};

template <class Right>
const typename Right::Value* values_of(const float* tile) {
  return reinterpret_cast<const typename Right::Value*>(tile);
}

/// Adds the 32 terms of two tiles. Meanwhile it fetches the next tiles', and lines of a later step.
/// Both faces share one copy of the code, as a copy each costs up to a tenth on Zen 3.
template <class Right, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_tiles(FacePair<Right> faces, FacePair<Right> next,
                                             std::uintptr_t later,
                                             Floats (&sums)[kRows][kVectors]) {
  constexpr int kTermsPerLine = kCacheLineBytes / (kFaceSide * sizeof(*faces.right));
  const float* const tile_end = faces.left + 2 * kFaceSize;
#pragma GCC unroll 1
  do {
    const float* const face_end = faces.left + kFaceSide;
#pragma GCC unroll 1
    do {
#pragma GCC unroll 16
      for (int k = 0; k < kRoundTerms; ++k) {
        if (k % kTermsPerLaterLine == 0) {
          prefetch_lines(later + k / kTermsPerLaterLine * kCacheLineBytes, 1);
        }
        if (k % 2 == 1 && k / 2 < kRows) {
          __builtin_prefetch(next.left + k / 2 * kFaceSide);
        }
        for (int column = 0; column < kVectors * kFloatLanes && k % kTermsPerLine == 0;
             column += kFaceSide) {
          __builtin_prefetch(next.right + tile_offset(k, column));
        }

        // Keeps the compiler from gathering the prefetches and loads into one burst.
        asm volatile("" : "+r"(faces.left), "+r"(faces.right), "+r"(next.left), "+r"(next.right));
        add_term<Right>(faces.left + k, faces.right + k * kFaceSide, sums);
        settle(sums);
      }
      faces = {faces.left + kRoundTerms, faces.right + kRoundTerms * kFaceSide};
      next = {next.left + kRoundTerms / 2 * kFaceSide, next.right + kRoundTerms * kFaceSide};
      later += kRoundTerms / kTermsPerLaterLine * kCacheLineBytes;
    } while (kRoundTerms < kFaceSide && faces.left != face_end);

    faces = {faces.left + (kFaceSize - kFaceSide), faces.right + kFaceSize};
    next = {next.left + kFaceSize / 2, next.right + kFaceSize};
  } while (faces.left != tile_end);
}

/// Keeps `kRows` rows of `kVectors` vectors in registers along the whole depth.
template <class Right, int kRows, int kVectors>
[[gnu::noinline]] void multiply_block(const TileProduct<float>& product, const Corner& corner,
                                      Prefetcher& prefetcher) {
  Floats sums[kRows][kVectors];
  start_block<Right>(product, corner.row + corner.column, sums);

  const auto faces_at = [&](std::size_t tile, std::ptrdiff_t row) {
    return FacePair<Right>{product.left[tile] + row,
                           values_of<Right>(product.right[tile]) + corner.column};
  };
  const std::size_t whole_tiles = static_cast<unsigned>(product.depth) / kTileSide;
  FacePair<Right> faces = whole_tiles > 0 ? faces_at(0, corner.row) : FacePair<Right>();
  for (std::size_t tile = 0; tile < whole_tiles; ++tile) {
    // After the last tile comes the first again, for the rows below. The mask saves 1% on Zen 3.
    const std::size_t if_more = static_cast<std::ptrdiff_t>(tile + 1 - whole_tiles) >> 63;
    const std::ptrdiff_t next_row = corner.row_below + ((corner.row - corner.row_below) & if_more);

    for (int call = 1; kRows <= kFewRows && call < kCallsOfFewRows; ++call) {
      prefetch_lines(prefetcher.advance(), Prefetcher::kLines);
    }
    const FacePair<Right> next = faces_at((tile + 1) & if_more, next_row);
    add_tiles(std::exchange(faces, next), next, prefetcher.advance(), sums);
  }

  if (int terms = product.depth & (kTileSide - 1); terms > 0) {
    auto [left, right] = faces_at(whole_tiles, corner.row);
    for (; terms > 0; terms -= kFaceSide) {
      prefetch_lines(prefetcher.advance(), Prefetcher::kLines);
      const int count = std::min(terms, kFaceSide);
#pragma GCC unroll 2
      for (int k = 0; k < count; ++k) {
        add_term<Right>(left + k, right + k * kFaceSide, sums);
      }
      left += tile_offset(0, kFaceSide);
      right += tile_offset(kFaceSide, 0);
    }
  }
  store_block<Right>(product, corner.row + corner.column, sums);
}

/// Multiplies one block of rows by one strip of columns, using only the block's live terms.
template <class Right, int kRows>
void multiply_sparse_block(const TileProduct<float>& product, int block, int row, int column,
                           Prefetcher& prefetcher) {
  Floats sums[kRows][kStripVectors];
  start_block<Right>(product, tile_offset(row, column), sums);

  struct {
    const float* const* left;
    const float* const* right;
    std::ptrdiff_t row_offset;
    std::ptrdiff_t next_row_offset;
    std::ptrdiff_t column_offset;
    std::ptrdiff_t tiles;
    Prefetcher ahead;
  } walk{product.left,
         product.right,
         tile_offset(row, 0),
         tile_offset((row + kRows) % kTileSide, 0),
         tile_offset(0, column),
         (product.depth + kTileSide - 1) / kTileSide,
         prefetcher};

  for (std::ptrdiff_t tile = 0; tile < walk.tiles; ++tile) {
    // Keeps the walk in memory, as a spill to vector registers would wait behind the products.
    asm("" : "+m"(walk));
    prefetch_lines(walk.ahead.advance(), Prefetcher::kLines);

    const float* left = walk.left[tile] + walk.row_offset;
    const auto* right = values_of<Right>(walk.right[tile]) + walk.column_offset;
    const float* below = walk.left[tile] + walk.next_row_offset;
#pragma GCC unroll 2
    for (const Terms terms : product.live_terms[tile].terms[block]) {
      for (int r = 0; kPrefetchesSparseRows && r < kRows; ++r) {
        __builtin_prefetch(below + r * kFaceSide);
      }
      for_each_term(terms, [&](std::size_t k) __attribute__((always_inline)) {
        add_term<Right>(left + k, right + k * kFaceSide, sums);
      });
      left += tile_offset(0, kFaceSide);
      below += tile_offset(0, kFaceSide);
      right += tile_offset(kFaceSide, 0);
    }
  }
  prefetcher = walk.ahead;

  store_block<Right>(product, tile_offset(row, column), sums);
}

template <class Right, int... kIndices>
void multiply_sparse(const TileProduct<float>& product, Prefetcher& prefetcher,
                     std::integer_sequence<int, kIndices...>) {
  static constexpr std::array kKernels{multiply_sparse_block<Right, kIndices + 1>...};
  for (int column = 0; column < product.extent.columns; column += kStrip) {
    for_each_sparse_block(product.extent.rows, [&](int block, int row, int rows) {
      kKernels[rows - 1](product, block, row, column, prefetcher);
    });
  }
}

/// The kernels for 1, 2, ... rows.
template <class Right, int kVectors, int... kIndices>
constexpr auto kernels_by_rows(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_block<Right, kIndices + 1, kVectors>...};
}

constexpr auto kOneFace =
    kernels_by_rows<RowsOfF32, kFaceVectors>(std::make_integer_sequence<int, kMostRows>());
constexpr auto kTwoFaces = kernels_by_rows<RowsOfF32, 2 * kFaceVectors>(
    std::make_integer_sequence<int, kMostRowsOfTwoFaces>());

/// A register block of one or two faces across.
struct RegisterBlock {
  Corner corner;
  int rows;
  int faces;
};

/// Calls `visit(block)` for the register blocks that cover an extent.
template <class Visit>
[[gnu::always_inline]] constexpr void for_each_block(Extent extent, Visit visit) {
  for (int column = 0; column < extent.columns; column += kFaceSide) {
    for (int face = 0; face < extent.rows; face += kFaceSide) {
      for_each_even_part(
          std::min(extent.rows - face, kFaceSide), kMostRows, [&](int row, int rows) {
            const bool is_wide = rows <= kMostRowsOfTwoFaces && extent.columns > kFaceSide;
            if (!is_wide || column == 0) {
              visit(RegisterBlock{corner_of(face + row, column, rows), rows, is_wide ? 2 : 1});
            }
          });
    }
  }
}

/// The register blocks of all rows of a tile and so many columns, worked out at compile time.
template <int kColumns>
constexpr auto kBlocksOfTile = [] {
  constexpr int kCount = [] {
    int count = 0;
    for_each_block({kTileSide, kColumns}, [&](RegisterBlock) { ++count; });
    return count;
  }();

  std::array<RegisterBlock, kCount> blocks{};
  for_each_block({kTileSide, kColumns},
                 [next = blocks.begin()](RegisterBlock block) mutable { *next++ = block; });
  return blocks;
}();

/// Where the last face is at most half full, as with 24 or 104 channels, takes only half of its
/// vectors. Returns the extent that is left.
Extent multiply_narrow_end(const TileProduct<float>& product, Prefetcher& prefetcher) {
  constexpr int kRows = kFaceSide / 2;
  const auto [rows, columns] = product.extent;
  const int last_face = (columns - 1) / kFaceSide * kFaceSide;
  if (kFaceVectors == 1 || columns - last_face > kFaceSide / 2 || rows % kRows != 0) {
    return product.extent;
  }

  for (int row = 0; row < rows; row += kRows) {
    multiply_block<RowsOfF32, kRows, (kFaceVectors + 1) / 2>(
        product, corner_of(row, last_face, kRows), prefetcher);
  }
  return {rows, last_face};
}

template <class T>
void multiply_scalars(const TileProduct<T>& product) {
  for (int row = 0; row < product.extent.rows; ++row) {
    for (int column = 0; column < product.extent.columns; column += kFaceSide) {
      const int corner = tile_offset(row, column);
      Simd<T> sums[kFaceSide];
      for (int i = 0; i < kFaceSide; ++i) {
        sums[i] = product.start.load(corner + i);
      }
      for (int k = 0; k < product.depth; ++k) {
        const Simd<T> left(product.left[k / kTileSide][tile_offset(row, k % kTileSide)]);
        const T* right = product.right[k / kTileSide] + tile_offset(k % kTileSide, column);
        for (int i = 0; i < kFaceSide; ++i) {
          sums[i] = left * Simd<T>(right[i]) + sums[i];
        }
      }
      for (int i = 0; i < kFaceSide; ++i) {
        sums[i].store(product.result + corner + i);
      }
    }
  }
}

}  // namespace

template <class T>
void multiply(const TileProduct<T>& product, [[maybe_unused]] Prefetcher& prefetcher) {
  if constexpr (kIsWide<T>) {
    if (product.live_terms != nullptr && product.extent.columns > kStrip / 2) {
      return multiply_sparse<RowsOfF32>(product, prefetcher,
                                        std::make_integer_sequence<int, kSparseRows>());
    }
    const auto multiply_one = [&](const RegisterBlock& block) {
      const auto kernel = block.faces == 1 ? kOneFace[block.rows - 1] : kTwoFaces[block.rows - 1];
      kernel(product, block.corner, prefetcher);
    };
    const auto multiply_all = [&](const auto& blocks) {
#pragma GCC unroll 32
      for (const RegisterBlock& block : blocks) {
        multiply_one(block);
      }
    };

    const Extent rest = multiply_narrow_end(product, prefetcher);
    if (rest.rows < kTileSide) {
      for_each_block(rest, multiply_one);
    } else if (rest.columns > kFaceSide) {
      multiply_all(kBlocksOfTile<kTileSide>);
    } else if (rest.columns > 0) {
      multiply_all(kBlocksOfTile<kFaceSide>);
    }
  } else {
    multiply_scalars(product);
  }
}

void multiply_by_bf16(const TileProduct<float>& product, Prefetcher& prefetcher) {
  constexpr auto kRows = std::make_integer_sequence<int, kSparseRows>();
  if (product.live_terms != nullptr) {
    return multiply_sparse<RowsOfBf16>(product, prefetcher, kRows);
  }
  static constexpr auto kKernels = kernels_by_rows<RowsOfBf16, kStripVectors>(kRows);
  for (int column = 0; column < product.extent.columns; column += kStrip) {
    for_each_sparse_block(product.extent.rows, [&](int, int row, int rows) {
      kKernels[rows - 1](product, corner_of(row, column, rows), prefetcher);
    });
  }
}

int prefetch_calls(Extent extent, int depth) {
  const int faces = extent.columns > kFaceSide && kMostRowsOfTwoFaces < kMostRows ? 2 : 1;
  const int calls =
      extent.rows <= kFewRows ? kCallsOfFewRows : (extent.rows + kMostRows - 1) / kMostRows;
  return faces * calls * ((depth + kTileSide - 1) / kTileSide);
}

#define INSTANTIATE(T) template void multiply<T>(const TileProduct<T>&, Prefetcher&);
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
