// What a part of the keys gives for one strip of a job, and how such parts become the result.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/tile_writer.h"
#include "kernels/attention/few_queries.h"
#include "ops/cache/attention_split.h"

namespace meshc {

/// For each token, the weighted sums of a bundle's heads, and then each head's peak and total.
struct PartialResult {
  static Int row_floats(const AttentionSplit& split) {
    return split.bundle_heads * (split.shape.size + 2);
  }

  static Int floats(const AttentionSplit& split) { return split.strip_tokens * row_floats(split); }

  float* sums(Int token) const { return values + token * row_floats(*split); }

  /// `head` counts within the bundle.
  float* peak_and_total(Int token, Int head) const {
    return sums(token) + split->bundle_heads * split->shape.size + 2 * head;
  }

  const AttentionSplit* split;
  float* values;
};

/// The L1 in which cores leave their partial results for the others of their job. On a core, that
/// is the room of the queries, which are no longer needed.
class KeptResults {
 public:
  KeptResults(const AttentionSplit& split, Int chips, bool has_data);

  /// What a core's own part has given.
  PartialResult own(const Core& core) const { return of(core.chip(), core.index()); }

  /// Transfers `floats` of what another core's has.
  PartialResult fetch(Core& core, int from, Int floats) const;

  /// The parts that this core's job has turned out to have.
  Int& parts(const Core& core) { return parts_[core.chip() * split_.cores + core.index()]; }

 private:
  PartialResult of(int chip, int core) const;

  const AttentionSplit& split_;
  std::unique_ptr<float[]> values_;
  std::vector<Int> parts_;
};

/// Merges partial results, normalises them and writes them.
class ResultWriter {
 public:
  ResultWriter(Core& core, const AttentionSplit& split)
      : core_(core), split_(split), tiles_(core) {}

  /// The columns of the result that a job fills.
  Interval columns_of(const Job& job) const {
    return {job.heads.first * split_.shape.size, job.heads.end * split_.shape.size};
  }

  /// Writes a strip's part of one tile column. Without any partial result, that is zeros.
  void write(const Job& job, Int strip, Interval columns, std::span<const PartialResult> parts);

 private:
  void merge(const Job& job, Int token, Interval columns, std::span<const PartialResult> parts,
             float* merged) const;

  Core& core_;
  const AttentionSplit& split_;
  TileWriter<float> tiles_;
};

/// The second phase: the cores of a job share out its tile columns, and each merges its own.
void merge_on_core(Core& core, const AttentionSplit& split, KeptResults& kept);

}  // namespace meshc
