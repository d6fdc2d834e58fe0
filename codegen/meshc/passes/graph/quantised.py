"""Turns products of widened bytes into quantised products, which read the bytes themselves."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.chains import step_function
from meshc.ir.meshes import altered
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.op_rules import rule_of
from meshc.passes.graph.cleanup import Cse
from meshc.passes.graph.contractions import Contraction, QuantisedProduct
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    producer,
    scalar,
    shape_of,
    size_of,
    sole_producer,
    uniform_value,
)
from meshc.passes.graph.quantised_operands import (
    Operand,
    centred,
    in_floats,
    is_small,
    left_operand,
    right_operand,
)
from meshc.passes.graph.rewriting import Rules, rewrite
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp

narrowing, dequantising, quantising = Rules(), Rules(), Rules()

_F32, _I32 = ElementType.f32, ElementType.i32
_STORED = (ElementType.i8, ElementType.u8, ElementType.i16)


@dataclass(frozen=True)
class QuantiseProducts(Pass):
    """Multiplies bytes as they are stored, and takes their zero points out of the sums."""

    name = "quantise-products"

    def run(self, program: Program) -> None:
        if _has_integer_products(program):
            rewrite(program, narrowing)
            rewrite(program, dequantising)
            Cse().run(program)


@dataclass(frozen=True)
class FuseQuantisers(Pass):
    """Lets a chain write its result as the integers to which it is then cast."""

    name = "fuse-quantisers"

    def run(self, program: Program) -> None:
        if any(isinstance(op, QuantisedProduct) for op in program.ops()):
            rewrite(program, quantising)


def _has_integer_products(program: Program) -> bool:
    products = (op for op in program.ops() if isinstance(op, Contraction))
    return any(element_of(op.result) == _I32 for op in products)


@narrowing.on(ops.CastOp)
def multiply_bytes(op: ops.CastOp, builder: Builder) -> SSAValue | None:
    """With zero points p and q, sum((a - p)(b - q)) = sum(ab) - q sum(a) - p sum(b - q)."""
    product, addends = _sum_behind(op.input)
    if op.element != _F32 or product is None:
        return None
    left, right = product.operands[:2]
    if not (is_small(left) and is_small(right)) or size_of(left) * size_of(right) == 0:
        return None
    if not rule_of(product).mma_operands and shape_of(right)[0] > ops.most_depthwise_taps():
        return None

    builder.node = product.node
    is_dense = not isinstance(product, ops.ConvOp) or product.groups == 1
    a = (left_operand if is_recipe(right) and not _reads_zeros(product) else centred)(left, builder)
    b = right_operand(right, builder)
    depth = shape_of(right)[-2]
    if b.zero_point is not None and not (is_dense and _corrects_exactly(a, b, depth)):
        b = centred(right, builder)
    if (a.shift or a.zero_point is not None) and not _corrects_exactly(a, b, depth):
        a = centred(left, builder)

    # The terms stay integers until the chain reads them, so that no format rounds them.
    terms = _Terms(_product(product, a.stored, b.stored, builder))
    starts = [product.bias] if product.bias is not None else []
    if b.zero_point is not None:
        ones = builder.constant(np.ones((depth, 1), np.int8))
        terms.subtract(_product(product, a.stored, ones, builder), b.zero_point)
    if a.shift or a.zero_point is not None:
        axis, shift = len(shape_of(right)) - 2, scalar(builder, a.shift, right)
        columns = builder.emit(ops.ReduceOp(right, kind=ops.ReduceKind.Sum, axis=axis))
        if a.zero_point is not None and not is_recipe(a.zero_point):
            terms.subtract(columns, a.zero_point, shift if a.shift else None)
        else:
            if a.zero_point is not None:
                shift = builder.emit(ops.SubOp(shift, builder.cast(a.zero_point, _I32)))
            if a.zero_point is None or uniform_value(a.zero_point) != a.shift:
                starts.append(builder.emit(ops.MulOp(shift, columns)))
    if starts:
        terms.add(reduce(lambda x, y: builder.emit(ops.AddOp(x, y)), starts))
    for addend in addends:
        terms.add(addend)
    return terms.total(builder)


def _corrects_exactly(a: Operand, b: Operand, depth: int) -> bool:
    """Whether f32 holds the sums of the stored values, and each term that is taken from them."""

    def largest(operand: Operand) -> int:
        return 128 if element_of(operand.stored) == ElementType.i8 else 255

    return largest(a) * (largest(b) if b.zero_point is None else 255) * depth <= 2**24


def _sum_behind(value: SSAValue) -> tuple[Contraction | None, list[SSAValue]]:
    """The product that only this value needs, and a bias that was quantised as the model ran."""
    add = sole_producer(value, ops.AddOp)
    for sums, *addends in either_order(add) if add else [(value,)]:
        if isinstance(sums.owner, Contraction) and sums.has_one_use() and not is_recipe(sums):
            return sums.owner, addends
    return None, []


class _Terms:
    """A chain that corrects the sums of a product."""

    def __init__(self, sums: SSAValue) -> None:
        self._inputs = [sums]
        self._steps: list[tuple[type[SpecOp], int, int]] = []
        self._total = 0

    def add(self, value: SSAValue) -> None:
        self._total = self._step(ops.AddOp, self._total, self._read(value))

    def subtract(self, sums: SSAValue, zero_point: SSAValue, shift: SSAValue | None = None) -> None:
        """Takes away `sums * (zero_point - shift)`."""
        point = self._read(zero_point)
        point = point if shift is None else self._step(ops.SubOp, point, self._read(shift))
        term = self._step(ops.MulOp, self._read(sums), point)
        self._total = self._step(ops.SubOp, self._total, term)

    def total(self, builder: Builder) -> SSAValue:
        if not self._steps:
            return builder.cast(self._inputs[0], _F32)

        count = len(self._inputs)
        steps = tuple(
            ops.Step(
                function=step_function(kind),
                arguments=tuple(at if at >= 0 else count + ~at for at in arguments),
            )
            for kind, *arguments in self._steps
        )
        return builder.emit(ops.FusedOp(self._inputs, chain=ops.Chain(inputs=count, steps=steps)))

    def _read(self, value: SSAValue) -> int:
        self._inputs.append(value)
        return len(self._inputs) - 1

    def _step(self, kind: type[SpecOp], x: int, y: int) -> int:
        """Steps count down from -1, since the inputs are not all known yet."""
        self._steps.append((kind, x, y))
        return -len(self._steps)


def _reads_zeros(op: Contraction) -> bool:
    """Whether padding takes part in the sums. It stands for a centred zero, not a stored one."""
    if not isinstance(op, ops.ConvOp):
        return False
    pads, gaps = op.window.pad_before + op.window.pad_after, op.window.image_dilations
    return any(pad > 0 for pad in pads) or any(gap > 1 for gap in gaps)


def _product(like: Contraction, a: SSAValue, b: SSAValue, builder: Builder) -> SSAValue:
    if isinstance(like, ops.ConvOp):
        return builder.emit(ops.QuantisedConvOp(a, b, window=like.window, groups=like.groups))
    return builder.emit(ops.QuantisedMatmulOp(a, b))


@dequantising.on(ops.CastOp)
def subtract_in_floats(op: ops.CastOp, builder: Builder) -> SSAValue | None:
    if op.element == _F32 and sole_producer(op.input, ops.SubOp) and is_small(op.input):
        return in_floats(op.input, builder)
    return None


@dequantising.on(ops.ReshapeOp)
def widen_last(op: ops.ReshapeOp, builder: Builder) -> SSAValue | None:
    """A chain converts a zero point as it reads it, unless a reshape stands in between."""
    cast = producer(op.input, ops.CastOp)
    if cast and cast.element == _F32 and element_of(cast.input) in _STORED:
        return builder.cast(builder.reshape(cast.input, op.shape), _F32)
    return None


@quantising.on(ops.CastOp)
def write_integers(op: ops.CastOp, builder: Builder) -> SSAValue | None:
    chain = op.input.owner
    if (
        op.element not in (*_STORED, _I32)
        or element_of(op.input) != _F32
        or not op.input.has_one_use()
    ):
        return None
    if not isinstance(chain, ops.FusedOp | QuantisedProduct):
        return None
    return builder.emit(altered(chain, element=op.element))
