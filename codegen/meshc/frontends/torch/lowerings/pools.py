"""Pooling. The batch dimension is optional."""

from functools import reduce
from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common import windows
from meshc.frontends.common.convolutions import convolve_transposed
from meshc.frontends.common.dtypes import BOOL, I64
from meshc.frontends.common.indexing import scatter_along
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.pools import peak_pixels, pool, tap_counts
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.lowerings.convolutions import window_of
from meshc.frontends.torch.node import Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind


def _ranks(pattern: str) -> list[str]:
    return [pattern.format(rank) for rank in (1, 2, 3)]


def _images(node: Node) -> Tensor:
    rank = int(next(filter(str.isdigit, node.op)))
    return node.x if node.x.rank == rank + 2 else node.x.unsqueeze(0)


def _like_input(node: Node, y: Tensor) -> Tensor:
    return y.reshape(*y.shape[-node.x.rank :])


def _windows(node: Node, x: Tensor) -> tuple[ops.Window, ops.Window]:
    """The window as it is stated, and with the padding that `ceil_mode` adds."""
    stated = window_of(node, x.shape[2:], node.each("kernel_size", x.rank - 2))
    return stated, windows.rounded_up(stated) if node["ceil_mode"] else stated


@lowers(*_ranks("max_pool{}d_with_indices"))
def max_pool(node: Node) -> list[Tensor]:
    x = _images(node)
    _, window = _windows(node, x)
    results = [
        pool(x, ReduceKind.Max, window),
        *([peak_pixels(x, window)] if node.wants(1) else []),
    ]
    return [_like_input(node, fn.from_pixels(y, ops.window_positions(window))) for y in results]


@lowers("max_pool2d_with_indices_backward")
def max_pool_backward(node: Node) -> Tensor:
    gradient, places, x = (node[key].flatten(node.x.rank - 2) for key in (0, "indices", "self"))
    sums = scatter_along(x.full(x.shape, 0), x.rank - 1, places, gradient, ReduceKind.Sum)
    return sums.reshape(*node["self"].shape)


@lowers(*_ranks("avg_pool{}d"))
def average_pool(node: Node) -> Tensor:
    x = _images(node)
    stated, window = _windows(node, x)
    divisor = node.get("divisor_override")
    if divisor is None and node["count_include_pad"] and any(stated.pad_before):
        divisor = tap_counts(window, stated.pad_after)

    if divisor is None:
        means = pool(x, ReduceKind.Mean, window)
    else:
        means = pool(fn.widened(x), ReduceKind.Sum, window) / divisor
    return _like_input(node, fn.from_pixels(means, ops.window_positions(window)))


@lowers("avg_pool2d_backward")
def average_pool_backward(node: Node) -> Tensor:
    gradient, shape = fn.widened(_images(node)), node["self"].shape
    stated, window = _windows(node, gradient.full((1, 1, *shape[-2:]), 0))
    if (divisor := node.get("divisor_override")) is None:
        counted = [-pad for pad in stated.pad_before] if node["count_include_pad"] else [0, 0]
        taps = (windows.tap_coordinates(window, axis) for axis in (0, 1))
        inside = (
            (at >= low) & (at < size - low)
            for at, low, size in zip(taps, counted, shape[-2:], strict=True)
        )
        divisor = np.outer(*(each.sum(1) for each in inside))

    channels = gradient.shape[1]
    ones = gradient.full((channels, 1, *window.kernel), 1)
    return convolve_transposed(gradient / divisor, ones, None, window, channels).reshape(*shape)


def _bins(size: int, count: int) -> tuple[Array, Array]:
    """Each bin's pixels as [taps, bins], and which are its own. A short bin repeats its last."""
    starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
    pixels = starts + np.arange((ends - starts).max())[:, None]
    return np.minimum(pixels, ends - 1), pixels < ends


@lowers("adaptive_avg_pool1d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(node: Node) -> Tensor:
    x = _images(node)
    counts = node.each("output_size", x.rank - 2)
    if not np.any(np.remainder(x.shape[2:], counts)):
        window = window_of(node, x.shape[2:], np.floor_divide(x.shape[2:], counts).tolist())
        return _like_input(node, fn.from_pixels(pool(x, ReduceKind.Mean, window), counts))

    y = fn.widened(x).moveaxis(1, -1)
    for axis, count in enumerate(counts, 1):
        pixels, is_own = _bins(y.shape[axis], count)
        taps = fn.where(x.lift(is_own, BOOL).along(axis, y.rank + 1), y.take(axis, pixels), 0)
        y = fn.total(taps, axis).squeeze(axis) / y.lift(is_own.sum(0)).along(axis, y.rank)
    return _like_input(node, y.moveaxis(-1, 1))


@lowers("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(node: Node) -> Tensor:
    y = fn.widened(node.x)
    for axis in (-2, -1):
        size, count = node["self"].shape[axis], y.shape[axis]
        pixels, is_own = _bins(size, count)
        shares = np.zeros(check_table_size(count * size)).reshape(count, size)
        shares[np.arange(count), pixels] = 1 / is_own.sum(0)
        y = (y.moveaxis(axis, -1) @ shares).moveaxis(-1, axis)
    return y


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(node: Node) -> list[Tensor]:
    x = _images(node)
    counts = node.each("output_size", x.rank - 2)

    def joined(outer: Array, along: tuple[int, int]) -> Array:
        inner = _bins(*along)[0]
        check_table_size(outer.size * inner.size)
        pixels: Array = outer[:, None, :, None] * along[0] + inner[:, None, :]
        return pixels.reshape(len(outer) * len(inner), -1)

    table = reduce(joined, zip(x.shape[2:], counts, strict=True), np.zeros((1, 1), I64))
    taps = fn.to_pixels(x).take(1, table)
    winners = fn.arg_reduce(taps, ReduceKind.Max, 1).squeeze(1)
    bin_starts = fn.iota(x, prod(counts)).unsqueeze(1) * len(table)
    results = (
        fn.largest(taps, 1).squeeze(1),
        x.lift(table.T.ravel(), I64).take(0, bin_starts + winners),
    )
    return [_like_input(node, fn.from_pixels(y, counts)) for y in results]
