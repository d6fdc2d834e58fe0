#include "kernels/matmul/pairs.h"

#include <algorithm>
#include <array>
#include <utility>

namespace meshc {
namespace {

// Left pairs are 32 rows of 16, and right pairs 16 rows of 32. The earlier term is the upper half.
constexpr int kPairsInDepth = kTileSide / 2;
constexpr std::uint32_t kUpperHalf = 0xFFFF0000;

/// After the pairs stands the smallest magnitude among them but zero.
constexpr int kSmallest = kTileSize / 2;

/// The dot product takes subnormals as zero. Products at least this large have their last bit
/// above those, and so have all their sums.
constexpr float kLeastSafe = 0x1p-100F;

/// Blocks are 8x32 on AVX-512. Elsewhere, only tests run these kernels.
constexpr int kPairRows = std::min(8, kSumRegisters / kStripVectors);

/// The smallest of some magnitudes, apart from zero. Without any, it is infinite.
class SmallestMagnitude {
 public:
  void add(Floats values) {
    least_ = select(values != Floats(0), at_most(least_, abs(values)), least_);
  }

  float value() const { return across_lanes(least_, at_most<float>); }

 private:
  Floats least_{std::numeric_limits<float>::infinity()};
};

/// A vector of a tile, with zeros in place of the padding.
Floats real_values(TileOperand<float> tile, Extent extent, int row, int column) {
  const Mask<float> is_real = first_lanes<float>(row < extent.rows ? extent.columns - column : 0);
  return select(is_real, tile.load(tile_offset(row, column)), Floats(0));
}

Floats paired(Floats earlier, Floats later) {
  const auto upper = WordLanes(bits_of(earlier)) & kUpperHalf;
  return floats_from(IntLanes(upper | WordLanes(bits_of(later)) >> 16));
}

template <int kFirst, int... kLanes>
Floats every_other(Floats a, Floats b, std::integer_sequence<int, kLanes...>) {
  return Floats::of(__builtin_shufflevector(a.lanes, b.lanes, (2 * kLanes + kFirst)...));
}

struct DotByFloats {
  static Floats add(Floats sums, Floats left, Floats right) {
    const auto earlier = [](Floats x) { return floats_from(bits_of(x) & ~0xFFFF); };
    const auto later = [](Floats x) { return floats_from(IntLanes(WordLanes(bits_of(x)) << 16)); };
    return later(left) * later(right) + (earlier(left) * earlier(right) + sums);
  }
};

#if defined(__AVX512BF16__)
struct DotByProcessor {
  static Floats add(Floats sums, Floats left, Floats right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.lanes) : "v"(left.lanes), "v"(right.lanes));
    return sums;
  }
};
#else
using DotByProcessor = DotByFloats;
#endif

/// A pair in every lane. It is copied as an integer, since it is not the float that it looks like.
Floats broadcast_pair(const float* pair) {
  std::int32_t bits;
  std::memcpy(&bits, pair, sizeof(bits));
  return floats_from(IntLanes{} + bits);
}

template <class Dot, int kRows>
[[gnu::noinline]] void multiply_pair_block(const TileProduct<float>& product, int row, int column,
                                           Prefetcher& prefetcher) {
  const int corner = tile_offset(row, column);
  Floats sums[kRows][kStripVectors];
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = product.start.load(corner + tile_offset(r, c));
  });

  const int tiles = (product.depth + kTileSide - 1) / kTileSide;
  for (int tile = 0; tile < tiles; ++tile) {
    const float* left = product.left[tile] + row * kPairsInDepth;
    const float* right = product.right[tile] + column;
    const float* next = product.right[tile + 1 < tiles ? tile + 1 : 0] + column;
    const std::uintptr_t later = prefetcher.advance();

    const int pairs = std::min(kPairsInDepth, (product.depth + 1) / 2 - tile * kPairsInDepth);
#pragma GCC unroll 1
    for (int pair = 0; pair < pairs; ++pair) {
      prefetch_lines(later + pair % Prefetcher::kLines * kCacheLineBytes, 1);
      for (int c = 0; c < kStrip; c += kFaceSide) {
        __builtin_prefetch(next + pair * kTileSide + c);
      }
      for_each_sum(sums, [&](Floats& sum, int r, int c) {
        sum = Dot::add(sum, broadcast_pair(left + r * kPairsInDepth + pair),
                       Floats::load(right + pair * kTileSide + c));
      });
    }
  }

  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    product.clamp(sum).store(product.result + corner + tile_offset(r, c));
  });
}

