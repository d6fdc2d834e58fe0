// Everything that the runtime needs to know about a compiled model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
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

/// Declares the weights on a device, once for all runs, and gives the code of each function.
using Loader = std::function<std::vector<Forward>(Device& device)>;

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

  Loader load;

  /// The chip that the statistics are about.
  const Chip& counted_chip() const { return core_array ? core_array->chip : chip; }
};

/// The weights of equal layers, each made from the device and its index.
template <class LayerWeights, std::size_t kLayers>
std::array<LayerWeights, kLayers> for_each_layer(Device& device) {
  return [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array<LayerWeights, kLayers>{LayerWeights(device, kIndices)...};
  }(std::make_index_sequence<kLayers>());
}

/// A model's weights and functions without their types, since each template that depends on those
/// slows the build of every model.
struct ErasedWeights {
  const void* (*make)(Device& device);
  void (*destroy)(const void* weights);
};

using ErasedFunction = std::vector<Tensor> (*)(Device&, const void* weights, const Tensor* inputs);

Loader erased_loader(ErasedWeights weights, std::initializer_list<ErasedFunction> functions);

template <auto kFunction, class Weights, class... Inputs>
ErasedFunction erase_types(std::vector<Tensor> (*)(Device&, const Weights&, Inputs...)) {
  return []<std::size_t... kPositions>(std::index_sequence<kPositions...>) -> ErasedFunction {
    return [](Device& device, const void* weights, [[maybe_unused]] const Tensor* inputs) {
      return kFunction(device, *static_cast<const Weights*>(weights), inputs[kPositions]...);
    };
  }(std::index_sequence_for<Inputs...>());
}

/// The loader for functions that take the device, a struct of weights and each input.
template <class Weights, auto... kFunctions>
Loader loader() {
  return erased_loader({[](Device& device) -> const void* { return new Weights(device); },
                        [](const void* weights) { delete static_cast<const Weights*>(weights); }},
                       {erase_types<kFunctions>(kFunctions)...});
}

}  // namespace meshc
