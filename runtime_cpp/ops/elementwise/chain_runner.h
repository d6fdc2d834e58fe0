// Feeds a chain from an op's operands. Element-wise ops and epilogues both run through it.
#pragma once

#include <memory>
#include <vector>

#include "kernels/vector/chain.h"
#include "ops/elementwise/broadcast.h"
#include "ops/run.h"

namespace meshc {

/// A chain whose last inputs are the op's operands from `first_operand` on.
template <class T>
struct BoundChain {
  BoundChain(const OpRun& run, const Chain& chain, std::size_t first_operand)
      : program(chain, run.device().chip().timing.functions), first_operand(first_operand) {
    const bool is_free = packer_ends_chain(chain, first_operand > 0);
    cycles = program.cycles() - (is_free ? run.device().chip().timing.functions.select : 0);
    for (std::size_t i = first_operand; i < run.operands().size(); ++i) {
      batches.emplace_back(run.operands()[i].shape(), run.results()[0].shape());
    }
  }

  ChainProgram<T> program;
  std::size_t first_operand;
  std::vector<BatchMap> batches;

  /// What the vector unit's scalar functions take for a tile.
  double cycles = 0;
};

template <class T>
class ChainRunner {
 public:
  ChainRunner(Core& core, const BoundChain<T>& chain)
      : core_(core),
        chain_(chain),
        frame_(chain.program.make_frame(core.registers())),
        readers_(core.registers().template take<BroadcastReader<T>>(chain.batches.size())) {
    for (std::size_t i = 0; i < chain.batches.size(); ++i) {
      std::construct_at(readers_ + i, core, chain.first_operand + i, chain.batches[i]);
    }
  }

  /// Computes a tile of the result. An epilogue passes its first input as `product`.
  void run(TileIndex tile, Extent extent, T* result, const T* product = nullptr) {
    const std::size_t operands = chain_.batches.size();
    TileOperand<T>* from_operands = frame_.values + (chain_.program.inputs() - operands);
    frame_.values[0] = {product, kWholeTile};
    for (std::size_t i = 0; i < operands; ++i) {
      from_operands[i] = readers_[i].read(tile, extent);
    }

    count();
    if (!core_.has_data()) {
      return;
    }
    for_each_span(extent, [&](int offset, int count) {
      // There are at most two spans, so the inputs move only once.
      for (int i = 0; offset > 0 && i < chain_.program.inputs(); ++i) {
        frame_.values[i].values = frame_.values[i].face_row(offset);
      }
      chain_.program.run(frame_, result + offset, count);
    });
  }

  /// Counts the passes over one tile.
  void count() {
    core_.count_vector_passes(chain_.program.steps());
    core_.count_function(chain_.cycles);
  }

 private:
  Core& core_;
  const BoundChain<T>& chain_;
  typename ChainProgram<T>::Frame frame_;
  BroadcastReader<T>* readers_;
};

}  // namespace meshc
