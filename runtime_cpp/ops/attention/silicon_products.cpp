#include "ops/attention/silicon_products.h"

namespace meshc {
namespace {

/// Multiplies the queries by a matrix, of which `right(k, column)` gives a value. Row `k` of
/// `product.left` is term `depth.first + k`, and terms before that in their tile are zero.
template <class Right>
void multiply_panel(silicon::Multiplier multiplier, const PanelProduct& product, Interval depth,
                    Interval columns, float factor, Right right) {
  for (Int first = columns.first; first < columns.end; first += kTileSide) {
    const Extent extent{product.queries, narrow(std::min<Int>(kTileSide, columns.end - first))};
    alignas(64) float sums[kTileSize] = {};

    for_each_part(depth, kTileSide, [&](Interval terms) {
      alignas(64) float left_tile[kTileSize] = {};
      alignas(64) float right_tile[kTileSize] = {};
      for (Int term = terms.first; term < terms.end; ++term) {
        const int k = narrow(term % kTileSide);
        for (int query = 0; query < extent.rows; ++query) {
          left_tile[tile_offset(query, k)] = product.left[term - depth.first][query];
        }
        for (int column = 0; column < extent.columns; ++column) {
          right_tile[tile_offset(k, column)] = right(term, first + column);
        }
      }
      silicon::multiply(multiplier, left_tile, right_tile, narrow((terms.end - 1) % kTileSide + 1),
                        extent, sums);
    });

    for (int column = 0; column < extent.columns; ++column) {
      QueryRow& row = product.result[first - columns.first + column];
      for (int query = 0; query < extent.rows; ++query) {
        const float old = product.carry != nullptr ? product.carry[query] * row[query] : 0;
        row[query] = factor * sums[tile_offset(query, column)] + old;
      }
    }
  }
}

}  // namespace

void multiply_keys_as_silicon(silicon::Multiplier multiplier, const PanelProduct& product,
                              float scale) {
  multiply_panel(multiplier, product, {0, product.columns.size()}, product.keys, scale,
                 [&](Int k, Int key) { return product.value(key, product.columns.first + k); });
}

void multiply_values_as_silicon(silicon::Multiplier multiplier, const PanelProduct& product) {
  multiply_panel(multiplier, product, product.keys, product.columns, 1,
                 [&](Int key, Int column) { return product.value(key, column); });
}

}  // namespace meshc
