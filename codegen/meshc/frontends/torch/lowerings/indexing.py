"""Gathers and scatters, whose positions may be data."""

from math import prod
from typing import NamedTuple

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I32, I64, U8, is_float
from meshc.frontends.common.elements import take_elements, take_merged
from meshc.frontends.common.indexing import element_positions, flat_position, scatter, scatter_along
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind

_COMBINATIONS = {
    None: None,
    "add": ReduceKind.Sum,
    "sum": ReduceKind.Sum,
    "mean": ReduceKind.Sum,
    "multiply": ReduceKind.Prod,
    "prod": ReduceKind.Prod,
    "amax": ReduceKind.Max,
    "amin": ReduceKind.Min,
}


@lowers("embedding")
def embedding(node: Node) -> Tensor:
    return node.x.take(0, node["indices"])


@lowers("index_select", moves=True, needs_axis=True)
def index_select(node: Node) -> Tensor:
    return node.x.take(node["dim"], node["index"].flatten())


@lowers("take", moves=True)
def take(node: Node) -> Tensor:
    return take_elements(node.x, fn.checked_index(node["index"], node.x.size))


@lowers("gather", moves=True, needs_axis=True)
def gather(node: Node) -> Tensor:
    x, axis = node.x, node.x.axis(node["dim"])
    indices = fn.checked_index(node["index"], x.shape[axis])
    indices = indices if indices.rank else indices.reshape(1)
    return take_elements(x, element_positions(x, axis, indices))


@lowers("scatter", "scatter_add", "scatter_reduce", needs_axis=True)
def scatter_elements(node: Node) -> Tensor:
    x, axis, indices = node.x, node.x.axis(node["dim"]), node["index"]
    if indices.size == 0:
        return x
    indices = fn.checked_index(indices if indices.rank else indices.reshape(1), x.shape[axis])
    source = node.operand(3)
    updates = (
        source.pick(list(map(range, indices.shape)))
        if source.rank
        else x.full(indices.shape, source)
    )

    reduction = "sum" if node.op == "scatter_add" else node.get("reduce")
    kind, includes_self = _COMBINATIONS[reduction], node.get("include_self", True)
    if kind is not None and not includes_self:
        x = scatter_along(
            x, axis, indices, x.full(indices.shape, fn.empty_reduction(x, kind)), None
        )
    y = scatter_along(x, axis, indices, updates, kind)
    if reduction != "mean":
        return y

    counts = scatter_along(
        x.full(x.shape, includes_self), axis, indices, x.full(indices.shape, 1), kind
    )
    counts = fn.maximum(counts, 1)
    return (y if is_float(y.dtype) else y - y % counts) / counts


class Selection(NamedTuple):
    """NumPy's advanced indexing, as flat positions among neighbouring dimensions of x."""

    x: Tensor
    order: list[int]
    """The transposition that has brought those dimensions together."""

    start: int
    stop: int
    positions: Tensor


def _select(node: Node) -> Selection:
    x, indices = node.x, list[Tensor | None]()
    for index in node["indices"]:
        is_mask = index is not None and index.dtype in (BOOL, U8)
        indices += _coordinates(node, index) if is_mask else [index]

    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    start, order = min(given), list(range(x.rank))
    if max(given) - start >= len(given):
        start, order = 0, [*given, *(axis for axis in order if axis not in given)]

    if len(given) == 1:
        (positions,) = given.values()
    else:
        checked = [fn.checked_index(index, x.shape[axis]) for axis, index in given.items()]
        positions = flat_position(checked, [x.shape[axis] for axis in given])
    return Selection(x.transpose(*order), order, start, start + len(given), positions)


def _coordinates(node: Node, mask: Tensor) -> list[Tensor]:
    """Where a mask holds, which must be known, since it decides a size."""
    known = node.static(mask.astype(BOOL), "the size of its result")
    return [node.constant(along, I64) for along in np.nonzero(np.atleast_1d(known))]


@lowers("index.Tensor", moves=True)
def index(node: Node) -> Tensor:
    x, _, start, stop, positions = _select(node)
    return take_merged(x, start, stop, positions)


