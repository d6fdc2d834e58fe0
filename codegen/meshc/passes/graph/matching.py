"""Small questions that rules ask about values."""

from math import prod
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import array_from, numpy_dtype
from meshc.ir.builder import Builder
from meshc.ir.traits import has_formula
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, is_float, type_of

Op = TypeVar("Op", bound=SpecOp)

STEP_OPS: tuple[type[SpecOp], ...] = (
    ops.FloorOp,
    ops.CeilOp,
    ops.RoundOp,
    ops.SignOp,
    ops.RemainderOp,
    ops.ModuloOp,
)


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return type_of(value).shape


def size_of(value: SSAValue) -> int:
    return prod(shape_of(value))


def element_of(value: SSAValue) -> ElementType:
    return type_of(value).element


def producer(value: SSAValue, kind: type[Op]) -> Op | None:
    """The op that defines a value, if it is of the given kind."""
    return value.owner if isinstance(value.owner, kind) else None


def sole_producer(value: SSAValue, kind: type[Op]) -> Op | None:
    """Like `producer`, for an op that goes away with its only user."""
    return producer(value, kind) if value.has_one_use() else None


def is_moderate(scale: float) -> bool:
    """Whether a scale leaves most of f32's range to what it multiplies."""
    return 2.0**-16 <= abs(scale) <= 2.0**16


def is_elementwise(op: object) -> bool:
    """Whether each element of the result depends on the same element of the broadcast operands."""
    return isinstance(op, SpecOp) and (has_formula(op) or isinstance(op, ops.CastOp | ops.FusedOp))


def either_order(op: SpecOp) -> list[tuple[SSAValue, SSAValue]]:
    """The two operands of an op, and the other way round too if the op is commutative."""
    x, y = op.operands
    return [(x, y), (y, x)] if "commutative" in op.definition.traits else [(x, y)]


def uniform_value(value: SSAValue) -> float | None:
    """The number that fills a constant, if one number does."""
    op = producer(value, ops.ConstantOp)
    if op is None or len(op.reals) + len(op.integers) != 1 or 0 in op.shape:
        return None
    if op.integers and is_float(op.element):
        return None  # It is spelled by its bits, which a Python float may not keep.
    number: float = array_from(op).flat[0].item()
    return number


def scalar(builder: Builder, number: Any, like: SSAValue) -> SSAValue:
    """A constant of rank 0 with another value's element type."""
    return builder.constant(np.array(number, numpy_dtype(element_of(like))))


def is_row_vector(value: SSAValue, of: SSAValue) -> bool:
    """Whether a value holds one number for each column of another, and broadcasts to it."""
    shape, target = shape_of(value), shape_of(of)
    return 1 <= len(shape) <= len(target) and shape[-1] == target[-1] == prod(shape)


def flat(vector: SSAValue, builder: Builder) -> SSAValue:
    return builder.reshape(vector, [size_of(vector)])
