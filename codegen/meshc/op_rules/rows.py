"""Ops whose cores each take whole rows: softmax, norms, scans and top-k."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.movements import RowPieces
from meshc.cost.patterns import OwnBlock, SharedColumns
from meshc.cost.work import CLOSE, EXACT, Functions, Work
from meshc.ir.arrays import Array
from meshc.op_rules.arithmetic import accumulator, average, combined, widened
from meshc.op_rules.buffers import Demand, Steps
from meshc.op_rules.factors import Factor, all_but
from meshc.op_rules.rule import Op, Rule
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import ceil_div


class AlongRows(Rule[Op]):
    """Streams each row through a buffer several times."""

    passes: ClassVar[int]

    def readings(self, schedule: Schedule) -> int:
        """How often it goes through a row of its input."""
        return self.passes

    def tile_passes(self, schedule: Schedule) -> int:
        return self.passes

    def functions(self, schedule: Schedule) -> Functions:
        return (("row_statistics", self.block(schedule)[0]),)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        lost = self._lost(schedule.buffers[0])
        input = OwnBlock(1 + lost * (self.readings(schedule) - 1))
        return Work(
            patterns=(
                input,
                *(self._shared(schedule, at) for at in range(1, len(self.op.operands))),
            ),
            vector_passes=self.area(schedule) * self.tile_passes(schedule),
            functions=self.functions(schedule),
            relative_error=CLOSE if lost else EXACT,
        )

    def _shared(self, schedule: Schedule, operand: int) -> SharedColumns:
        """A scale or a bias, which is multicast again for each row unless its buffer holds it."""
        lost = self._lost(schedule.buffers[operand])
        return SharedColumns(1 + lost * (self.block(schedule)[0] - 1))

    def _lost(self, slots: int) -> float:
        """The share of a row that is read again, from where it starts to overwrite itself."""
        columns = self.result.columns
        return min(1.0, max(0.0, 2 * (columns - slots) / columns))


class Softmax(AlongRows[ops.SoftmaxOp]):
    passes = 3

    def evaluate(self, input: Array) -> Array:
        rows = accumulator(input)
        powers = np.exp(rows - rows.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(-1, keepdims=True))

    @property
    def is_layer(self) -> bool:
        return True

    @property
    def scores(self) -> SSAValue:
        return self.op.input

    def tile_passes(self, schedule: Schedule) -> int:
        """The exponentials are computed again unless the result's buffer holds a whole row."""
        return self.passes + (schedule.buffers[-1] < self.result.columns)

    def readings(self, schedule: Schedule) -> int:
        return self.tile_passes(schedule) - 1

    def functions(self, schedule: Schedule) -> Functions:
        exponentials = self.area(schedule) * (self.readings(schedule) - 1)
        return *super().functions(schedule), ("softmax", exponentials)


class RmsNorm(AlongRows[ops.RmsNormOp | ops.LayerNormOp]):
    passes = 2

    def evaluate(self, input: Array, scale: Array | None, bias: Array | None) -> Array:
        rows = self.centred(accumulator(input))
        rows = rows / np.sqrt(_row_means(rows * rows) + self.op.epsilon)
        if scale is not None:
            rows = rows * accumulator(scale)
        return rows if bias is None else rows + accumulator(bias)

    def centred(self, rows: Array) -> Array:
        return rows

    @property
    def is_layer(self) -> bool:
        return True


class LayerNorm(RmsNorm):
    passes = 3

    def centred(self, rows: Array) -> Array:
        return np.asarray(rows - _row_means(rows))


class Scan(AlongRows[ops.ScanOp]):
    passes = 1

    def functions(self, schedule: Schedule) -> Functions:
        return ()

    def evaluate(self, input: Array) -> Array:
        values = accumulator(input)
        return combined(self.op.kind, lambda ufunc, rows: ufunc.accumulate(rows, -1), values)

    @property
    def extremes_from(self) -> Sequence[SSAValue]:
        return self.op.operands


class TopK(Rule[ops.TopKOp]):
    def evaluate(self, input: Array) -> tuple[Array, Array]:
        op = self.op
        keys = widened(input)
        if op.largest:
            # Sorting the mirrored row and mirroring back keeps equal values in order.
            order = keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(keys, kind="stable")
        best = order[..., : op.k]
        return np.take_along_axis(input, best, -1), best

    def own_factors(self) -> Iterable[Factor]:
        return all_but(self.shapes, len(self.shapes[0]) - 1)

    def demands(self, steps: Steps) -> Iterator[Demand]:
        """It moves pieces of rows, which one tile holds. Half the batch, twice the readings."""
        batch, tiles = self.op.k, [1] * len(self.shapes)
        while True:
            yield Demand(needed=tiles, wanted=tiles, scratch_bytes=ops.top_k_scratch_bytes(batch))
            if batch <= TILE:
                return
            batch = ops.round_up(ceil_div(batch, 2), TILE)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        rows_in_a_tile = min(TILE, self.tiles[0].matrix_height)
        rows = min(rows_in_a_tile * self.block(schedule)[0], prod(self.shapes[0][:-1]))
        readings = ceil_div(self.op.k, ops.top_k_batch(self.op.k, schedule.scratch_bytes))
        return Work(
            patterns=(RowPieces(readings), RowPieces(), RowPieces()),
            vector_passes=readings * rows * self.tiles[0].columns,
            relative_error=CLOSE,
        )


def _row_means(rows: Array) -> Array:
    return average(rows.sum(-1, keepdims=True), rows.shape[-1])
