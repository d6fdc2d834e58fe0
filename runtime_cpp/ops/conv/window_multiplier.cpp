#include "ops/conv/window_multiplier.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "ops/conv/window_zeros.h"

namespace meshc {
namespace {

// The depth is taken in chunks that stay near the host's core.
constexpr int kChunkDepth = 384;

constexpr int kFewestBlocksInTile = 4;

constexpr auto kAllRows = [] {
  std::array<std::uint8_t, kTileSide> rows;
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}();

/// Takes the next chunk from the pieces.
std::span<const DepthPiece> take_chunk(std::span<const DepthPiece>& pieces) {
  const std::size_t most = std::min<std::size_t>(kMostChunkPieces, pieces.size());
  std::size_t count = 0;
  for (int depth = 0; count < most && depth < kChunkDepth; ++count) {
    depth += pieces[count].count;
  }
  return std::exchange(pieces, pieces.subspan(count)).first(count);
}

}  // namespace

WindowMethod::WindowMethod(const SlidingWindow& sliding, Groups groups) : groups(groups) {
  if (groups.count > 1 && groups.channels == groups.outputs &&
      groups_fill_vector(groups.channels)) {
    by_lines = line_kernel(sliding.sweep_taps, sliding.window_step, groups.channels);
    return;
  }
  for (int phase = 0; phase < sliding.phases; ++phase) {
    pieces.emplace_back(sliding, groups,
                        [&](int tap) { return sliding.phase_served_by(tap) == phase; });
  }
}

WindowMultiplier::WindowMultiplier(Core& core, const ContractionPlan<float>& plan,
                                   const WindowMethod& method)
    : core_(core), plan_(plan), method_(method) {
  Arena& registers = core.registers();
  const Int faces_across = 2 * plan.schedule.step_columns;
  faces_ = registers.take<std::uintptr_t>(kMostChunkPieces * faces_across + FaceList::kCapacity);

  if (method.by_lines != nullptr) {
    weight_rows_ = registers.take<const float*>(plan.depth / method.groups.channels);
  }
}

void WindowMultiplier::multiply(const ReceivedBlock& received, const FaceList& afterwards) {
  const Block& block = received.block;
  const Groups groups = method_.groups;
  later_faces_ = afterwards.faces();

  if (method_.pieces.empty()) {
    return multiply_all_groups(received);
  }
  const GroupRange range = groups_in(groups, block.first_column, block.end_column());
  for (Int group = range.begin; group < range.end; ++group) {
    const Int first = group * groups.outputs / kTileSide - block.first_column;
    const Int end = tiles_for((group + 1) * groups.outputs) - block.first_column;
    const Share share{received, group, std::max<Int>(first, 0), std::min(end, block.columns)};
    for (int phase = 0; phase < std::ssize(method_.pieces); ++phase) {
      multiply_directly(share, phase);
    }
  }
}

void WindowMultiplier::multiply_all_groups(const ReceivedBlock& received) {
  const Block& block = received.block;
  FaceQueue upcoming(later_faces_);
  for (Int column = 0; column < block.columns; ++column) {
    const Int tile_column = block.first_column + column;
    for (Int row = 0; row < block.rows; ++row) {
      WindowProduct product = product_at({received, 0, 0, block.columns}, row, column);
      product.table = received.image.table(row, tile_column);
      product.columns = {0, values_in_tile(plan_.result.columns, tile_column)};
      multiply_small_groups(product, static_cast<int>(method_.groups.channels), upcoming);
    }
  }
}

void WindowMultiplier::finish_by_lines(const ReceivedBlock& received, const FaceList& afterwards,
                                       BiasAndEpilogue<float>& bias_and_epilogue) {
  later_faces_ = afterwards.faces();
  const Block& block = received.block;
  const auto width = static_cast<int>(method_.groups.channels);
  const std::size_t faces_per_tile = ceil_div(std::ssize(later_faces_), block.rows * block.columns);

  for (Int column = 0; column < block.columns; ++column) {
    const Int tile_column = block.first_column + column;
    for (int tap = 0; tap * width < plan_.depth; ++tap) {
      weight_rows_[tap] = row_in(weights_of(received, column), tap * width);
    }

    const TileOperand<float> start = bias_and_epilogue.start(tile_column);
    for (Int row = 0; row < block.rows; ++row) {
      const WindowRow& windows = received.image.windows(row);
      const auto upcoming = later_faces_.first(std::min(faces_per_tile, later_faces_.size()));
      later_faces_ = later_faces_.subspan(upcoming.size());

      const PixelTable<float> table = received.image.table(row, tile_column);
      bias_and_epilogue.finish_in_place(
          {block.first_row + row, tile_column}, [&](float* sums, Clamp clamp) {
            method_.by_lines({{table, windows.rows, start, sums, upcoming, clamp},
                              windows.lines,
                              values_in_tile(plan_.result.columns, tile_column),
                              weight_rows_});
          });
    }
  }
}

ColumnRange WindowMultiplier::columns_of(const Share& share, Int column) const {
  const Int outputs = method_.groups.outputs;
  const Int begin =
      share.group * outputs - (share.received.block.first_column + column) * kTileSide;
  return {static_cast<int>(std::max<Int>(begin, 0)),
          static_cast<int>(std::min<Int>(begin + outputs, kTileSide))};
}

const float* const* WindowMultiplier::weights_of(const ReceivedBlock& received, Int column) const {
  return received.weights + column * plan_.right.tile_rows;
}

WindowProduct WindowMultiplier::product_at(const Share& share, Int row, Int column) const {
  const ReceivedBlock& received = share.received;
  return {received.image.table(row), weights_of(received, column),
          std::span(kAllRows).first(received.image.windows(row).rows), columns_of(share, column),
          received.sums_of(row, column)};
}

/// Calls `visit(chunk, faces to prefetch meanwhile)`. The next chunk's weights come first, and the
/// last two chunks go on to the later faces. Any sooner, and the weights would evict those again.
template <class Visit>
void WindowMultiplier::for_each_chunk(const Share& share, Pieces pieces, Visit visit) {
  for (Pieces chunk = take_chunk(pieces); !chunk.empty();) {
    const Pieces next = take_chunk(pieces);
    std::uintptr_t* end = faces_;
    for (Int column = share.first_column; column < share.end_column; ++column) {
      const float* const* weights = weights_of(share.received, column);
      for (const DepthPiece& piece : next) {
        const float* row = row_in(weights, piece.weight_row);
        *end++ = reinterpret_cast<std::uintptr_t>(row);
        *end++ = reinterpret_cast<std::uintptr_t>(row + kFaceSize);
      }
    }

    const auto urgent = static_cast<std::size_t>(end - faces_);
    if (pieces.empty()) {
      end = std::ranges::copy(later_faces_, end).out;
    }
    FaceQueue upcoming({faces_, end});
    visit(std::exchange(chunk, next), upcoming);
    later_faces_ = later_faces_.subspan(std::max(urgent, upcoming.faces_taken()) - urgent);
  }
}

void WindowMultiplier::multiply_directly(const Share& share, int phase) {
  // A shallow product has too few terms to prefetch all that is needed, so it adds a burst per
  // tile.
  const Block& block = share.received.block;
  const Int faces_by_terms = plan_.depth / 2 * kFewestBlocksInTile / kFaceSide;
  const Int burst = std::ssize(later_faces_) / (block.rows * block.columns) - faces_by_terms;

  const auto multiply_chunk = [&](Pieces chunk, FaceQueue& upcoming) {
    for (Int column = share.first_column; column < share.end_column; ++column) {
      for (Int row = 0; row < block.rows; ++row) {
        for (Int face = 0; face < burst; ++face) {
          prefetch_lines(upcoming.take(kFaceSide), kFaceSide);
        }
        WindowProduct product = product_at(share, row, column);
        std::uint8_t rows[kTileSide];
        if (method_.pieces.size() > 1) {
          const std::uint8_t* phases = share.received.image.windows(row).row_phases;
          const auto is_in_phase = [&](int r) { return phases[r] == phase; };
          product.rows = {rows, std::ranges::copy_if(product.rows, rows, is_in_phase).out};
        }
        if (plan_.may_skip_zeros && method_.groups.channels >= kFaceSide) {
          product.live_terms = live_window_terms(core_, block.first_row + row, product, chunk);
        }
        multiply_windows(product, chunk, upcoming);
      }
    }
  };
  for_each_chunk(share, method_.pieces[phase].of(share.group), multiply_chunk);
}

}  // namespace meshc
