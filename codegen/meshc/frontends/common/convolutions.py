"""Convolutions of [images, channels, ...], done in the device's [images, pixels, channels] form."""

from math import prod
from operator import mul

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common import windows
from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: ops.Window, groups: int
) -> Tensor:
    matrix = weight.transpose(*range(2, weight.rank), 1, 0).flatten(0, -1)
    operands = fn.to_pixels(x).value, matrix.value, None if bias is None else bias.value
    op = ops.ConvOp(*operands, window=window, groups=groups)
    return fn.from_pixels(x.emit(op), ops.window_positions(window))


def convolve_transposed(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: ops.Window, groups: int
) -> Tensor:
    """Multiplies each pixel by every tap, and adds the products up where they land.

    The window slides over the result, with one position for each pixel of x.
    A convolution over a spread image would also multiply its gaps, and 0 x infinity is NaN.
    """
    if weight.shape[0] != x.shape[1]:
        raise ValueError(f"the weight is for {weight.shape[0]} channels")

    # [groups, inputs, outputs, taps] becomes [inputs] by [groups, taps, outputs].
    grouped = weight.flatten(2).unflatten(0, groups, weight.shape[0] // groups)
    matrix = fn.widened(grouped.transpose(1, 0, 3, 2).flatten(1))
    pixels, pointwise = fn.to_pixels(fn.widened(x)), windows.pointwise(x.shape[2:])
    products = x.emit(ops.ConvOp(pixels.value, matrix.value, window=pointwise, groups=groups))

    # Each spatial dimension is joined by its taps.
    rank = x.rank - 2
    y = products.reshape(x.shape[0], *x.shape[2:], groups, *window.kernel, weight.shape[1])
    pairs = [axis for i in range(rank) for axis in (1 + i, rank + 2 + i)]
    y = y.transpose(0, *pairs, rank + 1, 2 * rank + 2)
    y = y.reshape(x.shape[0], *map(mul, x.shape[2:], window.kernel), groups * weight.shape[1])

    for axis, size in enumerate(window.image):
        targets = windows.tap_coordinates(window, axis, x.shape[2 + axis])
        y = _overlap_add(y, 1 + axis, targets.ravel(), size)
    y = fn.plus(y.flatten(1, -1), bias and fn.widened(bias))
    return fn.from_pixels(y.astype(x.dtype), window.image)


def _overlap_add(x: Tensor, axis: int, targets: Array, size: int) -> Tensor:
    """Adds each slice to the one of `size` slices that it targets, if there is such a one."""
    sources = np.flatnonzero((targets >= 0) & (targets < size))
    sources = sources[np.argsort(targets[sources], kind="stable")]
    landings = targets[sources]
    layers = np.arange(len(sources)) - np.searchsorted(landings, landings)

    # Where fewer slices overlap, a slice of zeros after the last one fills in.
    depth = layers.max(initial=0) + 1
    table = np.full(check_table_size(depth * size), len(targets)).reshape(depth, size)
    table[layers, landings] = sources
    padded = fn.pad(x, axis, 0, int(len(sources) < table.size), 0)
    return fn.total(padded.take(axis, table), axis).squeeze(axis)


def col2im(x: Tensor, window: ops.Window) -> Tensor:
    """Adds [images, channels x taps, positions] up at the pixels under the taps."""
    targets = windows.tap_pixels(window)
    images, channels = x.shape[0], x.shape[1] // len(targets)

    # One spare row takes what falls on the padding.
    blank = x.full((prod(window.image) + 1, images * channels), 0)
    updates = x.reshape(images * channels, targets.size).mT
    sums = scatter(blank, x.lift(targets.ravel(), I64), updates, ops.ReduceKind.Sum)
    return sums.slice(0, 0, -1).mT.reshape(images, channels, *window.image)
