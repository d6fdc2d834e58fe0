// Sorts the choices of some rows by expert. A choice is one element of the indices, and is numbered
// `row * top_k + j`.
#pragma once

#include <cstdint>
#include <span>

#include "device/tile_reader.h"
#include "ops/run.h"

namespace meshc {

/// Choices in rising order, counted from the first one of the rows that were sorted.
using Choices = std::span<const std::int32_t>;

struct RoutingPlan {
  Int rows;
  Int top_k;

  /// How many experts there are, and how many of them this chip's weights hold.
  Int experts;
  Int held;

  /// The positions of the optional operands.
  std::optional<std::size_t> shares;
  std::optional<std::size_t> first;

  /// The rows that are sorted at a time.
  Int chunk_rows;

  /// All cores of the op, which get the indices by one multicast.
  CoreGroup everyone;
};

/// One core's routing table, in its scratch.
template <class T>
class RoutingTable {
 public:
  RoutingTable(Core& core, const RoutingPlan& plan);

  /// Reads, checks and sorts the choices of a chunk of rows, and reads their shares.
  void load(Int first_row);

  /// The choices of a held expert. Those of all other experts count as number `plan.held`.
  Choices of(Int expert) const { return {order_ + starts_[expert], order_ + starts_[expert + 1]}; }

  T share(Int choice) const { return by_choice_[choice]; }

 private:
  template <class Value, class Visit>
  void for_each_choice(TileReader<Value>& reader, Int first_row, Int rows, Visit visit);

  Int checked(Int index, Int choice) const;
  Int evenly_routed(Int choice) const;

  Core& core_;
  const RoutingPlan& plan_;
  TileReader<Int> indices_;
  std::optional<TileReader<T>> shares_;
  Int first_expert_ = 0;

  /// Each choice's expert until they are sorted, and then its share.
  T* by_choice_;
  std::int32_t* order_;
  std::int32_t* starts_;
};

}  // namespace meshc
