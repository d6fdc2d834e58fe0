#include "ops/conv/window_reader.h"

#include <algorithm>

#include "ops/tile_hints.h"

namespace meshc {

template <class T>
WindowReader<T>::WindowReader(Core& core, const SlidingWindow& sliding,
                              const NeutralTile<T>& neutral)
    : core_(core),
      sliding_(sliding),
      image_(core, 0, TileReader<T>::Walk::DownColumns),
      windows_(locate_windows(core, sliding)),
      neutral_(neutral),
      pixels_(core, windows_, neutral.outside_image),
      table_(core.registers().take<const T*>(sliding.entries())),
      upcoming_(core) {}

template <class T>
int WindowReader<T>::pixels_met(TileIndex tile, int row) const {
  const WindowRow& windows = windows_of(tile);
  int count = 0;
  for (const std::int32_t entry : sliding_.tap_entries) {
    count += windows.pixels[entry + windows.row_entries[row]] != WindowRow::kOutside;
  }
  return count;
}

template <class T>
PixelTable<T> WindowReader<T>::read_band(TileIndex tile, Int band) {
  const WindowRow& windows = windows_of(tile);
  const Int begin = windows.first_tile_row + band * image_.slots();
  for (std::size_t place = 1; place < windows.tile_rows.size(); ++place) {
    const Int row = windows.tile_rows[place];
    const bool is_in_band = begin <= row && row < begin + image_.slots();
    const T* values = is_in_band ? image_.read({row, tile.column}) : neutral_.outside_band;
    if (core_.has_data()) {
      pixels_.place(place, values);
    }
  }

  for (Int sweep = 0; sweep < std::ssize(sliding_.sweeps) && core_.has_data(); ++sweep) {
    pixels_.resolve_sweep(sliding_, windows, sweep, table_);
  }
  return {table_, windows.row_entries, sliding_.tap_entries};
}

template <class T>
std::span<const std::uintptr_t> WindowReader<T>::faces_after(TileIndex tile) {
  if (!core_.has_data() || is_probably_cached(image_.tensor())) {
    return {};
  }
  const Block& block = core_.block();
  const Block* next_core = core_.block_at(core_.turn() + 1);
  Block next{tile.row + 1, tile.column, 1, 1};
  if (next.first_row == block.end_row()) {
    if (tile.column + 1 < block.end_column()) {
      next = {block.first_row, tile.column + 1, 1, 1};
    } else if (next_core != nullptr) {
      next = {next_core->first_row, next_core->first_column, 1, 1};
    } else {
      return {};
    }
  }

  Block pixels = sliding_.tiles_under(core_, next);
  if (next.first_column == tile.column && next.first_row > tile.row) {
    pixels = rows_from(pixels, windows_of(tile).end_tile_row);
  }
  upcoming_.clear();
  upcoming_.add(*core_.result(0).tensor, next);
  upcoming_.add(image_.tensor(), pixels);
  return upcoming_.faces();
}

#define INSTANTIATE(T) template class WindowReader<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
