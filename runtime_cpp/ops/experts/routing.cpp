#include "ops/experts/routing.h"

#include <algorithm>
#include <numeric>

namespace meshc {
namespace {

constexpr std::size_t kChoicesOperand = 2;

}  // namespace

template <class T>
RoutingTable<T>::RoutingTable(Core& core, const RoutingPlan& plan)
    : core_(core), plan_(plan), indices_(core, kChoicesOperand) {
  if (plan.shares) {
    shares_.emplace(core, *plan.shares);
  }
  if (plan.first) {
    const Int* first = TileReader<Int>(core, *plan.first).read_into(0, {0, 0}, &plan.everyone);
    first_expert_ = first != nullptr ? std::clamp(*first, -plan.held, plan.experts) : 0;
  }

  // A dry run has no L1, but it needs the table all the same.
  const Int choices = plan.chunk_rows * plan.top_k;
  const Int bytes = routing_scratch_bytes(choices, plan.held, sizeof(T));
  std::byte* room = core.scratch<std::byte>(bytes);
  by_choice_ =
      reinterpret_cast<T*>(core.has_data() ? room : core.registers().take<std::byte>(bytes));
  order_ = reinterpret_cast<std::int32_t*>(by_choice_ + choices);
  starts_ = order_ + choices;
}

template <class T>
void RoutingTable<T>::load(Int first_row) {
  const Int rows = std::min(plan_.chunk_rows, plan_.rows - first_row);
  const Int first_choice = first_row * plan_.top_k;
  const Int choices = rows * plan_.top_k;

  std::fill_n(starts_, plan_.held + 2, 0);
  for_each_choice(indices_, first_row, rows, [&](Int choice, const Int* index) {
    const Int expert = index != nullptr ? checked(*index, first_choice + choice) - first_expert_
                                        : evenly_routed(first_choice + choice);
    const Int group = 0 <= expert && expert < plan_.held ? expert : plan_.held;
    by_choice_[choice] = static_cast<T>(group);
    ++starts_[group];
  });

  std::partial_sum(starts_, starts_ + plan_.held + 2, starts_);
  for (Int choice = choices - 1; choice >= 0; --choice) {
    order_[--starts_[static_cast<Int>(by_choice_[choice])]] = static_cast<std::int32_t>(choice);
  }

  if (shares_) {
    for_each_choice(*shares_, first_row, rows, [&](Int choice, const T* share) {
      by_choice_[choice] = share != nullptr ? *share : T(0);
    });
  }
}

template <class T>
template <class Value, class Visit>
void RoutingTable<T>::for_each_choice(TileReader<Value>& reader, Int first_row, Int rows,
                                      Visit visit) {
  const Block tiles{first_row / kTileSide, 0, tiles_for(rows), tiles_for(plan_.top_k)};
  tiles.for_each_tile([&](TileIndex tile) {
    const Value* values = reader.read_into(0, tile, &plan_.everyone);
    const Extent extent = reader.geometry().extent(tile);
    for (int row = 0; row < extent.rows; ++row) {
      const Int start = (tile.row * kTileSide + row - first_row) * plan_.top_k;
      for (int column = 0; column < extent.columns; ++column) {
        visit(start + tile.column * kTileSide + column,
              values != nullptr ? values + tile_offset(row, column) : nullptr);
      }
    }
  });
}

template <class T>
Int RoutingTable<T>::checked(Int index, Int choice) const {
  if (index < 0 || index >= plan_.experts) {
    const bool has_sign = is_signed(indices_.tensor().type().element);
    fail_external("row ", choice / plan_.top_k, " chooses expert ",
                  has_sign ? text(index) : text(static_cast<std::uint64_t>(index)),
                  ", which is out of range; give indices from 0 to ", plan_.experts - 1);
  }
  return index;
}

/// The choices go round the experts. If they are too few for that, they are spread over them.
template <class T>
Int RoutingTable<T>::evenly_routed(Int choice) const {
  const Int choices = plan_.rows * plan_.top_k;
  return choices < plan_.experts ? choice * plan_.experts / choices : choice % plan_.experts;
}

template class RoutingTable<float>;
template class RoutingTable<double>;

}  // namespace meshc
