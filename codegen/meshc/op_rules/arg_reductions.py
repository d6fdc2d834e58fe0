"""The index of the largest or smallest value, and the keys by which cores and chips share that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isqrt, prod
from typing import TypeVar

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks, Touches, rectangles
from meshc.cost.patterns import Pattern
from meshc.cost.tiles import Tiles
from meshc.cost.work import Work
from meshc.ir.arrays import Array, constant_from, numpy_dtype
from meshc.ir.views import Shape
from meshc.op_rules.arithmetic import widened
from meshc.op_rules.factors import Factor, Place
from meshc.op_rules.reductions import AlongAxis
from meshc.op_rules.rule import Emit
from meshc.op_rules.stretches import Positioned, Staged, Stretch
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind, Schedule
from meshc_dialects.support import SpecOp, ceil_div, type_of

Searching = TypeVar("Searching", bound=ops.ArgReduceOp | ops.ArgKeysOp)

INDEX_BITS = 32

LONG_AXIS = 128
"""One core searches fewer tiles than this in about the time that the further launches take."""


class _Search(AlongAxis[Searching], Positioned, Staged):
    """An op that may be done as `arg_keys` of stretches, and a reduction of those."""

    @property
    def combine(self) -> ReduceKind:
        return ReduceKind.Max if self.op.last else ReduceKind.Min

    @property
    def has_keys(self) -> bool:
        is_narrow = numpy_dtype(type_of(self.op.input).element).itemsize * 8 <= INDEX_BITS
        return is_narrow and self.shapes[0][self.op.axis] < 1 << (INDEX_BITS - 1)

    def own_factors(self) -> Iterator[Factor]:
        """A copy stands behind its original, so it can win only a tie that goes to the last."""
        yield from super().own_factors()
        if self.has_keys:
            axis = self.op.axis
            factor = Factor("k", self.shapes[0][axis], (Place(axis), None), self.combine)
            yield factor._replace(needs_position=True, must_divide=self.op.last)

    def on_stretch(
        self, operands: Sequence[SSAValue], stretch: Stretch, emit: Emit
    ) -> tuple[SpecOp, SSAValue]:
        keys = self._keys(operands[0], self.op.axis)
        return keys, emit(ops.AddOp(emit(keys), stretch.first))

    def in_stages(self, cores: int, emit: Emit) -> SSAValue | None:
        source, result = (_as_matrices(shape) for shape in self.shapes)
        axis = self.op.axis + len(source) - len(self.shapes[0])
        unit = _unit(source, axis)
        tiles = ceil_div(source[axis], unit)

        # One core combines the keys, whose tiles are larger than those of the input.
        parts = min(cores // _tile_count(result), isqrt(tiles // 2))
        if parts < 2 or tiles < LONG_AXIS or not self.has_keys:
            return None

        def reshaped(value: SSAValue, shape: Shape) -> SSAValue:
            is_right = type_of(value).shape == shape
            return value if is_right else emit(ops.ReshapeOp(value, shape=shape))

        span = unit * ceil_div(tiles, parts)
        keys = emit(self._keys(reshaped(self.op.input, source), axis, span))
        best = emit(ops.ReduceOp(keys, kind=self.combine, axis=0))
        return reshaped(self.finished(best, (), emit), self.shapes[1])

    def _keys(self, input: SSAValue, axis: int, span: int | None = None) -> SpecOp:
        return ops.ArgKeysOp(input, kind=self.op.kind, axis=axis, last=self.op.last, span=span)


class ArgReduce(_Search[ops.ArgReduceOp]):
    def evaluate(self, input: Array) -> Array:
        return _index_of_extreme(self.op, widened(input))

    def finished(self, total: SSAValue, operands: Sequence[SSAValue], emit: Emit) -> SSAValue:
        index_bits = emit(constant_from(np.array((1 << INDEX_BITS) - 1, np.int64)))
        return emit(ops.BitwiseAndOp(total, index_bits))


class ArgKeys(_Search[ops.ArgKeysOp]):
    @property
    def has_keys(self) -> bool:
        """False once it works on spans, which are not split again."""
        return self.op.span is None

    def evaluate(self, input: Array) -> Array:
        op, values = self.op, widened(input)
        size = values.shape[op.axis]
        keys = []
        for first in range(0, size, op.span or size):
            part = values.take(range(first, min(size, first + (op.span or size))), op.axis)
            index = _index_of_extreme(op, part)
            merit = _merit(np.take_along_axis(part, index, op.axis), op.kind)
            keys.append((merit if op.last else ~merit) << INDEX_BITS | (first + index))
        return keys[0] if op.span is None else np.stack(keys)

    def own_factors(self) -> Iterator[Factor]:
        return super().own_factors() if self.has_keys else iter(())

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        op, shape = self.op, self.shapes[0]
        if op.span is None:
            return super().own_work(schedule, blocks)

        spans = _Spans(shape, op.axis, op.span // _unit(shape, op.axis))
        return Work(patterns=(spans,), vector_passes=self.area(schedule) * spans.length)


@dataclass(frozen=True)
class _Spans(Pattern):
    """Each result tile takes a run of `length` tiles along an axis."""

    shape: Shape
    axis: int
    length: int

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        from_end, tiles = len(self.shape) - self.axis, blocks.own_tiles
        size = ceil_div(self.shape[self.axis], _unit(self.shape, self.axis))
        part, row = np.divmod(tiles.row, blocks.tiles.rows // ceil_div(size, self.length))
        first = part * self.length
        count = np.minimum(self.length, size - first)
        if from_end == 1:
            return rectangles(tiles.core, row, 1, first, count)

        stride = prod(self.shape[self.axis + 1 : -2]) * own.rows_per_matrix if from_end > 2 else 1
        runs = rectangles(tiles.core, row * size + first, count, tiles.column, 1)
        row, term = np.divmod(runs.row, size)
        outer, inner = np.divmod(row, stride)
        return replace(runs, row=(outer * size + term) * stride + inner)


def _index_of_extreme(op: ops.ArgReduceOp | ops.ArgKeysOp, values: Array) -> Array:
    find = np.argmax if op.kind == ReduceKind.Max else np.argmin
    first = find(np.flip(values, op.axis) if op.last else values, op.axis, keepdims=True)
    return np.asarray(values.shape[op.axis] - 1 - first if op.last else first)


def _merit(values: Array, kind: ReduceKind) -> Array:
    """Signed numbers of 32 bits, of which the better value has the larger."""
    half = 1 << (INDEX_BITS - 1)
    if values.dtype.kind == "f":
        sizes = np.abs(values).view(np.int32).astype(np.int64)
        order = np.where(values < 0, -sizes, sizes)
    else:
        order = values.astype(np.int64) - half * (values.dtype.kind == "u")
    return np.where(np.isnan(values), half - 1, order if kind == ReduceKind.Max else ~order)


def _unit(shape: Shape, axis: int) -> int:
    """The positions along an axis that one tile covers."""
    return TILE if axis >= len(shape) - 2 else 1


def _as_matrices(shape: Shape) -> Shape:
    return (1,) * (2 - len(shape)) + shape


def _tile_count(shape: Shape) -> int:
    return max(1, prod(ceil_div(size, _unit(shape, axis)) for axis, size in enumerate(shape)))
