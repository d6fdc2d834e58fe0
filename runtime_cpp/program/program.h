// Everything that the runtime needs to know about a compiled model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "array/design.h"
#include "device/device.h"

namespace meshc {

/// An input or output, under the name that the model gives it.
struct Port {
  std::string name;
  Shape shape;
  ElementType element;
};

/// An input whose value decides a shape or a branch, so that the program takes no other value.
struct SpecialisedInput {
  std::string name;

  /// The first node that needed the value.
  std::string node;

  /// The value as messages show it, and the CRC-32 of its bytes.
  std::string value;
  Int checksum;
};

/// A node whose result stays in bf16 although another number format was asked for.
struct FormatNote {
  std::string node;
  std::string reason;
};

/// One run on a device, from host tensors to host tensors, each in the order of the ports.
using Forward = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// An entry point. All functions of a program share its weights and its state.
struct Function {
  std::string name;
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
};

/// An input of the model that stays in DRAM between calls. Its port has the whole shape.
struct State {
  Port port;

  /// The model's output that overwrites it. A resident input has none.
  std::string output;
  Placement placement;

  /// How it is cut over the chips, as by `mesh_shard`. Without groups, each chip has all of it.
  std::optional<ChipGroups> groups = std::nullopt;
  Ints dims = {};
};

/// What program/generation.h needs to drive a checkpoint's `prefill` and `decode`.
struct DecoderSetup {
  Int vocabulary;
  Int context;
  Ints stop_tokens;

  /// The length at which a sequence's keys change, so that it is prefilled again, or 0.
  Int refills_at;
};

struct Program {
  std::string name;
  std::string target;
  Chip chip;
  MemoryPlan plan;
  Submesh submesh = single_chip();

  /// The header of the program's own weight file holds the same number.
  std::uint64_t weights_fingerprint = 0;

  std::vector<Function> functions = {};
  std::vector<State> state = {};

  /// With several functions, an input is called FUNCTION/NAME here.
  std::vector<SpecialisedInput> specialised_inputs = {};
  std::vector<FormatNote> kept_in_bf16 = {};
  std::optional<DecoderSetup> decoder = std::nullopt;

  /// With a custom kernel or a design written by hand, a failed check need not be meshc's fault.
  bool has_user_code = false;

  /// For an array target, whose `chip` is the host.
  std::optional<array::CoreArray> core_array = std::nullopt;
  std::vector<array::Design> designs = {};

  /// Declares the weights on a device, once for all runs, and gives the code of each function.
  std::function<std::vector<Forward>(Device& device)> load;

  /// The chip that the statistics are about.
  const Chip& counted_chip() const { return core_array ? core_array->chip : chip; }
};

template <class Weights, class... Inputs>
Forward bind_function(std::vector<Tensor> (*function)(Device&, const Weights&, Inputs...),
                      Device& device, std::shared_ptr<const Weights> weights) {
  return [function, &device, weights](const std::vector<Tensor>& inputs) {
    return [&]<std::size_t... kPositions>(std::index_sequence<kPositions...>) {
      return function(device, *weights, inputs[kPositions]...);
    }(std::index_sequence_for<Inputs...>());
  };
}

/// A `Program::load` for functions that take the device, a struct of weights and each input.
template <class Weights, class... Functions>
auto loader(Functions... functions) {
  return [functions...](Device& device) -> std::vector<Forward> {
    const auto weights = std::make_shared<const Weights>(device);
    return {bind_function(functions, device, weights)...};
  };
}

}  // namespace meshc
