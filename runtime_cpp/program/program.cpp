#include "program/program.h"

#include <memory>

namespace meshc {

Loader erased_loader(ErasedWeights type, std::initializer_list<ErasedFunction> functions) {
  return [type, functions = std::vector(functions)](Device& device) {
    const std::shared_ptr<const void> weights(type.make(device), type.destroy);
    std::vector<Forward> forwards;
    for (const ErasedFunction function : functions) {
      forwards.push_back([function, &device, weights](const std::vector<Tensor>& inputs) {
        return function(device, weights.get(), inputs.data());
      });
    }
    return forwards;
  };
}

}  // namespace meshc
