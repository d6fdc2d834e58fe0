// Which estimates rest on measurements, and how far off they may be. docs/reference/time.md lists
// them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device/statistics.h"
#include "device/tensor.h"

namespace meshc {

/// Whether there is a first operand, and it holds anything but wide floats.
bool starts_with_narrow(const std::vector<Tensor>& operands);

/// Whether ops like this one were measured: those of most kinds, if their operand is narrow.
bool resembles_measurements(std::string_view op, bool is_narrow);

struct TimeRange {
  double low_ns = 0;
  double high_ns = 0;
};

/// Where the true time probably lies. Ops of a kind err alike, so their errors do not cancel.
TimeRange likely_range(const Timing& timing, const std::vector<OpStatistics>& ops);

}  // namespace meshc
