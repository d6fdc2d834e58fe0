"""Python's numbers in a graph: sizes, which are known, and items of tensors, which may not be."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from meshc.errors import MeshcError
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, F64, I64, is_float
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.lowerings.arithmetic import floor_divide
from meshc.frontends.torch.node import Node, Scalar, lowers

# These work on tensors as they do on numbers.
_ALIKE = ("add", "sub", "mul", "mod", "neg", "abs", "lt", "le", "gt", "ge")

_ON_TENSORS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(operator, name) for name in _ALIKE},
    "eq": Tensor.equals,
    "ne": Tensor.differs,
    "floordiv": floor_divide,
    "truediv": lambda x, y: x.astype(F64) / y.astype(F64),
    "sym_float": lambda x: x.astype(F64),
    "sym_not": lambda x: ~x.astype(BOOL),
    "sym_max": fn.maximum,
    "sym_min": fn.minimum,
}
_ON_NUMBERS = (
    "and_ or_ xor pos pow lshift rshift ceil floor trunc round sym_int sym_ite sym_sum _sym_sqrt"
)


@lowers(*(f"python::{name}" for name in (*_ON_TENSORS, *_ON_NUMBERS.split())))
def python_operator(node: Node) -> Any:
    name, values = node.op.removeprefix("python::"), list(node.arguments.values())
    tensors = [value.tensor for value in values if isinstance(value, Scalar)]
    if tensors and name in ("and_", "or_") and all(x.dtype == BOOL for x in tensors):
        return node.source.target(*(node.convert(value, BOOL) for value in values))
    if not (tensors and name in _ON_TENSORS):
        return node.source.target(*node.surroundings.number(values))

    any_float = any(is_float(x.dtype) for x in tensors) or float in map(type, values)
    return _ON_TENSORS[name](*(node.convert(value, F64 if any_float else I64) for value in values))


@lowers("_local_scalar_dense")
def item(node: Node) -> Tensor:
    return node.x


@lowers("_assert_scalar")
def assumption(node: Node) -> None:
    """Specialises the program on the inputs that decided a branch while it was traced."""
    if not node.number(0):
        raise MeshcError(
            f"the samples do not take the branch that was traced: {node[1]}; give the same ones"
        )


@lowers("sym_size.int")
def size(node: Node) -> int:
    return node.x.shape[node["dim"]]  # type: ignore[no-any-return]


@lowers("sym_numel")
def count(node: Node) -> int:
    return math.prod(node.x.shape)


@lowers("sym_stride.int", "sym_storage_offset", "sym_is_contiguous")
def memory_layout(node: Node) -> Any:
    """Describes the tensor as eager PyTorch would lay it out."""
    value = node.source.meta["val"]
    known = node.surroundings.number(value)
    if known is None or isinstance(known, torch.SymFloat):
        raise node.unsupported("sizes that depend on data")
    return known
