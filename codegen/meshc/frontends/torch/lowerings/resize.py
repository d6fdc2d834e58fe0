"""Resizing images, and sampling them on a grid."""

import math

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common import sampling
from meshc.frontends.common.dtypes import is_float, limits, precise
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.resize import blend
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers

_NEAREST = [
    f"{name}{rank}d"
    for name in ("upsample_nearest", "_upsample_nearest_exact")
    for rank in (1, 2, 3)
]
_BLENDS = (
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
)


def _stretches(node: Node) -> list[tuple[int, int, float]]:
    """Each spatial axis with its new size, and the input's pixels for each of the result's."""
    image = node.x.shape[2:]
    separate = [value for name, value in node.arguments.items() if name.startswith("scales")]
    factors = node.get("scale_factors") or separate or [None] * len(image)
    sizes = node["output_size"] or [math.floor(n * f) for n, f in zip(image, factors, strict=True)]
    return [
        (axis, check_table_size(new), 1 / factor if factor else old / new)
        for axis, (old, new, factor) in enumerate(zip(image, sizes, factors, strict=True), 2)
    ]


@lowers(*_NEAREST)
def nearest(node: Node) -> Tensor:
    """Rounding decides which pixel is nearest, so the positions are in f32, as PyTorch's are."""
    x, shift = node.x, 0.5 if "exact" in node.op else 0
    for axis, size, step in _stretches(node):
        sources = (np.arange(size, dtype=np.float32) + shift) * np.float32(step)
        pixels = np.minimum(sources.astype(int), x.shape[axis] - 1)
        if not np.array_equal(pixels, np.arange(x.shape[axis])):
            x = x.take(axis, pixels)
    return x


@lowers(*_BLENDS)
def interpolate(node: Node) -> Tensor:
    y, antialias = node.x.astype(precise(node.x.dtype)), node.op.endswith("_aa")
    cubic = (-0.5 if antialias else -0.75) if "cubic" in node.op else None

    for axis, size, step in _stretches(node):
        if size == y.shape[axis] and (step == 1 or antialias or cubic is None):
            continue
        if node["align_corners"]:
            step = (y.shape[axis] - 1) / (size - 1) if size > 1 else 0
        shift = 0 if node["align_corners"] and not antialias else 0.5
        sources = (np.arange(size) + shift) * step - shift
        scale = 1 / max(step, 1) if antialias else None
        y = blend(y, axis, sources, cubic=cubic, antialias=scale, exclude_outside=antialias)
    return y if is_float(node.dtype) else fn.clip(fn.rint(y), *limits(node.dtype))


@lowers("grid_sampler_2d", "grid_sampler_3d")
def grid_sample(node: Node) -> Tensor:
    modes = sampling.linear_taps, sampling.nearest_taps, sampling.cubic_taps
    padding = ("zeros", "border", "reflection")[node["padding_mode"]]
    taps, aligned = modes[node["interpolation_mode"]], node["align_corners"]
    return sampling.sample_grid(node.x, node["grid"], taps, padding, align_corners=aligned)
