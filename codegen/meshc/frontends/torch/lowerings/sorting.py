"""Sorting, searching and counting."""

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I32, I64, is_float, precise
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.lowerings.arithmetic import promoted
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects.meshc import ReduceKind


@lowers("sort.default", "sort.stable", needs_axis=True)
def sort(node: Node) -> tuple[Tensor, Tensor]:
    x, axis = node.x, node["dim"]
    return fn.top_k(x, axis, x.shape[axis], descending=node["descending"])


@lowers("topk", needs_axis=True)
def top_k(node: Node) -> tuple[Tensor, Tensor]:
    return fn.top_k(node.x, node["dim"], node["k"], descending=node["largest"])


@lowers("kthvalue", "median.default", "median.dim", needs_axis=True)
def order_statistic(node: Node) -> Tensor | list[Tensor]:
    """The median of an even number of values is the lower one, and that of any NaN is NaN."""
    x, axis = (node.x, node["dim"]) if "dim" in node.arguments else (node.x.flatten(), 0)
    k = node.get("k", (x.shape[axis] + 1) // 2)
    values, places = (y.slice(axis, k - 1) for y in fn.top_k(x, axis, k, descending=False))
    if node.op == "median" and is_float(x.dtype):
        has_nan = fn.largest(fn.isnan(x), axis)
        values = fn.where(has_nan, np.nan, values)
        places = fn.where(has_nan, fn.arg_reduce(x, ReduceKind.Max, axis), places)

    results = [y if node.get("keepdim") else y.squeeze(axis) for y in (values, places)]
    return results if "dim" in node.arguments else results[0]


@lowers("searchsorted", "bucketize")
def search_sorted(node: Node) -> Tensor:
    """Counts the boundaries that lie before each value."""
    if node.get("sorter") is not None:
        raise node.unsupported("a sorter")
    dtype = promoted(node[0], node[1])
    values = node.operand("self", dtype)
    bounds = node.operand("boundaries" if node.op == "bucketize" else "sorted_sequence", dtype)
    bounds = bounds.unsqueeze(-2) if bounds.rank > 1 else bounds

    is_right = node["right"] or node.get("side") == "right"
    after = bounds > values.unsqueeze(-1) if is_right else bounds >= values.unsqueeze(-1)
    return fn.total((~after).astype(I32), -1).squeeze(-1)


@lowers("histc")
def histogram(node: Node) -> Tensor:
    x, bins = node.x.astype(precise(node.x.dtype)).flatten(), node["bins"]
    low, high = x.lift(node.number("min")), x.lift(node.number("max"))
    if node.number("min") == node.number("max"):
        low, high = fn.smallest(x, 0), fn.largest(x, 0)
        margin = low.equals(high).astype(x.dtype)
        low, high = low - margin, high + margin

    places = fn.minimum(fn.floor((x - low) * bins / (high - low)), bins - 1)
    hits = places.equals(x.lift(np.arange(bins)).unsqueeze(1)) & (x <= high)
    return fn.total(hits.astype(I32), 1).squeeze(1)


@lowers("bincount")
def bincount(node: Node) -> Tensor:
    x = node.x
    highest = node.static(x, "the size of its result").max(initial=-1)
    size = check_table_size(max(node["minlength"], int(highest) + 1))
    weights = node.convert(node.get("weights", 1)).broadcast_to(x.shape)
    return scatter(weights.full([size], 0), x, weights, ReduceKind.Sum)


@lowers("_unique2")
def unique(node: Node) -> list[Tensor]:
    known = node.static(node.x, "the size of its result")
    values, inverse, counts = np.unique(known, False, True, True, equal_nan=False)
    if not node["return_inverse"]:
        inverse = inverse.ravel()[:0]
    counts = counts if node["return_counts"] else counts[:0]
    return [node.constant(values, known.dtype), *(node.constant(y, I64) for y in (inverse, counts))]
