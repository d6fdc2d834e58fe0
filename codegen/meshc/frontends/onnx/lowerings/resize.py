"""Resizing, one dimension at a time, as weighted gathers at positions known at compile time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, is_float, limits, precise
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.resize import blend
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.onnx.node import Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


@dataclass(frozen=True)
class Stretch:
    """What happens to one dimension. `start` and `end` crop it, as fractions."""

    axis: int
    before: int
    after: int
    scale: float
    start: float
    end: float

    def half_pixel(self, y: Array) -> Array:
        return (y + 0.5) / self.scale - 0.5

    def half_pixel_symmetric(self, y: Array) -> Array:
        return self.half_pixel(y) + (self.before - self.after / self.scale) / 2

    def cropped(self, y: Array, start: float, end: float) -> Array:
        last = self.before - 1
        return start * last + y * (end - start) * last / max(self.after - 1, 1)


# Where each position of the result lies in the input.
_TRANSFORMS: dict[str, Callable[[Stretch, Array], Array]] = {
    "align_corners": lambda s, y: s.cropped(y, 0, 1),
    "asymmetric": lambda s, y: y / s.scale,
    "half_pixel": Stretch.half_pixel,
    "half_pixel_symmetric": Stretch.half_pixel_symmetric,
    "pytorch_half_pixel": lambda s, y: s.half_pixel(y) if s.after > 1 else y,
    "tf_crop_and_resize": lambda s, y: s.cropped(y if s.after > 1 else y + 0.5, s.start, s.end),
    "tf_half_pixel_for_nn": lambda s, y: (y + 0.5) / s.scale,
}

# Rounding leaves a source at half a pixel, or a whole blend, slightly to either side of it.
_NEAR_TIE = 1e-6

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x.astype(float) + 0.5 + _NEAR_TIE),
    "round_prefer_floor": lambda x: np.ceil(x.astype(float) - 0.5 - _NEAR_TIE),
}


@lowers("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x = node[0]
    blends = node.one_of("mode", "nearest", "linear", "cubic") != "nearest"
    transform = node.choice("coordinate_transformation_mode", _TRANSFORMS, "asymmetric")
    y = x.astype(precise(x.dtype)) if blends else x

    # Rounding decides which pixel is nearest. In f32, as in ONNX Runtime, 3 / 0.6 is exactly 5.
    precision = np.float64 if blends else np.float32

    inside = []
    for stretch in _stretches(node):
        sources = transform(stretch, np.arange(check_table_size(stretch.after), dtype=precision))
        if stretch.after == stretch.before and np.array_equal(sources, np.arange(stretch.after)):
            continue

        y = (_blend if blends else _nearest)(node, y, stretch, sources)
        if node.text("coordinate_transformation_mode") == "tf_crop_and_resize":
            within = node.constant((sources >= 0) & (sources <= stretch.before - 1), BOOL)
            inside.append(within.along(stretch.axis, y.rank))

    if inside:
        y = fn.where(reduce(Tensor.__and__, inside), y, node.real("extrapolation_value"))
    if blends and not is_float(x.dtype):
        y = fn.clip(_whole(node, y), *limits(x.dtype))
    return y.astype(x.dtype)


def _whole(node: Node, blended: Tensor) -> Tensor:
    """A blend of integers, ready for its cast. ONNX Runtime truncates a plain linear one."""
    if node.text("mode") == "cubic" or node.flag("antialias"):
        return fn.rint(blended)
    return blended + blended.apply(ops.SignOp) * _NEAR_TIE


def _stretches(node: Node) -> list[Stretch]:
    x = node[0]
    axes = wrap_axes(node.integers("axes", range(x.rank)), x.rank)
    before = [x.shape[axis] for axis in axes]

    if after := node.integers("sizes", []):
        scales = [new / old for new, old in zip(after, before, strict=True)]
        policy = node.one_of("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            after = [math.floor(scales[0] * old + 0.5) for old in before]
    else:
        # In f32, as the scale is: 10 * 0.7 is then 7, and not just below it.
        scales = node.reals("scales")
        after = [int(np.float32(scale * old)) for scale, old in zip(scales, before, strict=True)]

    if min(after, default=0) < 0:
        raise ValueError(f"{after} are not possible sizes")

    crops = node.text("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = node.reals("roi") if crops else [0.0] * len(axes) + [1.0] * len(axes)
    columns = zip(axes, before, after, scales, roi[: len(axes)], roi[len(axes) :], strict=True)
    return [Stretch(*column) for column in columns]


def _nearest(node: Node, x: Tensor, stretch: Stretch, sources: Array) -> Tensor:
    rounding = node.choice("nearest_mode", _ROUNDINGS, "floor" if stretch.scale >= 1 else "ceil")
    return x.take(stretch.axis, np.clip(rounding(sources), 0, stretch.before - 1))


def _blend(node: Node, x: Tensor, stretch: Stretch, sources: Array) -> Tensor:
    return blend(
        x,
        stretch.axis,
        sources,
        cubic=node.real("cubic_coeff_a") if node.text("mode") == "cubic" else None,
        antialias=stretch.scale if node.flag("antialias") else None,
        exclude_outside=node.flag("exclude_outside"),
    )
