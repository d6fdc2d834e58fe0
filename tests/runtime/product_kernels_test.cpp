// The kernels for thin products and for bf16, against sums in double precision.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "fixtures.h"
#include "kernels/matmul/pairs.h"
#include "kernels/matmul/thin.h"
#include "kernels/unpacking.h"

namespace meshc::testing {
namespace {

using FloatTile = std::array<float, kTileSize>;

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

/// Small whole numbers in tiles whose padding is NaN.
struct Factors {
  Factors(std::mt19937& random, int most_rows)
      : extent{static_cast<int>(between(random, 1, most_rows)),
               static_cast<int>(between(random, 1, kTileSide))},
        depth(static_cast<int>(between(random, 1, 100))) {
    const auto filled = [&](Extent real) {
      FloatTile tile;
      std::ranges::copy(small_integers(kTileSize, random), tile.begin());
      fill_padding(tile.data(), real, kNotANumber);
      return tile;
    };
    for (int tile = 0; tile * kTileSide < depth; ++tile) {
      left.push_back(filled({extent.rows, terms_in(tile)}));
      right.push_back(filled({terms_in(tile), extent.columns}));
    }
    start = filled(extent);
  }

  int terms_in(int tile) const { return std::min(kTileSide, depth - tile * kTileSide); }

  void check(const FloatTile& result) const {
    for (int row = 0; row < extent.rows; ++row) {
      for (int column = 0; column < extent.columns; ++column) {
        double sum = start[tile_offset(row, column)];
        for (int k = 0; k < depth; ++k) {
          sum += double{left[k / kTileSide][tile_offset(row, k % kTileSide)]} *
                 right[k / kTileSide][tile_offset(k % kTileSide, column)];
        }
        const float found = result[tile_offset(row, column)];
        REQUIRE((std::isnan(sum) ? std::isnan(found) : found == sum));
      }
    }
  }

