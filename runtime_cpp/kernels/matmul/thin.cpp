#include "kernels/matmul/thin.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/widening.h"

namespace meshc {
namespace {

constexpr int kTileVectors = kTileSide / kFloatLanes;

/// Half of the registers hold sums, since widening needs the rest.
constexpr int kRowsInRegisters = std::min(kThinRows, kVectorRegisters / 2 / kTileVectors);

/// Memory gives a fifth more when the host fetches from this many tiles at once, rather than one.
constexpr int kStreams = 4;
constexpr int kTermsPerFetch = 4;

// A stream holds one tile at a time. `open` says whether `load` may ignore the code for NaN. `load`
// gives a vector of one row, which is named by its number among the rows of all four faces.
struct StreamOfF32 {
  static constexpr int kTileBytes = 4 * kTileSize;

  bool open(const std::byte* tile) {
    values = reinterpret_cast<const float*>(tile);
    return true;
  }

  template <bool kHasNan>
  Floats load(std::size_t face_row, int column, std::int32_t) const {
    return Floats::load(values + face_row * kFaceSide + tile_offset(0, column));
  }

  const float* values;
};

struct StreamOfBf16 {
  static constexpr int kTileBytes = 2 * kTileSize;

  bool open(const std::byte* tile) {
    bytes = tile;
    return true;
  }

  template <bool kHasNan>
  Floats load(std::size_t face_row, int column, std::int32_t mask) const {
    const std::byte* row = bytes + 2 * kFaceSide * face_row;
    return floats_from(bits_of(widen_bf16(row + 2 * tile_offset(0, column))) & mask);
  }

  const std::byte* bytes;
};

template <int kBits>
struct StreamOfBlocks {
  static constexpr int kExponents = kTileSize / kFaceSide;
  static constexpr int kTileBytes = kExponents + kTileSize * kBits / 8;

  bool open(const std::byte* tile) {
    exponents = reinterpret_cast<const std::uint8_t*>(tile);
    return !sign_magnitudes<kBits, kCodeLanes>(exponents + kExponents, kTileSize, magnitudes);
  }

  template <bool kHasNan>
  Floats load(std::size_t face_row, int column, std::int32_t mask) const {
    const int across = tile_offset(0, column);
    const Floats values = widen_block<kHasNan>(magnitudes + face_row * kFaceSide + across,
                                               (exponents + face_row)[across / kFaceSide]);
    return kBits == 4 ? values : floats_from(bits_of(values) & mask);
  }

  const std::uint8_t* exponents;
  alignas(kCacheLineBytes) std::int8_t magnitudes[kTileSize];
};

/// Fetches for the terms from `k` on of the first of `tiles`. Each later tile comes in quarters,
/// during the tiles before it.
template <int kTileBytes>
[[gnu::always_inline]] inline void fetch_ahead(const std::byte* const* tiles, int k) {
  constexpr int kNearest = std::min(4 * kTileSize / kTileBytes, StreamedTiles::kAhead - 3);
  constexpr int kQuarter = kTileBytes / kStreams;
  constexpr int kBytes = kQuarter / (kTileSide / kTermsPerFetch);

#pragma GCC unroll 4
  for (int stream = 0; stream < kStreams; ++stream) {
    const std::byte* start = tiles[kNearest + stream] + (kStreams - 1 - stream) * kQuarter;
    for (int line = 0; line < kBytes; line += kCacheLineBytes) {
      __builtin_prefetch(start + k / kTermsPerFetch * kBytes + line, 0, 0);
    }
  }
}

template <class Stream, int kRows>
void multiply_rows(const TileProduct<float>& product, const StreamedTiles& right, int row) {
  const int corner = tile_offset(row, 0);
  const auto mask = std::bit_cast<std::int32_t>(right.mask);
  Floats sums[kRows][kTileVectors];
  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    sum = product.start.load(corner + tile_offset(r, c));
    __builtin_prefetch(product.result + corner + tile_offset(r, c), 1);
  });

  Stream stream;
  const auto add_term = [&]<bool kHasNan>(const float* factors,
                                          std::size_t face_row) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int vector = 0; vector < kTileVectors; ++vector) {
      const Floats values = stream.template load<kHasNan>(face_row, vector * kFloatLanes, mask);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        sums[r][vector] = Floats(factors[tile_offset(r, 0)]) * values + sums[r][vector];
      }
    }
  };

  const int tiles = (product.depth + kTileSide - 1) / kTileSide;
  for (int tile = 0; tile < tiles; ++tile) {
    const float* left = product.left[tile] + corner;
    const float* next = product.left[std::min(tile + 1, tiles - 1)] + corner;
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(next + tile_offset(r, 0));
      __builtin_prefetch(next + tile_offset(r, kFaceSide));
    }

    const int terms = std::min(kTileSide, product.depth - tile * kTileSide);
    int k = 0;
    if (stream.open(right.tiles[tile])) {
#pragma GCC unroll 1
      for (; k + kTermsPerFetch <= terms; k += kTermsPerFetch) {
        fetch_ahead<Stream::kTileBytes>(right.tiles + tile, k);
        const float* factors = left + tile_offset(0, k);
        const std::size_t face_row = tile_offset(k, 0) / kFaceSide;
#pragma GCC unroll 4
        for (int i = 0; i < kTermsPerFetch; ++i) {
          add_term.template operator()<false>(factors + i, face_row + i);
        }
      }
    }
#pragma GCC unroll 1
    for (; k < terms; ++k) {
      add_term.template operator()<true>(left + tile_offset(0, k), tile_offset(k, 0) / kFaceSide);
    }
  }

  for_each_sum(sums, [&](Floats& sum, int r, int c) {
    product.clamp(sum).store(product.result + corner + tile_offset(r, c));
  });
}

template <class Stream, int... kIndices>
void multiply_streamed(const TileProduct<float>& product, const StreamedTiles& right,
                       std::integer_sequence<int, kIndices...>) {
  static constexpr std::array kKernels{multiply_rows<Stream, kIndices + 1>...};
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
  constexpr auto kRows = std::make_integer_sequence<int, kRowsInRegisters>();
  if (right.encoding.format == DataFormat::Bfp8) {
    multiply_streamed<StreamOfBlocks<8>>(product, right, kRows);
  } else if (right.encoding.format == DataFormat::Bfp4) {
    multiply_streamed<StreamOfBlocks<4>>(product, right, kRows);
  } else if (right.encoding.is_bf16()) {
    multiply_streamed<StreamOfBf16>(product, right, kRows);
  } else {
    multiply_streamed<StreamOfF32>(product, right, kRows);
  }
}

}  // namespace meshc
