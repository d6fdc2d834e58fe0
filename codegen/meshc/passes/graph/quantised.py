"""Lets a product of 8-bit integers take its scales as an epilogue, which runs in f32."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.passes.graph.cleanup import Cse
from meshc.passes.graph.contractions import Contraction
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    producer,
    scalar,
    size_of,
    uniform_value,
)
from meshc.passes.graph.movement import MOVEMENT_OPS
from meshc.passes.graph.rewriting import Rules, rewrite
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, is_integer

rules = Rules()

_F32 = ElementType.f32
_RANGES = {ElementType.u8: (0, 255), ElementType.i8: (-128, 127)}

_UNIT = 2.0**-8
"""The scale of both factors. It changes no digit, and keeps their sums in range of f16."""


@dataclass(frozen=True)
class WidenQuantisedProducts(Pass):
    """Holds the integers of a quantised product in f32, which is exact for sums below 2^24."""

    name = "widen-quantised-products"

    def run(self, program: Program) -> None:
        if has_integer_products(program):
            rewrite(program, rules)
            Cse().run(program)


def has_integer_products(program: Program) -> bool:
    products = (op for op in program.ops() if isinstance(op, Contraction))
    return any(element_of(op.result) == ElementType.i32 for op in products)


@rules.on(ops.CastOp)
def multiply_in_floats(op: ops.CastOp, builder: Builder) -> SSAValue | None:
    product = op.input.owner
    if op.element != _F32 or not isinstance(product, Contraction) or is_recipe(op.input):
        return None
    is_scaled = all(isinstance(use.operation, ops.MulOp) for use in op.result.uses)
    if not (is_scaled and op.input.has_one_use() and all(map(_is_small, product.operands[:2]))):
        return None

    builder.node = product.node
    a, b = (_in_floats(each, builder) for each in product.operands[:2])
    bias = product.bias and _times(builder.cast(product.bias, _F32), _UNIT**2, builder)
    sums = builder.emit(type(product)(a, b, bias, **product.attribute_values()))
    builder.node = op.node
    return _times(sums, _UNIT**-2, builder)


@rules.on(ops.CastOp)
def skip_rounded_integer(op: ops.CastOp, builder: Builder) -> SSAValue | None:
    """A zero point need not pass through u8. Through i8, a minus zero would lose its sign."""
    is_u8 = op.element == _F32 and element_of(op.input) == ElementType.u8
    return _before_cast(op.input) if is_u8 and size_of(op.input) == 1 else None


def _is_small(value: SSAValue) -> bool:
    """Whether it is an 8-bit integer, or the difference of two."""
    op = value.owner
    if isinstance(op, ops.SubOp) and element_of(value) == ElementType.i32:
        return all(map(_is_byte, op.operands))
    return _is_byte(value) or (isinstance(op, MOVEMENT_OPS) and _is_small(op.operands[0]))


def _is_byte(value: SSAValue) -> bool:
    """Whether an i32 holds only values of u8 or i8."""
    op = value.owner
    if element_of(value) != ElementType.i32:
        return False
    if isinstance(op, ops.ConstantOp):
        return all(-128 <= number <= 255 for number in op.integers)
    if isinstance(op, MOVEMENT_OPS):
        return _is_byte(op.operands[0])
    return isinstance(op, ops.CastOp) and element_of(op.input) in _RANGES


def _in_floats(value: SSAValue, builder: Builder, factor: float = _UNIT) -> SSAValue:
    """The integers times a factor. Each new op has the node of the one that it replaces."""
    op = value.owner
    if isinstance(op, SpecOp) and not is_recipe(value):
        builder = Builder(builder.program, op, op.node)
        if isinstance(op, MOVEMENT_OPS):
            return builder.emit(op.rebuild([_in_floats(op.operands[0], builder, factor)]))
        if isinstance(op, ops.SubOp):
            x, y = (_in_floats(each, builder, 1) for each in op.operands)
            return _times(builder.emit(ops.SubOp(x, y)), factor, builder)
        if isinstance(op, ops.CastOp):
            return _times(_before_cast(op.input) or builder.cast(op.input, _F32), factor, builder)
    return _times(builder.cast(value, _F32), factor, builder)


def _times(value: SSAValue, factor: float, builder: Builder) -> SSAValue:
    return value if factor == 1 else builder.emit(ops.MulOp(value, scalar(builder, factor, value)))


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
