#include "kernels/vector/chain.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "kernels/codec.h"

namespace meshc {
namespace {

/// Reads the steps as bounds on the value before each: from below, and then from above.
std::optional<Clamp> clamp_in(const Chain& chain) {
  if (chain.inputs != 1) {
    return std::nullopt;
  }
  const Int first_step = 1 + std::ssize(chain.constants);
  std::optional<float> low;
  std::optional<float> high;

  for (Int position = 0; position < std::ssize(chain.steps); ++position) {
    const auto& [function, arguments] = chain.steps[position];
    const bool is_bound = function == "maximum" || function == "minimum";
    const bool has_constant = is_bound && 0 < arguments[1] && arguments[1] < first_step;
    if (!(function == "relu" || has_constant) ||
        arguments[0] != (position == 0 ? 0 : first_step + position - 1)) {
      return std::nullopt;
    }

    std::optional<float>& bound = function == "minimum" ? high : low;
    const float value = is_bound ? static_cast<float>(chain.constants[arguments[1] - 1]) : 0;
    // A product's clamp does not tell the zeros apart, and a sum of zeros is +0.
    const bool is_minus_zero = value == 0 && std::signbit(value);
    if (bound || high || std::isnan(value) || is_minus_zero) {
      return std::nullopt;
    }
    bound = value;
  }
  return Clamp{low.value_or(Clamp().low), high.value_or(Clamp().high)};
}

double cycles_of(const Formula& formula, const FunctionCycles& costs) {
  double total = 0;
  for (std::string_view rest = formula.operations; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    total += scalar_cycles(costs, std::string(name));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
  }
  return total;
}

}  // namespace

template <class T>
ChainProgram<T>::ChainProgram(const Chain& chain, const FunctionCycles& costs)
    : inputs_(static_cast<int>(chain.inputs)),
      first_step_(inputs_ + static_cast<int>(chain.constants.size())) {
  for (const double constant : chain.constants) {
    constant_rows_.insert(constant_rows_.end(), kFaceSide, static_cast<T>(constant));
  }
  for (const Step& step : chain.steps) {
    const Formula formula = find_formula(step.function);
    const auto function = std::get<TileFunction<T>>(formula.functions);
    if (function == nullptr) {
      fail("'", step.function, "' is not defined on the type that this chain computes in");
    }
    if (formula.arity != std::ssize(step.arguments) || formula.arity > kMaxArity) {
      fail("'", step.function, "' takes ", formula.arity, " arguments and gets ",
           step.arguments.size(), "; the two must agree and be at most ", kMaxArity);
    }
    instructions_.push_back({function, step.arguments});
    cycles_ += cycles_of(formula, costs);
  }
  assign_temporaries();
  if (kIsWide<T>) {
    clamp_ = clamp_in(chain);
  }
}

// Reusing a tile as soon as its value is dead keeps a long chain in the host's first-level cache.
template <class T>
void ChainProgram<T>::assign_temporaries() {
  std::vector<int> last_use(first_step_ + steps());
  for (int step = 0; step < steps(); ++step) {
    for (const Int argument : instructions_[step].arguments) {
      last_use[argument] = step;
    }
  }

  std::vector<int> busy_until;
  for (int step = 0; step + 1 < steps(); ++step) {
    auto free = std::ranges::find_if(busy_until, [&](int until) { return until <= step; });
    if (free == busy_until.end()) {
      free = busy_until.insert(free, 0);
    }
    *free = last_use[first_step_ + step];
    instructions_[step].temporary = static_cast<int>(free - busy_until.begin());
  }
  temporaries_ = static_cast<int>(busy_until.size());
}

template <class T>
typename ChainProgram<T>::Frame ChainProgram<T>::make_frame(Arena& arena) const {
  const Frame frame{arena.take<TileOperand<T>>(first_step_ + steps()),
                    arena.take<T>(temporaries_ * kTileSize), arena.take<TileOperand<T>>(kMaxArity)};
  for (int constant = 0; inputs_ + constant < first_step_; ++constant) {
    frame.values[inputs_ + constant] = {&constant_rows_[constant * kFaceSide], kOneValue};
  }
  return frame;
}

template <class T>
void ChainProgram<T>::run(const Frame& frame, T* result, int count) const {
  if (instructions_.empty() && frame.values[0].values == result) {
    return;
  }
  if (instructions_.empty()) {
    const TileOperand<T> input = frame.values[0];
    for (int offset = 0; offset < count; offset += Simd<T>::kLanes) {
      input.load(offset).store(result + offset);
    }
    return;
  }
  if (kIsWide<T> && clamp_) {
    const TileOperand<T> input = frame.values[0];
    const Simd<T> low(clamp_->low);
    const Simd<T> high(clamp_->high);
    for (int offset = 0; offset < count; offset += Simd<T>::kLanes) {
      min(max(input.load(offset), low), high).store(result + offset);
    }
    return;
  }

  for (int step = 0; step < steps(); ++step) {
    const Instruction& instruction = instructions_[step];
    std::ranges::transform(instruction.arguments, frame.arguments,
                           [&](Int position) { return frame.values[position]; });

    T* tile = step + 1 == steps() ? result : frame.temporaries + instruction.temporary * kTileSize;
    instruction.function(frame.arguments, tile, count);
    frame.values[first_step_ + step] = {tile, kWholeTile};
  }
}

#define INSTANTIATE(T) template class ChainProgram<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
