"""Cuts a tensor into the pages that the device stores: tiles of four faces, or rows."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshc.backends.encodings import BLOCK, encode_bf16, encode_block_float, encode_f8, encode_f16
from meshc.targets.tiles import FACE, TILE
from meshc_dialects import meshc as ops

Pages = NDArray[np.uint8]
"""One row of bytes for each page."""

_VALUES_AT_A_TIME = 1 << 18
"""The size of the pieces that are encoded, whose temporaries should stay in the CPU's cache."""

_SCALAR_ENCODERS: dict[ops.DataFormat, Callable[[NDArray[np.float32]], NDArray[Any]]] = {
    ops.DataFormat.Bf16: encode_bf16,
    ops.DataFormat.F16: encode_f16,
    ops.DataFormat.F8: encode_f8,
}


def pages_of(tensor: NDArray[Any], layout: ops.TileLayout) -> Iterator[Pages]:
    """The tensor's pages in order, some at a time, with zeros for padding."""
    if tensor.size == 0:
        return

    shape = tensor.shape
    matrices = tensor.reshape(-1, ops.matrix_rows(shape, layout), ops.matrix_columns(shape))

    for piece in _pieces(matrices, ops.page_side(layout)):
        if layout.packing:
            yield _encode(_tilize(piece)[:, _packed_offsets(layout.packing)], layout.format)
        elif layout.page == ops.PageLayout.Tile:
            yield _encode(_tilize(piece), layout.format)
        else:
            yield _encode(piece.reshape(-1, piece.shape[-1]), layout.format)


def bands_of(
    tensor: NDArray[Any], layout: ops.TileLayout, page_bytes: int
) -> Iterator[list[Pages]]:
    """The bytes that each shard of a width-sharded tensor holds, some rows of pages at a time."""
    assert layout.shard is not None
    width, shard = ops.storage_width(tensor.shape, layout), layout.shard.width

    for pages in pages_of(tensor, layout):
        if layout.page == ops.PageLayout.Tile:
            rows = widened(pages, page_bytes).reshape(-1, width // TILE * page_bytes)
            size = room = shard // TILE * page_bytes
        else:
            rows, size, room = pages, shard * pages.shape[1] // width, page_bytes
        starts = range(0, rows.shape[1], size)
        yield [np.ascontiguousarray(widened(rows[:, at : at + size], room)) for at in starts]


def widened(pages: Pages, size: int) -> Pages:
    """Pads each page with zeros up to a size."""
    missing = size - pages.shape[1]
    return np.pad(pages, ((0, 0), (0, missing))) if missing else pages


def _pieces(matrices: NDArray[Any], side: int) -> Iterator[NDArray[Any]]:
    """Cuts matrices into pieces of whole pages: several small ones, or a band of a large one."""
    count, rows, columns = matrices.shape
    band = ops.round_up(max(1, _VALUES_AT_A_TIME // ops.round_up(columns, side)), side)
    together = max(1, band // ops.round_up(rows, side))

    for first in range(0, count, together):
        for top in range(0, rows, band):
            yield matrices[first : first + together, top : top + band]


def _tilize(matrices: NDArray[Any]) -> NDArray[Any]:
    count, rows, columns = matrices.shape
    height, width = ops.round_up(rows, TILE), ops.round_up(columns, TILE)

    # A piece of a transposed weight is scattered, so it is gathered before it is turned.
    if matrices.strides[1] < matrices.strides[2]:
        matrices = np.ascontiguousarray(matrices.swapaxes(1, 2)).swapaxes(1, 2)

    if (rows, columns) == (height, width):
        padded = np.ascontiguousarray(matrices)
    else:
        padded = np.zeros((count, height, width), matrices.dtype)
        padded[:, :rows, :columns] = matrices

    # A face's row moves as one item, which spares NumPy an inner loop of only 16 values.
    face_rows = padded.view(f"V{FACE * padded.itemsize}").reshape(-1, 2, FACE, width // TILE, 2)
    tiles = np.ascontiguousarray(face_rows.transpose(0, 3, 1, 4, 2))
    return tiles.view(matrices.dtype).reshape(-1, TILE * TILE)


@cache
def _packed_offsets(packing: ops.DataTiledMma) -> NDArray[np.intp]:
    """For each value of a data-tiled tile, its offset in a plain tile."""
    places = _tilize(np.arange(TILE * TILE).reshape(1, TILE, TILE))[0]
    return np.argsort(places)[list(ops.packed_places(packing))]


def _encode(pages: NDArray[Any], format: ops.DataFormat) -> Pages:
    if format == ops.DataFormat.Native:
        return np.ascontiguousarray(pages).view(np.uint8)

    values = np.ascontiguousarray(pages, np.float32)
    if format in _SCALAR_ENCODERS:
        return _SCALAR_ENCODERS[format](values).view(np.uint8)

    if format == ops.DataFormat.Bfp8:
        exponents, codes = encode_block_float(values, magnitude_bits=7)
    else:
        exponents, nibbles = encode_block_float(values, magnitude_bits=3)
        codes = nibbles[:, 0::2] | (nibbles[:, 1::2] << np.uint8(4))
    return np.hstack([exponents.reshape(-1, TILE * TILE // BLOCK), codes])
