// Turns what the chips and their links have counted into the statistics of a run.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "device/fabric/ethernet.h"
#include "device/fabric/hosts.h"
#include "device/memory/storage.h"
#include "device/timing/call_sites.h"
#include "device/timing/chip_recorder.h"

namespace meshc {

class Recorder {
 public:
  /// An op, with what no single chip's ledgers tell about it.
  struct Entry {
    OpStatistics op;
    EthernetLoads ethernet;
    bool writes_to_host = false;
    bool is_narrow = false;
  };

  Recorder(const Chip& chip, const Fabric& fabric, const Hosts& hosts, int threads);

  /// The recorder of a chip, which this process must hold.
  ChipRecorder& of(int chip) { return chips_[chip - hosts_.first_chip()]; }

  /// Records a result buffer of the op that is still open.
  void note_result(const Buffer& buffer);
  void note_freed(const Buffer& buffer);

  void note_assumption(Assumption assumption) { assumptions_.push_back(std::move(assumption)); }

  CallSites& sites() { return sites_; }

  /// Whether a call with this signature has ended, in this run or an earlier one.
  bool has_counted(const std::string& signature) const { return counted_.contains(signature); }

  /// Ends the open op. If a loop calls it again, that is added to its first call. All calls with
  /// one signature, unless it is empty, get the counts of the first.
  void close_op(Entry&& entry, const std::string& signature = {});
  void clear();

  /// The run's statistics. Where several processes share the device, all of them must ask together.
  Statistics statistics();

 private:
  /// The first call with some signature: its number in the chips' recorders, and its links.
  struct Counted {
    std::size_t kind;
    EthernetLoads ethernet;
  };

  std::vector<ChipRecord> gather_records();

  /// Counts the hops between the chips and their gateways, and what each gateway's PCIe carries.
  void relay_host_traffic(Entry& entry, const std::vector<const ChipOp*>& chips) const;

  OpStatistics sum_up(Entry& entry, const std::vector<const ChipOp*>& chips) const;
  void sum_up_chip(int chip, Statistics& statistics) const;

  const Chip& chip_;
  const Fabric& fabric_;
  const Hosts& hosts_;
  std::vector<ChipRecorder> chips_;
  std::vector<Entry> entries_;
  std::vector<Residence> l1_tensors_;
  std::vector<Assumption> assumptions_;
  std::unordered_map<std::string, Counted> counted_;
  CallSites sites_;
};

}  // namespace meshc
