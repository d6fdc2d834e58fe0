#include "device/device.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "device/memory/memories.h"
#include "device/processors.h"
#include "device/timing/recorder.h"

namespace meshc {
namespace {

void verify_setup(const Chip& chip, const std::optional<MemoryPlan>& plan) {
  verify(chip);
  if (endpoint_count(chip) > std::numeric_limits<std::uint16_t>::max()) {
    fail("the chip has more than 65,534 cores and DRAM banks; use a smaller grid");
  }
  if (!plan) {
    return;
  }
  verify(*plan);
  if (plan->dram_bytes > chip.dram_bank_bytes ||
      plan->l1_tensor_bytes > chip.l1_bytes - chip.l1_reserved_bytes) {
    fail("the memory plan is larger than the chip's memories; compile the model for this target");
  }
}

void verify_lanes(const Chip& chip, const RunOptions& options) {
  const auto has_lanes = [](const Mma& mma) { return subgroup_size(mma) > 1; };
  if (options.lanes && std::ranges::none_of(chip.intrinsics, has_lanes)) {
    fail("--lanes: this target's cores have no lanes; leave it out, or use --target mfma-mesh");
  }
  if (options.lanes && options.mode == Mode::DryRun) {
    fail("--lanes moves the data, and --dry-run leaves it out; give only one of them");
  }
}

}  // namespace

Device::Device(Chip chip, RunOptions options, std::optional<MemoryPlan> plan)
    : Device(std::move(chip), single_chip(), options, plan) {}

Device::Device(Chip chip, const Submesh& submesh, RunOptions options,
               std::optional<MemoryPlan> plan)
    : chip_(std::move(chip)), mode_(options.mode), runs_lanes_(options.lanes) {
  verify_setup(chip_, plan);
  verify_lanes(chip_, options);
  if (options.assumed_position) {
    assume_position(*options.assumed_position);
  }
  fabric_ = std::make_unique<Fabric>(submesh);

  // A dry run holds no data, so one process can count for all chips.
  hosts_ = std::make_unique<Hosts>(*fabric_, mode_ == Mode::DryRun ? nullptr : options.transport);
  processors_ = std::make_unique<Processors>(options.threads);
  memories_ = std::make_unique<Memories>(chip_, hosts_->end_chip() - hosts_->first_chip(), mode_,
                                         plan, processors_->pool());
  recorder_ = std::make_unique<Recorder>(chip_, *fabric_, *hosts_, processors_->threads());
}

Device::~Device() = default;

void Device::map_weights(WeightImages images) {
  memories_->map_weights(std::move(images), hosts_->first_chip());
}

Tensor Device::weight(Shape shape, ElementType element, const Placement& placement) {
  TensorType type{std::move(shape), element, placement.layout};
  check_type(type);
  return memories_->weight(std::move(type), placement.address.value_or(0));
}

Tensor Device::add_state(const std::string& name, Shape shape, ElementType element,
                         const Placement& placement) {
  TensorType type{std::move(shape), element, placement.layout};
  check_type(type);
  return state_[name] = memories_->state(std::move(type), placement.address.value_or(0));
}

const Tensor& Device::state(const std::string& name) const {
  const auto found = state_.find(name);
  if (found == state_.end()) {
    fail("the device has no state '", name, "'; compile the model again");
  }
  return found->second;
}

void Device::between_calls(const std::function<void()>& ops) {
  memories_->free_all();
  auto of_last_run = std::exchange(
      recorder_, std::make_unique<Recorder>(chip_, *fabric_, *hosts_, processors_->threads()));
  try {
    ops();
  } catch (...) {
    recorder_ = std::move(of_last_run);
    throw;
  }
  recorder_ = std::move(of_last_run);
}

void Device::assume_position(Int position) {
  if (mode_ != Mode::DryRun) {
    fail("only a dry run assumes a position; any other reads it from its inputs");
  }
  if (position < 0 || position > std::numeric_limits<std::int32_t>::max()) {
    fail("cannot assume the position ", position, "; give one from 0 to 2^31 - 1");
  }
  assumed_position_ = position;
}

Int Device::take_position(Int otherwise) {
  ++position_reads_;
  const Int position = assumed_position_.value_or(otherwise);
  if (mode_ == Mode::DryRun) {
    position_taken_ = std::max(position, position_taken_.value_or(0));
  }
  return position;
}

void Device::begin_run() {
  position_taken_.reset();
  memories_->free_all();
  recorder_->clear();
}

Tensor Device::input(HostArray array) {
  return memories_->host_tensor(std::move(array));
}

array::Machine& Device::machine() const {
  if (machine_ == nullptr) {
    fail("the device has no array; compile the model for an array target");
  }
  return *machine_;
}

Statistics Device::statistics() {
  return recorder_->statistics();
}

}  // namespace meshc
