// The two products of an attention, on the intrinsics that its schedule names.
#pragma once

#include <optional>

#include "ops/attention/attention_parts.h"
#include "ops/matmul/matrix_unit.h"

namespace meshc {

/// One tile row of queries times some keys or values. Both `left` and `result` are transposed.
struct PanelProduct {
  const QueryRow* left;
  int queries;
  const Panel& panel;
  Interval keys;
  Interval columns;

  /// The old result is multiplied by this, query by query. If it is null, that is not read.
  const float* carry;
  QueryRow* result;

  float value(Int key, Int column) const {
    return panel.tile(0, key, column)[tile_offset(key % kTileSide, column % kTileSide)];
  }
};

/// The matrix units of attention's two products. They count each product, and at lane level or
/// under silicon arithmetic also compute it and return true.
class AttentionUnits {
 public:
  /// The op's units. Absent if it multiplies whole tiles by IEEE rules.
  static std::optional<AttentionUnits> of(const OpRun& run);

  bool multiply_keys(Core& core, const PanelProduct& product, float scale) const;
  bool multiply_values(Core& core, const PanelProduct& product) const;

  /// Whether `multiply_values` needs the weights of all keys, negligible ones too.
  bool reads_all_weights() const { return second_.runs_lanes() || second_.silicon(); }

  /// Rounds up to a tile of softmax weights to the type that the second intrinsic takes.
  void round_weights(QueryRow* weights, int keys) const;

 private:
  explicit AttentionUnits(const OpRun& run);

  bool count_as_silicon(Core& core, const PanelProduct& product) const;

  Encoding weights_;
  MatrixUnit first_;
  MatrixUnit second_;
};

}  // namespace meshc
