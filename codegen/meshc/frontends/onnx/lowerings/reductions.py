"""Reductions, running totals, sorting and softmax."""

from collections.abc import Callable, Sequence

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.indexing import own_coordinate
from meshc.frontends.common.logarithms import log_cumsum_exp, log_softmax, log_sum_exp
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.movement import as_matrix
from meshc.frontends.onnx.node import Node, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind

Reduction = Callable[[Tensor, Sequence[int]], Tensor]


def _in_floats(reduction: Reduction) -> Reduction:
    return lambda x, axes: reduction(x.astype(precise(x.dtype)), axes).astype(x.dtype)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes: fn.total(abs(x), *axes),
    "ReduceL2": _in_floats(lambda x, axes: fn.sqrt(fn.total(x * x, *axes))),
    "ReduceLogSum": _in_floats(lambda x, axes: fn.log(fn.total(x, *axes))),
    "ReduceLogSumExp": _in_floats(log_sum_exp),
    "ReduceMax": lambda x, axes: fn.largest(x, *axes),
    "ReduceMean": lambda x, axes: fn.mean(x, *axes),
    "ReduceMin": lambda x, axes: fn.smallest(x, *axes),
    "ReduceProd": lambda x, axes: fn.reduce(x, ReduceKind.Prod, axes),
    "ReduceSum": lambda x, axes: fn.total(x, *axes),
    "ReduceSumSquare": lambda x, axes: fn.total(x * x, *axes),
}


@lowers(*_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    x, axes = node[0], node.integers("axes", [])
    if not axes and not node.flag("noop_with_empty_axes"):
        axes = list(range(x.rank))

    axes = sorted({x.axis(axis) for axis in axes})
    result = _REDUCTIONS[node.op_type](x, axes)
    return result if node.flag("keepdims") else result.squeeze(*axes)


@lowers("Log")
def log(node: Node) -> Tensor:
    """The logarithm. That of a sum of exponentials gets the same care as ReduceLogSumExp."""
    x = node[0]
    total = x.value.owner
    if isinstance(total, ops.ReduceOp) and total.kind == ReduceKind.Sum:
        terms = total.input.owner
        if isinstance(terms, ops.ExpOp):
            return _in_floats(log_sum_exp)(Tensor(x.builder, terms.x), [total.axis])
    return fn.log(x)


@lowers("ArgMax", "ArgMin")
def arg_reduction(node: Node) -> Tensor:
    axis = node.integer("axis")
    kind = ReduceKind.Max if node.op_type == "ArgMax" else ReduceKind.Min
    result = fn.arg_reduce(node[0], kind, axis, last=node.flag("select_last_index"))
    return result if node.flag("keepdims") else result.squeeze(axis)


@lowers("TopK")
def top_k(node: Node) -> tuple[Tensor, Tensor]:
    descending = node.flag("largest", True)
    return fn.top_k(node[0], node.integer("axis"), node.integer("k"), descending=descending)


@lowers("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    kind, start = (ReduceKind.Sum, 0) if node.op_type == "CumSum" else (ReduceKind.Prod, 1)
    axis, step = node.integer("axis"), -1 if node.flag("reverse") else 1

    rows = node[0].moveaxis(axis, -1).slice(-1, None, None, step)
    if node.flag("exclusive") and rows.size:
        rows = fn.pad(rows.slice(-1, 0, -1), -1, 1, 0, start)
    totals = rows.emit(ops.ScanOp(rows.value, kind=kind))
    return totals.slice(-1, None, None, step).moveaxis(-1, axis)


@lowers("LogCumSumExp")
def log_cumulative_sum_exp(node: Node) -> Tensor:
    """In place of ONNX's own definition, which loops over the elements."""
    return log_cumsum_exp(node[0], node[0].axis(node.integer("axis")))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    winner = fn.arg_reduce(x, ReduceKind.Max, axis)
    return winner.equals(own_coordinate(x, axis)).astype(x.dtype)


_ALONG_AXIS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": log_softmax,
    "Softmax": fn.softmax,
}


@lowers(*_ALONG_AXIS)
def softmax(node: Node) -> Tensor:
    x, function = node[0], _ALONG_AXIS[node.op_type]
    axis = x.axis(node.integer("axis"))
    if node.opset >= 13 or axis == x.rank - 1:
        return function(x, axis)

    # The old form treats everything from the axis on as one row.
    return function(as_matrix(x, axis), 1).reshape(*x.shape)
