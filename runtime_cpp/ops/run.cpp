#include "ops/run.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "device/memory/memories.h"
#include "device/processors.h"
#include "device/timing/calibration.h"
#include "device/timing/recorder.h"

namespace meshc {
namespace {

constexpr Int kDefaultScratchBytes = 64 * 1024;
constexpr Int kMostLightValues = 16 * 1024;

/// A schedule that suits every op: each core takes some whole rows of tiles.
Schedule schedule_by_rows(const Chip& chip, const Geometry& result, std::size_t tensors) {
  const Int cores = chip.grid.rows * chip.grid.columns;
  return {.grid = chip.grid,
          .block_rows = std::max<Int>(1, ceil_div(result.tile_rows, cores)),
          .block_columns = std::max<Int>(1, result.tile_columns),
          .buffers = Ints(tensors, 1),
          .scratch_bytes =
              std::min(kDefaultScratchBytes, (chip.l1_bytes - chip.l1_reserved_bytes) / 2)};
}

/// Charges a core that has counted no arithmetic with its block's share of an op's flops.
void count_share_of(Int flops, Core& core, const Geometry& blocked) {
  const CoreWork& work = core.work();
  if (work.products == 0 && work.vector_passes == 0 && work.matrix_flops == 0) {
    const Int per_tile = ceil_div(flops, blocked.tile_rows * blocked.tile_columns);
    core.count_vector_passes(
        ceil_div(per_tile * core.block().rows * core.block().columns, kTileSize));
  }
}

}  // namespace

OpRun::OpRun(Device& device, const Launch& launch, std::string_view op)
    : device_(device), launch_(launch), op_(op) {
  device.hosts().transport().note_op(launch.node, op);
}

TensorType OpRun::place(std::size_t result, TensorType type) const {
  type.layout =
      result < launch_.results.size() ? launch_.results[result].layout : Placement().layout;
  return type;
}

Tensor OpRun::allocate(std::size_t result, const TensorType& type) {
  if (result >= launch_.results.size()) {
    return device_.memories().allocate(type, std::nullopt);
  }
  const Placement& placement = launch_.results[result];
  return placement.reuses_buffer ? device_.memories().reuse(type, placement.address.value_or(0))
                                 : device_.memories().allocate(type, placement.address);
}

Tensor OpRun::alias(const Tensor& input, const TensorType& type) {
  return device_.memories().alias(input, type);
}

void OpRun::bind(std::vector<Tensor> operands, std::vector<Tensor> results) {
  operands_ = std::move(operands);
  results_ = std::move(results);
  for (std::size_t position = 0; position < operands_.size(); ++position) {
    if (!operands_[position].storage().buffer()->is_live) {
      fail("operand ", position, " has been freed; deallocate a buffer once, after its last use");
    }
  }

  if (launch_.schedule) {
    verify(*launch_.schedule);
  } else if (!results_.empty()) {
    by_rows_ = schedule_by_rows(device_.chip(), results_[0].storage().geometry(),
                                operands_.size() + results_.size());
  }
}

bool OpRun::overwrites(const Tensor& operand) const {
  return operand.storage().buffer() == results_[0].storage().buffer();
}

void OpRun::require_whole_rows() const {
  const Int columns = results_[0].storage().geometry().tile_columns;
  if (schedule().block_columns < columns) {
    fail("a core needs whole rows of ", columns, " tiles, but the schedule's blocks are ",
         schedule().block_columns, " wide");
  }
}

void OpRun::has_indirect_addresses() {
  counters_.assumes_even_indices = device_.mode() == Mode::DryRun;
}

void OpRun::on_cores(const std::function<void(Core&)>& kernel, HostOrder order) {
  if (results_.empty()) {
    fail("an op without results has no blocks to give to cores");
  }

  // Without data all chips do exactly the same, so a dry run walks one and counts it for each.
  const bool repeats = device_.mode() == Mode::DryRun && !writes_to_host();
  const std::vector<int> chips = repeats || writes_to_host() ? std::vector{0} : every_chip();
  run_cores(chips, results_[0], order, kernel);
  for (int chip = 1; repeats && chip < device_.fabric().chips(); ++chip) {
    device_.recorder().of(chip).repeat_first_chip();
  }

  if (writes_to_host() && device_.hosts().are_several()) {
    const HostArray array = results_[0].host_array();
    agree_on({}, {});
    device_.hosts().share(0, {array.data(), array.size_bytes()});
  }
  close(EthernetLoads(device_.fabric()), {});
}

void OpRun::on_cores_of(const std::vector<int>& chips, const Tensor& blocked,
                        const std::function<void(Core&)>& kernel) {
  if (!launch_.schedule) {
    by_rows_ = schedule_by_rows(device_.chip(), blocked.storage().geometry(),
                                operands_.size() + results_.size());
  }
  run_cores(chips, blocked, HostOrder::AlongRows, kernel);
  close(EthernetLoads(device_.fabric()), {});
}

void OpRun::on_first_cores(Int count, const std::vector<Phase>& phases) {
  const bool repeats = device_.mode() == Mode::DryRun;
  std::vector<Workload> workloads =
      make_workloads(repeats ? std::vector{0} : every_chip(), results_[0], HostOrder::AlongRows);
  for (Workload& workload : workloads) {
    workload.assignments.clear();
    for (int core = 0; core < count; ++core) {
      const CoreGroup alone{core, core, core};
      workload.assignments.push_back(
          {core, results_[0].storage().geometry().all_tiles(), alone, alone});
    }
  }

  if (!is_counted()) {
    for (const Phase& phase : phases) {
      for (Workload& workload : workloads) {
        workload.is_light = is_light(phase.values);
      }
      device_.processors().run(device_, workloads, phase.kernel);
    }
  }
  for (int chip = 1; repeats && chip < device_.fabric().chips(); ++chip) {
    device_.recorder().of(chip).repeat_first_chip();
  }
  close(EthernetLoads(device_.fabric()), {});
}

void OpRun::on_peer_cores(Topology topology, Int links,
                          const std::function<void(PeerCores&)>& kernel) {
  EthernetLoads loads(device_.fabric());
  const std::vector workloads = make_workloads(every_chip(), results_[0], HostOrder::AlongRows);
  if (!is_counted()) {
    device_.processors().run_peer_cores(device_, workloads, kernel, loads);
  }
  close(std::move(loads), {topology, links});
}

void OpRun::close_without_cores() {
  close(EthernetLoads(device_.fabric()), {});
}

std::vector<int> OpRun::every_chip() const {
  std::vector<int> chips(device_.fabric().chips());
  std::iota(chips.begin(), chips.end(), 0);
  return chips;
}

void OpRun::agree_on(const ChipGroups& groups, const Ints& arguments,
                     const Routing& routing) const {
  if (device_.hosts().are_several()) {
    const TensorType& input = operands_[0].type();
    device_.hosts().agree_on(text(launch_.node, " (", op_, ") of ", to_string(input.element), " ",
                                  to_string(input.shape), " with ", to_string(arguments), " in ",
                                  to_string(groups), ", ", to_string(routing), ", ",
                                  to_string(*input.layout), ", ", to_string(schedule())));
  }
}

void OpRun::run_cores(const std::vector<int>& chips, const Tensor& blocked, HostOrder order,
                      const std::function<void(Core&)>& kernel) {
  const std::vector workloads = make_workloads(chips, blocked, order);
  if (is_counted()) {
    return;
  }
  if (declared_flops_ <= 0) {
    return device_.processors().run(device_, workloads, kernel);
  }
  device_.processors().run(device_, workloads, [&](Core& core) {
    kernel(core);
    count_share_of(declared_flops_, core, blocked.storage().geometry());
  });
}

bool OpRun::is_counted() {
  if (attributes_.empty()) {
    return false;
  }
  signature_ = text(attributes_, " ", to_string(schedule()));
  if (device_.position_reads() != earlier_position_reads_) {
    signature_ += text(" at ", to_string(device_.assumed_position()));
  }

  // Addresses do not count, but which of the tensors are the same memory may.
  std::vector<const Buffer*> buffers;
  for (const auto* group : {&operands_, &results_}) {
    for (const Tensor& tensor : *group) {
      const Buffer* buffer = buffers.emplace_back(tensor.storage().buffer().get());
      signature_ +=
          text(buffer->is_weight ? " weight " : " tensor ",
               std::ranges::find(buffers, buffer) - buffers.begin(), " ", to_string(tensor.type()));
    }
  }
  return device_.recorder().has_counted(signature_);
}

bool OpRun::is_light(Int values) const {
  // Checked mode keeps to its threads, so that it also finds what depends on the order of cores.
  return device_.mode() != Mode::Checked && values <= kMostLightValues / device_.fabric().chips();
}

bool OpRun::writes_to_host() const {
  return results_[0].storage().layout().space == MemorySpace::Host;
}

void OpRun::close(EthernetLoads ethernet, Exchange exchange) {
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start_;
  Recorder::Entry entry{.op = {.name = std::string(launch_.node),
                               .op = std::string(op_),
                               .counters = counters_,
                               .host_us = took.count(),
                               .exchange = std::move(exchange),
                               .first_result = results_[0].type(),
                               .intrinsics = schedule().intrinsics,
                               .swaps_operands = schedule().swaps_operands},
                        .ethernet = std::move(ethernet),
                        .writes_to_host = writes_to_host(),
                        .is_narrow = starts_with_narrow(operands_)};

  for (std::size_t index = 0; index < results_.size(); ++index) {
    if (index >= launch_.results.size() || !launch_.results[index].reuses_buffer) {
      device_.recorder().note_result(*results_[index].storage().buffer());
    }
  }
  device_.recorder().close_op(std::move(entry), signature_);
}

std::vector<Workload> OpRun::make_workloads(const std::vector<int>& chips, const Tensor& blocked,
                                            HostOrder order) {
  const Hosts& hosts = device_.hosts();
  Workload common = make_workload(blocked, order);
  counters_.l1_peak_bytes = device_.memories().reserve_working_buffers(common.bytes);

  std::vector<Workload> workloads;
  for (const int chip : chips) {
    if (hosts.holds(chip)) {
      Workload& own = workloads.emplace_back(chip == chips.back() ? std::move(common) : common);
      own.chip = chip;
      own.chip_distance = chip - hosts.first_chip();
      for (LandingBuffer& buffer : own.buffers) {
        if (own.chip_distance > 0) {
          buffer.tensor = &on_other_chips_.emplace_back(buffer.tensor->on_chip(own.chip_distance));
        }
      }
    }
  }
  return workloads;
}

Workload OpRun::make_workload(const Tensor& blocked, HostOrder order) const {
  const Ints& tiles = schedule().buffers;
  if (tiles.size() != operands_.size() + results_.size()) {
    fail("the schedule has ", tiles.size(), " buffers for ", operands_.size(), " operands and ",
         results_.size(), " results; give it one for each");
  }

  Workload workload;
  workload.buffers.reserve(tiles.size());
  workload.operands = operands_.size();
  Int values = 0;
  for (const auto* group : {&operands_, &results_}) {
    for (const Tensor& tensor : *group) {
      const Int count = tiles[workload.buffers.size()];
      if (count > device_.chip().l1_bytes) {
        fail("a buffer of ", count, " tiles cannot fit in L1");
      }
      workload.buffers.push_back({&tensor.storage(), workload.scratch_offset, count});
      workload.scratch_offset += count * tensor.storage().tile_bytes();

      const Geometry& geometry = tensor.storage().geometry();
      values +=
          std::min(geometry.matrices * geometry.rows * geometry.columns, 2 * kMostLightValues);
    }
  }
  workload.is_light = is_light(values);
  for (std::size_t factor = 0; factor < std::min(operands_.size(), std::size(unpackings_));
       ++factor) {
    workload.buffers[factor].unpacking = unpackings_[factor];
  }
  workload.bytes = workload.scratch_offset + round_up(schedule().scratch_bytes, kScratchAlignment);
  workload.assignments = partition(device_.chip(), schedule(), blocked.storage().geometry(), order);
  return workload;
}

void fail_in_op(const Launch& launch, std::string_view op, const std::exception& error) {
  if (launch.node.empty()) {
    fail_at(error, op);
  }
  fail_at(error, launch.node, " (", op, ")");
}

}  // namespace meshc
