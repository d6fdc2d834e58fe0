"""Ops that put elements in new places, which are known at compile time."""

from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.padding import PAD_SOURCES, pad_axis
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.onnx.node import Node, Value, lowers


@lowers("Identity")
def identity(node: Node) -> Value:
    return node.inputs[0]


@lowers("Reshape")
def reshape(node: Node) -> Tensor:
    x, shape = node[0], node.integers("shape")
    if not node.flag("allowzero"):
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(*shape)


@lowers("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node[0], node.integer("axis")
    return as_matrix(x, axis if axis == x.rank else x.axis(axis))


def as_matrix(x: Tensor, axis: int) -> Tensor:
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


@lowers("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node[0]
    return x.squeeze(*node.integers("axes", [i for i, size in enumerate(x.shape) if size == 1]))


@lowers("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    return node[0].unsqueeze(*node.integers("axes"))


@lowers("Transpose")
def transpose(node: Node) -> Tensor:
    x = node[0]
    return x.transpose(*node.integers("perm", range(x.rank)[::-1]))


@lowers("Expand")
def expand(node: Node) -> Tensor:
    x = node[0]
    return x.broadcast_to(np.broadcast_shapes(x.shape, tuple(node.integers("shape"))))


@lowers("Tile")
def tile(node: Node) -> Tensor:
    x = node[0]
    for axis, count in zip(range(x.rank), node.integers("repeats"), strict=True):
        if count != 1:
            stretched = (*x.shape[:axis], count, *x.shape[axis:])
            x = x.unsqueeze(axis).broadcast_to(stretched).flatten(axis, axis + 2)
    return x


@lowers("Concat")
def concat(node: Node) -> Tensor:
    return fn.concat(node.tensors(), node.integer("axis"))


@lowers("Split")
def split(node: Node) -> tuple[Tensor, ...]:
    x = node[0]
    axis, count = x.axis(node.integer("axis")), len(node.proto.output)
    even = -(-x.shape[axis] // count)
    sizes = [min(even, max(0, x.shape[axis] - i * even)) for i in range(count)]
    return tuple(x.split(axis, node.integers("split", []) or sizes))


@lowers("Slice")
def slice_(node: Node) -> Tensor:
    x, starts, ends = node[0], node.integers("starts"), node.integers("ends")
    axes = wrap_axes(node.integers("axes", range(len(starts))), x.rank)
    steps = node.integers("steps", [1] * len(starts))

    ranges = [range(size) for size in x.shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards from before the first element, ONNX starts there and Python gives nothing.
        ranges[axis] = ranges[axis][max(start, -x.shape[axis]) : end : step]
    return x.pick(ranges)


@lowers("Pad")
def pad(node: Node) -> Tensor:
    x, pads = node[0], node.integers("pads")
    axes = wrap_axes(node.integers("axes", range(x.rank)), x.rank)
    mode = node.one_of("mode", "constant", *PAD_SOURCES)
    given = node.optional(2)
    fill = given.reshape() if given is not None and given.size else node.real("value", 0)

    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        x = pad_axis(x, axis, before, after, mode, fill)
    return x


@lowers("Trilu")
def trilu(node: Node) -> Tensor:
    x, k = node[0], node.optional(1)
    rows, columns = x.shape[-2:]
    diagonal = fn.iota(x, columns) - fn.iota(x, rows).unsqueeze(1)
    offset = node.constant(0, I64) if k is None else k.reshape()
    return fn.where(diagonal >= offset if node.flag("upper") else diagonal <= offset, x, 0)


@lowers("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    x, block = node[0], node.integer("blocksize")
    images, channels, height, width = x.shape
    depth = channels // block**2
    if node.one_of("mode", "DCR", "CRD") == "DCR":
        blocks = x.unflatten(1, block, block, depth).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.unflatten(1, depth, block, block).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(images, depth, height * block, width * block)


@lowers("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    x, block = node[0], node.integer("blocksize")
    images, channels, height, width = x.shape
    blocks = x.reshape(images, channels, height // block, block, width // block, block)
    if node.one_of("mode", "DCR", "CRD") == "DCR":
        return blocks.transpose(0, 3, 5, 1, 2, 4).flatten(1, 4)
    return blocks.transpose(0, 1, 3, 5, 2, 4).flatten(1, 4)
