"""Norms and selections as PyTorch defines them."""

from collections.abc import Callable, Sequence

from meshc.frontends.common import functions as fn
from meshc.frontends.common.elements import take_elements
from meshc.frontends.common.indexing import element_positions
from meshc.frontends.common.norms import in_groups, normalise
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc_dialects.meshc import ReduceKind
from meshc_dialects.support import SpecOp


def row_norm(
    op: Callable[..., SpecOp],
    x: Tensor,
    row: Sequence[int],
    epsilon: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Layer norm or RMS norm over the last dimensions, whose sizes are `row`."""
    if not row or x.shape[-len(row) :] != tuple(row):
        raise ValueError(f"its input does not end in the normalized_shape {list(row)}")
    return normalise(op, x, -len(row), epsilon, weight, bias).astype(x.dtype)


def group_norm(
    x: Tensor,
    channel_axis: int,
    groups: int,
    epsilon: float,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if groups < 1 or x.shape[channel_axis] % groups:
        raise ValueError(f"{groups} groups do not divide the channels")

    y = in_groups(fn.widened(x).moveaxis(channel_axis, 1), groups, epsilon)
    weight, bias = (f and f.flatten().astype(y.dtype).along(1, y.rank) for f in (weight, bias))
    y = fn.plus(y if weight is None else y * weight, bias)
    return y.moveaxis(1, channel_axis).astype(x.dtype)


def argmax(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The flat position of the largest value among some dimensions, which stay with size 1."""
    axes = sorted(wrap_axes(axes, x.rank))
    if len(axes) == 1:
        return fn.arg_reduce(x, ReduceKind.Max, axes[0])

    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = x.transpose(*kept, *axes).flatten(len(kept))
    return fn.arg_reduce(rows, ReduceKind.Max, -1).squeeze(-1).unsqueeze(*axes)


def checked_along(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The indices of `torch.gather` or `torch.scatter`. One out of range stops the run."""
    others = (i for i in range(x.rank) if i != x.axis(axis))
    if indices.rank != x.rank or any(indices.shape[i] > x.shape[i] for i in others):
        raise ValueError("the indices must fit inside the input, except along dim")
    return fn.checked_index(indices, x.shape[axis])


def gather(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return take_elements(x, element_positions(x, x.axis(axis), checked_along(x, axis, indices)))
