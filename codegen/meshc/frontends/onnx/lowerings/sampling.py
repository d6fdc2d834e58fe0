"""Ops that read images between their pixels, at coordinates that are data."""

from collections.abc import Callable
from functools import reduce
from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.sampling import (
    Tap,
    cubic_taps,
    interpolate,
    linear_taps,
    nearest_taps,
    sample_grid,
    weighted_pixels,
    zero_outside,
)
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.windows import tap_grid
from meshc.frontends.onnx.lowerings import windows
from meshc.frontends.onnx.node import Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops

_TAPS: dict[str, Callable[[Tensor], list[Tap]]] = {
    "bicubic": cubic_taps,
    "bilinear": linear_taps,
    "cubic": cubic_taps,
    "linear": linear_taps,
    "nearest": nearest_taps,
}


@lowers("GridSample")
def grid_sample(node: Node) -> Tensor:
    padding = node.one_of("padding_mode", "zeros", "border", "reflection")
    taps, aligned = node.choice("mode", _TAPS), node.flag("align_corners")
    return sample_grid(node[0], node[1], taps, padding, align_corners=aligned)


@lowers("AffineGrid")
def affine_grid(node: Node) -> Tensor:
    """The sampling grid of an affine map. ONNX's own definition fails for a size of 1."""
    theta, image = fn.widened(node[0]), node.integers("size")[2:]
    check_table_size(prod(image) * (len(image) + 1))

    def centres(size: int) -> Array:
        if node.flag("align_corners"):
            return np.linspace(1, -1, size)[::-1]  # A lone pixel is at 1, as in ONNX Runtime.
        return (2 * np.arange(size) + 1) / size - 1

    coordinates = np.meshgrid(*map(centres, image), indexing="ij")
    points = theta.lift(np.stack([*coordinates[::-1], np.ones(image)], -1)).flatten(0, -1)
    return (points @ theta.mT).unflatten(1, *image).astype(node[0].dtype)


@lowers("RoiAlign")
def roi_align(node: Node) -> Tensor:
    x, samples = fn.widened(node[0]), node.integer("sampling_ratio")
    if samples <= 0:
        raise node.unsupported("sampling_ratio 0, where the data decides the amount of work,")

    centred = node.text("coordinate_transformation_mode") == "half_pixel"
    boxes = fn.widened(node[1]) * node.real("spatial_scale") - (0.5 if centred else 0)
    height, width = node.integer("output_height"), node.integer("output_width")

    def taps(first: int, bins: int, size: int, axis: int) -> list[Tap]:
        start, end = (boxes.at(1, column).along(0, 3) for column in (first, first + 2))
        extent = end - start if centred else fn.maximum(end - start, 1)
        fractions = (np.arange(check_table_size(bins * samples)) + 0.5) / (bins * samples)
        at = start + extent * x.lift(fractions).along(axis, 3)

        near = (at >= -1) & (at <= size)
        clamped = linear_taps(fn.clip(at, 0, size - 1))
        return [tap._replace(counts=near) for tap in clamped]

    images = fn.checked_index(node[2], x.shape[0]).along(0, 3)
    grid = [taps(1, height, x.shape[2], 1), taps(0, width, x.shape[3], 2)]
    average = node.one_of("mode", "avg", "max") == "avg"

    values = reduce(Tensor.__add__ if average else fn.maximum, weighted_pixels(x, images, grid))
    bins = values.unflatten(2, width, samples).unflatten(1, height, samples)
    pooled = (fn.mean if average else fn.largest)(bins, 2, 4).squeeze(2, 4)
    return pooled.moveaxis(-1, 1).astype(node[0].dtype)


@lowers("DeformConv")
def deform_conv(node: Node) -> Tensor:
    x, weight, bias = node[0], node[1], node.optional(3)
    window = windows.stated_window(node, x.shape[2:], weight.shape[2:])
    groups, depth = node.integer("group"), prod(weight.shape[1:])

    patches = _deformed_patches(node, window).reshape(x.shape[0], groups, depth, -1)
    y = weight.reshape(groups, -1, depth) @ patches
    y = y.reshape(x.shape[0], weight.shape[0], *node[2].shape[2:])
    return y if bias is None else y + bias.along(1, y.rank)


def _deformed_patches(node: Node, window: ops.Window) -> Tensor:
    """What lies under each shifted tap: [images and offset groups, channels, taps, positions]."""
    x, mask = fn.widened(node[0]), node.optional(4)
    rank, lanes = len(window.image), x.shape[0] * node.integer("offset_group")
    offsets = fn.widened(node[2]).reshape(lanes, prod(window.kernel), rank, -1)

    taps = []
    for axis, (size, pixels) in enumerate(zip(window.image, tap_grid(window), strict=True)):
        taps.append([zero_outside(t, size) for t in linear_taps(offsets.at(2, axis) + pixels)])

    planes = x.reshape(lanes, -1, *window.image)
    patches = interpolate(planes, fn.iota(x, lanes).along(0, 3), taps)
    if mask is not None:
        patches = patches * fn.widened(mask).reshape(*patches.shape[:-1], 1)
    return patches.moveaxis(-1, 1).astype(node[0].dtype)
