"""Ops that make tensors from numbers, and conversions between types."""

import math

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, F64, I64, is_float, is_narrow
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers


@lowers("full", "scalar_tensor", "empty.memory_format", "empty_strided", "empty_permuted")
def full(node: Node) -> Tensor:
    fill = node.get("fill_value", node.get("s", 0))
    return node.convert(fill).broadcast_to(node.get("size", ()))


@lowers("full_like", "fill")
def full_like(node: Node) -> Tensor:
    return node.operand(1).broadcast_to(node.x.shape)


@lowers("arange.start_step")
def arange(node: Node) -> Tensor:
    start, end, step = map(node.number, ("start", "end", "step"))
    if not is_float(node.dtype):
        start, end, step = int(start), int(end), int(step)
    count = check_table_size(max(0, math.ceil((end - start) / step)))
    wide = F64 if is_float(node.dtype) else I64
    return node.constant(start + step * np.arange(count, dtype=wide), node.dtype)


@lowers("tril_indices", "triu_indices")
def triangle_indices(node: Node) -> Tensor:
    check_table_size(node["row"] * node["col"])
    return node.constant(getattr(np, node.op)(node["row"], node["offset"], node["col"]), node.dtype)


@lowers("_to_copy", "prims::convert_element_type")
def convert(node: Node) -> Tensor:
    return _cast(node, node.x)


@lowers("copy")
def copy(node: Node) -> Tensor:
    source = node[1] if isinstance(node[1], Tensor) else node.operand(1)
    return _cast(node, source).broadcast_to(node.x.shape)


def _cast(node: Node, x: Tensor) -> Tensor:
    if is_narrow(node.dtype) and x.dtype != node.dtype:
        raise node.unsupported(f"a result in {node.dtype.name}")
    return x.astype(node.dtype)


@lowers("view.dtype")
def view_as_type(node: Node) -> Tensor:
    x, dtype = node.x, node.dtype
    if x.dtype.itemsize != dtype.itemsize or is_narrow(dtype) or is_narrow(x.dtype):
        raise node.unsupported(f"a change from {x.dtype.name} to {dtype.name}")
    return x.astype(BOOL) if dtype == BOOL else fn.bitcast(x, dtype)
