#include "program/session.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "array/machine.h"
#include "program/cpu_check.h"
#include "program/ports.h"
#include "program/weights_file.h"

namespace meshc {
namespace {

// Python knows an InternalError by this ending.
constexpr std::string_view kFault =
    "\nAn internal check failed in the runtime. Unless you have edited the compiled program, this "
    "is a fault in meshc, not in your model or options; please report it with both.";

/// Runs the program's own code, whose checks are of the compiler's work.
template <class Action>
auto reporting_faults(const Program& program, Action action) {
  try {
    return action();
  } catch (const ExternalError&) {
    throw;
  } catch (const Error& error) {
    fail(error.what(), program.has_user_code ? "" : kFault);
  }
}

}  // namespace

Session::Session(Program program, const std::string& weights_path, RunOptions options)
    : program_(std::move(program)),
      device_(program_.chip, program_.submesh, options, program_.plan),
      state_(program_.state, device_) {
  require_compatible_cpu();
  if (mode() != Mode::DryRun) {
    map_weights(weights_path);
  }
  if (program_.core_array) {
    machine_ = std::make_unique<array::Machine>(*program_.core_array, program_.designs, device_);
  }
  forwards_ = reporting_faults(program_, [this] { return program_.load(device_); });
  function_ = &program_.functions.at(0);
  if (weights_) {
    for (const auto& [name, array] : parse_initial_state(weights_->bytes(), program_)) {
      state_.write(name, array);
    }
  }
}

Session::~Session() = default;

Statistics Session::statistics() {
  return machine_ ? machine_->statistics() : device_.statistics();
}

void Session::map_weights(const std::string& path) {
  weights_ = std::make_unique<MappedFile>(path, "keep weights.bin with its program");
  try {
    device_.map_weights(parse_weights(weights_->bytes(), program_));
  } catch (const Error& error) {
    fail("cannot use ", path, ": ", error.what());
  }
}

std::vector<HostArray> Session::in_port_order(const NamedArrays& inputs) const {
  const std::vector<Port>& ports = function_->inputs;
  std::vector<HostArray> arrays;

  if (mode() == Mode::DryRun) {
    for (const Port& port : ports) {
      arrays.push_back(HostArray::borrow(port.shape, port.element, nullptr));
    }
    return arrays;
  }

  for (const auto& input : inputs) {
    for (const State& state : program_.state) {
      if (state.port.name == input.first) {
        fail("'", input.first, "' stays on the device; leave it out, and write it as state");
      }
    }
    if (std::ranges::count(ports, input.first, &Port::name) == 0) {
      fail("the model has no input '", input.first, "'; its inputs are ", describe(ports));
    }
  }

  for (const Port& port : ports) {
    const auto input = inputs.find(port.name);
    if (input == inputs.end()) {
      fail("input '", port.name, "' is missing; the model's inputs are ", describe(ports));
    }
    check_input(port, input->second);
    arrays.push_back(input->second);

    const std::vector<SpecialisedInput>& specialised = program_.specialised_inputs;
    const std::string name =
        program_.functions.size() > 1 ? text(function_->name, "/", port.name) : port.name;
    const auto fixed = std::ranges::find(specialised, name, &SpecialisedInput::name);
    if (fixed != specialised.end()) {
      check_value(*fixed, input->second);
    }
  }
  return arrays;
}

NamedArrays Session::run(const NamedArrays& inputs) {
  return run("", inputs);
}

NamedArrays Session::run(std::string_view function, const NamedArrays& inputs) {
  function_ = &find_function(program_, function);
  const Forward& forward = forwards_.at(function_ - program_.functions.data());
  const std::vector<HostArray> arrays = in_port_order(inputs);
  state_.begin_call();

  const auto start = std::chrono::steady_clock::now();
  device_.begin_run();
  if (machine_) {
    machine_->begin_run();
  }

  std::vector<Tensor> arguments;
  for (const HostArray& array : arrays) {
    arguments.push_back(device_.input(array));
  }
  std::vector<Tensor> results;
  try {
    results = reporting_faults(program_, [&] { return forward(arguments); });
  } catch (...) {
    state_.abandon_call();
    throw;
  }

  NamedArrays outputs;
  if (mode() != Mode::DryRun) {
    for (std::size_t i = 0; i < function_->outputs.size(); ++i) {
      outputs[function_->outputs[i].name] = results.at(i).host_array();
    }
  }

  const auto elapsed = std::chrono::steady_clock::now() - start;
  host_ms_ = std::chrono::duration<double, std::milli>(elapsed).count();
  return outputs;
}

}  // namespace meshc
