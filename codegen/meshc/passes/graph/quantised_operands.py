"""Finds the bytes behind the i32 operands of a product, and how far they are from those."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from meshc.ir.builder import Builder
from meshc.ir.recipes import evaluate, is_recipe, lacks_values
from meshc.ir.shards import varies_by_chip
from meshc.passes.graph.contractions import Contraction
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    producer,
    scalar,
    shape_of,
    size_of,
    uniform_value,
)
from meshc.passes.graph.movement import MOVEMENT_OPS
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, is_integer

_F32, _I32, _I16 = ElementType.f32, ElementType.i32, ElementType.i16
_I8, _U8 = ElementType.i8, ElementType.u8
_RANGES = {_U8: (0, 255), _I8: (-128, 127)}

_HALF = 128
"""What turns u8 into i8, the only bytes that a matrix intrinsic takes."""


class Operand(NamedTuple):
    """An operand of a product, which equals `stored + shift - zero_point`."""

    stored: SSAValue
    shift: int = 0
    zero_point: SSAValue | None = None


def is_small(value: SSAValue) -> bool:
    """Whether an i32 is a byte, or the difference of two."""
    op = _unmoved(value).owner
    if isinstance(op, ops.SubOp) and element_of(value) == _I32:
        return all(map(_is_byte, op.operands))
    return _is_byte(value)


def left_operand(value: SSAValue, builder: Builder) -> Operand:
    """Bytes with one zero point, or else as `centred`."""
    x, zero_point = _operands(value)
    source = _source(x)
    if source is None or (zero_point is not None and size_of(zero_point) > 1):
        return centred(value, builder)

    zero_point = zero_point and builder.reshape(_as_bytes(zero_point, builder), ())
    if element_of(source) == _I8 or _before_cast(source) is None or not _only_multiplied(source):
        return Operand(_moved(value, _as_bytes(x, builder), builder), 0, zero_point)

    floats, own = _as_floats(source, builder), _beside(source, builder)
    signed = own.cast(own.emit(ops.SubOp(floats, scalar(own, _HALF, floats))), _I8)
    return Operand(_moved(value, _moved(x, signed, builder), builder), _HALF, zero_point)


def right_operand(value: SSAValue, builder: Builder) -> Operand:
    """A weight as bytes, with at most one zero point for each column, or else as `centred`."""
    x, zero_point = _operands(value)
    source, store = _source(x), builder.program.store
    if source is None or zero_point is None or not is_recipe(value):
        return centred(value, builder)
    if varies_by_chip(zero_point) or lacks_values(zero_point, store):
        return centred(value, builder)

    points = evaluate(zero_point, store)
    if not points.any():
        return Operand(_moved(value, _as_bytes(x, builder), builder))
    if (points == points.flat[0]).all():
        points = np.asarray(points.flat[0])
    else:
        spread = evaluate(_moved(value, builder.broadcast(zero_point, shape_of(x)), builder), store)
        if not (spread == (points := spread[..., :1, :])).all():
            return centred(value, builder)

    shift = _HALF if element_of(source) == _U8 else 0
    signed = builder.cast(builder.emit(ops.SubOp(x, scalar(builder, shift, x))), _I8)
    rest = builder.constant(points - shift) if (points != shift).any() else None
    return Operand(_moved(value, signed, builder), 0, rest)


def centred(value: SSAValue, builder: Builder) -> Operand:
    """The operand itself: as bytes if it has no zero point, and otherwise in i16."""
    core = _unmoved(value)
    if _source(core) is not None:
        return Operand(_as_bytes(value, builder))
    if is_recipe(value):
        return Operand(builder.cast(value, _I16))

    own = _beside(core, builder)
    return Operand(_moved(value, own.cast(in_floats(core, own, recasts=True), _I16), builder))


def in_floats(difference: SSAValue, builder: Builder, *, recasts: bool = False) -> SSAValue:
    """The difference of two bytes, in f32, where it can join a chain.

    If that is cast to integers again, a minus zero does no harm, and the bytes need never exist.
    """

    def floats(x: SSAValue) -> SSAValue:
        if recasts and (source := _source(x)) is not None and _only_multiplied(source):
            return _moved(x, _as_floats(source, builder), builder)
        return builder.cast(_as_bytes(x, builder), _F32)

    assert isinstance(difference.owner, ops.SubOp)
    return builder.emit(ops.SubOp(*map(floats, difference.owner.operands)))


def _operands(value: SSAValue) -> tuple[SSAValue, SSAValue | None]:
    """The bytes and their zero point, both in i32. Bytes that are broadcast are not taken apart."""
    core = _unmoved(value)
    op = producer(core, ops.SubOp)
    return (op.x, op.y) if op and shape_of(op.x) == shape_of(core) else (core, None)


def _unmoved(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, MOVEMENT_OPS):
        value = value.owner.operands[0]
    return value


def _moved(like: SSAValue, value: SSAValue, builder: Builder) -> SSAValue:
    """Moves a value as `like` was moved."""
    op = like.owner
    if not isinstance(op, MOVEMENT_OPS):
        return value
    return _beside(like, builder).emit(op.rebuild([_moved(op.operands[0], value, builder)]))


def _beside(value: SSAValue, builder: Builder) -> Builder:
    """A builder whose ops get the node of the value that they stand in for."""
    node = value.owner.node if isinstance(value.owner, SpecOp) else builder.node
    assert not isinstance(builder.before, Block)
    return Builder(builder.program, builder.before, node)


def _source(value: SSAValue) -> SSAValue | None:
    """The bytes that were widened, and then perhaps moved."""
    cast = producer(_unmoved(value), ops.CastOp)
    return cast.input if cast and element_of(cast.input) in _RANGES else None


def _is_byte(value: SSAValue) -> bool:
    if element_of(value) != _I32:
        return False
    constant = producer(_unmoved(value), ops.ConstantOp)
    return all(-128 <= x <= 255 for x in constant.integers) if constant else bool(_source(value))


def _as_bytes(value: SSAValue, builder: Builder) -> SSAValue:
    """An i32 constant stays as it is."""
    source = _source(value)
    return value if source is None else _moved(value, source, builder)


def _as_floats(source: SSAValue, builder: Builder) -> SSAValue:
    return _before_cast(source) or builder.cast(source, _F32)


def _only_multiplied(value: SSAValue) -> bool:
    """Whether integers go nowhere but into products, so that they may be stored otherwise."""

    def multiplies(op: object) -> bool:
        if isinstance(op, (ops.CastOp, ops.SubOp, *MOVEMENT_OPS)):
            result = op.results[0]
            return element_of(result) == _I32 and size_of(value) > 1 and _only_multiplied(result)
        return isinstance(op, Contraction)

    return all(multiplies(use.operation) for use in value.uses)


def _before_cast(value: SSAValue) -> SSAValue | None:
    """The floats behind 8-bit integers, if they were rounded and saturated before their cast."""
    cast = producer(value, ops.CastOp)
    choice = producer(cast.input, ops.WhereOp) if cast else None
    if choice is None or element_of(choice.result) != _F32:
        return None

    lowest, highest = _RANGES[element_of(value)]
    test, capped = producer(choice.condition, ops.LessOp), producer(choice.x, ops.MinimumOp)
    if test and capped and uniform_value(test.x) == uniform_value(choice.y) == lowest:
        for steps, cap in either_order(capped):
            if steps is test.y and uniform_value(cap) == highest and _is_whole(steps):
                return choice.result
    return None


def _is_whole(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, (ops.AddOp, ops.MinimumOp, *MOVEMENT_OPS)):
        return all(map(_is_whole, op.operands))
    if isinstance(op, ops.WhereOp):
        return _is_whole(op.x) and _is_whole(op.y)
    if isinstance(op, ops.CastOp):
        return is_integer(element_of(op.input))
    number = uniform_value(value)
    return isinstance(op, ops.RoundOp) or (number is not None and float(number).is_integer())
