#include "device/timing/recorder.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "device/timing/calibration.h"
#include "device/timing/time_model.h"

namespace meshc {
namespace {

constexpr Int kStillLive = std::numeric_limits<Int>::max();

// Each takes some kilobytes for each chip. Calls with further ones are walked every time.
constexpr std::size_t kMostSignatures = 4096;

/// Adds an op to a total. Ops run one after another, so their times add up.
void add_op(Counters& total, const Counters& op) {
  total.add_amounts(op);
  total.l1_peak_bytes = std::max(total.l1_peak_bytes, op.l1_peak_bytes);
  total.device_ns += op.device_ns;
  total.assumes_even_indices |= op.assumes_even_indices;
  total.assumes_even_routing |= op.assumes_even_routing;
}

/// Adds a chip to a total. Chips work at the same time.
void add_chip(Counters& total, const Counters& chip) {
  total.add_amounts(chip);
  total.chips_used += chip.chips_used;
  total.cores_used += chip.cores_used;
  total.busiest_link_bytes = std::max(total.busiest_link_bytes, chip.busiest_link_bytes);
}

/// The time of all calls of an op, each of which is taken to carry an equal part of its load.
Estimate estimate_calls(const Chip& chip, const Mesh& mesh, const OpStatistics& op) {
  if (op.calls == 1) {
    return estimate_time(chip, mesh, op);
  }

  OpStatistics one = op;
  one.counters.busiest_ethernet_bytes /= op.calls;
  for (const auto& [name, field] : Load::kFields) {
    one.load.*field /= op.calls;
  }

  Estimate time = estimate_time(chip, mesh, one);
  time.ns *= op.calls;
  for (double& part : time.parts) {
    part *= op.calls;
  }
  return time;
}

template <class Link>
Int busiest(const std::vector<Link>& links) {
  return links.empty() ? 0 : std::ranges::max(links, {}, &Link::bytes).bytes;
}

template <class T>
void share_value(const Hosts& hosts, int chip, T& value) {
  hosts.share(chip, std::as_writable_bytes(std::span(&value, 1)));
}

template <class T>
void share_list(const Hosts& hosts, int chip, std::vector<T>& list) {
  std::size_t size = list.size();
  share_value(hosts, chip, size);
  list.resize(size);
  hosts.share(chip, std::as_writable_bytes(std::span(list)));
}

}  // namespace

Recorder::Recorder(const Chip& chip, const Fabric& fabric, const Hosts& hosts, int threads)
    : chip_(chip),
      fabric_(fabric),
      hosts_(hosts),
      chips_(hosts.end_chip() - hosts.first_chip(), ChipRecorder(chip, threads)) {}

void Recorder::note_result(const Buffer& buffer) {
  if (buffer.space == MemorySpace::L1 && buffer.bytes > 0 && !sites_.is_repeat()) {
    l1_tensors_.push_back({buffer.address, buffer.bytes, std::ssize(entries_), kStillLive});
  }
}

void Recorder::note_freed(const Buffer& buffer) {
  if (buffer.space != MemorySpace::L1 || buffer.bytes == 0) {
    return;
  }
  const auto latest = std::find_if(l1_tensors_.rbegin(), l1_tensors_.rend(),
                                   [&](const auto& one) { return one.address == buffer.address; });
  if (latest != l1_tensors_.rend() && latest->last_op == kStillLive) {
    latest->last_op = std::ssize(entries_) - 1;
  }
}

void Recorder::close_op(Entry&& entry, const std::string& signature) {
  std::optional<std::size_t> kind;
  if (!signature.empty() && (counted_.size() < kMostSignatures || has_counted(signature))) {
    const Counted& first =
        counted_.try_emplace(signature, Counted{counted_.size(), entry.ethernet}).first->second;
    kind = first.kind;
    entry.ethernet = first.ethernet;
  }

  const Int times = sites_.calls();
  const std::size_t index = sites_.next_op();

  if (index == entries_.size()) {
    entries_.push_back(
        {std::move(entry.op), EthernetLoads(fabric_), entry.writes_to_host, entry.is_narrow});
    entries_.back().op.calls = 0;
  } else {
    entries_[index].op.host_us += entry.op.host_us;
  }
  entries_[index].op.calls += times;
  entries_[index].ethernet.add(entry.ethernet, times);

  for (ChipRecorder& chip : chips_) {
    chip.close_op(index, times, kind);
  }
}

void Recorder::clear() {
  entries_.clear();
  l1_tensors_.clear();
  assumptions_.clear();
  sites_.clear();
  for (ChipRecorder& chip : chips_) {
    chip.clear();
  }
}

Statistics Recorder::statistics() {
  Statistics statistics;
  statistics.records = gather_records();
  statistics.assumptions = assumptions_;
  Counters& total = statistics.total;
  EthernetLoads ethernet(fabric_);

  for (std::size_t op = 0; op < entries_.size(); ++op) {
    std::vector<const ChipOp*> chips;
    for (int chip = 0; chip < fabric_.chips(); ++chip) {
      chips.push_back(&statistics.record_of(chip, op).ops[op]);
    }
    Entry entry = entries_[op];
    statistics.ops.push_back(sum_up(entry, chips));
    add_op(total, statistics.ops.back().counters);
    ethernet.add(entry.ethernet);
  }

  for (int chip = 0; chip < fabric_.chips(); ++chip) {
    sum_up_chip(chip, statistics);
  }
  for (Residence tensor : l1_tensors_) {
    tensor.last_op = std::min<Int>(tensor.last_op, std::ssize(entries_) - 1);
    statistics.l1_tensors.push_back(tensor);
  }

  statistics.ethernet = ethernet.links();
  total.busiest_link_bytes = busiest(statistics.links);
  total.busiest_ethernet_bytes = busiest(statistics.ethernet);
  return statistics;
}

std::vector<ChipRecord> Recorder::gather_records() {
  hosts_.agree_on(text("the statistics of ", entries_.size(), " ops"));

  std::vector<ChipRecord> records(fabric_.chips());
  for (int chip = hosts_.first_chip(); chip < hosts_.end_chip(); ++chip) {
    records[chip] = of(chip).record();
  }
  for (int chip = 0; chip < fabric_.chips(); ++chip) {
    share_list(hosts_, chip, records[chip].ops);
    share_list(hosts_, chip, records[chip].links);
    share_list(hosts_, chip, records[chip].cores);
  }
  return records;
}

void Recorder::relay_host_traffic(Entry& entry, const std::vector<const ChipOp*>& chips) const {
  std::map<std::pair<Int, Int>, Int> through_gateway;
  Int& most = entry.writes_to_host ? entry.op.load.download_bytes : entry.op.load.upload_bytes;

  for (int chip = 0; chip < fabric_.chips(); ++chip) {
    const Int bytes = chips[chip]->counters.pcie_bytes;
    if (bytes == 0) {
      continue;
    }
    const ChipPosition gateway = fabric_.gateway(chip);
    const ChipPosition own = fabric_.position(chip);
    most = std::max(most, through_gateway[{gateway.row, gateway.column}] += bytes);

    int step = 0;
    for (const int link : entry.writes_to_host ? fabric_.links_between(own, gateway)
                                               : fabric_.links_between(gateway, own)) {
      entry.ethernet.add_hop(step++, link, bytes);
    }
    entry.ethernet.add_payload(step > 0 ? bytes : 0);
  }
}

OpStatistics Recorder::sum_up(Entry& entry, const std::vector<const ChipOp*>& chips) const {
  OpStatistics& op = entry.op;
  for (const ChipOp* chip : chips) {
    add_chip(op.counters, chip->counters);
    raise_to(op.load, chip->load);
  }

  relay_host_traffic(entry, chips);
  op.exchange.steps = entry.ethernet.steps();
  op.exchange.traffic = entry.ethernet.links();
  op.counters.ethernet_bytes = entry.ethernet.payload();
  op.counters.busiest_ethernet_bytes = busiest(op.exchange.traffic);

  op.estimate = estimate_calls(chip_, fabric_.mesh(), op);
  op.counters.device_ns = op.estimate.ns;
  op.is_calibrated = chip_.timing.calibrated && resembles_measurements(op.op, entry.is_narrow);
  return op;
}

void Recorder::sum_up_chip(int chip, Statistics& statistics) const {
  std::set<int> cores;
  LinkLoads links(chip_);
  for (std::size_t op = 0; op < entries_.size(); ++op) {
    const ChipRecord& record = statistics.record_of(chip, op);
    for (const CoreWork& work : record.cores_in(op)) {
      cores.insert(work.core);
    }
    for (const LinkStatistics& link : record.links_in(op)) {
      links.add(link);
    }
  }

  statistics.chips.push_back(fabric_.position(chip));
  statistics.total.chips_used += !cores.empty();
  statistics.total.cores_used += std::ssize(cores);
  for (LinkStatistics link : links.links()) {
    link.chip = chip;
    statistics.links.push_back(link);
  }
}

}  // namespace meshc
