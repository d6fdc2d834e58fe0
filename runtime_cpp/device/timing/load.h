// What goes into the estimate of an op's time, and what comes out. See device/timing/time_model.h.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "base/error.h"
#include "meshc/attributes.h"

namespace meshc {

struct MoverWork {
  Int transfers = 0;
  Int bytes = 0;
};

/// What one core did in one op.
struct CoreWork {
  int core = 0;

  /// Products of two 32x32 tiles, the fidelity phases that they took, and their operands' bytes.
  Int products = 0;
  Int product_phases = 0;
  Int unpacked_bytes = 0;

  /// Passes of the vector unit over one tile, and what scalar functions take beyond those.
  Int vector_passes = 0;
  Int function_cycles = 0;

  /// On an intrinsic: its cycles and arithmetic, the lanes' reads of local memory, and the bytes
  /// that pass through there only to change lanes.
  Int matrix_cycles = 0;
  Int matrix_flops = 0;
  Int local_reads = 0;
  Int relayout_bytes = 0;

  /// The two data movers. The first reads activations. The second reads weights and writes results.
  std::array<MoverWork, 2> movers = {};

  /// The size of the buffers in which the operands land.
  Int buffer_bytes = 0;

  void add(const CoreWork& other, Int times) {
    for (const auto field :
         {&CoreWork::products, &CoreWork::product_phases, &CoreWork::unpacked_bytes,
          &CoreWork::vector_passes, &CoreWork::function_cycles, &CoreWork::matrix_cycles,
          &CoreWork::matrix_flops, &CoreWork::local_reads, &CoreWork::relayout_bytes}) {
      this->*field += other.*field * times;
    }
    buffer_bytes = std::max(buffer_bytes, other.buffer_bytes);
    for (std::size_t mover = 0; mover < movers.size(); ++mover) {
      movers[mover].transfers += other.movers[mover].transfers * times;
      movers[mover].bytes += other.movers[mover].bytes * times;
    }
  }
};

inline Load load_of(const CoreWork& work) {
  const auto& [first, second] = work.movers;
  return {.products = work.products,
          .product_phases = work.product_phases,
          .unpacked_bytes = work.unpacked_bytes,
          .vector_passes = work.vector_passes,
          .transfers = std::max(first.transfers, second.transfers),
          .transfer_bytes = std::max(first.bytes, second.bytes),
          .matrix_cycles = work.matrix_cycles,
          .local_reads = work.local_reads,
          .relayout_bytes = work.relayout_bytes,
          .function_cycles = work.function_cycles,
          .buffer_bytes = work.buffer_bytes};
}

/// Makes each count of a load at least that of another.
inline void raise_to(Load& load, const Load& other) {
  for (const auto& [name, field] : Load::kFields) {
    load.*field = std::max(load.*field, other.*field);
  }
}

enum Resource { kLaunch, kCompute, kMovers, kNoc, kDram, kPcie, kEthernet, kResources };

inline constexpr std::string_view kResourceNames[kResources] = {
    "launch", "compute", "movers", "noc", "dram", "pcie", "ethernet"};

struct Estimate {
  double ns = 0;

  /// How long each resource would take by itself. They overlap, so `ns` is less than their sum.
  std::array<double, kResources> parts = {};

  std::string_view bound() const {
    return kResourceNames[std::ranges::max_element(parts) - parts.begin()];
  }
};

}  // namespace meshc
