// Estimates how long an op would take on the hardware, from what the emulator counted. The formulas
// are those of ops.yaml. docs/reference/time.md explains them and gives their errors.
#pragma once

#include "device/statistics.h"
#include "meshc/attributes.h"

namespace meshc {

/// Needs the op's load, its exchange and its busiest Ethernet bytes.
Estimate estimate_time(const Chip& chip, const Mesh& mesh, const OpStatistics& op);

}  // namespace meshc