@lowers("index_put")
def index_put(node: Node) -> Tensor:
    values = node.operand("values")
    given = [(axis, index) for axis, index in enumerate(node["indices"]) if index is not None]
    if len(given) == 1 and given[0][1].dtype in (BOOL, U8):
        # What is the same at each place of a mask needs no count of those.
        (axis, mask), x = given[0], node.x
        rest = x.rank - axis - mask.rank
        if prod(values.shape[: max(values.rank - rest, 0)]) == 1:
            values = values.reshape(*values.shape[max(values.rank - rest, 0) :])
            mask = mask.astype(BOOL).along(axis, x.rank)
            return fn.where(mask, x + values if node["accumulate"] else values, x)

    x, order, start, stop, positions = _select(node)
    shape = (*x.shape[:start], *positions.shape, *x.shape[stop:])
    updates = values.reshape(*values.shape[max(values.rank - len(shape), 0) :]).broadcast_to(shape)
    kind = ReduceKind.Sum if node["accumulate"] else None
    return scatter(x, positions, updates, kind, axis=start, span=stop - start).untranspose(*order)


@lowers("masked_scatter")
def masked_scatter(node: Node) -> Tensor:
    x, source = node.x, node["source"]
    shape = np.broadcast_shapes(x.shape, node["mask"].shape)
    if source.size == 0:
        return x.broadcast_to(shape)

    mask = node["mask"].astype(BOOL).broadcast_to(shape)
    rows = mask.astype(I32).reshape(prod(shape[:-1]), prod(shape[-1:]))
    within, totals = _running_sums(rows), fn.total(rows, 1)
    earlier = _running_sums(totals.mT).mT - totals
    positions = fn.maximum(earlier + within - 1, 0).reshape(*shape)
    return fn.where(mask, take_elements(source, positions.astype(I64)), x)


def _running_sums(rows: Tensor) -> Tensor:
    return rows.emit(ops.ScanOp(rows.value, kind=ReduceKind.Sum))


@lowers("nonzero")
def nonzero(node: Node) -> Tensor:
    return fn.stack(_coordinates(node, node.x), 1).slice(1, 0, node.x.rank)


@lowers("masked_select", moves=True)
def masked_select(node: Node) -> Tensor:
    shape = np.broadcast_shapes(node.x.shape, node["mask"].shape)
    (positions,) = _coordinates(node, node["mask"].broadcast_to(shape).flatten())
    return take_elements(node.x.broadcast_to(shape), positions)


@lowers("repeat_interleave.Tensor")
def repeat_interleave(node: Node) -> Tensor:
    """The index of each item, as often as it is to be repeated."""
    counts, size = node.x, node["output_size"]
    if size is None:
        known = node.static(counts, "the size of its result")
        check_table_size(int(known.sum()))
        return node.constant(np.repeat(np.arange(len(known)), known), I64)
    ends = _running_sums(counts.astype(I64))
    return fn.total((ends <= fn.iota(counts, size).unsqueeze(1)).astype(I64), 1).squeeze(1)


@lowers("_embedding_bag", "_embedding_bag_forward_only", "embedding_bag")
def embedding_bag(node: Node) -> list[Tensor]:
    if any(map(node.wants, (1, 2, 3))):
        raise node.unsupported("the results for its backward pass")
    indices, starts, mode = node["indices"], node["offsets"].astype(I64), node["mode"]
    bags = starts.size - node["include_last_offset"]
    rows = fn.widened(node.x.take(0, indices))
    if node["per_sample_weights"] is not None:
        rows = rows * node.operand("per_sample_weights", rows.dtype).unsqueeze(1)

    begun = starts.slice(0, 0, bags) <= fn.iota(starts, indices.size).unsqueeze(1)
    owners = fn.total(begun.astype(I64), 1).squeeze(1) - 1
    kept = indices.differs(node.get("padding_idx", -1))
    counts = scatter(
        rows.full((bags, 1), 0), owners, rows.full((indices.size, 1), 1), ReduceKind.Sum, kept
    )

    kind = ReduceKind.Max if mode == 2 else ReduceKind.Sum
    blank = rows.full((bags, rows.shape[1]), fn.empty_reduction(rows, kind))
    y = scatter(blank, owners, rows, kind, kept)
    return [fn.where(counts > 0, y / counts if mode == 1 else y, 0)]
