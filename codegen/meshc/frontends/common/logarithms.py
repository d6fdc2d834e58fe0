"""Logarithms of sums of exponentials, computed so that nothing overflows."""

from collections.abc import Sequence

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops


def log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Sets the largest term aside, so that nothing overflows and small terms still count."""
    peak = fn.largest(x, *axes)
    at_peak = x.equals(peak)
    ties = fn.total(at_peak.astype(x.dtype), *axes) - 1
    others = fn.total(fn.where(at_peak, 0, fn.exp(x - peak)), *axes)
    return peak + (others + ties).apply(ops.Log1pOp)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    wide = x.astype(precise(x.dtype))
    shifted = wide - fn.largest(wide, axis)
    return (shifted - log_sum_exp(shifted, [axis])).astype(x.dtype)


def log_cumsum_exp(x: Tensor, axis: int) -> Tensor:
    """Doubles the reach at each step."""
    totals = x.astype(precise(x.dtype))

    reach = 1
    while reach < x.shape[axis]:
        earlier = fn.pad(totals.slice(axis, 0, -reach), axis, reach, 0, -np.inf)
        gap = fn.where(totals.equals(earlier), 0, -abs(totals - earlier))  # inf - inf would be NaN.
        totals = fn.maximum(totals, earlier) + fn.softplus(gap)
        reach *= 2
    return totals.astype(x.dtype)
