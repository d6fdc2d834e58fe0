// Which input pixels a sliding window reads, for each tile row of a core's block.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "device/core.h"
#include "kernels/conv/windows.h"
#include "meshc/attributes.h"

namespace meshc {

/// A window with what all cores need of it worked out. An image of no dimensions is given one.
///
/// The taps fall into sweeps, each of which moves along one line of the image. A sweep is a whole
/// row of the kernel where neighbouring windows overlap or touch, and else a single tap. The pixels
/// that the sweeps of a tile row pass are the entries of its `PixelTable`.
struct SlidingWindow {
  static constexpr std::size_t kMaxRank = 6;
  using Position = std::array<Int, kMaxRank>;

  explicit SlidingWindow(const Window& window);

  int taps() const { return static_cast<int>(tap_entries.size()); }

  Int entries() const { return std::ssize(sweeps) * sweep_entries; }

  /// For a place in the dilated image, which of the places between two pixels it is.
  int phase_of(const Position& place) const;

  /// The phase of the windows for which this tap meets pixels, and no gaps between them.
  int phase_served_by(int tap) const;

  /// Roughly the image's tile rows under those of a block, with its columns. Serves prefetching.
  Block tiles_under(const Core& core, const Block& result_tiles) const;

  Window window;
  Ints positions;

  /// How many phases are told apart. Only a transposed convolution has more than one.
  int phases;

  /// How far each sweep starts from the window's corner.
  std::vector<Position> sweeps;
  int sweep_taps;

  /// The distance between neighbouring windows in entries, and between entries in the image.
  int window_step;
  Int entry_step;

  /// The most lines of the result that a tile row can touch, and the entries that a sweep then has.
  int most_lines;
  int sweep_entries;

  std::vector<std::int32_t> tap_entries;
};

/// The windows of one tile row of the result.
struct WindowRow {
  /// The pixels that a sweep passes are numbered by their tile's place in `tile_rows`, times 32,
  /// plus their row in it. Place 0 stands for everything outside the image.
  static constexpr std::uint32_t kOutside = 0;

  /// The real rows, and those that lie in one line of the result.
  int rows;
  std::span<const RowRange> lines;

  /// Each row's first entry within a sweep, and how many entries of a sweep are in use.
  std::int32_t row_entries[kTileSide];
  int used_entries;

  const std::uint32_t* pixels;

  /// Each row's phase. Set only if there are several.
  std::uint8_t row_phases[kTileSide];

  /// Rows of tiles of the image. Those of a sweep are at the places from `sweep_places[sweep]` to
  /// the next sweep's.
  std::span<const Int> tile_rows;
  const int* sweep_places;

  /// All those rows lie in this range.
  Int first_tile_row;
  Int end_tile_row;
};

/// Locates the windows of each tile row of the core's block, in the image that is operand 0. The
/// result lasts until the core is done.
std::span<const WindowRow> locate_windows(const Core& core, const SlidingWindow& sliding);

/// The addresses of the numbered pixels of a tile row.
template <class T>
class PixelAddresses {
 public:
  /// Has room for any of these rows. `outside` stands for every pixel outside the image.
  PixelAddresses(Core& core, std::span<const WindowRow> rows, const T* outside) {
    std::size_t places = 1;
    for (const WindowRow& row : rows) {
      places = std::max(places, row.tile_rows.size());
    }
    addresses_ = core.registers().take<const T*>(places * kTileSide);
    addresses_[WindowRow::kOutside] = outside;
  }

  void place(std::size_t place, const T* tile) {
    for (int row = 0; row < kTileSide; ++row) {
      addresses_[place * kTileSide + row] = tile + kRowOffsets[row];
    }
  }

  const T* operator[](std::uint32_t pixel) const { return addresses_[pixel]; }

  /// Enters the addresses of one sweep's pixels in a table.
  void resolve_sweep(const SlidingWindow& sliding, const WindowRow& row, Int sweep,
                     const T** table) const {
    const Int first = sweep * sliding.sweep_entries;
    const std::uint32_t* pixels = row.pixels;
    const T* const* addresses = addresses_;
#pragma GCC unroll 4
    for (Int entry = first, end = first + row.used_entries; entry < end; ++entry) {
      table[entry] = addresses[pixels[entry]];
    }
  }

 private:
  const T** addresses_;
};

}  // namespace meshc
