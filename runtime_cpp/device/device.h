// The emulated device: a mesh of chips that all run the same ops, and what they have counted.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "device/host_array.h"
#include "device/memory/weight_images.h"
#include "device/mesh.h"
#include "device/statistics.h"
#include "device/tensor.h"
#include "meshc/attributes.h"

namespace array {
class Machine;
}

namespace meshc {

class Fabric;
class Hosts;
class Memories;
class Processors;
class Recorder;
class Transport;

enum class Mode {
  /// A read may hand back a view of the remote tile.
  Normal,
  /// Transfers copy, padding and freed memory hold poison, and accesses are bounds-checked.
  Checked,
  /// Ops are walked and counted without data or arithmetic.
  DryRun,
};

struct RunOptions {
  /// Host threads; 0 takes one per processor. Results do not depend on it.
  int threads = 0;
  Mode mode = Mode::Normal;

  /// Spreads the chips over several processes. It must outlive the device.
  Transport* transport = nullptr;

  /// Runs matrix intrinsics lane by lane, in place of the tile kernels.
  bool lanes = false;

  /// In a dry run, where each sequence stands in its cache, in place of what the ops assume.
  std::optional<Int> assumed_position = std::nullopt;
};

class Device {
 public:
  /// With a plan, only the memory that it uses is mapped, and nothing may lie outside it.
  explicit Device(Chip chip, RunOptions options = {}, std::optional<MemoryPlan> plan = {});
  Device(Chip chip, const Submesh& submesh, RunOptions options = {},
         std::optional<MemoryPlan> plan = {});
  ~Device();

  /// Puts read-only images under the first `weight_bytes` of the plan in each DRAM bank.
  void map_weights(WeightImages images);

  /// A tensor that lies in the mapped images. It stays valid from run to run.
  Tensor weight(Shape shape, ElementType element, const Placement& placement);

  /// Reserves a tensor in DRAM that starts as zeros, and stays from run to run.
  Tensor add_state(const std::string& name, Shape shape, ElementType element,
                   const Placement& placement);
  const Tensor& state(const std::string& name) const;

  /// Frees every device buffer except weights and state, and clears the counters.
  void begin_run();

  /// Runs ops that belong to no run, and leaves the last run's counters as they are.
  void between_calls(const std::function<void()>& ops);

  /// A host tensor over the array's bytes. A dry run never touches them.
  Tensor input(HostArray array);

  /// What has been counted since `begin_run`.
  Statistics statistics();

  const Chip& chip() const { return chip_; }

  Mode mode() const { return mode_; }

  bool runs_lanes() const { return runs_lanes_; }

  /// Changes `RunOptions::assumed_position` for the runs to come.
  void assume_position(Int position);

  std::optional<Int> assumed_position() const { return assumed_position_; }

  /// The position for an op whose own assumption is `otherwise`. A dry run takes note of it.
  Int take_position(Int otherwise);

  /// The furthest position that this run has taken for want of data.
  std::optional<Int> position_taken() const { return position_taken_; }

  /// How often `take_position` has been called, which shows whether an op depends on it.
  Int position_reads() const { return position_reads_; }

  // The parts that ops drive.
  const Fabric& fabric() const { return *fabric_; }

  const Hosts& hosts() const { return *hosts_; }

  Memories& memories() { return *memories_; }

  Processors& processors() { return *processors_; }

  Recorder& recorder() { return *recorder_; }

  /// On an array target the device is the host, and launches go to a machine that is attached to
  /// it.
  void attach(array::Machine& machine) { machine_ = &machine; }

  array::Machine& machine() const;

 private:
  Chip chip_;
  Mode mode_;
  bool runs_lanes_;
  std::optional<Int> assumed_position_;
  std::optional<Int> position_taken_;
  Int position_reads_ = 0;
  std::unique_ptr<Fabric> fabric_;
  std::unique_ptr<Hosts> hosts_;
  std::unique_ptr<Processors> processors_;
  std::unique_ptr<Memories> memories_;
  std::unique_ptr<Recorder> recorder_;
  std::map<std::string, Tensor> state_;
  array::Machine* machine_ = nullptr;
};

}  // namespace meshc
