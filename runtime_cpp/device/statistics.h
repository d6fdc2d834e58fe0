// What the emulator counted in one run.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "device/timing/load.h"
#include "meshc/attributes.h"

namespace meshc {

/// The totals of an op, a chip or a run. Each payload counts once, however many links it crosses or
/// cores it reaches.
struct Counters {
  Int chips_used = 0;
  Int cores_used = 0;

  /// Tensors and working buffers in the fullest core, without the firmware's reserve.
  Int l1_peak_bytes = 0;

  /// Read from and written to DRAM; `dram_weight_bytes` is the part of it that is weights.
  Int dram_bytes = 0;
  Int dram_weight_bytes = 0;

  /// Everything that crosses the network on chip, traffic with DRAM and the host included.
  Int noc_bytes = 0;
  Int busiest_link_bytes = 0;
  Int pcie_bytes = 0;

  /// Delivered from one chip to another; a chip that only passes bytes on does not add to it.
  Int ethernet_bytes = 0;
  Int busiest_ethernet_bytes = 0;

  /// Arithmetic on whole tiles or on an intrinsic's blocks, padding included.
  Int flops = 0;

  /// On intrinsics with lanes: reads of up to 16 bytes of local memory by one lane, and the bytes
  /// of results that go through there only to reach other lanes.
  Int local_reads = 0;
  Int relayout_bytes = 0;

  /// The estimated time on the device, not a measurement: see device/timing/time_model.h.
  double device_ns = 0;

  /// A dry run met addresses that depend on data. Its figures per link assume that they are spread
  /// evenly; its totals are exact.
  bool assumes_even_indices = false;

  /// A dry run took each expert to be chosen equally often. Even its totals depend on that.
  bool assumes_even_routing = false;

  /// Adds the figures that are sums over ops, calls and chips alike.
  void add_amounts(const Counters& part, Int times = 1) {
    for (const auto field :
         {&Counters::flops, &Counters::local_reads, &Counters::relayout_bytes,
          &Counters::dram_bytes, &Counters::dram_weight_bytes, &Counters::noc_bytes,
          &Counters::pcie_bytes, &Counters::ethernet_bytes}) {
      this->*field += part.*field * times;
    }
  }
};

/// The bytes that went from a chip to its neighbour, over all parallel links together.
struct EthernetStatistics {
  ChipPosition from;
  ChipPosition to;
  Int bytes = 0;
};

/// How one op used the links between chips.
struct Exchange {
  /// The collective's topology. Absent for the host's traffic with chips that lack PCIe.
  std::optional<Topology> topology = std::nullopt;

  /// The parallel links that share the bytes between two neighbours.
  Int links = 1;

  /// For each hop of the longest journey, the bytes between the busiest pair of neighbours.
  Ints steps = {};
  std::vector<EthernetStatistics> traffic = {};
};

struct OpStatistics {
  std::string name;
  std::string op;
  Counters counters;

  /// Wall time that the host took to emulate the op.
  double host_us = 0;

  Exchange exchange = {};
  TensorType first_result = {};

  /// Whether the time model was fitted to measurements of ops like this one, on this hardware.
  bool is_calibrated = false;

  Load load = {};
  Estimate estimate = {};

  /// The matrix intrinsics in the op's schedule.
  std::vector<Mma> intrinsics = {};
  bool swaps_operands = false;

  /// On an array target, the design that the op launches. Other ops run on the host and count
  /// nothing.
  std::string design = {};
  bool is_on_host = false;

  /// How often a loop has called it. Counters, loads and times are the sums over all calls.
  Int calls = 1;

  std::string_view bound() const { return is_on_host ? "host" : estimate.bound(); }
};

/// The bytes that one link carried. NoC 0 runs towards higher coordinates, NoC 1 towards lower.
struct LinkStatistics {
  int noc = 0;
  int x = 0;
  int y = 0;
  bool along_x = false;
  Int bytes = 0;

  /// An index into `Statistics::chips`.
  int chip = 0;
};

/// A buffer in L1, which is live from one op to another. Ops are indices into `Statistics::ops`.
struct Residence {
  Int address = 0;
  Int bytes = 0;
  Int first_op = 0;
  Int last_op = 0;
};

/// What one chip did in one op.
struct ChipOp {
  Counters counters;
  Load load;

  /// Where the op's part of `ChipRecord::cores` and `ChipRecord::links` ends.
  std::size_t end_core = 0;
  std::size_t end_link = 0;

  /// Whether this chip did what the first did, whose record then holds the figures.
  bool repeats_first_chip = false;
};

/// What one chip did in a run, op by op. The lists are flat, so that processes can share them.
struct ChipRecord {
  std::vector<ChipOp> ops;
  std::vector<CoreWork> cores;
  std::vector<LinkStatistics> links;

  std::span<const CoreWork> cores_in(std::size_t op) const {
    return std::span(cores).first(ops[op].end_core).subspan(op > 0 ? ops[op - 1].end_core : 0);
  }

  std::span<const LinkStatistics> links_in(std::size_t op) const {
    return std::span(links).first(ops[op].end_link).subspan(op > 0 ? ops[op - 1].end_link : 0);
  }
};

/// What a dry run took for a loop or a branch that depends on data.
struct Assumption {
  std::string node;
  Int trips = 0;
};

struct Statistics {
  Counters total;
  std::vector<OpStatistics> ops;
  std::vector<ChipPosition> chips;
  std::vector<LinkStatistics> links;
  std::vector<EthernetStatistics> ethernet;
  std::vector<Residence> l1_tensors;
  std::vector<Assumption> assumptions;

  /// The record of each chip.
  std::vector<ChipRecord> records;

  const ChipRecord& record_of(std::size_t chip, std::size_t op) const {
    return records[records[chip].ops[op].repeats_first_chip ? 0 : chip];
  }
};

}  // namespace meshc
