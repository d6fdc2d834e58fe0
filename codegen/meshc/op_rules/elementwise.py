"""Ops that work on each element alone. Their formulas come from the spec."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.work import Functions, Work, vector_functions
from meshc.ir.arrays import Array, numpy_dtype
from meshc.ir.chains import float_attributes
from meshc.op_rules.arithmetic import formula_of, holds_floats, run_chain, widened
from meshc.op_rules.rule import Op, Rule
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import ElementType, SpecOp, is_integer


class Pointwise(Rule[Op]):
    """Reads operands that broadcast to the result, and passes over each tile some times."""

    @property
    def passes(self) -> int:
        return 0

    def functions(self, tiles: int) -> Functions:
        return tuple((name, tiles) for name in self.op.definition.operations)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        patterns, tiles = tuple(self.stretched(schedule, 0)), self.area(schedule)
        passes = tiles * self.passes
        return Work(patterns=patterns, vector_passes=passes, functions=self.functions(tiles))


class Formula(Pointwise[SpecOp]):
    """Any op with the `elementwise` trait."""

    @property
    def passes(self) -> int:
        return 1

    def evaluate(self, *operands: Array) -> Array:
        return formula_of(type(self.op))(*operands, *float_attributes(self.op))


class Cast(Pointwise[ops.CastOp]):
    def evaluate(self, input: Array) -> Array:
        values, element = widened(input), self.op.element
        if not (holds_floats(input) and is_integer(element)):
            return values

        # Going through the widest integers makes what is out of range wrap.
        signed = values.astype(np.int64).astype(numpy_dtype(element))
        if element == ElementType.u64:
            return np.where(values < 0, signed, values.astype(np.uint64))
        return signed


class Bitcast(Pointwise[ops.BitcastOp]):
    def evaluate(self, input: Array) -> Array:
        return input.view(numpy_dtype(self.op.element))


class Fused(Pointwise[ops.FusedOp]):
    keeps_heads = True

    @property
    def passes(self) -> int:
        return len(self.op.chain.steps)

    def functions(self, tiles: int) -> Functions:
        return vector_functions(self.op.chain, tiles, follows_product=False)

    @property
    def chain(self) -> ops.Chain:
        return self.op.chain

    @property
    def chain_operands(self) -> Sequence[SSAValue]:
        return self.op.inputs

    def evaluate(self, inputs: list[Array]) -> Array:
        return np.broadcast_to(run_chain(self.op.chain, inputs), self.shapes[-1])
