#include "ops/cache/partial_results.h"

#include <algorithm>
#include <cmath>

#include "device/transfers/row_access.h"

namespace meshc {

KeptResults::KeptResults(const AttentionSplit& split, Int chips, bool has_data)
    : split_(split), parts_(chips * split.cores) {
  if (has_data && split.parts > 1) {
    values_ = std::make_unique_for_overwrite<float[]>(parts_.size() * PartialResult::floats(split));
  }
}

PartialResult KeptResults::of(int chip, int core) const {
  const Int offset = (chip * split_.cores + core) * PartialResult::floats(split_);
  return {&split_, values_ ? values_.get() + offset : nullptr};
}

PartialResult KeptResults::fetch(Core& core, int from, Int floats) const {
  if (from != core.index()) {
    core.count_read_of_scratch(from, floats * static_cast<Int>(sizeof(float)));
  }
  return of(core.chip(), from);
}

void ResultWriter::merge(const Job& job, Int token, Interval columns,
                         std::span<const PartialResult> parts, float* merged) const {
  const Int left = columns_of(job).first;
  std::fill_n(merged, columns.size(), 0.0F);
  if (parts.empty()) {
    return;
  }

  for_each_part(columns, split_.shape.size, [&](Interval some) {
    const Int head = some.first / split_.shape.size - job.heads.first;
    float peak = RunningSoftmax().peak;
    for (const PartialResult& part : parts) {
      peak = std::max(peak, part.peak_and_total(token, head)[0]);
    }

    float* const sums = merged + (some.first - columns.first);
    float total = 0;
    for (const PartialResult& part : parts) {
      const float* softmax = part.peak_and_total(token, head);
      const float* own = part.sums(token) + (some.first - left);
      const float weight = softmax[0] == peak ? 1 : std::exp(softmax[0] - peak);
      total += weight * softmax[1];
      for (Int i = 0; i < some.size(); ++i) {
        sums[i] += weight * own[i];
      }
    }
    std::transform(sums, sums + some.size(), sums, [total](float sum) { return sum / total; });
  });
}

void ResultWriter::write(const Job& job, Int strip, Interval columns,
                         std::span<const PartialResult> parts) {
  const Interval tokens = split_.tokens_of(strip);
  const Int first_row = job.sequence * split_.shape.tokens + tokens.first;
  float merged[kTileSide];

  if (split_.moves_tiles) {
    const auto open = tiles_.open({first_row / kTileSide, columns.first / kTileSide});
    for (int token = 0; token < tokens.size() && core_.has_data(); ++token) {
      merge(job, token, columns, parts, merged);
      for_each_piece(token, 0, open.extent.columns, [&](int offset, int done, int count) {
        std::copy_n(merged + done, count, open.values + offset);
      });
    }
    tiles_.close(open);
    return;
  }

  RowAccess<float> rows(core_, core_.result(0));
  for (Int token = 0; token < tokens.size(); ++token) {
    if (core_.has_data()) {
      merge(job, token, columns, parts, merged);
    }
    for_each_part(columns, kFaceSide, [&](Interval face) {
      rows.write(first_row + token, face.first, static_cast<int>(face.size()),
                 merged + (face.first - columns.first));
    });
  }
}

void merge_on_core(Core& core, const AttentionSplit& split, KeptResults& kept) {
  const Int count = kept.parts(core);
  if (count < 2) {
    return;
  }

  const Int index = core.index() % split.jobs;
  const Job job = split.job(index);
  const Int tokens = split.tokens_of(job.first_strip).size();
  const std::span parts(core.registers().take<PartialResult>(count), count);
  ResultWriter writer(core, split);

  Int turn = 0;
  for_each_part(writer.columns_of(job), kTileSide, [&](Interval columns) {
    if (turn++ % split.parts != core.index() / split.jobs) {
      return;
    }
    const Int heads = (columns.end - 1) / split.shape.size - columns.first / split.shape.size + 1;
    for (Int part = 0; part < count; ++part) {
      parts[part] = kept.fetch(core, static_cast<int>(part * split.jobs + index),
                               tokens * (columns.size() + 2 * heads));
    }

    // The parts' rows are stacked in tiles, and weighed as scores are.
    core.count_vector_passes(tiles_for(count * tokens) * attention_softmax_passes() + 1);
    writer.write(job, job.first_strip, columns, parts);
  });
}

}  // namespace meshc
