"""Reading images between their pixels, at coordinates that are data."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I64, precise
from meshc.frontends.common.indexing import flat_position
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.tensor import Tensor


class Tap(NamedTuple):
    """A whole pixel along one dimension, and its share in the result.

    Where `counts` is false the tap gives 0, whatever the nearest pixel holds.
    """

    pixel: Tensor
    weight: Tensor
    counts: Tensor | None = None


def nearest_taps(at: Tensor) -> list[Tap]:
    return [Tap(fn.rint(at), at.lift(1))]


def linear_taps(at: Tensor) -> list[Tap]:
    left = fn.floor(at)
    fraction = at - left
    return [Tap(left, 1 - fraction), Tap(left + 1, fraction)]


def cubic_taps(at: Tensor) -> list[Tap]:
    """Keys' kernel with a = -0.75, in its factored form."""
    left = fn.floor(at)
    t = at - left
    u = 1 - t
    return [
        Tap(left - 1, t * u * u * -0.75),
        Tap(left, (t * 1.25 - 2.25) * t * t + 1),
        Tap(left + 1, (u * 1.25 - 2.25) * u * u + 1),
        Tap(left + 2, u * t * t * -0.75),
    ]


def zero_outside(tap: Tap, size: int) -> Tap:
    return tap._replace(counts=(tap.pixel >= 0) & (tap.pixel < size))


def weighted_pixels(x: Tensor, images: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """The terms of an interpolation, each with the taps' shape and then the channels."""
    check_trip_count(prod(len(along) for along in taps))
    table = fn.to_pixels(x).flatten(0, 2)
    indices = [
        [tap._replace(pixel=fn.clip(tap.pixel.astype(I64), 0, size - 1)) for tap in along]
        for along, size in zip(taps, x.shape[2:], strict=True)
    ]

    def term(corner: Sequence[Tap]) -> Tensor:
        rows = flat_position([images, *(tap.pixel for tap in corner)], (x.shape[0], *x.shape[2:]))
        weight = reduce(Tensor.__mul__, (tap.weight for tap in corner))
        share = table.take(0, rows) * weight.unsqueeze(-1)
        conditions = [tap.counts for tap in corner if tap.counts is not None]
        if not conditions:
            return share
        return fn.where(reduce(Tensor.__and__, conditions).unsqueeze(-1), share, 0)

    return [term(corner) for corner in product(*indices)]


def interpolate(x: Tensor, images: Tensor, taps: Sequence[Sequence[Tap]]) -> Tensor:
    return reduce(Tensor.__add__, weighted_pixels(x, images, taps))


def sample_grid(
    image: Tensor,
    grid: Tensor,
    taps_at: Callable[[Tensor], list[Tap]],
    padding: str,
    *,
    align_corners: bool,
) -> Tensor:
    """Reads images at coordinates from -1 to 1. `padding` is zeros, border or reflection."""
    x = image.astype(np.promote_types(precise(image.dtype), precise(grid.dtype)))
    if grid.shape[-1] != x.rank - 2 or grid.shape[0] != x.shape[0]:
        raise ValueError("the grid needs a coordinate for each spatial dimension of each image")

    def taps_along(coordinate: Tensor, size: int) -> list[Tap]:
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        taps = taps_at((coordinate + 1) * (span / 2) + low)

        def reflected(pixel: Tensor) -> Tensor:
            return span + low - abs((pixel - low) % max(2 * span, 1) - span)

        if padding == "zeros":
            return [zero_outside(tap, size) for tap in taps]
        if padding == "reflection":
            return [Tap(reflected(tap.pixel), tap.weight) for tap in taps]
        return [Tap(fn.clip(tap.pixel, 0, size - 1), tap.weight) for tap in taps]

    # The grid lists the innermost coordinate first.
    points = grid.astype(x.dtype).flatten(1, -1)
    taps = [taps_along(points.at(-1, -1 - i), size) for i, size in enumerate(x.shape[2:])]
    samples = interpolate(x, fn.iota(x, x.shape[0]).unsqueeze(1), taps)
    return fn.from_pixels(samples, grid.shape[1:-1]).astype(image.dtype)
