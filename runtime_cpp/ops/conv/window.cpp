#include "ops/conv/window.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace meshc {
namespace {

/// The most phases that `WindowRow::row_phases` can tell apart.
constexpr Int kMostPhases = 256;

/// Writes pixel numbers. Entries from `begin` to `end` count up from `first`, and the others are
/// outside. This may write up to a vector too many, which the next line overwrites.
void write_numbers(int first, int step, int begin, int end, int count, std::uint32_t* pixels) {
  static_assert(WindowRow::kOutside == 0);
#pragma GCC unroll 1
  for (int done = 0; done < count; done += kFloatLanes) {
    const IntLanes entries = lane_numbers() + done;
    const IntLanes numbers =
        (first + (entries - begin) * step) & (entries >= begin) & (entries < end);
    std::memcpy(pixels + done, &numbers, sizeof(numbers));
  }
}

/// Works out one `WindowRow` after another.
class WindowLocator {
 public:
  WindowLocator(const Core& core, const SlidingWindow& sliding, Arena& room)
      : room_(room),
        sliding_(sliding),
        window_(sliding.window),
        last_(window_.image.size() - 1),
        image_(core.operand(0).tensor->geometry()),
        result_(core.result(0).tensor->geometry()) {
    // A line's pixels may reach into one more tile at each end.
    const Int pixels = sliding.sweep_entries * std::min(sliding.entry_step, image_.rows);
    const Int per_sweep = pixels / kTileSide + 2 * sliding.most_lines;
    most_places_ = 1 + std::ssize(sliding.sweeps) * std::min(per_sweep, image_.matrix_tile_rows);
  }

  void locate(Int tile_row, WindowRow& row) {
    find_lines(tile_row, row);
    image_start_ = result_.matrix_of(tile_row) * image_.matrix_tile_rows;
    tile_rows_ = room_.take<Int>(most_places_);
    tile_rows_[WindowRow::kOutside] = -1;
    places_ = 1;

    auto* pixels = room_.take<std::uint32_t>(sliding_.entries() + kFloatLanes);
    int* sweep_places = room_.take<int>(sliding_.sweeps.size() + 1);
    for (std::size_t sweep = 0; sweep < sliding_.sweeps.size(); ++sweep) {
      sweep_places[sweep] = first_place_ = places_;
      for (std::size_t i = 0; i < row.lines.size(); ++i) {
        number_line(corners_[i], sliding_.sweeps[sweep], entries_of(row.lines[i].count),
                    pixels + sweep * sliding_.sweep_entries + row.row_entries[row.lines[i].first]);
      }
    }
    sweep_places[sliding_.sweeps.size()] = places_;

    row.pixels = pixels;
    row.sweep_places = sweep_places;
    row.tile_rows = {tile_rows_, tile_rows_ + places_};
    row.first_tile_row = row.end_tile_row = 0;
    if (places_ > 1) {
      row.first_tile_row = *std::min_element(tile_rows_ + 1, tile_rows_ + places_);
      row.end_tile_row = *std::max_element(tile_rows_ + 1, tile_rows_ + places_) + 1;
    }
  }

 private:
  using Position = SlidingWindow::Position;

  int entries_of(int windows) const {
    return (windows - 1) * sliding_.window_step + sliding_.sweep_taps;
  }

  void find_lines(Int tile_row, WindowRow& row) {
    RowRange* lines = room_.take<RowRange>(sliding_.most_lines);
    row.rows = result_.extent({tile_row, 0}).rows;
    row.used_entries = 0;
    std::fill_n(row.row_entries, kTileSide, 0);

    Position at{};
    Int rest = result_.within_matrix(tile_row) * kTileSide;
    for (std::size_t axis = last_ + 1; axis-- > 0; rest /= sliding_.positions[axis]) {
      at[axis] = rest % sliding_.positions[axis];
    }

    std::size_t count = 0;
    for (int first = 0; first < row.rows; first += lines[count++].count) {
      const auto windows =
          static_cast<int>(std::min<Int>(row.rows - first, sliding_.positions[last_] - at[last_]));
      lines[count] = {first, windows};
      for (std::size_t axis = 0; axis <= last_; ++axis) {
        corners_[count][axis] = at[axis] * window_.strides[axis] - window_.pad_before[axis];
      }
      for (int i = 0; i < windows; ++i) {
        row.row_entries[first + i] = row.used_entries + i * sliding_.window_step;
      }
      row.used_entries += entries_of(windows);
      if (sliding_.phases > 1) {
        find_phases(corners_[count], windows, row.row_phases + first);
      }

      at[last_] = 0;
      for (std::size_t axis = last_; axis-- > 0 && ++at[axis] == sliding_.positions[axis];) {
        at[axis] = 0;
      }
    }
    row.lines = {lines, count};
  }

