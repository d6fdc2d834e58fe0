"""Transposed convolutions, from the products of real pixels alone.

XLA skips their gaps and their padding. A `conv` multiplies padding, and 0 x infinity is NaN.
"""

from math import prod
from operator import mul
from typing import NamedTuple

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.contractions import Term, contract
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.windows import tap_coordinates
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


class _Pairs(NamedTuple):
    """Along one dimension, what each position sums: [terms, positions]. -1 fills the gaps."""

    pixels: Array
    taps: Array


def skips_padding(window: ops.Window, groups: int) -> bool:
    """Whether XLA takes it for a transposed convolution, the only kind whose padding it skips."""
    is_plain = groups == 1 and set(window.strides + window.dilations) == {1}
    return is_plain and len(window.image) <= 2 and set(window.image_dilations) != {1}


def convolve_real_pixels(x: Tensor, kernel: Tensor, window: ops.Window) -> Tensor:
    """[images, pixels..., channels] by [taps..., channels, outputs], in one or two dimensions."""
    pairs = [_pairs(window, axis) for axis in range(len(window.image))]
    images, (channels, outputs) = x.shape[0], kernel.shape[-2:]

    all_products = images * prod(window.image) * prod(window.kernel) * outputs
    all_factors = prod(each.taps.size for each in pairs) * channels * (images + outputs)
    method = _from_products if all_products <= all_factors else _from_factors
    return method(fn.widened(x), fn.widened(kernel), pairs).astype(x.dtype)


def _pairs(window: ops.Window, axis: int) -> _Pairs:
    pixels, gaps = np.divmod(tap_coordinates(window, axis).T, window.image_dilations[axis])
    is_real = (gaps == 0) & (pixels >= 0) & (pixels < window.image[axis])

    taps = np.argsort(~is_real, axis=0, kind="stable")[: is_real.sum(0).max(initial=1)]
    is_real, pixels = (np.take_along_axis(each, taps, 0) for each in (is_real, pixels))
    return _Pairs(np.where(is_real, pixels, -1), np.where(is_real, taps, -1))


def _from_products(x: Tensor, kernel: Tensor, pairs: list[_Pairs]) -> Tensor:
    """For a small kernel: multiplies each pixel by every tap, and adds up what meets."""
    rank, taps = len(pairs), kernel.shape[:-2]
    y = x.flatten(0, -1) @ kernel.moveaxis(-2, 0).flatten(1)
    y = y.reshape(*x.shape[:-1], *taps, kernel.shape[-1])
    y = y.transpose(0, *(1 + i + side for i in range(rank) for side in (0, rank)), 2 * rank + 1)
    y = y.reshape(x.shape[0], *map(mul, x.shape[1:-1], taps), kernel.shape[-1])

    for axis, (each, count) in enumerate(zip(pairs, taps, strict=True), 1):
        table = np.where(each.taps < 0, -1, each.pixels * count + each.taps)
        y = fn.total(_taken(y, axis, table), axis).squeeze(axis)
    return y


def _from_factors(x: Tensor, kernel: Tensor, pairs: list[_Pairs]) -> Tensor:
    """For few positions, as in a weight's gradient: gives each its own pixels and taps."""
    for axis, each in reversed(list(enumerate(pairs))):
        x, kernel = _taken(x, 1 + axis, each.pixels), _taken(kernel, axis, each.taps)

    both = "jpkq"[: 2 * len(pairs)]
    result = f"n{both[1::2]}o"
    return contract(Term(x, f"n{both}c"), Term(kernel, f"{both}co"), result).arranged(result)


def _taken(x: Tensor, axis: int, table: Array) -> Tensor:
    """-1 takes zeros."""
    return fn.pad(x, axis, 0, int((table < 0).any()), 0).take(axis, table)
