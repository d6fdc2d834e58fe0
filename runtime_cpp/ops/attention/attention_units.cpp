#include "ops/attention/attention_units.h"

#include <algorithm>

#include "kernels/mma/lanes.h"
#include "ops/attention/silicon_products.h"

namespace meshc {
namespace {

/// Weights are at most 1. Scaling them up on their way into f8, and their sums down again, keeps
/// the small ones from vanishing.
constexpr float kWeightScaleInF8 = 128;

Encoding weights_for(const Mma& mma) {
  const MmaElement element = abc_element_types(mma)[0];
  return {ElementType::F32, element == MmaElement::F16          ? DataFormat::F16
                            : element == MmaElement::Bf16       ? DataFormat::Bf16
                            : element == MmaElement::F8e4m3fnuz ? DataFormat::F8
                                                                : DataFormat::Native};
}

int count_of(Interval interval) {
  return static_cast<int>(interval.size());
}

/// Up to a tile's side of an interval, from its `done`th place on.
Interval tile_within(Interval whole, Int done) {
  return whole & Interval{whole.first + done, whole.first + done + kTileSide};
}

}  // namespace

std::optional<AttentionUnits> AttentionUnits::of(const OpRun& run) {
  const std::size_t count = run.schedule().intrinsics.size();
  if (count != 0 && count != 2) {
    fail("attention has two products, but its schedule names ", count, " intrinsics");
  }
  return count == 0 && !run.schedule().silicon ? std::nullopt : std::optional(AttentionUnits(run));
}

AttentionUnits::AttentionUnits(const OpRun& run)
    : weights_(run.schedule().silicon ? Encoding() : weights_for(run.schedule().intrinsics[1])),
      first_(run, 0, run.operands()[kQuery].storage().encoding(), run.operands()[kKey].storage()),
      second_(run, 1, weights_, run.operands()[kValue].storage()) {}

/// Counts a product of whole tiles. Returns whether there is data to compute it from.
bool AttentionUnits::count_as_silicon(Core& core, const PanelProduct& product) const {
  core.count_products(product.keys.tiles().size() * tiles_for(product.columns.size()),
                      first_.silicon()->phases);
  return core.has_data();
}

bool AttentionUnits::multiply_keys(Core& core, const PanelProduct& product, float scale) const {
  if (first_.silicon()) {
    if (count_as_silicon(core, product)) {
      multiply_keys_as_silicon(*first_.silicon(), product, scale);
    }
    return true;
  }

  const int queries = product.queries;
  const int depth = count_of(product.columns);

  for (Int done = 0; done < product.keys.size(); done += kTileSide) {
    const Interval keys = tile_within(product.keys, done);
    if (!first_.runs_lanes()) {
      first_.count(core, {queries, count_of(keys)}, depth);
      continue;
    }

    LaneMatrices matrices({queries, count_of(keys)}, depth);
    for_each_place(queries, depth,
                   [&](int query, int k) { matrices.left(query, k) = product.left[k][query]; });
    for_each_place(depth, count_of(keys), [&](int k, int key) {
      matrices.right(k, key) = product.value(keys.first + key, product.columns.first + k);
    });

    first_.multiply(core, matrices);
    for_each_place(queries, count_of(keys), [&](int query, int key) {
      float& score = product.result[done + key][query];
      const float old = product.carry != nullptr ? product.carry[query] * score : 0;
      score = scale * static_cast<float>(matrices.sum(query, key)) + old;
    });
  }
  return first_.runs_lanes();
}

bool AttentionUnits::multiply_values(Core& core, const PanelProduct& product) const {
  if (second_.silicon()) {
    if (count_as_silicon(core, product)) {
      multiply_values_as_silicon(*second_.silicon(), product);
    }
    return true;
  }

  const int queries = product.queries;
  const int depth = count_of(product.keys);
  second_.count_hand_over(core, queries * depth);

  for (Int done = 0; done < product.columns.size(); done += kTileSide) {
    const Interval columns = tile_within(product.columns, done);
    if (!second_.runs_lanes()) {
      second_.count(core, {queries, count_of(columns)}, depth);
      continue;
    }

    QueryRow* const sums = product.result + done;
    LaneMatrices matrices({queries, count_of(columns)}, depth);
    for_each_place(queries, depth,
                   [&](int query, int k) { matrices.left(query, k) = product.left[k][query]; });
    for_each_place(depth, count_of(columns), [&](int k, int column) {
      matrices.right(k, column) = product.value(product.keys.first + k, columns.first + column);
    });
    for_each_place(queries, product.carry != nullptr ? count_of(columns) : 0,
                   [&](int query, int column) {
                     matrices.sum(query, column) = product.carry[query] * sums[column][query];
                   });

    second_.multiply(core, matrices);
    for_each_place(queries, count_of(columns), [&](int query, int column) {
      sums[column][query] = static_cast<float>(matrices.sum(query, column));
    });
  }
  return second_.runs_lanes();
}

void AttentionUnits::round_weights(QueryRow* weights, int keys) const {
  if (weights_.stores<float>()) {
    return;
  }

  const float scale = weights_.format == DataFormat::F8 ? kWeightScaleInF8 : 1;
  const int count = keys * kTileSide;
  float* const values = reinterpret_cast<float*>(weights);
  alignas(float) std::byte stored[kTileSize * sizeof(std::uint16_t)];

  std::for_each(values, values + count, [scale](float& value) { value *= scale; });
  encode(weights_, Rounding::Device, values, 0, count, stored);
  decode(weights_, stored, 0, count, values);
  std::for_each(values, values + count, [inverse = 1 / scale](float& value) { value *= inverse; });
}

}  // namespace meshc