  void find_phases(Position corner, int windows, std::uint8_t* phases) const {
    const Int period = window_.image_dilations[last_];
    for (int i = 0; i < windows; ++i, corner[last_] += window_.strides[last_]) {
      phases[i] = i < period ? sliding_.phase_of(corner) : phases[i - period];
    }
  }

  /// Numbers the pixels that one sweep passes for one line of the result.
  void number_line(const Position& corner, const Position& sweep, int count,
                   std::uint32_t* pixels) {
    Int line = 0;
    for (std::size_t axis = 0; axis < last_ && line >= 0; ++axis) {
      const Int at = pixel_at(axis, corner[axis] + sweep[axis]);
      line = at < 0 ? -1 : line * window_.image[axis] + at;
    }
    const Int first = corner[last_] + sweep[last_];
    const Int step = sliding_.entry_step;
    const Int width = window_.image[last_];

    if (const Int spacing = window_.image_dilations[last_]; spacing > 1 || step > kTileSide) {
      std::fill_n(pixels, count, WindowRow::kOutside);
      for (Int i = 0; i < count && line >= 0; ++i) {
        if (const Int at = pixel_at(last_, first + i * step); at >= 0) {
          pixels[i] = place(line * width + at, line * width + at);
          i += step == 1 ? spacing - 1 : 0;
        }
      }
      return;
    }

    const int begin = steps_to_reach(0, first, step, count);
    const int end = line < 0 ? 0 : steps_to_reach(width, first, step, count);
    const Int start = line * width + first;
    const int number = begin < end ? place(start + begin * step, start + (end - 1) * step) : 0;
    write_numbers(number, static_cast<int>(step), begin, end, count, pixels);
  }

  /// Gives places to the tiles from one pixel's to another's, and returns the first one's number.
  /// The pixels of a sweep ascend, so only the latest tile can have a place already.
  int place(Int first_pixel, Int last_pixel) {
    const Int first_tile_row = image_start_ + first_pixel / kTileSide;
    places_ -= places_ > first_place_ && tile_rows_[places_ - 1] == first_tile_row;

    const auto number = static_cast<int>(places_ * kTileSide + first_pixel % kTileSide);
    for (Int row = first_tile_row; row <= image_start_ + last_pixel / kTileSide; ++row) {
      tile_rows_[places_++] = row;
    }
    return number;
  }

  /// The pixel at a coordinate of the dilated image, or -1 for padding and for the gaps.
  Int pixel_at(std::size_t axis, Int coordinate) const {
    const Int dilation = window_.image_dilations[axis];
    if (dilation > 1) {
      coordinate = coordinate % dilation == 0 ? coordinate / dilation : -1;
    }
    return coordinate >= 0 && coordinate < window_.image[axis] ? coordinate : -1;
  }

  /// How many steps from `first` stay below `bound`, but no more than `most`.
  static int steps_to_reach(Int bound, Int first, Int step, int most) {
    const Int distance = std::clamp<Int>(bound - first, 0, most * step);
    return static_cast<int>(step == 1 ? distance : ceil_div(distance, step));
  }

  Arena& room_;
  const SlidingWindow& sliding_;
  const Window& window_;
  std::size_t last_;
  const Geometry& image_;
  const Geometry& result_;
  Int most_places_;

  // Of the tile row at hand: each line's first window, the image, and the places given so far.
  Position corners_[kTileSide];
  Int image_start_ = 0;
  Int* tile_rows_ = nullptr;
  int places_ = 0;
  int first_place_ = 0;
};

/// What one host thread has located last. Its next core often has the same rows of the same op.
struct LocatedRows {
  std::uint64_t workload = 0;
  Int first_row = 0;
  std::span<const WindowRow> rows;
  Arena room;
};

thread_local LocatedRows located_by_thread;

}  // namespace

