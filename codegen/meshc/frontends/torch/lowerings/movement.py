"""Ops that put elements in new places, which are known at compile time."""

from collections.abc import Sequence
from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.indexing import update_slice
from meshc.frontends.common.padding import pad_axis
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.torch.node import Node, Scalar, lowers

_PAD_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "reflection": "reflect",
    "replicate": "edge",
    "replication": "edge",
    "circular": "wrap",
}
_PADS = [f"{mode}_pad{rank}d" for mode in ("reflection", "replication") for rank in (1, 2, 3)]


@lowers("alias", "clone", "lift_fresh_copy", "lift_fresh", moves=True)
def identity(node: Node) -> Tensor:
    return node.x


@lowers("view.default", moves=True)
def view(node: Node) -> Tensor:
    return node.x.reshape(*node["size"])


@lowers("resize", moves=True)
def resize(node: Node) -> Tensor:
    flat, size = node.x.flatten(), prod(node["size"])
    return pad_axis(flat, 0, 0, size - flat.size, "constant").reshape(*node["size"])


@lowers("squeeze.dim", "squeeze.dims", moves=True)
def squeeze(node: Node) -> Tensor:
    x = node.x
    return x.squeeze(*(i for i in np.ravel(node["dim"]).tolist() if x.rank and x.shape[i] == 1))


@lowers("unsqueeze", moves=True)
def unsqueeze(node: Node) -> Tensor:
    return node.x.unsqueeze(node["dim"])


@lowers("permute", moves=True)
def permute(node: Node) -> Tensor:
    return node.x.transpose(*wrap_axes(node["dims"], node.x.rank))


@lowers("expand", moves=True)
def expand(node: Node) -> Tensor:
    x = _with_rank(node.x, len(node["size"]))
    sizes = zip(node["size"], x.shape, strict=True)
    return x.broadcast_to([old if new == -1 else new for new, old in sizes])


@lowers("repeat", moves=True)
def repeat(node: Node) -> Tensor:
    x = _with_rank(node.x, len(node["repeats"]))
    for axis, count in enumerate(node["repeats"]):
        shape = (*x.shape[:axis], count * x.shape[axis], *x.shape[axis + 1 :])
        if x.shape[axis] == 1:
            x = x.broadcast_to(shape)
        elif count != 1:
            stretched = (*x.shape[:axis], count, *x.shape[axis:])
            x = x.unsqueeze(axis).broadcast_to(stretched).reshape(*shape)
    return x


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x.reshape(*[1] * (rank - x.rank), *x.shape)


@lowers("slice.Tensor", moves=True)
def slice_(node: Node) -> Tensor:
    return node.x.slice(node["dim"], node["start"], node["end"], node["step"])


@lowers("select.int", moves=True)
def select(node: Node) -> Tensor:
    index = node["index"]
    if isinstance(index, Scalar):
        return node.x.take(node["dim"], index.tensor)
    return node.x.at(node["dim"], index)


@lowers("split_with_sizes", moves=True)
def split(node: Node) -> list[Tensor]:
    return node.x.split(node["dim"], node["split_sizes"])


@lowers("flip", moves=True, needs_axis=True)
def flip(node: Node) -> Tensor:
    axes = wrap_axes(node["dims"], node.x.rank)
    return node.x.pick([range(n)[:: -1 if i in axes else 1] for i, n in enumerate(node.x.shape)])


@lowers("roll", moves=True, needs_axis=True)
def roll(node: Node) -> Tensor:
    x = node.x if node["dims"] else node.x.flatten()
    for shift, axis in zip(node["shifts"], node["dims"] or [0], strict=True):
        if cut := -shift % x.shape[axis]:
            x = fn.concat([x.slice(axis, cut), x.slice(axis, 0, cut)], axis)
    return x.reshape(*node.x.shape)


@lowers("cat", moves=True)
def cat(node: Node) -> Tensor:
    return fn.concat([node.convert(piece) for piece in node[0]], node["dim"])


@lowers("constant_pad_nd", "pad", *_PADS)
def pad(node: Node) -> Tensor:
    """The widths come in pairs, from the last dimension backwards."""
    x, widths = node.x, node[1]
    mode = _PAD_MODES[node.get("mode", node.op.partition("_")[0])]
    fill = node.convert(node.get("value", 0))
    for index, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        x = pad_axis(x, x.rank - 1 - index, before, after, mode, fill)
    return x


@lowers("tril", "triu")
def triangle(node: Node) -> Tensor:
    x, offset = node.x, node["diagonal"]
    diagonal = fn.iota(x, x.shape[-1]) - fn.iota(x, x.shape[-2]).unsqueeze(1)
    return fn.where(diagonal >= offset if node.op == "triu" else diagonal <= offset, x, 0)


@lowers("slice_scatter")
def slice_scatter(node: Node) -> Tensor:
    x, axis = node.x, node.x.axis(node["dim"])
    places = range(x.shape[axis])[node["start"] : node["end"] : node["step"]]
    return _written(x, axis, places, node.operand("src"))


@lowers("select_scatter")
def select_scatter(node: Node) -> Tensor:
    x, axis, index = node.x, node.x.axis(node["dim"]), node["index"]
    update = node.operand("src").unsqueeze(axis)
    if isinstance(index, Scalar):
        return update_slice(x, update, {axis: fn.checked_index(index.tensor, x.shape[axis])})
    return _written(x, axis, [range(x.shape[axis])[index]], update)


def _written(x: Tensor, axis: int, places: Sequence[int], update: Tensor) -> Tensor:
    """Replaces some slices, which are in ascending order."""
    if not places:
        return x
    if places[-1] - places[0] == len(places) - 1:
        return update_slice(x, update, {axis: x.lift(places[0], I64)})

    sources = np.arange(x.shape[axis])
    sources[list(places)] = x.shape[axis] + np.arange(len(places))
    return fn.concat([x, update], axis).take(axis, sources)
