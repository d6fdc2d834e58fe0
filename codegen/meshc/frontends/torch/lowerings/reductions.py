"""Reductions, running totals and softmax."""

from collections.abc import Sequence
from math import inf, prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I64, U8, is_float, precise
from meshc.frontends.common.logarithms import log_cumsum_exp, log_softmax, log_sum_exp
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind

_KINDS = {
    "all": ReduceKind.Min,
    "amax": ReduceKind.Max,
    "amin": ReduceKind.Min,
    "any": ReduceKind.Max,
    "mean": ReduceKind.Mean,
    "prod": ReduceKind.Prod,
    "sum": ReduceKind.Sum,
}


def _axes(node: Node) -> list[int]:
    """An empty list stands for all dimensions, except in `any` and `all`."""
    given = np.ravel(node.get("dim", ())).tolist()
    if given or (node.op in ("any", "all") and node.get("dim") is not None):
        return sorted(wrap_axes(given, node.x.rank))
    return list(range(node.x.rank))


def _kept(node: Node, result: Tensor) -> Tensor:
    return result if node.get("keepdim") else result.squeeze(*_axes(node))


@lowers(*_KINDS, needs_axis=True)
def reduction(node: Node) -> Tensor:
    x = node.operand(0, BOOL if node.op in ("any", "all") else None)
    kind = ReduceKind.Max if x.dtype == BOOL and node.op == "sum" else _KINDS[node.op]
    return _kept(node, fn.reduce(x, kind, _axes(node)))


@lowers("max.default", "max.dim", "min.default", "min.dim", needs_axis=True)
def extreme(node: Node) -> Tensor | list[Tensor]:
    x, kind = node.x, _KINDS[f"a{node.op}"]
    values = _kept(node, fn.reduce(x, kind, _axes(node)))
    if node.get("dim") is None:
        return values
    return [values, _kept(node, fn.arg_reduce(x, kind, node["dim"]))]


@lowers("argmax", "argmin", needs_axis=True)
def arg_extreme(node: Node) -> Tensor:
    x, kind = node.x, ReduceKind.Max if node.op == "argmax" else ReduceKind.Min
    if node["dim"] is None:
        return _kept(node, fn.arg_reduce(x.flatten(), kind, 0).reshape(*[1] * x.rank))
    return _kept(node, fn.arg_reduce(x, kind, node["dim"]))


@lowers("var.correction", "var.dim", "var_mean.correction", needs_axis=True)
def variance(node: Node) -> Tensor | list[Tensor]:
    x, axes = fn.widened(node.x), _axes(node)
    correction = node.surroundings.number(node.get("correction", node.get("unbiased", 1)))
    mean = fn.mean(x, *axes)
    deviation = x - mean
    if correction == 0:
        result = fn.mean(deviation * deviation, *axes)
    else:
        freedom = max(0, prod(x.shape[axis] for axis in axes) - correction)
        result = fn.total(deviation * deviation, *axes) / freedom
    return _kept(node, result) if node.op == "var" else [_kept(node, result), _kept(node, mean)]


@lowers("logsumexp", needs_axis=True)
def logsumexp(node: Node) -> Tensor:
    return _kept(node, log_sum_exp(node.operand(0, precise(node.dtype)), _axes(node)))


@lowers("linalg_vector_norm", needs_axis=True)
def vector_norm(node: Node) -> Tensor:
    x = node.operand(0, precise(node.dtype))
    return _kept(node, norm(x, node.number("ord"), _axes(node)))


def norm(x: Tensor, order: float, axes: Sequence[int]) -> Tensor:
    if order == 2:
        return fn.sqrt(fn.total(x * x, *axes))
    if order == 0:
        return fn.total(x.differs(0).astype(x.dtype), *axes)
    if abs(order) == inf:
        return (fn.largest if order > 0 else fn.smallest)(abs(x), *axes)
    return (
        fn.total(abs(x), *axes) if order == 1 else fn.total(abs(x) ** order, *axes) ** (1 / order)
    )


@lowers("_cdist_forward")
def distances(node: Node) -> Tensor:
    differences = fn.widened(node[0]).unsqueeze(-2) - fn.widened(node[1]).unsqueeze(-3)
    return norm(differences, node["p"], [-1]).squeeze(-1)


@lowers("_pdist_forward")
def pairwise_distances(node: Node) -> Tensor:
    x = fn.widened(node.x)
    first, second = np.triu_indices(x.shape[0], 1)
    return norm(x.take(0, first) - x.take(0, second), node["p"], [1]).squeeze(1)


def _running(x: Tensor, kind: ReduceKind, axis: int) -> Tensor:
    rows = (x.astype(U8) if x.dtype == BOOL else x).moveaxis(axis, -1)
    return rows.emit(ops.ScanOp(rows.value, kind=kind)).moveaxis(-1, axis).astype(x.dtype)


@lowers("cumsum", "cumprod", needs_axis=True)
def cumulative(node: Node) -> Tensor:
    return _running(fn.widened(node.operand(0)), _KINDS[node.op.removeprefix("cum")], node["dim"])


@lowers("cummax", "cummin", needs_axis=True)
def cumulative_extreme(node: Node) -> list[Tensor]:
    x, axis = node.x, node["dim"]
    values = _running(x, _KINDS[node.op.replace("cum", "a")], axis)
    is_record = x.equals(values) | fn.isnan(x) if is_float(x.dtype) else x.equals(values)
    places = fn.where(is_record, fn.iota(x, x.shape[axis]).along(axis, x.rank), x.lift(0, I64))
    return [values, _running(places, ReduceKind.Max, axis)]


@lowers("logcumsumexp", needs_axis=True)
def logcumsumexp(node: Node) -> Tensor:
    return log_cumsum_exp(node.x, node.x.axis(node["dim"]))


@lowers("_softmax", "_safe_softmax", needs_axis=True)
def softmax(node: Node) -> Tensor:
    x, axis = node.operand(0), node["dim"]
    y = x.moveaxis(axis, -1).apply(ops.SoftmaxOp).moveaxis(-1, axis)
    return y if node.op == "_softmax" else fn.where(fn.largest(x, axis).equals(-inf), 0, y)


@lowers("_log_softmax", needs_axis=True)
def logarithmic_softmax(node: Node) -> Tensor:
    return log_softmax(node.operand(0), node["dim"])
