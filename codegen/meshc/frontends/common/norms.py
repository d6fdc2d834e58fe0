"""Normalisations."""

from collections.abc import Callable
from math import prod

from meshc.frontends.common import functions as fn
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp


def normalise(
    op: Callable[..., SpecOp],
    x: Tensor,
    axis: int,
    epsilon: float,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Runs layer_norm or rms_norm over the dimensions from `axis` on."""
    axis = x.axis(axis)
    row = x.shape[axis:]

    # The device op takes one scale and bias for all rows, but a model may let them vary.
    given = [factor for factor in (scale, bias) if factor is not None]
    if any(prod(f.shape[: -len(row)]) != 1 or f.dtype != x.dtype for f in given):
        y = normalise(op, x, axis, epsilon).astype(given[0].dtype)
        y = y if scale is None else y * scale
        return y if bias is None else y + bias

    factors = [
        None if f is None else f.reshape(*f.shape[-len(row) :]).broadcast_to(row).flatten().value
        for f in (scale, bias)
    ]
    return x.emit(op(x.flatten(axis).value, *factors, epsilon=epsilon)).reshape(*x.shape)


def moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    mean = fn.mean(x, *axes)
    deviation = x - mean
    return mean, fn.mean(deviation * deviation, *axes)


def in_groups(x: Tensor, groups: int, epsilon: float) -> Tensor:
    rows = x.reshape(x.shape[0], groups, prod(x.shape[1:]) // groups)
    return normalise(ops.LayerNormOp, rows, 2, epsilon).reshape(*x.shape)


def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """One multiplication and one addition by constants, which fold into a convolution."""
    factor = scale / fn.sqrt(variance + epsilon)
    offset = bias - mean * factor
    if x.rank > 1:
        factor, offset = factor.along(1, x.rank), offset.along(1, x.rank)
    return (x.astype(factor.dtype) * factor + offset).astype(x.dtype)
