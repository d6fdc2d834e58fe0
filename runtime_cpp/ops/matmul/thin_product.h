// One core's part of a matmul of a few rows, in a normal run.
//
// The core makes the transfers of the schedule's steps and counts their products, as a
// `Contraction` would. But what arrives are views, so the host takes the whole depth at once.
#pragma once

#include "base/thread_pool.h"
#include "ops/matmul/contraction.h"

namespace meshc {

/// Whether a matmul whose method is the thin one can run this way.
bool can_view_whole_depth(const OpRun& run);

/// Has waiting threads fetch what follows a weight. Weights lie in the order of their use, and the
/// small ops between two thin products would leave the host's memory idle.
void expect_weights_after(const Core& core, ThreadPool& pool);

void multiply_thin_block(Core& core, const ContractionPlan<float>& plan,
                         const BatchMap& left_batches);

}  // namespace meshc
