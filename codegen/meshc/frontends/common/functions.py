"""NumPy's free functions, for tensors under construction."""

from collections.abc import Callable, Iterable, Sequence
from math import prod

import numpy as np

from meshc.frontends.common.dtypes import BOOL, I64, U8, DType, is_float, limits, precise
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Operand, Tensor, wrap_axes, wrap_axis
from meshc.ir.arrays import element_type_of
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind
from meshc_dialects.support import SpecOp


def _unary(op: Callable[..., SpecOp]) -> Callable[[Tensor], Tensor]:
    return lambda x: x.apply(op)


exp = _unary(ops.ExpOp)
expm1 = _unary(ops.Expm1Op)
floor = _unary(ops.FloorOp)
log = _unary(ops.LogOp)
relu = _unary(ops.ReluOp)
rint = _unary(ops.RoundOp)
rsqrt = _unary(ops.RsqrtOp)
sigmoid = _unary(ops.SigmoidOp)
softplus = _unary(ops.SoftplusOp)
sqrt = _unary(ops.SqrtOp)
tanh = _unary(ops.TanhOp)


def maximum(x: Tensor, y: Operand) -> Tensor:
    return x.apply(ops.MaximumOp, y)


def minimum(x: Tensor, y: Operand) -> Tensor:
    return x.apply(ops.MinimumOp, y)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def isnan(x: Tensor) -> Tensor:
    return x.differs(x)


def scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as f32, for a result that takes several steps. Other types stay."""
    return x.astype(precise(x.dtype)) if is_float(x.dtype) else x


def plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Chooses by a condition. At least one of x and y must be a tensor, to give the dtype."""
    typed = x if isinstance(x, Tensor) else y
    assert isinstance(typed, Tensor)
    return condition.apply(ops.WhereOp, typed.lift(x), typed.lift(y)).astype(typed.dtype)


def trunc(x: Tensor) -> Tensor:
    return where(x < 0, x.apply(ops.CeilOp), floor(x))


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """The same bits as another of the device's number types, of the same width."""
    if x.dtype == dtype or not (is_float(x.dtype) or is_float(dtype)):
        return x.astype(dtype)  # Between integers, wrapping keeps the bits.
    return x.emit(ops.BitcastOp(x.value, element=element_type_of(dtype)))


def iota(beside: Tensor, count: int) -> Tensor:
    """The numbers below `count`, as an i64 constant in the program of `beside`."""
    return beside.lift(np.arange(check_table_size(count)), I64)


def checked_index(index: Tensor, size: int) -> Tensor:
    """The index counted from the front. One that is out of range stops the run."""
    return iota(index, size).take(0, index)


# Joining


def concat(pieces: Sequence[Tensor], axis: int) -> Tensor:
    # Exporters give empty pieces any shape, so they take no part.
    pieces = [piece for piece in pieces if piece.size] or pieces
    first = pieces[0]
    if len(pieces) == 1:
        return first
    op = ops.ConcatOp([piece.value for piece in pieces], axis=first.axis(axis))
    return first.emit(op).astype(first.dtype)


def stack(pieces: Sequence[Tensor], axis: int) -> Tensor:
    axis = wrap_axis(axis, pieces[0].rank + 1)
    return concat([piece.unsqueeze(axis) for piece in pieces], axis)


def pad(x: Tensor, axis: int, before: int, after: int, fill: Operand) -> Tensor:
    axis = x.axis(axis)

    def margin(width: int) -> list[Tensor]:
        return [x.full((*x.shape[:axis], width, *x.shape[axis + 1 :]), fill)] if width else []

    return concat([*margin(before), x, *margin(after)], axis)


# Images


def to_pixels(x: Tensor) -> Tensor:
    """From ONNX's [images, channels, ...] to the device's [images, pixels, channels]."""
    return x.flatten(2).transpose(0, 2, 1)


def from_pixels(x: Tensor, image: Sequence[int]) -> Tensor:
    return x.transpose(0, 2, 1).unflatten(2, *image)


# Reductions


def reduce(x: Tensor, kind: ReduceKind, axes: Iterable[int]) -> Tensor:
    """Combines the values along some dimensions, which stay with size 1."""
    axes = sorted(wrap_axes(axes, x.rank))
    count = prod(x.shape[axis] for axis in axes)

    if count == 0:
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return x.full(shape, empty_reduction(x, kind))
    if x.dtype == BOOL:
        return reduce(x.astype(U8), kind, axes).astype(BOOL)
    if kind == ReduceKind.Mean and not is_float(x.dtype):
        return (reduce(x.astype(I64), ReduceKind.Sum, axes) / count).astype(x.dtype)
    if x.rank >= 4 and axes == list(range(2, x.rank)):
        # Global pooling, in the form in which a convolution leaves its result.
        return from_pixels(reduce(to_pixels(x), kind, [1]), [1] * len(axes))

    axes = [axis for axis in axes if x.shape[axis] != 1]
    result = x.astype(precise(x.dtype)) if len(axes) > 1 and is_float(x.dtype) else x
    for axis in axes:
        result = x.emit(ops.ReduceOp(result.value, kind=kind, axis=axis))
    return result.astype(x.dtype)


def empty_reduction(x: Tensor, kind: ReduceKind) -> float:
    lowest, highest = limits(x.dtype)
    return {
        ReduceKind.Sum: 0,
        ReduceKind.Mean: np.nan if is_float(x.dtype) else 0,
        ReduceKind.Prod: 1,
        ReduceKind.Max: lowest,
        ReduceKind.Min: highest,
    }[kind]


def total(x: Tensor, *axes: int) -> Tensor:
    return reduce(x, ReduceKind.Sum, axes)


def mean(x: Tensor, *axes: int) -> Tensor:
    return reduce(x, ReduceKind.Mean, axes)


def largest(x: Tensor, *axes: int) -> Tensor:
    return reduce(x, ReduceKind.Max, axes)


def smallest(x: Tensor, *axes: int) -> Tensor:
    return reduce(x, ReduceKind.Min, axes)


def arg_reduce(x: Tensor, kind: ReduceKind, axis: int, *, last: bool = False) -> Tensor:
    """Where the largest or smallest value stands. As in NumPy, a NaN beats them all."""
    values = x.astype(U8) if x.dtype == BOOL else x
    return x.emit(ops.ArgReduceOp(values.value, kind=kind, axis=x.axis(axis), last=last))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    if x.dtype == np.float16 and x.shape[x.axis(axis)] <= np.finfo(np.float16).max:
        # ONNX defines the op by these steps, and in f16 their rounding shows in the result.
        exponentials = exp(x - largest(x, axis))
        return exponentials / total(exponentials, axis)
    return x.moveaxis(axis, -1).apply(ops.SoftmaxOp).moveaxis(-1, axis)


def top_k(x: Tensor, axis: int, k: int, *, descending: bool = True) -> tuple[Tensor, Tensor]:
    """The first k values in sorted order, and where they stand."""
    if x.dtype == BOOL:
        values, indices = top_k(x.astype(U8), axis, k, descending=descending)
        return values.astype(BOOL), indices

    op = ops.TopKOp(x.moveaxis(axis, -1).value, k=k, largest=descending)
    values = x.emit(op)
    return values.moveaxis(-1, axis), Tensor(x.builder, op.indices).moveaxis(-1, axis)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x @ weight if bias is None else x.apply(ops.MatmulOp, weight, bias)
