#include "device/transfers/row_access.h"

#include <algorithm>
#include <cstring>

namespace meshc {
namespace {

/// Values that one transfer moves. With block floats, that is their whole block.
struct Piece {
  Location location;
  int done;
  int count;
  Int bytes;

  /// For block floats, `location` is the tile's, and this is the first value's place in it.
  int offset_in_tile = 0;

  int block_offset() const { return offset_in_tile - offset_in_tile % kFaceSide; }
};

/// The usual piece, which is worth copying inline.
template <class T>
bool is_plain_face_row(const Storage& tensor, const Piece& piece) {
  return piece.count == kFaceSide && tensor.encoding().stores<T>();
}

}  // namespace

template <class T>
template <class Move>
void RowAccess<T>::for_each_piece(Int row, Int column, int count, Move move) {
  const Storage& tensor = *buffer_.tensor;
  const Int padded_row = tensor.geometry().padded_row(row);
  const TileIndex tile{padded_row / kTileSide, column / kTileSide};
  const Int value_bytes = tensor.tile_bytes() / kTileSize;
  core_.check_access(tensor, tile);

  if (!tensor.is_tiled()) {
    for (int done = 0; done < count;) {
      const Run run = tensor.locate(row, column + done);
      const auto values = static_cast<int>(std::min<Int>(run.values, count - done));
      move(Piece{run.start, done, values, values * value_bytes});
      done += values;
    }
    return;
  }

  Location location = tensor.locate(tile);
  const int offset = tile_offset(padded_row % kTileSide, column % kTileSide);
  if (tensor.encoding().has_blocks()) {
    move(Piece{location, 0, count, tensor.tile_bytes() * kFaceSide / kTileSize, offset});
  } else {
    location.offset += offset * value_bytes;
    move(Piece{location, 0, count, count * value_bytes});
  }
}

template <class T>
void RowAccess<T>::read(Int row, Int column, int count, T* values) {
  const Storage& tensor = *buffer_.tensor;
  for_each_piece(row, column, count, [&](const Piece& piece) {
    core_.count_read(tensor, piece.location, piece.bytes);
    if (!core_.has_data()) {
      return;
    }
    const std::byte* stored = tensor.bytes_at(piece.location);
    if (tensor.encoding().has_blocks()) {
      T block[kFaceSide];
      decode(tensor.encoding(), stored, piece.block_offset(), kFaceSide, block);
      std::copy_n(block + piece.offset_in_tile % kFaceSide, count, values);
    } else {
      std::byte* landing = core_.slot(buffer_, 0);
      if (core_.is_checked()) {
        stored = static_cast<std::byte*>(std::memcpy(landing, stored, piece.bytes));
      }
      if (is_plain_face_row<T>(tensor, piece)) {
        std::memcpy(values + piece.done, stored, kFaceSide * sizeof(T));
      } else {
        decode(tensor.encoding(), stored, 0, piece.count, values + piece.done);
      }
    }
  });
}

template <class T>
void RowAccess<T>::write(Int row, Int column, int count, const T* values) {
  const Storage& tensor = *buffer_.tensor;
  for_each_piece(row, column, count, [&](const Piece& piece) {
    core_.count_write(tensor, piece.location, piece.bytes);
    if (!core_.has_data()) {
      return;
    }
    std::byte* stored = tensor.bytes_at(piece.location);
    if (is_plain_face_row<T>(tensor, piece)) {
      std::memcpy(stored, values + piece.done, kFaceSide * sizeof(T));
      return;
    }
    if (!tensor.encoding().has_blocks()) {
      encode(tensor.encoding(), Rounding::Device, values + piece.done, 0, piece.count, stored);
      return;
    }

    // The rest of the block keeps its values, and its padding becomes zero.
    const int first = piece.offset_in_tile % kFaceSide;
    const Int real = std::min<Int>(kFaceSide, tensor.geometry().columns - (column - first));
    T block[kFaceSide];
    decode(tensor.encoding(), stored, piece.block_offset(), kFaceSide, block);
    std::copy_n(values, count, block + first);
    std::fill(block + real, block + kFaceSide, T(0));
    encode(tensor.encoding(), Rounding::Device, block, piece.block_offset(), kFaceSide, stored);
  });
}

#define INSTANTIATE(T) template class RowAccess<T>;
MESHC_FOR_COMPUTE_TYPES(INSTANTIATE)
#undef INSTANTIATE

}  // namespace meshc