/// Calls `visit(row, column, rows)` for the register blocks that cover an extent.
template <class Visit>
void for_each_pair_block(Extent extent, int most_rows, Visit visit) {
  for (int column = 0; column < extent.columns; column += kStrip) {
    for (int face = 0; face < extent.rows; face += kFaceSide) {
      for_each_even_part(std::min(extent.rows - face, kFaceSide), most_rows,
                         [&](int row, int rows) { visit(face + row, column, rows); });
    }
  }
}

bool may_meet_subnormals(const TileProduct<float>& product) {
  for (int tile = 0; tile * kTileSide < product.depth; ++tile) {
    const float left = product.left[tile][kSmallest];
    const float right = product.right[tile][kSmallest];
    if (left * right < kLeastSafe || std::min(left, right) < std::numeric_limits<float>::min()) {
      return true;
    }
  }

  SmallestMagnitude start;
  const int rows = product.start.mask == kWholeTile ? product.extent.rows : 1;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < kTileSide; column += kFloatLanes) {
      start.add(real_values(product.start, product.extent, row, column));
    }
  }
  return start.value() < kLeastSafe;
}

template <int... kIndices>
constexpr auto pair_kernels(std::integer_sequence<int, kIndices...>) {
  return std::array{multiply_pair_block<DotByProcessor, kIndices + 1>...};
}

}  // namespace

void pair_left_tile(const float* values, Extent extent, float* pairs) {
  constexpr auto kLanes = std::make_integer_sequence<int, kFloatLanes>();
  SmallestMagnitude smallest;
  for (int row = 0; row < extent.rows; ++row) {
    for (int column = 0; column < kTileSide; column += 2 * kFloatLanes) {
      const Floats a = real_values({values}, extent, row, column);
      const Floats b = real_values({values}, extent, row, column + kFloatLanes);
      smallest.add(a);
      smallest.add(b);
      paired(every_other<0>(a, b, kLanes), every_other<1>(a, b, kLanes))
          .store(pairs + row * kPairsInDepth + column / 2);
    }
  }
  pairs[kSmallest] = smallest.value();
}

void pair_right_tile(const float* values, Extent extent, float* pairs) {
  SmallestMagnitude smallest[2];
  for (int row = 0; row < extent.rows; row += 2) {
    for (int column = 0; column < kTileSide; column += kFloatLanes) {
      const Floats earlier = real_values({values}, extent, row, column);
      const Floats later = real_values({values}, extent, row + 1, column);
      smallest[0].add(earlier);
      smallest[1].add(later);
      paired(earlier, later).store(pairs + row / 2 * kTileSide + column);
    }
  }
  pairs[kSmallest] = std::min(smallest[0].value(), smallest[1].value());
}

void multiply_pairs(const TileProduct<float>& product, Prefetcher& prefetcher) {
  if (may_meet_subnormals(product)) {
    return for_each_pair_block(product.extent, 1, [&](int row, int column, int) {
      multiply_pair_block<DotByFloats, 1>(product, row, column, prefetcher);
    });
  }
  static constexpr auto kKernels = pair_kernels(std::make_integer_sequence<int, kPairRows>());
  for_each_pair_block(product.extent, kPairRows, [&](int row, int column, int rows) {
    kKernels[rows - 1](product, row, column, prefetcher);
  });
}

}  // namespace meshc
