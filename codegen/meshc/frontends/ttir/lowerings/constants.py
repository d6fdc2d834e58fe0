"""Ops whose results are known at compile time."""

import numpy as np

from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.lowerings import constants
from meshc.frontends.ttir.op import Op, lowers


@lowers("constant")
def constant(op: Op) -> Tensor:
    return constants.constant(op.node)


@lowers("full", "zeros", "ones", "empty")
def full(op: Op) -> Tensor:
    fill = op.number("fill_value") if op.kind == "full" else int(op.kind == "ones")
    return op.node.constant(np.array(fill).astype(op.dtype)).broadcast_to(op.shape)


@lowers("arange")
def arange(op: Op) -> Tensor:
    bounds = op.integer("start"), op.integer("end"), op.integer("step")
    check_table_size(len(range(*bounds)))
    numbers = op.node.constant(np.arange(*bounds).astype(op.dtype))
    return numbers.along(op.integer("arange_dimension"), len(op.shape)).broadcast_to(op.shape)


@lowers("get_dimension_size")
def get_dimension_size(op: Op, x: Tensor) -> Tensor:
    return op.node.constant(np.full(op.shape, x.shape[op.integer("dimension")]))
