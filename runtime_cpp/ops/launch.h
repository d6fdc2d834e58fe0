// What the compiler decided about one call of an op.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "device/tensor.h"
#include "meshc/attributes.h"

namespace meshc {

class Device;

/// An op's node, placements and schedule. Without placements, results are interleaved in DRAM.
/// Without a schedule, rows of tiles are dealt to the cores and the buffers are the smallest that
/// work.
struct Launch {
  Launch(const char* node = "");
  Launch(std::string_view node);
  Launch(std::string_view node, const Placement& result);
  Launch(std::string_view node, const Placement& result, const Schedule& schedule);
  Launch(std::string_view node, std::vector<Placement> results, std::optional<Schedule> schedule);

  // Inline, these would be compiled again with each model.
  Launch(const Launch&);
  Launch(Launch&&) noexcept;
  Launch& operator=(const Launch&);
  Launch& operator=(Launch&&) noexcept;
  ~Launch();

  /// The model node that the op came from. Errors and statistics lead with it.
  std::string_view node;
  std::vector<Placement> results;
  std::optional<Schedule> schedule;
};

}  // namespace meshc
