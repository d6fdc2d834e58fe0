// Turns one chip's ledgers into counters, op by op.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "device/statistics.h"
#include "device/transfers/ledger.h"

namespace meshc {

class ChipRecorder {
 public:
  ChipRecorder(const Chip& chip, int threads);

  Ledger& ledger(int thread) { return ledgers_[thread]; }

  /// Writes down that this chip does what the first one does in the op that is still open.
  void repeat_first_chip() { repeats_first_chip_ = true; }

  /// Charges an op, so many times, with all that the ledgers have gained since the call before.
  /// Calls of one kind are all charged as the first. Kinds are numbered as they first appear.
  void close_op(std::size_t op, Int times, std::optional<std::size_t> kind = std::nullopt);

  void clear();
  ChipRecord record();

 private:
  /// How long one ledger was when an op ended.
  struct Mark {
    std::size_t flows = 0;
    std::size_t work = 0;
  };

  struct Call {
    std::size_t op = 0;
    Int times = 1;
    bool repeats_first_chip = false;
    std::optional<std::size_t> kind;
  };

  /// One call of an op, or the sum of several.
  struct Settled {
    ChipOp op;
    std::vector<CoreWork> cores;
    std::vector<LinkStatistics> links;
  };

  void settle();
  Settled settle_call(const Mark* from, const Mark* to) const;
  void add(Settled& total, const Settled& call, Int times) const;

  const Chip& chip_;
  std::vector<Ledger> ledgers_;

  /// A row of one mark per ledger for the start, and for the end of each call that is not settled.
  std::vector<Mark> marks_;
  std::vector<Call> calls_;
  bool repeats_first_chip_ = false;
  std::vector<Settled> settled_;
  std::vector<Settled> first_of_kind_;
};

}  // namespace meshc
