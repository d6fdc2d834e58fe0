// The sequences of an op on a cache: whose rows they are, and where they start.
#pragma once

#include <algorithm>
#include <span>

#include "device/transfers/row_access.h"
#include "ops/conv/interval.h"

namespace meshc {

struct Sequence {
  Int user;
  Int position;

  bool is_idle() const { return position < 0; }
};

/// An op's `users`, and the `positions` that follow them among its operands.
struct SequenceOperands {
  /// Reads the sequences from `first` on. A dry run takes the users in turn.
  void read(Core& core, Int first, std::span<Sequence> sequences) const {
    RowAccess<Int> users(core, core.operand(users_operand));
    RowAccess<Int> positions(core, core.operand(users_operand + 1));

    for_each_part({first, first + std::ssize(sequences)}, kFaceSide, [&](Interval some) {
      Int user[kFaceSide];
      Int position[kFaceSide];
      users.read(0, some.first, static_cast<int>(some.size()), user);
      positions.read(0, some.first, static_cast<int>(some.size()), position);

      for (Int at = some.first; at < some.end; ++at) {
        Sequence& own = sequences[at - first];
        own = core.has_data() ? Sequence{user[at - some.first], position[at - some.first]}
                              : Sequence{at % cache_users, assumed_position};
        if (!own.is_idle() && (own.user < 0 || own.user >= cache_users)) {
          fail_external("sequence ", at, " names the user ", own.user, "; give users from 0 to ",
                        cache_users - 1, ", or a negative position to leave a sequence out");
        }
      }
    });
  }

  std::size_t users_operand;
  Int cache_users;
  Int assumed_position;
};

}  // namespace meshc
