#include "device/timing/chip_recorder.h"

#include <algorithm>
#include <utility>

#include "base/tile.h"

namespace meshc {
namespace {

// Routing is put off until statistics are asked for, unless the ledgers grow past this.
constexpr std::size_t kMostUnsettledFlows = std::size_t{1} << 20;
constexpr std::size_t kMostUnsettledCalls = std::size_t{1} << 16;

/// The flows of one op, by link and by the memory at their far end.
class Traffic {
 public:
  explicit Traffic(const Chip& chip)
      : chip_(chip), links_(chip), read_(endpoint_count(chip)), written_(endpoint_count(chip)) {}

  void add(const Flow& flow, Counters& counters) {
    links_.add(flow);
    (flow.kind == Flow::kWrite ? written_[flow.destination] : read_[flow.source]) += flow.bytes;
    counters.noc_bytes += flow.bytes;
    counters.dram_weight_bytes += flow.kind == Flow::kWeightRead ? flow.bytes : 0;
  }

  void charge(ChipOp& op) const {
    const int host = first_endpoint(chip_, MemorySpace::Host);
    for (int bank = first_endpoint(chip_, MemorySpace::Dram); bank < host; ++bank) {
      op.counters.dram_bytes += read_[bank] + written_[bank];
      raise_to(op.load, {.bank_read_bytes = read_[bank], .bank_write_bytes = written_[bank]});
    }
    op.counters.pcie_bytes = read_[host] + written_[host];
    op.counters.busiest_link_bytes = op.load.link_bytes = links_.busiest();
  }

  const LinkLoads& links() const { return links_; }

 private:
  const Chip& chip_;
  LinkLoads links_;
  Ints read_;
  Ints written_;
};

void charge(const CoreWork& work, ChipOp& op) {
  raise_to(op.load, load_of(work));
  op.counters.flops += (2 * kTileSide * work.products + work.vector_passes) * kTileSize;
  op.counters.flops += work.matrix_flops;
  op.counters.local_reads += work.local_reads;
  op.counters.relayout_bytes += work.relayout_bytes;
  op.counters.chips_used = 1;
  ++op.counters.cores_used;
}

}  // namespace

ChipRecorder::ChipRecorder(const Chip& chip, int threads)
    : chip_(chip), ledgers_(threads, Ledger(endpoint_count(chip))) {
  clear();
}

void ChipRecorder::close_op(std::size_t op, Int times, std::optional<std::size_t> kind) {
  std::size_t flows = 0;
  for (const Ledger& ledger : ledgers_) {
    marks_.push_back({ledger.flows().size(), ledger.all_work().size()});
    flows += ledger.flows().size();
  }
  calls_.push_back({op, times, std::exchange(repeats_first_chip_, false), kind});
  if (kind == first_of_kind_.size()) {
    const Mark* end = &marks_[marks_.size() - ledgers_.size()];
    first_of_kind_.push_back(settle_call(end - ledgers_.size(), end));
  }
  if (flows > kMostUnsettledFlows || calls_.size() > kMostUnsettledCalls) {
    settle();
  }
}

void ChipRecorder::clear() {
  calls_.clear();
  repeats_first_chip_ = false;
  settled_.clear();
  settle();
}

ChipRecord ChipRecorder::record() {
  settle();

  ChipRecord record;
  for (const auto& [op, cores, links] : settled_) {
    record.cores.insert(record.cores.end(), cores.begin(), cores.end());
    record.links.insert(record.links.end(), links.begin(), links.end());
    record.ops.push_back(op);
    record.ops.back().end_core = record.cores.size();
    record.ops.back().end_link = record.links.size();
  }
  return record;
}

void ChipRecorder::settle() {
  const Mark* marks = marks_.data();
  for (const Call& call : calls_) {
    Settled settled =
        call.kind ? first_of_kind_[*call.kind] : settle_call(marks, marks + ledgers_.size());
    settled.op.repeats_first_chip = call.repeats_first_chip;
    marks += ledgers_.size();

    if (call.op == settled_.size() && call.times == 1) {
      settled_.push_back(std::move(settled));
    } else {
      settled_.resize(std::max(settled_.size(), call.op + 1));
      add(settled_[call.op], settled, call.times);
    }
  }

  for (Ledger& ledger : ledgers_) {
    ledger.clear();
  }
  calls_.clear();
  marks_.assign(ledgers_.size(), {});
}

ChipRecorder::Settled ChipRecorder::settle_call(const Mark* from, const Mark* to) const {
  Settled call;
  Traffic traffic(chip_);
  std::vector<CoreWork> phases;

  for (std::size_t thread = 0; thread < ledgers_.size(); ++thread) {
    const Ledger& ledger = ledgers_[thread];
    for (std::size_t i = from[thread].flows; i < to[thread].flows; ++i) {
      traffic.add(ledger.flows()[i], call.op.counters);
    }
    phases.insert(phases.end(), ledger.all_work().begin() + from[thread].work,
                  ledger.all_work().begin() + to[thread].work);
  }
  traffic.charge(call.op);

  // Which thread took which core must not show. A core has an entry for each phase of the op.
  std::ranges::sort(phases, {}, &CoreWork::core);
  for (const CoreWork& work : phases) {
    if (call.cores.empty() || call.cores.back().core != work.core) {
      call.cores.push_back({work.core});
    }
    call.cores.back().add(work, 1);
  }
  for (const CoreWork& work : call.cores) {
    charge(work, call.op);
  }
  call.links = traffic.links().links();
  return call;
}

void ChipRecorder::add(Settled& total, const Settled& call, Int times) const {
  Counters& counters = total.op.counters;
  counters.add_amounts(call.op.counters, times);
  counters.busiest_link_bytes += call.op.counters.busiest_link_bytes * times;
  counters.chips_used = call.op.counters.chips_used;
  counters.cores_used = call.op.counters.cores_used;
  total.op.repeats_first_chip = call.op.repeats_first_chip;
  for (const auto& [name, field] : Load::kFields) {
    total.op.load.*field += call.op.load.*field * times;
  }

  // Every call of an op has the same schedule, and so the same cores.
  total.cores.resize(call.cores.size());
  for (std::size_t index = 0; index < call.cores.size(); ++index) {
    total.cores[index].core = call.cores[index].core;
    total.cores[index].add(call.cores[index], times);
  }

  LinkLoads links(chip_);
  for (const LinkStatistics& link : total.links) {
    links.add(link);
  }
  for (LinkStatistics link : call.links) {
    link.bytes *= times;
    links.add(link);
  }
  total.links = links.links();
}

}  // namespace meshc
