"""Ops that combine the values along one dimension into one."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TypeVar

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import (
    Reduced,
    WholeRows,
)
from meshc.cost.work import Work
from meshc.ir.arrays import Array
from meshc.op_rules.arithmetic import accumulator, average, combined, neutral
from meshc.op_rules.factors import Factor, Place, all_but
from meshc.op_rules.rule import Rule
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind, Schedule
from meshc_dialects.support import is_float, type_of

Reducing = TypeVar("Reducing", bound=ops.ReduceOp | ops.ArgReduceOp | ops.ArgKeysOp)


class AlongAxis(Rule[Reducing]):
    def own_factors(self) -> Iterator[Factor]:
        return all_but(self.shapes, self.op.axis)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        axis, shape, own, area = self.op.axis, self.shapes[0], self.tiles[0], self.area(schedule)
        from_end = len(shape) - axis
        if from_end == 1:
            return Work(patterns=(WholeRows(self.batches(0)),), vector_passes=area * own.columns)

        reduced = Reduced(own.rows_per_matrix, 1)
        if from_end > 2:
            reduced = Reduced(shape[axis], prod(shape[axis + 1 : -2]) * own.rows_per_matrix)
        return Work(patterns=(reduced,), vector_passes=area * reduced.size)


class Reduce(AlongAxis[ops.ReduceOp]):
    def evaluate(self, input: Array) -> Array:
        op = self.op

        def fold(ufunc: np.ufunc, values: Array) -> Array:
            start = neutral(op.kind, input)
            return np.asarray(ufunc.reduce(values, op.axis, keepdims=True, initial=start))

        total = combined(op.kind, fold, accumulator(input))
        return average(total, input.shape[op.axis]) if self.averages else total

    @property
    def averages(self) -> bool:
        return self.op.kind == ReduceKind.Mean

    def own_factors(self) -> Iterator[Factor]:
        op = self.op
        yield from super().own_factors()

        # A mean of integers rounds, so it is not the sum of any parts.
        if not self.averages or is_float(type_of(op.input).element):
            combine = ReduceKind.Sum if self.averages else op.kind
            yield Factor("k", self.shapes[0][op.axis], (Place(op.axis), None), combine)

    @property
    def extremes_from(self) -> Sequence[SSAValue]:
        """Where a whole row is masked, so is its sum or its maximum."""
        return self.op.operands

    @property
    def scores(self) -> SSAValue | None:
        """Log-softmax and its kin have no op, but show by meeting a tensor with its own maximum."""
        op = self.op
        rejoins = any(op.input in use.operation.operands for use in op.result.uses)
        return op.input if op.kind == ReduceKind.Max and rejoins else None
