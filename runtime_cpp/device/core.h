// One emulated core while it runs its part of an op.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/arena.h"
#include "device/device.h"
#include "device/memory/storage.h"
#include "device/partition.h"
#include "device/transfers/ledger.h"
#include "kernels/unpacking.h"

namespace meshc {

inline constexpr Int kScratchAlignment = 16;

/// The part of every core's L1 in which transfers of one tensor land.
struct LandingBuffer {
  const Storage* tensor;
  Int offset;
  Int tiles;
  Unpacking unpacking = {};
};

/// What the cores of one chip have in common during one op.
struct Workload {
  /// The chip's number in the device, and how far it is after the first one in this process.
  int chip = 0;
  int chip_distance = 0;

  /// The landing buffer of each operand, and then of each result.
  std::vector<LandingBuffer> buffers;
  std::size_t operands = 0;

  /// Scratch follows the landing buffers, up to `bytes`.
  Int scratch_offset = 0;
  Int bytes = 0;

  std::vector<Assignment> assignments;

  /// Whether one host thread is done sooner than several could share the data.
  bool is_light = false;

  /// Tells this op from all earlier ones, for what host threads keep from core to core.
  static inline std::atomic<std::uint64_t> made = 0;
  std::uint64_t serial = ++made;
};

/// One core during one op. It reaches tensors only through the readers and writers of device/,
/// which count each transfer.
class Core {
 public:
  /// `memory` holds the workload's buffers. `turn` picks the assignment.
  Core(const Chip& chip, Mode mode, const Workload& workload, std::size_t turn, std::byte* memory,
       Arena& registers, Ledger& ledger, int thread = 0);

  int index() const { return assignment().core; }

  int chip() const { return workload_.chip; }

  std::uint64_t workload_serial() const { return workload_.serial; }

  std::string name() const { return name_of(index()); }

  const Assignment& assignment() const { return workload_.assignments[turn_]; }

  /// The tiles of the result that this core must write.
  const Block& block() const { return assignment().block; }

  /// This core's place in the order in which the host takes the cores, and the block at any place.
  /// It is null past the last. Both serve prefetching.
  std::size_t turn() const { return turn_; }

  std::size_t turns() const { return workload_.assignments.size(); }

  const Block* block_at(std::size_t turn) const {
    return turn < workload_.assignments.size() ? &workload_.assignments[turn].block : nullptr;
  }

  /// The host thread that runs this core.
  int thread() const { return thread_; }

  /// Whether values are computed. In a dry run, tiles are null and arithmetic is skipped.
  bool has_data() const { return mode_ != Mode::DryRun; }

  bool is_checked() const { return mode_ == Mode::Checked; }

  const LandingBuffer& operand(std::size_t position) const {
    if (position >= workload_.operands) [[unlikely]] {
      refuse_operand(position);
    }
    return workload_.buffers[position];
  }

  const LandingBuffer& result(std::size_t position) const {
    if (workload_.operands + position >= workload_.buffers.size()) [[unlikely]] {
      refuse_result(position);
    }
    return workload_.buffers[workload_.operands + position];
  }

  std::byte* slot(const LandingBuffer& buffer, Int slot) const {
    if (slot < 0 || slot >= buffer.tiles) [[unlikely]] {
      refuse_slot(buffer, slot);
    }
    return has_data() ? memory_ + buffer.offset + slot * buffer.tensor->tile_bytes() : nullptr;
  }

  /// Takes room from the scratch part of L1.
  template <class T>
  T* scratch(Int count) {
    return reinterpret_cast<T*>(take_scratch(count * static_cast<Int>(sizeof(T))));
  }

  /// Host memory that stands for what is not in L1: unpacked tiles, and the kernel's own variables.
  Arena& registers() { return registers_; }

  /// The stored bytes of a tile in this core's own L1, without a transfer.
  const std::byte* local_tile(const Tensor& tensor, TileIndex tile) const;

  /// Fails unless the tensor is live and has this tile.
  void check_access(const Storage& tensor, TileIndex tile) const {
    if (!tensor.buffer()->is_live || !tensor.geometry().all_tiles().contains(tile)) [[unlikely]] {
      refuse_access(tensor, tile);
    }
  }

  bool owns(const Storage& tensor, Location location) const {
    return !always_transfers_ && tensor.endpoint(location) == index();
  }

  /// Makes even the core's own tiles travel, so that the totals do not depend on which ones move.
  void always_transfer() { always_transfers_ = true; }

  /// Counts reads from a tensor. `bytes` is the total of all the transfers.
  void count_read(const Storage& tensor, Location from, Int bytes, int transfers = 1) {
    count(tensor.endpoint(from), index(), index(), read_kind(tensor), bytes, transfers);
  }

  /// Counts a multicast. Every member of the group calls this, and the payload counts once.
  void count_multicast(const Storage& tensor, Location from, Int bytes, const CoreGroup& group,
                       int transfers = 1) {
    if (group.requester == index()) {
      count(tensor.endpoint(from), group.top_left, group.bottom_right, read_kind(tensor), bytes,
            transfers);
    }
  }

  /// Counts a read of what another core has left in its scratch.
  void count_read_of_scratch(int core, Int bytes) {
    count(core, index(), index(), Flow::kRead, bytes, 1);
  }

  void count_write(const Storage& tensor, Location to, Int bytes, int transfers = 1) {
    count(index(), tensor.endpoint(to), tensor.endpoint(to), Flow::kWrite, bytes, transfers);
  }

  /// Counts products of a tile of the first operand and one of the second.
  void count_products(Int products, Int phases) {
    const std::vector<LandingBuffer>& operands = workload_.buffers;
    CoreWork& work = ledger_.work();
    work.products += products;
    work.product_phases += products * phases;
    work.unpacked_bytes +=
        products * (operands[0].tensor->tile_bytes() + operands[1].tensor->tile_bytes());
  }

  void count_vector_passes(Int passes) { ledger_.work().vector_passes += passes; }

  /// Counts a scalar function of some tiles, given its cycles for one.
  void count_function(double cycles, Int tiles = 1) {
    ledger_.work().function_cycles += static_cast<Int>(cycles) * tiles;
  }

  const FunctionCycles& function_cycles() const { return chip_.timing.functions; }

  /// The core's work counters, to which a matrix intrinsic adds.
  CoreWork& work() { return ledger_.work(); }

 private:
  std::string name_of(int core) const;
  std::byte* take_scratch(Int bytes);

  [[noreturn, gnu::cold]] void refuse_operand(std::size_t position) const;
  [[noreturn, gnu::cold]] void refuse_result(std::size_t position) const;
  [[noreturn, gnu::cold]] static void refuse_slot(const LandingBuffer& buffer, Int slot);
  [[noreturn, gnu::cold]] static void refuse_access(const Storage& tensor, TileIndex tile);

  static Flow::Kind read_kind(const Storage& tensor) {
    return tensor.buffer()->is_weight ? Flow::kWeightRead : Flow::kRead;
  }

  void count(int source, int destination, int far_corner, Flow::Kind kind, Int bytes,
             int transfers) {
    ledger_.add({static_cast<std::uint16_t>(source), static_cast<std::uint16_t>(destination),
                 static_cast<std::uint16_t>(far_corner), kind, bytes},
                transfers);
  }

  const Chip& chip_;
  Mode mode_;
  const Workload& workload_;
  std::size_t turn_;
  std::byte* memory_;
  Int scratch_end_;
  Arena& registers_;
  Ledger& ledger_;
  int thread_;
  bool always_transfers_ = false;
};

}  // namespace meshc
