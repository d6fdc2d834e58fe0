#include "program/statistics_json.h"

#include <map>
#include <string_view>

#include "base/tile.h"
#include "device/timing/calibration.h"
#include "device/timing/time_model.h"
#include "kernels/mma/lanes_feed.h"
#include "program/json.h"

namespace meshc {
namespace {

using json::list;
using json::member;
using json::number;
using json::object;
using json::Parts;

constexpr int kVersion = 1;

std::string text_member(std::string_view key, std::string_view value) {
  return member(key, json::quoted(value));
}

std::string flag_member(std::string_view key, bool value) {
  return member(key, value ? "true" : "false");
}

template <class Items, class Write>
Parts each(const Items& items, Write write) {
  Parts parts;
  for (const auto& item : items) {
    parts.push_back(write(item));
  }
  return parts;
}

/// A list in the outermost object, with an item on each line.
std::string tall_list(const Parts& items) {
  return items.empty() ? "[]" : text("[\n    ", json::join(items, ",\n    "), "\n  ]");
}

std::string pair(Int first, Int second) {
  return to_string(Ints{first, second});
}

std::string chip_position(const ChipPosition& chip) {
  return pair(chip.row, chip.column);
}

std::string noc_node(const NocNode& node) {
  return pair(node.x, node.y);
}

std::string ethernet_link(const EthernetStatistics& link) {
  return object({member("from", chip_position(link.from)), member("to", chip_position(link.to)),
                 member("bytes", link.bytes)});
}

std::string noc_link(const LinkStatistics& link) {
  return object({member("chip", link.chip), member("noc", link.noc), member("x", link.x),
                 member("y", link.y), text_member("axis", link.along_x ? "x" : "y"),
                 member("bytes", link.bytes)});
}

std::string residence(const Residence& tensor) {
  return object({member("address", tensor.address), member("bytes", tensor.bytes),
                 member("first_op", tensor.first_op), member("last_op", tensor.last_op)});
}

std::string specialised_input(const SpecialisedInput& input) {
  return member(input.name,
                object({text_member("value", input.value), text_member("node", input.node)}));
}

std::string format_note(const FormatNote& note) {
  return text_member(note.node, note.reason);
}

std::string assumption(const Assumption& assumed) {
  return object({text_member("name", assumed.node), member("trips", assumed.trips)});
}

std::string_view mode_name(Mode mode) {
  return mode == Mode::Checked ? "checked" : mode == Mode::DryRun ? "dry_run" : "normal";
}

/// In the words of --layout.
std::string spelling_of(const TileLayout& layout) {
  Parts words = {std::string(to_string(layout.space))};
  if (layout.space == MemorySpace::Host) {
    return words[0];
  }

  words.emplace_back(to_string(layout.memory));
  if (layout.shard) {
    words.push_back(text(layout.shard->grid.rows, "x", layout.shard->grid.columns));
    if (layout.shard->orientation == ShardOrientation::ColMajor) {
      words.emplace_back(to_string(layout.shard->orientation));
    }
  }
  if (layout.page != PageLayout::Tile) {
    words.emplace_back(to_string(layout.page));
  }
  if (layout.collapse != Collapse::PerMatrix) {
    words.emplace_back(to_string(layout.collapse));
  }
  if (layout.format != DataFormat::Native) {
    words.emplace_back(to_string(layout.format));
  }
  return json::join(words, ":");
}

void add_counters(Parts& members, const Counters& counters) {
  const auto add = [&members](std::string_view key, Int count) {
    members.push_back(member(key, count));
  };

  add("chips_used", counters.chips_used);
  add("cores_used", counters.cores_used);
  add("l1_peak_bytes", counters.l1_peak_bytes);
  add("dram_bytes", counters.dram_bytes);
  add("dram_weight_bytes", counters.dram_weight_bytes);
  add("noc_bytes", counters.noc_bytes);
  add("busiest_link_bytes", counters.busiest_link_bytes);
  add("pcie_bytes", counters.pcie_bytes);
  add("ethernet_bytes", counters.ethernet_bytes);
  add("busiest_ethernet_bytes", counters.busiest_ethernet_bytes);
  add("flops", counters.flops);
  add("local_reads", counters.local_reads);
  add("relayout_bytes", counters.relayout_bytes);

  members.push_back(member("device_ns", number(counters.device_ns)));
  if (counters.assumes_even_indices) {
    members.push_back(flag_member("assumes_even_indices", true));
  }
  if (counters.assumes_even_routing) {
    members.push_back(flag_member("assumes_even_routing", true));
  }
}

void add_exchange(Parts& members, const Exchange& exchange) {
  if (exchange.topology) {
    members.push_back(text_member("topology", to_string(*exchange.topology)));
  }
  if (!exchange.steps.empty()) {
    members.push_back(member("ethernet_links", exchange.links));
    members.push_back(member("ethernet_steps", to_string(exchange.steps)));
    members.push_back(member("ethernet", list(each(exchange.traffic, ethernet_link))));
  }
}

void add_intrinsics(Parts& members, const OpStatistics& op) {
  if (!op.intrinsics.empty()) {
    const auto name = [](const Mma& mma) { return json::quoted(name_of(mma)); };
    members.push_back(member("intrinsics", list(each(op.intrinsics, name))));
    members.push_back(flag_member("swaps_operands", op.swaps_operands));
  }
}

void add_estimate(Parts& members, const OpStatistics& op) {
  Parts parts;
  for (int resource = 0; resource < kResources; ++resource) {
    parts.push_back(member(kResourceNames[resource], json::rounded(op.estimate.parts[resource])));
  }
  const Parts load = each(
      Load::kFields, [&](const auto& field) { return member(field.first, op.load.*field.second); });

  members.push_back(text_member("bound", op.bound()));
  members.push_back(flag_member("calibrated", op.is_calibrated));
  members.push_back(member("parts_ns", object(parts)));
  members.push_back(member("load", object(load)));
}

std::string op_entry(const OpStatistics& op) {
  const TensorType& result = op.first_result;
  Parts members = {text_member("name", op.name), text_member("op", op.op),
                   member("shape", to_string(result.shape)),
                   text_member("element", to_string(result.element)),
                   text_member("layout", spelling_of(std::get<TileLayout>(*result.layout)))};

  if (op.is_on_host || !op.design.empty()) {
    members.push_back(text_member("runs_on", op.is_on_host ? "host" : "array"));
  }
  if (!op.design.empty()) {
    members.push_back(text_member("design", op.design));
  }

  if (op.calls != 1) {
    members.push_back(member("calls", op.calls));
  }
  add_counters(members, op.counters);
  members.push_back(member("host_us", number(op.host_us)));
  add_exchange(members, op.exchange);
  add_intrinsics(members, op);
  add_estimate(members, op);
  return object(members);
}

/// The chip's best rate on each type that its intrinsics take.
Parts intrinsic_peaks(const Chip& chip) {
  std::map<std::string, double> peaks;
  for (const Mma& mma : chip.intrinsics) {
    double& peak = peaks[to_string(abc_element_types(mma)[0])];
    const double per_cycle = 2.0 * prod(mnk_shape(mma)) / block_cycles(mma);
    peak = std::max(peak, per_cycle * chip.clock_ghz * bank_count(MemorySpace::L1, chip));
  }
  return each(peaks, [](const auto& peak) { return member(peak.first, number(peak.second)); });
}

/// What a reader needs to put the figures in their places and against their limits.
std::string hardware(const Chip& chip, const Mesh& mesh) {
  const double cores = bank_count(MemorySpace::L1, chip);
  const double product_flops = 2.0 * kTileSide * kTileSize;
  return object({
      flag_member("calibrated", chip.timing.calibrated),
      member("mesh", pair(mesh.shape.rows, mesh.shape.columns)),
      member("noc", pair(chip.noc.rows, chip.noc.columns)),
      member("core_xs", to_string(chip.core_xs)),
      member("core_ys", to_string(chip.core_ys)),
      member("dram_banks", list(each(chip.dram_banks, noc_node))),
      member("pcie", noc_node(chip.pcie)),
      member("l1_usable_bytes", chip.l1_bytes - chip.l1_reserved_bytes),
      member("dram_bank_bytes", chip.dram_bank_bytes),
      member("dram_gb_per_s", number(chip.dram_banks.size() * chip.dram_bank_gb_per_s)),
      member("lofi_gflops",
             number(cores * product_flops * chip.clock_ghz / chip.timing.phase_cycles)),
      member("intrinsic_gflops", object(intrinsic_peaks(chip))),
  });
}

/// For each chip, how long each of its cores computes.
Parts core_times(const Chip& chip, const Statistics& statistics) {
  Parts chips;
  for (std::size_t index = 0; index < statistics.chips.size(); ++index) {
    std::vector<double> cores(bank_count(MemorySpace::L1, chip));
    for (std::size_t op = 0; op < statistics.ops.size(); ++op) {
      for (const CoreWork& work : statistics.record_of(index, op).cores_in(op)) {
        cores[work.core] += compute_ns(chip, load_of(work));
      }
    }
    chips.push_back(list(each(cores, json::rounded)));
  }
  return chips;
}

double uncalibrated_ns(const Statistics& statistics) {
  double ns = 0;
  for (const OpStatistics& op : statistics.ops) {
    ns += op.is_calibrated ? 0 : op.counters.device_ns;
  }
  return ns;
}

}  // namespace

std::string statistics_json(Session& session, const std::vector<double>& host_ms) {
  const Program& program = session.program();
  const Statistics statistics = session.statistics();

  Parts members = {
      member("version", kVersion),
      text_member("model", program.name),
      text_member("function", session.function().name),
      text_member("target", program.target),
      text_member("mode", mode_name(session.mode())),
      flag_member("lanes", session.runs_lanes()),
      member("host_ms", list(each(host_ms, number))),
  };
  add_counters(members, statistics.total);
  if (const std::optional<Int> position = session.position_taken()) {
    members.push_back(member("assumed_position", *position));
  }

  const Timing& timing = program.counted_chip().timing;
  if (timing.errors != LikelyErrors()) {
    const auto [low, high] = likely_range(timing, statistics.ops);
    members.push_back(member("device_ns_range", list({number(low), number(high)})));
  }

  const Parts details = {
      member("call_ns", number(timing.call_ns)),
      member("uncalibrated_ns", number(uncalibrated_ns(statistics))),
      member("estimated", R"(["device_ns", "device_ns_range", "call_ns", "uncalibrated_ns", )"
                          R"("parts_ns", "core_compute_ns"])"),
      member("planned_l1_peak_bytes", program.plan.l1_peak_bytes),
      member("planned_dram_bank_bytes", program.plan.dram_bytes),
      member("specialised_inputs", object(each(program.specialised_inputs, specialised_input))),
      member("state_bytes", program.plan.state_bytes * std::ssize(program.chip.dram_banks)),
      member("assumed_trips", list(each(statistics.assumptions, assumption))),
      member("kept_in_bf16", object(each(program.kept_in_bf16, format_note))),
      member("hardware", hardware(program.counted_chip(), program.submesh.mesh)),
      member("ops", tall_list(each(statistics.ops, op_entry))),
      member("l1_tensors", tall_list(each(statistics.l1_tensors, residence))),
      member("chips", list(each(statistics.chips, chip_position))),
      member("core_compute_ns", tall_list(core_times(program.counted_chip(), statistics))),
      member("ethernet", tall_list(each(statistics.ethernet, ethernet_link))),
      member("links", tall_list(each(statistics.links, noc_link))),
  };
  members.insert(members.end(), details.begin(), details.end());

  return text("{\n  ", json::join(members, ",\n  "), "\n}\n");
}

}  // namespace meshc
