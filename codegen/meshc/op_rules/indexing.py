"""Gather and scatter, whose addresses depend on data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.movements import Picked
from meshc.cost.patterns import Everything, Share
from meshc.cost.updates import Scattered
from meshc.cost.work import CLOSE, Work
from meshc.errors import MeshcError
from meshc.ir.arrays import Array, constant_from, numpy_dtype
from meshc.op_rules.arithmetic import combined
from meshc.op_rules.factors import Factor, Place, along
from meshc.op_rules.rule import Emit, Rule
from meshc.op_rules.stretches import Positioned, Stretch
from meshc.targets.tiles import FACE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind, Schedule
from meshc_dialects.support import ElementType, SpecOp, type_of


class Gather(Rule[ops.GatherOp], Positioned):
    def evaluate(self, input: Array, indices: Array) -> Array:
        axis = self.op.axis
        return np.take(input, _positions(self.op, indices, input.shape[axis]), axis)

    def own_factors(self) -> Iterator[Factor]:
        axis, (table, indices, _) = self.op.axis, map(len, self.shapes)
        for dim in range(indices):
            yield along(self.shapes, None, dim, dim + axis)
        for dim in range(table):
            if dim != axis:
                yield along(self.shapes, dim, None, dim if dim < axis else dim + indices - 1)

        is_embedding = axis == 0 and table >= 2
        if is_embedding and type_of(self.op.input).element != ElementType.bool:
            places = Place(0), None, None
            yield Factor("k", self.shapes[0][0], places, ReduceKind.Sum, needs_position=True)

    def on_stretch(
        self, operands: Sequence[SSAValue], stretch: Stretch, emit: Emit
    ) -> tuple[SpecOp, SSAValue]:
        """Looks each index up in a list of the chip's own rows, which also checks its range."""
        (table, indices), rows = operands, self.shapes[0][0]

        def constant(number: float, dtype: DTypeLike = np.int64, *shape: int) -> SSAValue:
            return emit(constant_from(np.broadcast_to(np.array(number).astype(dtype), shape)))

        # The list is a recipe, with -1 for the rows of other chips.
        counts = emit(ops.ScanOp(constant(1, np.int64, rows), kind=ReduceKind.Sum))
        local = emit(ops.SubOp(counts, emit(ops.AddOp(stretch.first, constant(1)))))
        local = emit(
            ops.WhereOp(emit(ops.LessOp(local, constant(stretch.size))), local, constant(-1))
        )
        slots = emit(ops.MaximumOp(local, constant(-1)))

        picked = emit(ops.GatherOp(slots, indices, axis=0))
        found = ops.GatherOp(table, picked, axis=0)
        spread = type_of(picked).shape + (1,) * (len(self.shapes[0]) - 1)
        is_own = emit(ops.LessEqualOp(constant(0), emit(ops.ReshapeOp(picked, shape=spread))))

        # Only minus zero leaves every sum as it is.
        nothing = constant(-0.0, numpy_dtype(type_of(table).element))
        return found, emit(ops.WhereOp(is_own, emit(found), nothing))

    @property
    def table(self) -> SSAValue:
        return self.op.input

    @property
    def looks_up_rows(self) -> bool:
        return self.op.axis == 0

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        picked = Picked(self.shapes[0], self.op.axis, prod(self.shapes[1]))
        indices = replace(picked, index_slots=schedule.buffers[1])
        return Work(patterns=(picked, indices), relative_error=CLOSE)


class Scatter(Rule[ops.ScatterOp]):
    @property
    def sizes(self) -> tuple[int, int, int]:
        """The input as three dimensions: those before the indexed ones, those, and a slice."""
        shape, start, stop = self.shapes[0], self.op.axis, self.op.axis + self.op.span
        return prod(shape[:start]), prod(shape[start:stop]), prod(shape[stop:])

    def evaluate(self, input: Array, indices: Array, updates: Array) -> Array:
        op, (outer, size, inner) = self.op, self.sizes
        if updates.size == 0:
            return input

        lists = indices.reshape(outer if op.batched else 1, -1)
        lists = np.broadcast_to(lists, (outer, lists.shape[1]))
        kept = (lists >= -size) & (lists < size) if op.drops else np.ones(lists.shape, np.bool_)
        places = np.nonzero(kept)[0], _positions(op, lists[kept], size)
        slices, new = input.reshape(self.sizes), updates.reshape(outer, -1, inner)[kept]

        def fold(ufunc: np.ufunc, start: Array, values: Array) -> Array:
            totals = start.copy()
            ufunc.at(totals, places, values)
            return totals

        if op.combine is not None:
            return combined(op.combine, fold, slices, new).reshape(input.shape)
        result = slices.copy()
        result[places] = new
        return result.reshape(input.shape)

    def own_factors(self) -> Iterator[Factor]:
        op, rank, update_rank = self.op, len(self.shapes[0]), len(self.shapes[2])
        for dim in range(op.axis):
            yield along(self.shapes, dim, dim if op.batched else None, dim, dim)
        for dim in range(op.axis + op.span, rank):
            yield along(self.shapes, dim, None, dim - rank + update_rank, dim)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        op, (outer, size, inner) = self.op, self.sizes
        updates = Scattered(
            update=self.tiles[2],
            piece=FACE if op.axis + op.span < len(self.shapes[0]) else 1,
            in_result=False,
            count=prod(self.shapes[1]) // (outer if op.batched else 1),
            size=size,
            slice_values=inner,
        )
        places = replace(updates, in_result=True) if updates.count else None
        indices = Share() if op.batched and outer > 1 else Everything()
        return Work(
            patterns=(self.copied(), indices, updates, self.copied()),
            relative_error=CLOSE,
            reread=None if op.combine is None else places,
            rewritten=places,
        )


def _positions(op: SpecOp, indices: Array, size: int) -> Array:
    outside = indices[(indices < -size) | (indices >= size)]
    if outside.size:
        raise MeshcError(
            f"{op.node}: index {outside[0]} is out of range for a dimension of size {size}"
        )
    return indices.astype(np.int64)
