"""The geometry of sliding windows, which convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from meshc.frontends.common.limits import check_table_size
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


def pointwise(image: Sequence[int]) -> ops.Window:
    """The window that covers one pixel at a time."""
    ones, zeros = (1,) * len(image), (0,) * len(image)
    return ops.Window(
        image=tuple(image),
        kernel=ones,
        strides=ones,
        dilations=ones,
        pad_before=zeros,
        pad_after=zeros,
        image_dilations=ones,
    )


def spans(window: ops.Window) -> Array:
    """How many pixels the dilated kernel covers."""
    return np.array([(k - 1) * d + 1 for k, d in zip(window.kernel, window.dilations, strict=True)])


def padded(window: ops.Window, before: Array, after: Array) -> ops.Window:
    return replace(window, pad_before=tuple(before.tolist()), pad_after=tuple(after.tolist()))


def rounded_up(window: ops.Window) -> ops.Window:
    """Pads further for `ceil_mode`, but never so far that a window starts beyond the image."""
    before, after = np.array(window.pad_before), np.array(window.pad_after)
    end, strides = np.array(window.image) + before, np.array(window.strides)

    last_start = -(-(end + after - spans(window)) // strides) * strides
    last_start = np.where(last_start >= end, last_start - strides, last_start)
    return padded(window, before, last_start + spans(window) - end)


def tap_coordinates(window: ops.Window, axis: int, positions: int | None = None) -> Array:
    """Along one dimension, the pixel under each tap at each position: [positions, taps]."""
    positions = ops.window_positions(window)[axis] if positions is None else positions
    check_table_size(max(positions, 1) * window.kernel[axis])
    starts = np.arange(positions) * window.strides[axis]
    taps = np.arange(window.kernel[axis]) * window.dilations[axis]
    return starts[:, None] + taps - window.pad_before[axis]


def tap_grid(window: ops.Window) -> list[Array]:
    """Each coordinate of the pixel under each tap, as [taps, positions]."""
    rank = len(window.image)
    check_table_size(prod(window.kernel) * prod(ops.window_positions(window)))
    coordinates = [
        np.expand_dims(tap_coordinates(window, a).T, [i for i in range(2 * rank) if i % rank != a])
        for a in range(rank)
    ]
    return [grid.reshape(prod(window.kernel), -1) for grid in np.broadcast_arrays(*coordinates)]


def tap_pixels(window: ops.Window) -> Array:
    """The flat pixel under each tap, as [taps, positions]. In padding it is one past the last."""
    grid = np.array(tap_grid(window))
    inside = ((grid >= 0) & (grid < np.reshape(window.image, (-1, 1, 1)))).all(0)
    pixels = np.ravel_multi_index(tuple(grid), window.image, mode="clip")
    return np.where(inside, pixels, prod(window.image))
