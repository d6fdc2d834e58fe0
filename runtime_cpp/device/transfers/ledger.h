// Where one host thread writes down what its cores did. Counting has to be cheap, so it only adds
// up bytes by endpoint; routes are worked out later, by the recorder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/simd.h"
#include "device/transfers/noc.h"

namespace meshc {

class alignas(128) Ledger {
 public:
  explicit Ledger(int endpoints) : latest_(endpoints * Flow::kKinds * 2) {}

  void begin_core(int core, Int buffer_bytes) {
    CoreWork& work = work_.emplace_back();
    work.core = core;
    work.buffer_bytes = buffer_bytes;
    first_flow_of_core_ = flows_.size();

    // Both lists grow into memory that the last run's weights have pushed out of the cache.
    fetch_for_writing(&work, sizeof(CoreWork));
    fetch_for_writing(flows_.data() + flows_.size(), kUsualFlows * sizeof(Flow));
  }

  CoreWork& work() { return work_.back(); }

  /// Records a flow, which is the sum of so many transfers.
  void add(const Flow& flow, int transfers = 1) {
    MoverWork& mover = work().movers[flow.kind != Flow::kRead];
    mover.transfers += transfers;
    mover.bytes += flow.bytes;

    const int peer = flow.kind == Flow::kWrite ? flow.destination : flow.source;
    const bool is_multicast = flow.far_corner != flow.destination;
    std::size_t& latest = latest_[(peer * Flow::kKinds + flow.kind) * 2 + is_multicast];

    if (first_flow_of_core_ <= latest && latest < flows_.size() &&
        same_route(flows_[latest], flow)) {
      flows_[latest].bytes += flow.bytes;
    } else {
      latest = flows_.size();
      flows_.push_back(flow);
    }
  }

  const std::vector<Flow>& flows() const { return flows_; }

  const std::vector<CoreWork>& all_work() const { return work_; }

  void clear() {
    flows_.clear();
    work_.clear();
  }

 private:
  static constexpr std::size_t kUsualFlows = 16;

  /// Fetches the room of the core after the next, given what each takes.
  static void fetch_for_writing(const void* own, std::size_t bytes) {
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(own) + 2 * bytes;
    for (std::size_t at = 0; at < bytes; at += kCacheLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(start + at), 1);
    }
  }

  static bool same_route(const Flow& a, const Flow& b) {
    return a.source == b.source && a.destination == b.destination && a.far_corner == b.far_corner &&
           a.kind == b.kind;
  }

  std::vector<Flow> flows_;
  std::vector<CoreWork> work_;
  std::vector<std::size_t> latest_;
  std::size_t first_flow_of_core_ = 0;
};

}  // namespace meshc
