// The chips' DRAM banks and L1s: the host memory behind them, and the tensors that live in them.
// A tensor has the same address on every chip, so one allocator serves them all.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/mapping.h"
#include "base/thread_pool.h"
#include "device/device.h"
#include "device/memory/allocator.h"

namespace meshc {

class Memories {
 public:
  /// `chips` counts those that this process holds. The pool writes checked mode's poison.
  Memories(const Chip& chip, int chips, Mode mode, const std::optional<MemoryPlan>& plan,
           ThreadPool& pool);

  /// `first_chip` is the first of those that this process holds.
  void map_weights(WeightImages images, int first_chip);

  Tensor allocate(TensorType type, std::optional<Int> address);

  /// A tensor that is to be written over the live buffer at an address.
  Tensor reuse(TensorType type, Int address);

  /// A tensor that `free_all` spares. Its memory must not have been used, so that it holds zeros.
  Tensor state(TensorType type, Int address);
  Tensor weight(TensorType type, Int address);
  Tensor host_tensor(HostArray array) const;
  Tensor alias(const Tensor& tensor, TensorType type) const;

  void free(const Tensor& tensor);
  void free_all();

  /// Checks that working buffers of this size fit below the tensors. Gives the L1 then in use.
  Int reserve_working_buffers(Int bytes) const;

  /// Where a core's working buffers start. Only checked mode maps that part of L1.
  std::byte* working_buffers(int chip_distance, int core) const {
    return l1_.at(chip_distance * l1_.count + core, chip_.l1_reserved_bytes);
  }

 private:
  /// One range of addresses in every bank of a memory, chip after chip.
  struct Banks {
    Banks(const Chip& chip, int chips, MemorySpace space, Int begin, Int end, Mode mode,
          Mapping::Pages pages);

    std::byte* at(Int bank, Int address) const;

    Allocator allocator;
    Int count;
    std::size_t stride;
    std::unique_ptr<Mapping> mapping;
  };

  Banks& banks(MemorySpace space) { return space == MemorySpace::L1 ? l1_ : dram_; }

  Tensor reserve(TensorType type, std::optional<Int> address);
  Tensor allocate_on_host(TensorType type);
  BankImages image_of_weight(const Buffer& weight, int chip) const;
  void poison(const Buffer& buffer);

  const Chip& chip_;
  int chips_;
  Mode mode_;
  ThreadPool& pool_;
  Int weight_bytes_;
  WeightImages weights_;
  std::shared_ptr<Buffer> latest_matrix_;
  int first_chip_ = 0;
  Banks dram_;
  Banks l1_;

  // Fresh pages cost more than the copy that fills them, so results that the caller has let go of
  // are used again.
  std::deque<HostArray> host_results_;
  std::size_t host_results_in_run_ = 0;
};

}  // namespace meshc
