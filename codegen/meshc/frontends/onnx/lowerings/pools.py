"""Pooling, in the device's [images, pixels, channels] form."""

from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.pools import peak_pixels, pool, tap_counts
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.windows import rounded_up
from meshc.frontends.onnx.lowerings import windows
from meshc.frontends.onnx.node import Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind


def _padded_window(node: Node) -> ops.Window:
    return windows.sliding_window(node, node[0].shape[2:], node.integers("kernel_shape"))


def _window(node: Node) -> ops.Window:
    window = _padded_window(node)
    return rounded_up(window) if node.flag("ceil_mode") else window


@lowers("MaxPool")
def max_pool(node: Node) -> tuple[Tensor, ...]:
    x, window = node[0], _window(node)
    peaks = pool(x, ReduceKind.Max, window)
    results = [peaks, _peak_positions(node, window)] if node.wants(1) else [peaks]
    return tuple(fn.from_pixels(result, ops.window_positions(window)) for result in results)


def _peak_positions(node: Node, window: ops.Window) -> Tensor:
    """Where in the whole input each window's first peak stands."""
    x, count = node[0], prod(window.image)
    numbers = (
        np.arange(count).reshape(window.image[::-1]).T.ravel()
        if node.flag("storage_order")
        else None
    )
    pixels = peak_pixels(x, window, numbers)
    return pixels + fn.iota(x, prod(x.shape[:2])).reshape(x.shape[0], 1, x.shape[1]) * count


@lowers("AveragePool")
def average_pool(node: Node) -> Tensor:
    x, window = node[0], _window(node)
    if node.flag("count_include_pad") and any(window.pad_before + window.pad_after):
        sums = pool(x.astype(precise(x.dtype)), ReduceKind.Sum, window)
        means = (sums / _padded_tap_counts(node, window)).astype(x.dtype)
    else:
        means = pool(x, ReduceKind.Mean, window)
    return fn.from_pixels(means, ops.window_positions(window))


def _padded_tap_counts(node: Node, window: ops.Window) -> Array:
    """How many taps each window averages.

    As in PyTorch, taps on the stated padding count, but not those on what `ceil_mode` adds.
    """
    stated = _padded_window(node)
    if max(window.dilations) > 1 and np.any(np.greater(window.pad_after, stated.pad_after)):
        raise node.unsupported(
            "dilations, ceil_mode and count_include_pad together, on which runtimes disagree,"
        )

    return tap_counts(window, stated.pad_after)


@lowers("LpPool")
def lp_pool(node: Node) -> Tensor:
    x, window, p = node[0], _window(node), node.integer("p")
    sums = pool(abs(x.astype(precise(x.dtype))) ** p, ReduceKind.Sum, window)
    return fn.from_pixels((sums ** (1 / p)).astype(x.dtype), ops.window_positions(window))


@lowers("GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    return fn.mean(node[0], *range(2, node[0].rank))


@lowers("GlobalMaxPool")
def global_max_pool(node: Node) -> Tensor:
    return fn.largest(node[0], *range(2, node[0].rank))


@lowers("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    x, p = node[0], node.integer("p")
    sums = fn.total(abs(x.astype(precise(x.dtype))) ** p, *range(2, x.rank))
    return (sums ** (1 / p)).astype(x.dtype)


@lowers("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x = node[0]
    window = windows.stated_window(node, x.shape[2:], node.integers("kernel_shape"))
    spread = (np.array(window.image) - 1) * window.strides + window.kernel
    natural = [*x.shape[:2], *(spread - window.pad_before - window.pad_after).tolist()]
    shape = node.integers("output_shape", natural)
    positions = fn.checked_index(node[1], prod(shape))
    return scatter(x.full(shape, 0), positions, x, None, span=len(shape))
