"""Finds rotary position embeddings: `x * cos + swap_halves(x) * sin`."""

from functools import reduce
from math import prod

from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.views import Shape, View
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    producer,
    shape_of,
    size_of,
    sole_producer,
)
from meshc.passes.graph.movement import Moved
from meshc.passes.graph.rewriting import Rules
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType

rules = Rules()


@rules.on(ops.AddOp)
def recognise_rotation(op: ops.AddOp, builder: Builder) -> SSAValue | None:
    shape = shape_of(op.result)
    if element_of(op.result) != ElementType.f32 or len(shape) < 2 or size_of(op.result) == 0:
        return None
    if shape[-1] % 2:
        return None

    for straight, crossed in either_order(op):
        factors, other_factors = _factors(straight), _factors(crossed)
        for x in (each for each in factors if shape_of(each) == shape):
            # The halves are also swapped as seen from the other side, but x is then no plain view.
            if any(factor.stride < 0 for factor in Moved.trace(x).view.loops):
                continue
            swapped = Moved.trace(x, _swap_halves(shape))
            partners = [
                y for y in other_factors if shape_of(y) == shape and Moved.trace(y) == swapped
            ]
            if not partners:
                continue

            cosines, sines = list(factors), list(other_factors)
            cosines.remove(x)
            sines.remove(partners[0])
            if _make_a_table(cosines, shape) and _make_a_table(sines, shape):
                tables = (_product(each, builder) for each in (cosines, sines))
                return builder.emit(ops.RotaryOp(x, *tables))
    return None


def _swap_halves(shape: Shape) -> View:
    half = shape[-1] // 2
    rows = prod(shape[:-1])
    return View.strided(shape, [(rows, 2 * half), (2, -half), (half, 1)], half)


def _factors(value: SSAValue, depth: int = 2) -> list[SSAValue]:
    """The factors of a product, among which may be a sign for each half of a head."""
    product = sole_producer(value, ops.MulOp) if depth else None
    if product is None or shape_of(value) not in map(shape_of, product.operands):
        return [value]
    return [factor for operand in product.operands for factor in _factors(operand, depth - 1)]


def _make_a_table(factors: list[SSAValue], shape: Shape) -> bool:
    """Whether some factors multiply to a table of sines or cosines.

    All but one must be signs, because other factors could overflow in another order.
    """
    is_exact = sum(not _holds_signs(factor) for factor in factors) <= 1
    return is_exact and any(shape_of(factor)[-2:] == shape[-2:] for factor in factors)


def _holds_signs(value: SSAValue) -> bool:
    constant = producer(Moved.trace(value).source, ops.ConstantOp)
    return constant is not None and set(constant.reals) in ({1.0}, {-1.0}, {1.0, -1.0})


def _product(factors: list[SSAValue], builder: Builder) -> SSAValue:
    return reduce(lambda x, y: builder.emit(ops.MulOp(x, y)), factors)
