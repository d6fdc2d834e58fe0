"""Padding with a constant, or with the elements of the tensor itself."""

from collections.abc import Callable

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Operand, Tensor
from meshc.ir.arrays import Array

# Which of a dimension's elements each position inside or outside it shows.
PAD_SOURCES: dict[str, Callable[[Array, int], Array]] = {
    "edge": lambda at, size: np.clip(at, 0, size - 1),
    "reflect": lambda at, size: size - 1 - abs(at % max(2 * size - 2, 1) - (size - 1)),
    "wrap": lambda at, size: at % size,
}


def pad_axis(x: Tensor, axis: int, before: int, after: int, mode: str, fill: Operand = 0) -> Tensor:
    """The mode is "constant" or one of `PAD_SOURCES`. A negative width crops."""
    if mode == "constant":
        return _crop(fn.pad(x, axis, max(before, 0), max(after, 0), fill), axis, before, after)

    x = _crop(x, axis, before, after)
    if before <= 0 and after <= 0:
        return x
    size, ahead = x.shape[axis], max(before, 0)
    positions = np.arange(check_table_size(ahead + size + max(after, 0))) - ahead
    return x.take(axis, PAD_SOURCES[mode](positions, size))


def _crop(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Applies the negative ones of two pads."""
    return x.slice(axis, max(-before, 0), after if after < 0 else None)
