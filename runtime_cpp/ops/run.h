// One call of an op: places its results, lays out its working buffers and runs it on the cores.
// The generated op functions drive it, and the functions in `execute::` use `on_cores`.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/core.h"
#include "device/device.h"
#include "device/fabric/hosts.h"
#include "ops/launch.h"

namespace meshc {

class EthernetLoads;
class PeerCores;

class OpRun {
 public:
  /// What all cores do between two barriers, and about how many values they touch on one chip.
  struct Phase {
    std::function<void(Core&)> kernel;
    Int values;
  };

  OpRun(Device& device, const Launch& launch, std::string_view op);

  /// The inferred type of a result, with the layout that the launch gives it.
  TensorType place(std::size_t result, TensorType type) const;

  Tensor allocate(std::size_t result, const TensorType& type);
  Tensor alias(const Tensor& input, const TensorType& type);
  void bind(std::vector<Tensor> operands, std::vector<Tensor> results);

  Device& device() const { return device_; }

  const std::vector<Tensor>& operands() const { return operands_; }

  const std::vector<Tensor>& results() const { return results_; }

  const Schedule& schedule() const { return launch_.schedule ? *launch_.schedule : *by_rows_; }

  /// Whether the first result lies in an operand's buffer, as `overwrites` in the spec allows.
  bool overwrites(const Tensor& operand) const;

  /// Fails unless each core gets whole rows of the result.
  void require_whole_rows() const;

  /// How the cores' readers unpack one of the first two operands, which are a product's factors.
  Unpacking& unpacking(std::size_t operand) { return unpackings_[operand]; }

  /// Says that the addresses which this op reads or writes depend on data.
  void has_indirect_addresses();

  /// Says that the work of this op depends on which experts its rows choose.
  void has_routing() { counters_.assumes_even_routing = device_.mode() == Mode::DryRun; }

  /// The spec's count for this call. A core whose kernel counts no arithmetic is charged its share.
  void declare_flops(Int flops) { declared_flops_ = flops; }

  /// Says that without data the op's counts follow from these, its tensors and its schedule. A dry
  /// run then walks only the first of all such calls, as in the equal layers of a model.
  template <class... Attributes>
  void declare_attributes(const Attributes&... attributes) {
    if (device_.mode() == Mode::DryRun && !device_.hosts().are_several()) {
      attributes_ = text(op_, (" " + to_string(attributes))...);
    }
  }

  /// Runs `kernel` on every core that the schedule gives a block of the first result, on every
  /// chip. A result on the host is the first chip's. Call this or one of the next two, once.
  void on_cores(const std::function<void(Core&)>& kernel, HostOrder order = HostOrder::AlongRows);

  /// Runs `kernel` on some chips, for an op whose traffic differs from chip to chip. The schedule
  /// cuts `blocked` into blocks.
  void on_cores_of(const std::vector<int>& chips, const Tensor& blocked,
                   const std::function<void(Core&)>& kernel);

  /// For an op that deals out its own work: runs each phase on the first `count` cores of every
  /// chip, once all have ended the phase before. Any core may write any tile of the result.
  void on_first_cores(Int count, const std::vector<Phase>& phases);

  /// Runs a collective's `kernel` once for each block, with that core of all chips together.
  void on_peer_cores(Topology topology, Int links, const std::function<void(PeerCores&)>& kernel);

  /// Ends an op that has done its work elsewhere, without running any core.
  void close_without_cores();

  std::vector<int> every_chip() const;

  /// Fails unless all processes are at this op, with these attributes. Exchanges must follow it.
  void agree_on(const ChipGroups& groups, const Ints& arguments, const Routing& routing = {}) const;

 private:
  Workload make_workload(const Tensor& blocked, HostOrder order) const;

  /// Makes a workload for each of the chips that this process holds.
  std::vector<Workload> make_workloads(const std::vector<int>& chips, const Tensor& blocked,
                                       HostOrder order);

  void run_cores(const std::vector<int>& chips, const Tensor& blocked, HostOrder order,
                 const std::function<void(Core&)>& kernel);

  /// Whether the recorder has the counts of an equal call. It keeps those of this one if not.
  bool is_counted();

  bool is_light(Int values) const;
  bool writes_to_host() const;
  void close(EthernetLoads ethernet, Exchange exchange);

  Device& device_;
  const Launch& launch_;
  std::string_view op_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::vector<Tensor> operands_;
  std::vector<Tensor> results_;
  std::optional<Schedule> by_rows_;
  Unpacking unpackings_[2];
  Counters counters_;
  Int declared_flops_ = 0;
  std::string attributes_;
  std::string signature_;
  Int earlier_position_reads_ = device_.position_reads();

  /// The tensors as the chips after the first see them.
  std::list<Storage> on_other_chips_;
};

[[noreturn]] void fail_in_op(const Launch& launch, std::string_view op,
                             const std::exception& error);

/// Runs an op's body, so that every error leads with the node and the op.
template <class Body>
auto run_op(Device& device, const Launch& launch, std::string_view op, Body body) {
  try {
    OpRun run(device, launch, op);
    return body(run);
  } catch (const Error& error) {
    fail_in_op(launch, op, error);
  } catch (const std::logic_error& error) {
    fail_in_op(launch, op, error);
  }
}

/// The operands that are present, in order.
template <class... Groups>
std::vector<Tensor> tensors(const Groups&... groups) {
  struct {
    void operator()(const Tensor& one) { all.push_back(one); }

    void operator()(const std::optional<Tensor>& maybe) {
      if (maybe) {
        all.push_back(*maybe);
      }
    }

    void operator()(const std::vector<Tensor>& some) {
      all.insert(all.end(), some.begin(), some.end());
    }

    std::vector<Tensor> all;
  } append;

  append.all.reserve(sizeof...(groups) + 1);
  (append(groups), ...);
  return std::move(append.all);
}

/// Runs an element-wise op on the bound operands, with its float attributes as further arguments.
void execute_formula(OpRun& run, std::string_view name, std::vector<double> attributes);

}  // namespace meshc
