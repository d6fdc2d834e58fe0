"""Views that step through a tensor's elements by strides of their own."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.elements import take_elements
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


class View(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    offset: int = 0

    @classmethod
    def whole(cls, shape: Sequence[int]) -> "View":
        return cls(shape, [prod(shape[axis + 1 :]) for axis in range(len(shape))])

    def of(self, x: Tensor) -> Tensor:
        sizes, strides = tuple(self.sizes), tuple(self.strides)
        op = ops.RearrangeOp(x.value, shape=sizes, sizes=sizes, strides=strides, offset=self.offset)
        return x.emit(op).astype(x.dtype)

    def positions(self) -> Array:
        check_table_size(prod(self.sizes))
        grids = np.indices(self.sizes, sparse=True)
        steps = (grid * stride for grid, stride in zip(grids, self.strides, strict=True))
        return np.asarray(sum(steps, self.offset))


@lowers("unfold", moves=True, needs_axis=True)
def unfold(node: Node) -> Tensor:
    x, size, step = node.x, node["size"], node["step"]
    axis, sizes, strides = x.axis(node["dimension"]), list(x.shape), list(View.whole(x.shape)[1])
    if node.source.meta["val"].dim() == 1:
        return x
    inner = strides[axis]
    sizes[axis], strides[axis] = (sizes[axis] - size) // step + 1, inner * step
    return View([*sizes, size], [*strides, inner]).of(x)


def _diagonal(node: Node) -> View:
    x, offset = node.x, node["offset"]
    first, second = x.axis(node["dim1"]), x.axis(node["dim2"])
    strides = View.whole(x.shape).strides
    row, column = max(-offset, 0), max(offset, 0)
    others = [axis for axis in range(x.rank) if axis not in (first, second)]
    length = max(0, min(x.shape[first] - row, x.shape[second] - column))
    return View(
        [*(x.shape[axis] for axis in others), length],
        [*(strides[axis] for axis in others), strides[first] + strides[second]],
        row * strides[first] + column * strides[second],
    )


@lowers("diagonal", moves=True)
def diagonal(node: Node) -> Tensor:
    return _diagonal(node).of(node.x)


@lowers("diagonal_scatter")
def diagonal_scatter(node: Node) -> Tensor:
    return _put(node, _diagonal(node).positions())


@lowers("as_strided", "as_strided_copy", moves=True)
def as_strided(node: Node) -> Tensor:
    x, (stored, wanted) = node.x, _in_memory(node)
    order = sorted(range(x.rank), key=lambda axis: -stored.strides[axis])
    dense = View.whole([x.shape[axis] for axis in order]).strides
    pairs = zip(order, dense, strict=True)
    if all(stored.strides[axis] == stride or x.shape[axis] == 1 for axis, stride in pairs):
        return wanted._replace(offset=wanted.offset - stored.offset).of(x.transpose(*order))
    return take_elements(x, node.constant(_elements(node), I64))


@lowers("as_strided_scatter")
def as_strided_scatter(node: Node) -> Tensor:
    return _put(node, _elements(node))


def _in_memory(node: Node) -> tuple[View, View]:
    """Where eager PyTorch would keep the argument's elements, and those of the view."""
    eager, number = node.source.args[0].meta["val"], node.surroundings.number
    stored = View(node.x.shape, number(list(eager.stride())), number(eager.storage_offset()))
    if None in (*stored.strides, stored.offset):
        raise node.unsupported("sizes that depend on data")
    return stored, View(node["size"], node["stride"], node.get("storage_offset", stored.offset))


def _elements(node: Node) -> Array:
    """The argument's flat position for each element of the view."""
    stored, wanted = (view.positions() for view in _in_memory(node))
    order = np.argsort(stored, axis=None)
    found = np.searchsorted(stored.ravel(), wanted, sorter=order).clip(max=len(order) - 1)
    elements: Array = order[found]
    if not np.array_equal(stored.ravel()[elements], wanted):
        raise node.unsupported("a view of memory outside its argument")
    return elements


def _put(node: Node, positions: Array) -> Tensor:
    x = node.x
    return scatter(x, node.constant(positions, I64), node.operand("src"), None, span=x.rank)
