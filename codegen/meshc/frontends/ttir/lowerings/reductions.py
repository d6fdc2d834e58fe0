"""Reductions, running totals, sorts and softmax."""

from collections.abc import Sequence

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent import layers
from meshc.frontends.ttir.lowerings.elementwise import promoted
from meshc.frontends.ttir.op import Op, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind

KINDS = {
    "sum": ReduceKind.Sum,
    "mean": ReduceKind.Mean,
    "max": ReduceKind.Max,
    "min": ReduceKind.Min,
    "prod": ReduceKind.Prod,
}


def _axes(op: Op, x: Tensor) -> Sequence[int]:
    return op.integers("dim_arg", range(x.rank))


def _finished(op: Op, reduced: Tensor) -> Tensor:
    """Drops the reduced dimensions unless they are kept. A scalar may be declared as a vector."""
    result = reduced if op.flag("keep_dim") else reduced.squeeze(*_axes(op, reduced))
    return result.reshape(*op.shape) if result.rank == 0 else result


@lowers(*KINDS)
def reduce(op: Op, x: Tensor) -> Tensor:
    return _finished(op, fn.reduce(promoted([x], op.dtype)[0], KINDS[op.kind], _axes(op, x)))


@lowers("reduce_or", "reduce_and")
def reduce_logically(op: Op, x: Tensor) -> Tensor:
    kind = ReduceKind.Max if op.kind == "reduce_or" else ReduceKind.Min
    return _finished(op, fn.reduce(x.astype(BOOL), kind, _axes(op, x)))


@lowers("argmax")
def argmax(op: Op, x: Tensor) -> Tensor:
    return _finished(op, layers.argmax(x, _axes(op, x)))


@lowers("cumsum", "cumprod")
def running(op: Op, x: Tensor) -> Tensor:
    axis, kind = op.integer("dim"), KINDS[op.kind.removeprefix("cum")]
    rows = promoted([x], op.dtype)[0].moveaxis(axis, -1)
    return x.emit(ops.ScanOp(rows.value, kind=kind)).moveaxis(-1, axis)


@lowers("softmax")
def softmax(op: Op, x: Tensor) -> Tensor:
    return fn.softmax(x, op.integer("dimension"))


@lowers("topk")
def top_k(op: Op, x: Tensor) -> Sequence[Tensor]:
    return fn.top_k(x, op.integer("dim", -1), op.integer("k"), descending=op.flag("largest", True))


@lowers("sort")
def sort(op: Op, x: Tensor) -> Sequence[Tensor]:
    axis = op.integer("dim", -1)
    return fn.top_k(x, axis, x.shape[axis], descending=op.flag("descending"))
