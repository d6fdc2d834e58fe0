#include "kernels/matmul/thin.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/matmul/streams.h"

namespace meshc {
namespace {

/// Half of the registers hold sums, since widening needs the rest.
constexpr int kRowsInRegisters = std::min(kThinRows, kVectorRegisters / 2 / kTileVectors);

/// Keeps memory busy with the tiles of a list, ahead of the one that is being multiplied.
///
/// Tiles come in groups. While one is multiplied, the start of each tile of the next is
/// prefetched. Plain loads then bring the rest, from all tiles at once: those start the processor's
/// own prefetcher, which keeps more lines under way than instructions can.
template <int kTileBytes>
class TileFetcher {
 public:
  /// How many terms of a tile go with each call of `prefetch`.
  static constexpr int kTerms = kTileBytes > 2 * kTileSize ? 4 : 8;

  TileFetcher(const std::byte* const* tiles, int count) : later_(tiles), end_(tiles + count) {}

  void begin_tile(const std::byte* const* tile) {
    if (tile == later_) {
      later_ = std::min(tile + kGroupTiles, end_);
      fetched_ = 0;
      load_lines(tile, later_ - tile);
    }
  }

  [[gnu::always_inline]] void prefetch() {
#pragma GCC unroll 8
    for (int tile = 0; tile < kGroupTiles; ++tile) {
      __builtin_prefetch(later_[tile] + fetched_);
    }
    fetched_ += kPrefetchedBytes / (kGroupTiles * kTileSide / kTerms);
  }

 private:
  static constexpr int kGroupTiles = StreamedTiles::kAhead;
  static constexpr int kPrefetchedBytes = kTileBytes * 3 / 4;

  static void load_lines(const std::byte* const* tiles, std::ptrdiff_t count) {
    for (int at = 0; at < kTileBytes; at += kCacheLineBytes) {
#pragma GCC unroll 8
      for (std::ptrdiff_t tile = 0; tile < kGroupTiles; ++tile) {
        [[maybe_unused]] const std::byte first =
            *static_cast<const volatile std::byte*>(tiles[std::min(tile, count - 1)] + at);
      }
    }
  }

  const std::byte* const* later_;
  const std::byte* const* end_;
  std::size_t fetched_ = 0;
};

template <class Stream, int kRows, bool kMasks>
void multiply_rows(const TileProduct<float>& product, const StreamedTiles& right, int row) {
  using Fetcher = TileFetcher<Stream::kTileBytes>;
  const int corner = tile_offset(row, 0);
  const auto mask = std::bit_cast<std::int32_t>(right.mask);
  TileRow sums[kRows];
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = product.start.load(corner + tile_offset(r, c));
    __builtin_prefetch(product.result + corner + tile_offset(r, c), 1);
  });
#pragma GCC unroll 4
  for (TileRow& each : sums) {
    Stream::Rows::shuffle(each);
  }

  Stream stream;
  const int tiles = (product.depth + kTileSide - 1) / kTileSide;
  Fetcher fetcher(right.tiles, tiles);

  for (int tile = 0; tile < tiles; ++tile) {
    fetcher.begin_tile(right.tiles + tile);
    const float* left = product.left[tile] + corner;
    const float* next = product.left[std::min(tile + 1, tiles - 1)] + corner;
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(next + tile_offset(r, 0));
      __builtin_prefetch(next + tile_offset(r, kFaceSide));
    }

    const int terms = std::min(kTileSide, product.depth - tile * kTileSide);
    int k = 0;
    if (stream.open(right.tiles[tile], left)) {
#pragma GCC unroll 1
      for (; k + Fetcher::kTerms <= terms; k += Fetcher::kTerms) {
        fetcher.prefetch();
        const float* factors = left + tile_offset(0, k);
        const std::size_t face_row = tile_offset(k, 0) / kFaceSide;
#pragma GCC unroll 8
        for (int i = 0; i < Fetcher::kTerms; ++i) {
          stream.template add<kMasks>(factors + i, face_row + i, mask, sums);
        }
      }
    }
#pragma GCC unroll 1
    for (; k < terms; ++k) {
      TileRow values;
      stream.load(tile_offset(k, 0) / kFaceSide, mask, values);
      add_outer_product(left + tile_offset(0, k), values, sums);
    }
  }

#pragma GCC unroll 4
  for (TileRow& each : sums) {
    Stream::Rows::unshuffle(each);
  }
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    product.clamp(sum).store(product.result + corner + tile_offset(r, c));
  });
}

template <template <int> class Stream, bool kMasks>
void multiply_streamed(const TileProduct<float>& product, const StreamedTiles& right) {
  static constexpr auto kKernels = []<int... kIndices>(std::integer_sequence<int, kIndices...>) {
    return std::array{multiply_rows<Stream<kIndices + 1>, kIndices + 1, kMasks>...};
  }(std::make_integer_sequence<int, kRowsInRegisters>());

  for_each_even_part(product.extent.rows, kRowsInRegisters,
                     [&](int row, int rows) { kKernels[rows - 1](product, right, row); });
}

}  // namespace

bool can_stream(Encoding encoding, std::uint32_t mask) {
  // A mask could make a NaN infinite, but none that the device's formats give.
  return encoding.format == DataFormat::Bf16 || encoding.has_blocks() ||
         (mask == ~0U && (encoding.stores<float>() || encoding.is_bf16()));
}

void multiply_thin(const TileProduct<float>& product, const StreamedTiles& right) {
  // No fidelity drops a bit of bfp4.
  const bool masks = right.mask != ~0U;
  if (right.encoding.format == DataFormat::Bfp8) {
    masks ? multiply_streamed<StreamOfBfp8, true>(product, right)
          : multiply_streamed<StreamOfBfp8, false>(product, right);
  } else if (right.encoding.format == DataFormat::Bfp4) {
    multiply_streamed<StreamOfBfp4, false>(product, right);
  } else if (right.encoding.is_bf16()) {
    masks ? multiply_streamed<StreamOfBf16, true>(product, right)
          : multiply_streamed<StreamOfBf16, false>(product, right);
  } else {
    multiply_streamed<StreamOfF32, false>(product, right);
  }
}

}  // namespace meshc
