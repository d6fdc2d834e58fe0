"""Pooling, whose results stay in the device's [images, pixels, channels] form."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common import windows
from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind


def pool(x: Tensor, kind: ReduceKind, window: ops.Window) -> Tensor:
    return x.emit(ops.PoolOp(fn.to_pixels(x).value, kind=kind, window=window))


def peak_pixels(x: Tensor, window: ops.Window, numbers: Array | None = None) -> Tensor:
    """The pixel of each window's first peak. `numbers` replaces the pixels' row-major numbers."""
    count, taps = prod(window.image), windows.tap_pixels(window)

    # A tap in the padding reads its window's first pixel, so that padding never wins a tie.
    taps = np.minimum(np.where(taps < count, taps, taps.min(0)), count - 1)
    winners = fn.arg_reduce(fn.to_pixels(x).take(1, taps), ReduceKind.Max, 1).squeeze(1)

    taps = taps if numbers is None else numbers[taps]
    window_starts = fn.iota(x, taps.shape[1]).unsqueeze(1) * len(taps)
    return x.lift(taps.T.ravel(), I64).take(0, window_starts + winners)


def tap_counts(window: ops.Window, pad_after: Sequence[int]) -> Array:
    """How many taps of each window lie on the image or on its padding, up to `pad_after`."""
    ends = np.add(window.image, pad_after)
    check_table_size(prod(ops.window_positions(window)))
    per_axis = [(windows.tap_coordinates(window, i) < end).sum(1) for i, end in enumerate(ends)]
    counts: Array = reduce(np.multiply.outer, per_axis).reshape(-1, 1)
    return counts[:1] if np.all(counts == counts[:1]) else counts
