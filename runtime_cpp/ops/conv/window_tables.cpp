#include "ops/conv/window_tables.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

namespace meshc {
namespace {

template <class T>
alignas(kCacheLineBytes) constexpr T kZeroPixel[kFaceSize + kFaceSide] = {};

/// Whether, among joined pixels, a piece follows another in the image and in a face of the weights.
bool runs_on(const DepthPiece& first, const DepthPiece& second, Int channels) {
  return first.entry * channels + first.offset + first.count ==
             second.entry * channels + second.offset &&
         first.weight_row + first.count == second.weight_row && second.weight_row % kFaceSide != 0;
}

/// Copies `kMoved` values of each pixel of a sweep. The next overwrites those that are too many.
template <int kMoved, class T>
void join_sweep(const SlidingWindow& sliding, const WindowRow& row, Int sweep,
                const PixelAddresses<T> pixels, Int channels, T* joined) {
#pragma GCC unroll 4
  for (const std::uint32_t pixel :
       std::span(row.pixels + sweep * sliding.sweep_entries, row.used_entries)) {
    std::memcpy(joined, pixels[pixel], kMoved * sizeof(T));
    joined += channels;
  }
}

}  // namespace

GroupRange groups_in(Groups groups, Int first_column, Int end_column) {
  return {first_column * kTileSide / groups.outputs,
          std::min(groups.count, ceil_div(end_column * kTileSide, groups.outputs))};
}

DepthPieces::DepthPieces(const SlidingWindow& sliding, Groups groups,
                         const std::function<bool(int)>& is_chosen)
    : starts_{0} {
  const auto channels = static_cast<int>(groups.channels);
  std::vector<int> taps(sliding.taps());
  std::iota(taps.begin(), taps.end(), 0);
  std::erase_if(taps, std::not_fn(is_chosen));

  for (Int group = 0; group < groups.count; ++group) {
    for (const int tap : taps) {
      for (int done = 0, count = 0; done < channels; done += count) {
        const auto channel = static_cast<int>(group * channels + done);
        count =
            std::min({channels - done, left_in_face(channel), left_in_face(tap * channels + done)});
        const Int entry = channel / kTileSide * sliding.entries() + sliding.tap_entries[tap];
        const DepthPiece piece{static_cast<int>(entry), tile_offset(0, channel),
                               tap * channels + done, count};
        if (joins_pixels(groups) && !pieces_.empty() && runs_on(pieces_.back(), piece, channels)) {
          pieces_.back().count += count;
        } else {
          pieces_.push_back(piece);
        }
      }
    }
    starts_.push_back(pieces_.size());
  }
}

template <class T>
WindowTables<T>::WindowTables(Core& core, const SlidingWindow& sliding, Groups groups,
                              Int step_rows)
    : core_(core),
      sliding_(sliding),
      groups_(groups),
      image_(core, 0),
      windows_(locate_windows(core, sliding)),
      pixels_(core, windows_, kZeroPixel<T>),
      tables_(core.registers().take<const T*>(step_rows * image_.geometry().tile_columns *
                                              sliding.entries())),
      kept_(core) {
  if (groups.count == 1) {
    image_.expect_same_reads_by(core.assignment().same_rows);
  }

  if (joins_pixels(groups) && groups.channels > 0 && core.has_data()) {
    // A face row to spare at either end lets whole vectors be moved.
    const Int row_values = sliding.entries() * groups.channels + kFaceSide;
    joined_ = core.registers().take<T>(kFaceSide + step_rows * row_values) + kFaceSide;
    for (Int row = 0; row < step_rows; ++row) {
      const T* pixel = joined_at(row, 0);
      std::generate_n(entries_of(row, 0), sliding.entries(),
                      [&] { return std::exchange(pixel, pixel + groups.channels); });
    }
  }
}

template <class T>
void WindowTables<T>::receive(const ContractionStep& step, GroupRange groups) {
  if (step.first_depth_tile == 0) {
    begin(step.block);
  }
  const Int channels = groups_.channels;
  const Int first = step.first_depth_tile * kTileSide;
  const Int end = first + step.depth;
  const Int sweep_depth = sliding_.sweep_taps * channels;

  for (Int at = first; at < end;) {
    const Int sweep = at / sweep_depth;
    const Int in_sweep = at - sweep * sweep_depth;
    const Int channel = in_sweep % channels;
    const Int count = std::min(end - at, channels - channel);

    const Int first_tile = (groups.begin * channels + channel) / kTileSide;
    const Int end_tile = tiles_for((groups.end - 1) * channels + channel + count);
    for (Int tile = first_tile; tile < end_tile; ++tile) {
      receive_sweep(sweep, tile, in_sweep < channels);
    }

    // After one whole tap, the others of its sweep find their pixels here.
    at = count == channels ? (sweep + 1) * sweep_depth : at + count;
  }
}

template <class T>
void WindowTables<T>::begin(const Block& block) {
  step_windows_ = windows_.subspan(block.first_row - core_.block().first_row, block.rows);
  kept_.release_all();

  Int first = std::numeric_limits<Int>::max();
  Int end = 0;
  for (const WindowRow& row : step_windows_) {
    first = row.end_tile_row > 0 ? std::min(first, row.first_tile_row) : first;
    end = std::max(end, row.end_tile_row);
  }
  overwrites_tiles_ =
      first < end && (end - first) * image_.geometry().tile_columns > image_.slots();
}

template <class T>
void WindowTables<T>::receive_sweep(Int sweep, Int channel_tile, bool is_first_tap) {
  for (Int row = 0; row < std::ssize(step_windows_); ++row) {
    const WindowRow& windows = step_windows_[row];
    for (int place = windows.sweep_places[sweep]; place < windows.sweep_places[sweep + 1];
         ++place) {
      const T* tile = image_.read({windows.tile_rows[place], channel_tile});
      if (is_first_tap && core_.has_data()) {
        pixels_.place(place, overwrites_tiles_ ? kept_.keep(image_, tile) : tile);
      }
    }
    if (is_first_tap && joined_ != nullptr) {
      const auto join = groups_.channels <= 4 ? join_sweep<4, T> : join_sweep<kFaceSide / 2, T>;
      join(sliding_, windows, sweep, pixels_, groups_.channels,
           joined_at(row, sweep * sliding_.sweep_entries));
    } else if (is_first_tap && core_.has_data()) {
      pixels_.resolve_sweep(sliding_, windows, sweep, entries_of(row, channel_tile));
    }
  }
}

#define INSTANTIATE(T) template class WindowTables<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
