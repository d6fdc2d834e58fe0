// A program loaded onto an emulated device, ready to run any number of times.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "device/device.h"
#include "program/files.h"
#include "program/program.h"
#include "program/state.h"

namespace meshc {

/// Arrays by the names that the model gives them.
using NamedArrays = std::map<std::string, HostArray>;

/// Every refusal is a `meshc::Error`, after which the session can run again. One session serves one
/// thread at a time; several sessions are independent.
class Session {
 public:
  /// A dry run does not open the weight file.
  Session(Program program, const std::string& weights_path, RunOptions options = {});
  ~Session();

  /// Each input must have its port's shape and element type, and a specialised one its value. A dry
  /// run ignores the inputs and gives no outputs.
  NamedArrays run(const NamedArrays& inputs);

  /// The same for a program with several functions.
  NamedArrays run(std::string_view function, const NamedArrays& inputs);

  /// Uploads and downloads a whole tensor of the state. If a run fails after it has begun to
  /// overwrite one, that must be written again before it can be read or used.
  void write_state(std::string_view name, const HostArray& array) { state_.write(name, array); }

  HostArray read_state(std::string_view name) { return state_.read(name); }

  /// Makes later dry runs take this for where each sequence stands in its cache.
  void assume_position(Int position) { device_.assume_position(position); }

  /// The position that the last run assumed, if it was dry and used a cache.
  std::optional<Int> position_taken() const { return device_.position_taken(); }

  /// What the device counted in the last run.
  Statistics statistics();

  /// The wall time of the last run, from inputs in host memory to outputs in host memory.
  double host_ms() const { return host_ms_; }

  const Program& program() const { return program_; }

  /// The function of the last run.
  const Function& function() const { return *function_; }

  Mode mode() const { return device_.mode(); }

  bool runs_lanes() const { return device_.runs_lanes(); }

  const Hosts& hosts() const { return device_.hosts(); }

 private:
  void map_weights(const std::string& path);
  std::vector<HostArray> in_port_order(const NamedArrays& inputs) const;

  Program program_;
  std::unique_ptr<MappedFile> weights_;
  Device device_;
  std::unique_ptr<array::Machine> machine_;
  DeviceState state_;
  std::vector<Forward> forwards_;
  const Function* function_ = nullptr;
  double host_ms_ = 0;
};

}  // namespace meshc
