#include "program/state.h"

#include <algorithm>
#include <numeric>

#include "device/memory/storage.h"
#include "meshc/ops.h"
#include "program/ports.h"

namespace meshc {
namespace {

const TileLayout kOnHost{MemorySpace::Host, TensorMemoryLayout::NoneLayout, PageLayout::RowMajor};

Shape part_on_each_chip(const State& state) {
  Shape shape = state.port.shape;
  if (state.groups) {
    verify(*state.groups);
    const Ints counts = shard_counts(std::ssize(shape), *state.groups, state.dims);
    std::ranges::transform(shape, counts, shape.begin(),
                           [](Int a, Int b) { return ceil_div(a, b); });
  }
  return shape;
}

/// The position in the whole that each position of the joined parts holds, along one dimension.
/// Where a mesh axis does not divide what it splits, the parts start over at the end.
Ints positions_in_parts(const State& state, Int dim) {
  Int span = state.port.shape[dim];
  Ints positions(span);
  std::iota(positions.begin(), positions.end(), 0);

  for (std::size_t i = 0; i < state.dims.size() && span > 0; ++i) {
    const Int chips = state.dims[i] == dim ? state.groups->mesh[state.groups->axes[i]] : 1;
    const Int block = ceil_div(span, chips);
    Ints padded;
    for (Int start = 0; start < std::ssize(positions); start += span) {
      for (Int at = 0; at < block * chips; ++at) {
        padded.push_back(positions[start + at % span]);
      }
    }
    positions = std::move(padded);
    span = block;
  }
  return positions;
}

/// Picks slices along one dimension, as `numpy.take` does.
HostArray taken(const HostArray& array, Int dim, const Ints& positions) {
  const Shape& shape = array.shape();
  HostArray result =
      HostArray::allocate(with_size(shape, dim, std::ssize(positions)), array.element());
  const Int slice = prod(Ints(shape.begin() + dim + 1, shape.end())) * byte_size(array.element());

  std::byte* to = result.data();
  for (Int outer = 0; outer < prod(Ints(shape.begin(), shape.begin() + dim)); ++outer) {
    for (const Int position : positions) {
      to = std::copy_n(array.data() + (outer * shape[dim] + position) * slice, slice, to);
    }
  }
  return result;
}

HostArray with_copies(const State& state, HostArray array) {
  for (Int dim = 0; dim < std::ssize(state.port.shape) && state.groups; ++dim) {
    if (const Ints positions = positions_in_parts(state, dim);
        std::ssize(positions) != array.shape()[dim]) {
      array = taken(array, dim, positions);
    }
  }
  return array;
}

HostArray without_copies(const State& state, HostArray array) {
  for (Int dim = 0; dim < std::ssize(array.shape()) && array.size() > 0; ++dim) {
    if (array.shape()[dim] != state.port.shape[dim]) {
      const Ints positions = positions_in_parts(state, dim);
      Ints originals(state.port.shape[dim]);
      for (Int at = std::ssize(positions); at-- > 0;) {
        originals[positions[at]] = at;
      }
      array = taken(array, dim, originals);
    }
  }
  return array;
}

/// Deals out columns too where rows are few, as those of logits are, so that all threads help.
Schedule schedule_over_all_cores(const Chip& chip, const Shape& shape) {
  const Geometry tiles{matrix_count(shape, kOnHost), matrix_rows(shape, kOnHost),
                       matrix_columns(shape)};
  const Int cores = chip.grid.rows * chip.grid.columns;
  const Int across = std::max<Int>(1, cores / std::max<Int>(1, tiles.tile_rows));
  return {.grid = chip.grid,
          .block_rows = std::max<Int>(1, ceil_div(tiles.tile_rows, cores)),
          .block_columns = std::max<Int>(1, ceil_div(tiles.tile_columns, across)),
          .buffers = {1, 1}};
}

Tensor transfer(Device& device, const State& state, const Tensor& source, const Placement& target) {
  Launch launch(state.port.name, target);
  if (!state.groups) {
    launch.schedule = schedule_over_all_cores(device.chip(), source.shape());
    return to_layout(device, source, launch);
  }
  const auto direction = target.layout.space == MemorySpace::Host ? MeshShardDirection::ShardToFull
                                                                  : MeshShardDirection::FullToShard;
  return mesh_shard(device, source, direction, *state.groups, state.dims, launch);
}

}  // namespace

DeviceState::DeviceState(const std::vector<State>& declared, Device& device) : device_(device) {
  for (const State& state : declared) {
    const Port& port = state.port;
    entries_.push_back(
        {state,
         device.add_state(port.name, part_on_each_chip(state), port.element, state.placement),
         state.output.empty() && device.mode() != Mode::DryRun ? Condition::Unset
                                                               : Condition::Valid});
  }
}

void DeviceState::write(std::string_view name, const HostArray& array) {
  Entry& entry = find(name);
  check_input(entry.declared.port, array);

  const HostArray parts = with_copies(entry.declared, array);
  Placement target = entry.declared.placement;
  target.reuses_buffer = true;
  entry.condition = Condition::Invalid;
  device_.between_calls([&] { transfer(device_, entry.declared, device_.input(parts), target); });
  entry.condition = Condition::Valid;
}

HostArray DeviceState::read(std::string_view name) {
  const Entry& entry = find(name);
  require_valid(entry);

  Tensor whole;
  device_.between_calls(
      [&] { whole = transfer(device_, entry.declared, entry.tensor, {kOnHost}); });
  return without_copies(entry.declared, whole.host_array());
}

void DeviceState::begin_call() {
  for (const Entry& entry : entries_) {
    require_valid(entry);
    entry.tensor.storage().buffer()->is_overwritten = false;
  }
}

void DeviceState::abandon_call() {
  for (Entry& entry : entries_) {
    if (entry.tensor.storage().buffer()->is_overwritten) {
      entry.condition = Condition::Invalid;
    }
  }
}

DeviceState::Entry& DeviceState::find(std::string_view name) {
  if (device_.mode() == Mode::DryRun) {
    fail("a dry run holds no values, so it cannot read or write the state '", name, "'");
  }

  for (Entry& entry : entries_) {
    if (entry.declared.port.name == name) {
      return entry;
    }
  }

  std::vector<Port> ports;
  for (const Entry& entry : entries_) {
    ports.push_back(entry.declared.port);
  }
  fail("the program has no state '", name, "'; ",
       ports.empty() ? "compile it with --state or --resident" : "it has " + describe(ports));
}

void DeviceState::require_valid(const Entry& entry) {
  const std::string& name = entry.declared.port.name;
  if (entry.condition == Condition::Unset) {
    fail("the resident input '", name, "' has no value yet; write it to the device once");
  }
  if (entry.condition == Condition::Invalid) {
    fail("the state '", name, "' is invalid, because a call failed after it had begun to ",
         "overwrite it; write it to the device again");
  }
}

}  // namespace meshc
