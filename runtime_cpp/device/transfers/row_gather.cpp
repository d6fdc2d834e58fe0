#include "device/transfers/row_gather.h"

#include <cstring>

#include "base/poison.h"

namespace meshc {

template <class T>
RowGather<T>::RowGather(Core& core, std::size_t operand)
    : core_(core), buffer_(core.operand(operand)) {
  if (core.has_data()) {
    values_ = core.registers().take<T>(buffer_.tiles * kTileSize);
  }
}

template <class T>
const T* RowGather<T>::read(Int slot, std::span<const Int> rows, Int tile_column,
                            const CoreGroup& group) {
  core_.slot(buffer_, slot);
  if (!core_.has_data() && group.requester != core_.index()) {
    return nullptr;
  }

  const Storage& tensor = *buffer_.tensor;
  const Extent extent{static_cast<int>(rows.size()),
                      values_in_tile(tensor.geometry().columns, tile_column)};
  const Int piece_bytes = tensor.tile_bytes() * kFaceSide / kTileSize;
  const bool is_native = tensor.encoding().template stores<T>();
  T* values = core_.has_data() ? values_ + slot * kTileSize : nullptr;

  TileIndex tile{-1, tile_column};
  Location location;
  for (int row = 0; row < extent.rows; ++row) {
    if (tile.row != rows[row] / kTileSide) {
      tile.row = rows[row] / kTileSide;
      core_.check_access(tensor, tile);
      location = tensor.locate(tile);
    }

    for (int column = 0; column < extent.columns; column += kFaceSide) {
      core_.count_multicast(tensor, location, piece_bytes, group);
      if (values == nullptr) {
        continue;
      }
      const std::byte* stored = tensor.bytes_at(location);
      const int offset = tile_offset(rows[row] % kTileSide, column);
      T* piece = values + tile_offset(row, column);
      if (is_native) {
        std::memcpy(piece, stored + offset * sizeof(T), kFaceSide * sizeof(T));
      } else {
        decode(tensor.encoding(), stored, offset, kFaceSide, piece);
      }
    }
  }

  if (core_.is_checked()) {
    fill_padding(values, extent, poison<T>());
  }
  return values;
}

template class RowGather<float>;
template class RowGather<double>;

}  // namespace meshc