  Extent extent;
  int depth;
  std::vector<FloatTile> left;
  std::vector<FloatTile> right;
  FloatTile start;
};

std::vector<const float*> addresses_of(const std::vector<FloatTile>& tiles) {
  std::vector<const float*> addresses;
  for (const FloatTile& tile : tiles) {
    addresses.push_back(tile.data());
  }
  return addresses;
}

FloatTile product_by_pairs(const Factors& factors) {
  std::vector<FloatTile> left(factors.left.size());
  std::vector<FloatTile> right(factors.right.size());
  for (int tile = 0; tile < std::ssize(left); ++tile) {
    const int terms = factors.terms_in(tile);
    pair_left_tile(factors.left[tile].data(), {factors.extent.rows, terms}, left[tile].data());
    pair_right_tile(factors.right[tile].data(), {terms, factors.extent.columns},
                    right[tile].data());
  }

  FloatTile result{};
  Prefetcher idle;
  multiply_pairs({addresses_of(left).data(),
                  addresses_of(right).data(),
                  factors.depth,
                  factors.extent,
                  {factors.start.data()},
                  result.data()},
                 idle);
  return result;
}

TEST_CASE("a thin product widens every format, and keeps a NaN to its column") {
  std::mt19937 random(1);
  for (const DataFormat format :
       {DataFormat::Native, DataFormat::Bf16, DataFormat::Bfp8, DataFormat::Bfp4}) {
    for (int trial = 0; trial < 40; ++trial) {
      Factors factors(random, kThinRows);
      if (trial % 4 == 0) {
        factors.right[0][0] = kNotANumber;
      }

      const Encoding encoding{ElementType::F32, format};
      std::vector<FloatTile> stored(factors.right.size());
      std::vector<const std::byte*> tiles;
      for (std::size_t tile = 0; tile < stored.size(); ++tile) {
        auto* bytes = reinterpret_cast<std::byte*>(stored[tile].data());
        encode(encoding, Rounding::Host, factors.right[tile].data(), 0, kTileSize, bytes);
        tiles.push_back(bytes);
      }
      tiles.resize(tiles.size() + StreamedTiles::kAhead, tiles[0]);

      FloatTile result{};
      multiply_thin({addresses_of(factors.left).data(),
                     nullptr,
                     factors.depth,
                     factors.extent,
                     {factors.start.data()},
                     result.data()},
                    {tiles.data(), encoding, ~0U});
      factors.check(result);
    }
  }
}

TEST_CASE("a thin product has the bits of the usual one, at any scale and under a fidelity") {
  constexpr int kTiles = 8;
  std::mt19937 random(3);
  const auto drawn = [&](int exponent) {
    FloatTile tile;
    std::ranges::generate(
        tile, [&] { return std::ldexp(std::normal_distribution<float>()(random), exponent); });
    return tile;
  };

  for (const DataFormat format : {DataFormat::Bf16, DataFormat::Bfp8, DataFormat::Bfp4}) {
    for (int trial = 0; trial < 200; ++trial) {
      // A factor times a block's step would overflow or underflow at the ends of these ranges.
      const auto left_exponent = static_cast<int>(between(random, -135, 120));
      const auto right_exponent =
          static_cast<int>(std::clamp<Int>(between(random, -150, 110) - left_exponent, -124, 120));
      const Encoding encoding{ElementType::F32, format};
      const MathFidelity fidelity = trial % 2 == 0 ? MathFidelity::Exact : MathFidelity::LoFi;
      const BitRange kept = only_term(fidelity, {}, encoding)->right;

      std::vector<FloatTile> left, stored(kTiles), widened(kTiles);
      std::vector<const std::byte*> tiles;
      for (int tile = 0; tile < kTiles; ++tile) {
        left.push_back(drawn(left_exponent));
        auto* bytes = reinterpret_cast<std::byte*>(stored[tile].data());
        encode(encoding, Rounding::Host, drawn(right_exponent).data(), 0, kTileSize, bytes);
        unpack_tile(encoding, {}, {kept}, {}, bytes, widened[tile].data());
        tiles.push_back(bytes);
      }
      tiles.resize(kTiles + StreamedTiles::kAhead, tiles[0]);

      const std::vector left_tiles = addresses_of(left), right_tiles = addresses_of(widened);
      const FloatTile start = drawn(left_exponent + right_exponent);
      FloatTile expected{}, result{};
      TileProduct<float> product{left_tiles.data(),      right_tiles.data(),
                                 kTiles * kTileSide - 3, {1 + trial % kThinRows},
                                 {start.data()},         expected.data()};
      Prefetcher idle;
      multiply(product, idle);
      product.result = result.data();
      multiply_thin(product, {tiles.data(), encoding, kept.upto});
      REQUIRE(result == expected);
    }
  }
}

TEST_CASE("right tiles of bf16 are widened on use, with and without skipping zeros") {
  std::mt19937 random(4);
  for (int trial = 0; trial < 100; ++trial) {
    const Factors factors(random, kTileSide);
    std::vector<FloatTile> stored(factors.right.size());
    std::vector<LiveTerms> live;
    for (int tile = 0; tile < std::ssize(stored); ++tile) {
      encode({ElementType::F32, DataFormat::Bf16}, Rounding::Device, factors.right[tile].data(), 0,
             kTileSize, reinterpret_cast<std::byte*>(stored[tile].data()));
      live.push_back(find_live_terms(factors.left[tile].data(),
                                     {factors.extent.rows, factors.terms_in(tile)}));
    }

    FloatTile result{};
    Prefetcher idle;
    multiply_by_bf16({.left = addresses_of(factors.left).data(),
                      .right = addresses_of(stored).data(),
                      .depth = factors.depth,
                      .extent = factors.extent,
                      .start = {factors.start.data()},
                      .result = result.data(),
                      .live_terms = trial % 2 == 0 ? live.data() : nullptr},
                     idle);
    factors.check(result);
  }
}

TEST_CASE("pairs of bf16 multiply to the same sums, whatever the padding holds") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 100; ++trial) {
    const Factors factors(random, kTileSide);
    factors.check(product_by_pairs(factors));
  }
}

TEST_CASE("pairs of bf16 keep subnormal factors, products and starts") {
  const auto scale = [](auto& tiles, int exponent) {
    for (FloatTile& tile : tiles) {
      for (float& value : tile) {
        value = std::ldexp(value, exponent);
      }
    }
  };

  std::mt19937 random(3);
  for (const auto [left, right, start] :
       {std::array{-132, 100, -32}, {100, -132, -32}, {-70, -70, -140}, {-400, 0, -140}}) {
    Factors factors(random, kTileSide);
    std::span starts(&factors.start, 1);
    scale(factors.left, left);
    scale(factors.right, right);
    scale(starts, start);
    factors.check(product_by_pairs(factors));
  }
}

}  // namespace
}  // namespace meshc::testing
