"""Interpolation along one dimension, as weighted gathers at positions known at compile time."""

import math
from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import Array


def blend(
    x: Tensor,
    axis: int,
    sources: Array,
    *,
    cubic: float | None,
    antialias: float | None,
    exclude_outside: bool,
) -> Tensor:
    """The values at fractional positions: linear, or cubic with the coefficient `cubic`.

    `antialias` is the scale of the resize, by which a filter that shrinks the image is widened.
    """
    sharpness = 1 if antialias is None else min(antialias, 1)
    radius = math.ceil((1 if cubic is None else 2) / sharpness)
    check_trip_count(2 * radius)

    taps = np.floor(sources) + np.arange(1 - radius, radius + 1)[:, None]
    distances = np.abs(taps - sources) * sharpness
    weights = np.maximum(1 - distances, 0) if cubic is None else _cubic_weights(distances, cubic)

    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < x.shape[axis]))
    weights = np.nan_to_num(weights / weights.sum(0))

    def share(positions: Array, weight: Array) -> Tensor:
        pixels = x.take(axis, np.clip(positions, 0, x.shape[axis] - 1))
        factors = x.lift(weight).along(axis, x.rank)
        if antialias is not None and not weight.all():
            # A filter's width varies with its position, and a pixel beyond it may be infinite.
            pixels = fn.where(factors.equals(0), 0, pixels)
        return pixels * factors

    return reduce(Tensor.__add__, map(share, taps, weights))


def _cubic_weights(d: Array, a: float) -> Array:
    """Keys' cubic convolution kernel, at distances d."""
    near = ((a + 2) * d - (a + 3)) * d * d + 1
    far = a * (((d - 5) * d + 8) * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))
