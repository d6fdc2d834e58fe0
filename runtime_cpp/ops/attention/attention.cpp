// Flash attention.
#include <algorithm>
#include <utility>

#include "meshc/execute.h"
#include "ops/attention/attention_core.h"
#include "ops/streaming_writer.h"

namespace meshc {
namespace {

bool only_adds_mask(const Chain& chain) {
  return chain.inputs == 2 && chain.steps.size() == 1 && chain.steps[0].function == "add" &&
         std::ranges::is_permutation(chain.steps[0].arguments, Ints{0, 1});
}

}  // namespace

void execute::attention(OpRun& run, const Tensor& query, const Tensor& key, const Tensor&,
                        const std::vector<Tensor>&, const std::vector<Tensor>&,
                        const std::vector<Tensor>&, const std::vector<Tensor>& head_masks, Int,
                        double scale, const Chain& adjust, NanGuard guard,
                        const std::optional<Heads>& heads, const std::optional<Band>& band,
                        MathFidelity fidelity, const Tensor& result) {
  const Schedule& schedule = run.schedule();
  const Int most_tiles = run.device().chip().l1_bytes / kTileSize;
  if (std::max({schedule.step_rows, schedule.step_columns, schedule.step_depth}) > most_tiles) {
    fail("the schedule's steps have more tiles than L1 can hold; use smaller steps");
  }

  const std::size_t first_head_mask = run.operands().size() - head_masks.size();
  std::vector<BatchMap> batches;
  for (const Tensor& operand : run.operands()) {
    Shape shape = operand.shape();
    if (batches.size() >= first_head_mask) {
      shape.erase(shape.end() - 3);
    }
    batches.emplace_back(shape, result.shape());
  }

  const HeadColumns whole_rows{.first = 0, .stride = 0};
  const Heads one_head{1, 1, query.shape().back(), whole_rows, whole_rows, whole_rows};
  const AttentionPlan plan{schedule,
                           result.storage().geometry(),
                           key.storage().geometry().rows,
                           heads.value_or(one_head),
                           static_cast<float>(scale),
                           ChainProgram<float>(adjust, run.device().chip().timing.functions),
                           only_adds_mask(adjust),
                           guard,
                           band,
                           fidelity,
                           std::move(batches),
                           first_head_mask,
                           pays_to_stream(run)};
  const std::optional<AttentionUnits> units = AttentionUnits::of(run);
  run.on_cores([&](Core& core) { attend_on_core(core, plan, units); }, HostOrder::DownColumns);
}

}  // namespace meshc
