// Runs a chain of element-wise ops on one tile.
#pragma once

#include <optional>
#include <vector>

#include "base/arena.h"
#include "kernels/formula.h"
#include "kernels/matmul/clamp.h"
#include "meshc/attributes.h"

namespace meshc {

/// A chain with its names resolved and its intermediate tiles assigned. Cores share one.
template <class T>
class ChainProgram {
 public:
  /// One core's state: every value of the chain, the inputs first, and room for the intermediates.
  struct Frame {
    TileOperand<T>* values = nullptr;
    T* temporaries = nullptr;
    TileOperand<T>* arguments = nullptr;
  };

  explicit ChainProgram(const Chain& chain, const FunctionCycles& costs = {});

  int inputs() const { return inputs_; }

  int steps() const { return static_cast<int>(instructions_.size()); }

  /// What its scalar functions take for a tile, on the chip that it was made for.
  double cycles() const { return cycles_; }

  /// The chain as a clamp, if it does nothing but bound its one input, as ReLU and ReLU6 do.
  const std::optional<Clamp>& as_clamp() const { return clamp_; }

  Frame make_frame(Arena& arena) const;

  /// Computes the first `count` values of a tile from the inputs that the caller has put in
  /// `frame`.
  void run(const Frame& frame, T* result, int count) const;

 private:
  static constexpr int kMaxArity = 16;

  struct Instruction {
    TileFunction<T> function;
    Ints arguments;
    int temporary = 0;
  };

  void assign_temporaries();

  int inputs_;
  int first_step_;
  int temporaries_ = 0;
  double cycles_ = 0;
  std::vector<T> constant_rows_;
  std::vector<Instruction> instructions_;
  std::optional<Clamp> clamp_;
};

}  // namespace meshc
