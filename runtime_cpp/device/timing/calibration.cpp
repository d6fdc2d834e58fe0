#include "device/timing/calibration.h"

#include "device/memory/storage.h"
#include "kernels/formula.h"

namespace meshc {
namespace {

constexpr Int kLargestMeasuredTileBytes = 2048;

std::string kind_of(std::string_view op) {
  return op_kind(std::string(op), has_formula(op));
}

}  // namespace

bool starts_with_narrow(const std::vector<Tensor>& operands) {
  return !operands.empty() && (!is_float(operands[0].element()) ||
                               operands[0].storage().tile_bytes() <= kLargestMeasuredTileBytes);
}

bool resembles_measurements(std::string_view op, bool is_narrow) {
  const std::string kind = kind_of(op);
  return kind == "movement" || kind == "collective" || (kind != "other" && is_narrow);
}

TimeRange likely_range(const Timing& timing, const std::vector<OpStatistics>& ops) {
  TimeRange range;
  for (const OpStatistics& op : ops) {
    const double factor = 1 + likely_error(timing.errors, kind_of(op.op));
    range.low_ns += op.counters.device_ns / factor;
    range.high_ns += op.counters.device_ns * factor;
  }
  return range;
}

}  // namespace meshc