SlidingWindow::SlidingWindow(const Window& given)
    : window(given.image.empty() ? Window{{1}, {1}, {1}, {1}, {0}, {0}, {1}} : given),
      positions(window_positions(window)) {
  if (window.image.size() > kMaxRank) {
    fail("a window may have ", kMaxRank, " spatial dimensions, not ", window.image.size());
  }
  Int places = 1;
  for (const Int dilation : window.image_dilations) {
    places = std::min(places * std::min(dilation, kMostPhases + 1), kMostPhases + 1);
  }
  phases = places <= kMostPhases ? static_cast<int>(places) : 1;

  const Int stride = window.strides.back();
  const bool overlaps = window.dilations.back() == 1 && stride <= window.kernel.back();
  sweep_taps = static_cast<int>(overlaps ? window.kernel.back() : 1);
  window_step = static_cast<int>(overlaps ? stride : 1);
  entry_step = overlaps ? 1 : stride;

  const Int width = std::max<Int>(1, positions.back());
  const Int windows = std::min<Int>(prod(positions), kTileSide);
  most_lines =
      static_cast<int>(std::min(ceil_div(kTileSide - 1, width) + 1, prod(positions) / width));
  sweep_entries = static_cast<int>(windows * window_step + most_lines * (sweep_taps - window_step));

  const Int taps = prod(window.kernel);
  sweeps.reserve(taps / sweep_taps);
  tap_entries.reserve(taps);
  for (Int tap = 0; tap < taps; tap += sweep_taps) {
    for (int i = 0; i < sweep_taps; ++i) {
      tap_entries.push_back(static_cast<std::int32_t>(entries() + i));
    }
    Position& start = sweeps.emplace_back();
    Int rest = tap;
    for (std::size_t axis = window.kernel.size(); axis-- > 0; rest /= window.kernel[axis]) {
      start[axis] = rest % window.kernel[axis] * window.dilations[axis];
    }
  }
}

int SlidingWindow::phase_of(const Position& place) const {
  Int phase = 0;
  for (std::size_t axis = 0; axis < window.image.size() && phases > 1; ++axis) {
    const Int period = window.image_dilations[axis];
    const Int rest = place[axis] % period;
    phase = phase * period + (rest < 0 ? rest + period : rest);
  }
  return static_cast<int>(phase);
}

int SlidingWindow::phase_served_by(int tap) const {
  Position corner = sweeps[tap / sweep_taps];
  corner[window.image.size() - 1] += tap % sweep_taps;
  std::ranges::transform(corner, corner.begin(), std::negate());
  return phase_of(corner);
}

Block SlidingWindow::tiles_under(const Core& core, const Block& result_tiles) const {
  const Geometry& image = core.operand(0).tensor->geometry();
  const Geometry& result = core.result(0).tensor->geometry();
  if (image.rows == 0) {
    return {};
  }

  // The first pixel under a tile row's first window, or the last one under its last.
  const auto tile_row_under = [&](Int tile_row, bool is_last) {
    Int rest =
        std::min((result.within_matrix(tile_row) + is_last) * kTileSide, result.rows) - is_last;
    Int pixel = 0;
    Int pitch = 1;
    for (std::size_t axis = window.image.size(); axis-- > 0; rest /= positions[axis]) {
      const Int at = rest % positions[axis] * window.strides[axis] - window.pad_before[axis] +
                     is_last * (window.kernel[axis] - 1) * window.dilations[axis];
      pixel +=
          pitch * std::clamp<Int>(at / window.image_dilations[axis], 0, window.image[axis] - 1);
      pitch *= window.image[axis];
    }
    return result.matrix_of(tile_row) * image.matrix_tile_rows + pixel / kTileSide;
  };
  const Int first = tile_row_under(result_tiles.first_row, false);
  const Int last = tile_row_under(result_tiles.end_row() - 1, true);
  return {first, result_tiles.first_column, last + 1 - first, result_tiles.columns};
}

std::span<const WindowRow> locate_windows(const Core& core, const SlidingWindow& sliding) {
  const Block& block = core.block();
  LocatedRows& located = located_by_thread;
  if (located.workload == core.workload_serial() && located.first_row == block.first_row &&
      std::ssize(located.rows) == block.rows) {
    return located.rows;
  }

  located.rows = {};
  located.room.clear();
  WindowRow* rows = located.room.take<WindowRow>(block.rows);
  WindowLocator locator(core, sliding, located.room);
  for (Int row = 0; row < block.rows; ++row) {
    locator.locate(block.first_row + row, rows[row]);
  }
  located.workload = core.workload_serial();
  located.first_row = block.first_row;
  located.rows = {rows, rows + block.rows};
  return located.rows;
}

}  // namespace meshc
