"""How convolutions and pooling read their images."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np

from meshc.cost.blocks import Blocks, Ints, Touches, count_misses, rectangles
from meshc.cost.patterns import Pattern
from meshc.cost.tiles import Tiles
from meshc.targets.tiles import FACE, TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Window
from meshc_dialects.support import ceil_div

_SAMPLED_ROWS = 8


@dataclass(frozen=True)
class UnderWindows(Pattern):
    """The rows of an image that the windows of a block reach."""

    window: Window

    groups: int = 0
    """Outputs read all channels of their group, or with 0 only their own channel."""

    step_columns: int = 0
    slots: int = 0
    """Unless this many tiles hold all that a block reads, each step of columns reads it again."""

    times: float = 1.0

    @property
    def density(self) -> float:
        """The share of the tiles that is read. A stride beyond the kernel skips lines of pixels."""
        if not self.window.image:
            return 1.0
        line = max(1, prod(self.window.image[1:]))
        return min(1.0, (self.window.kernel[0] * line + TILE - 1) / (self.window.strides[0] * line))

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        first_rows, last_rows = _reaches(self.window, blocks.tiles, own)
        first, last = first_rows[blocks.first_row], last_rows[blocks.first_row + blocks.rows - 1]
        rows = np.maximum(0, last - first + 1)
        if not self.groups:
            columns = blocks.first_column, blocks.columns
            return rectangles(blocks.core, first, rows, *columns, self.times * self.density)

        inputs, outputs = own.width // self.groups, blocks.tiles.width // self.groups
        end = np.minimum((blocks.first_column + blocks.columns) * TILE, blocks.tiles.width)
        left = blocks.first_column * TILE // outputs * inputs // TILE
        width = -(-((end - 1) // outputs + 1) * inputs // TILE) - left

        steps = -(-np.minimum(blocks.columns, ceil_div(outputs, TILE)) // self.step_columns)
        times = np.where(rows * own.columns <= self.slots, 1.0, steps * self.times)
        return rectangles(blocks.core, first, rows, left, width, times * self.density)


@lru_cache(maxsize=16)
def _reaches(window: Window, result: Tiles, image: Tiles) -> tuple[Ints, Ints]:
    return _reach(window, result, image, last=False), _reach(window, result, image, last=True)


def _reach(window: Window, result: Tiles, own: Tiles, *, last: bool) -> Ints:
    """The first or the last tile row of the image that each tile row of the result reads."""
    positions = ops.window_positions(window)
    image, within = np.divmod(np.arange(result.rows), result.rows_per_matrix)
    output = np.minimum(within * TILE + last * (TILE - 1), result.matrix_height - 1)

    pixel, in_padding = np.zeros_like(output), np.zeros(len(output), dtype=np.bool_)
    for axis, size in enumerate(window.image):
        position = output // prod(positions[axis + 1 :]) % positions[axis]
        tap = last * (window.kernel[axis] - 1) * window.dilations[axis]
        at = position * window.strides[axis] + tap - window.pad_before[axis]
        at //= window.image_dilations[axis]

        # Past the edge, the neighbouring line of windows reads the whole outermost line.
        pixel = pixel * size + np.where(in_padding, last * (size - 1), np.clip(at, 0, size - 1))
        in_padding |= at >= size if last else at < 0
    reached: Ints = image * own.rows_per_matrix + pixel // TILE
    return reached


@lru_cache(maxsize=1024)
def rereading(
    window: Window,
    image: Tiles,
    groups: int,
    rows: int,
    step: tuple[int, int],
    slots: int,
    in_bands: bool = False,
) -> float:
    """How often a block of some rows reads each tile, if its buffer cannot hold a step's windows.

    This goes through one block in the middle of the image. `step` has the rows and the depth.
    With `in_bands`, a tile of the result reads the image's rows in order, and not tap by tap.
    """
    row, tap, source = _tiles_under_taps(window, min(rows, max(_SAMPLED_ROWS, step[0])))
    if len(row) == 0:
        return 1.0

    channels = image.width // groups
    column = np.arange(ceil_div(channels, TILE))
    depth = (tap[:, None] * channels + TILE * column) // (TILE * step[1])
    row, tap, source, column = np.broadcast_arrays(
        row[:, None], tap[:, None], source[:, None], column
    )

    # Pixels of a few channels are joined from all their tiles at once, if those fit.
    span = max(np.ptp(source[row == each]) + 1 for each in np.unique(row))
    is_joined = in_bands or (groups == 1 and channels < FACE and span <= slots)
    keys = [row // step[0], depth, row, 0 * tap if is_joined else tap, source, column]

    numbers = (source * image.columns + column).ravel()
    order = np.lexsort([key.ravel() for key in reversed(keys)])
    return count_misses(numbers[order], slots) / len(np.unique(numbers))


@lru_cache(maxsize=256)
def _tiles_under_taps(window: Window, rows: int) -> tuple[Ints, Ints, Ints]:
    """Each tile row of the result and tap, with each tile row of the image that it meets."""
    positions = ops.window_positions(window)
    first = max(0, ceil_div(prod(positions), TILE) - rows) // 2 * TILE
    output = np.arange(first, min(first + rows * TILE, prod(positions)))[:, None]
    tap = np.arange(prod(window.kernel))

    pixel, inside = 0 * (output + tap), output + tap >= 0
    for axis, size in enumerate(window.image):
        position = output // prod(positions[axis + 1 :]) % positions[axis]
        offset = (
            tap // prod(window.kernel[axis + 1 :]) % window.kernel[axis] * window.dilations[axis]
        )
        at = position * window.strides[axis] + offset - window.pad_before[axis]
        at, gap = np.divmod(at, window.image_dilations[axis])
        pixel, inside = pixel * size + at, inside & (gap == 0) & (at >= 0) & (at < size)

    sizes = rows, len(tap), ceil_div(prod(window.image), TILE)
    met = np.broadcast_arrays((output - first) // TILE, tap, pixel // TILE)
    distinct = np.unique(np.ravel_multi_index([each[inside] for each in met], sizes))
    row, which_tap, source = np.unravel_index(distinct, sizes)
    return row, which_tap, source
