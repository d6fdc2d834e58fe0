#include "device/timing/calibration.h"

#include "device/memory/storage.h"
#include "kernels/formula.h"

namespace meshc {
namespace {

constexpr Int kLargestMeasuredTileBytes = 2048;

std::string kind_of(std::string_view op) {
  return op_kind(std::string(op), has_formula(op));
}

bool is_wide(const Tensor& tensor) {
  return is_float(tensor.element()) && tensor.storage().tile_bytes() > kLargestMeasuredTileBytes;
}

}  // namespace

bool resembles_measurements(std::string_view op, const std::vector<Tensor>& operands) {
  const std::string kind = kind_of(op);
  const bool only_moves = kind == "movement" || kind == "collective";
  return only_moves || (kind != "other" && !operands.empty() && !is_wide(operands[0]));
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
