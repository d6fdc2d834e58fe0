"""The matrix product."""

from collections.abc import Iterable
from math import gcd

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import (
    WholeRows,
)
from meshc.cost.tiles import Split
from meshc.cost.work import Work
from meshc.ir.arrays import Array
from meshc.ir.tile_layouts import core_count
from meshc.op_rules.arithmetic import widened
from meshc.op_rules.buffers import Demand, Steps, partial_sum_bytes
from meshc.op_rules.contraction import Contraction
from meshc.op_rules.factors import Factor, factors_by_spec
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Grid, ReduceKind, Schedule
from meshc_dialects.support import ceil_div

LEAST_SHARE = 3
"""With fewer tiles than this, a core spends more on fetching panels than it gains."""

LONGEST_POINT = 4
"""A matmul with sums of at most so many terms may be an affine map of homogeneous coordinates."""


class Matmul(Contraction[ops.MatmulOp]):
    step_columns = 4
    burden_per_column = 0.05

    def evaluate(self, a: Array, b: Array, bias: Array | None, extras: list[Array]) -> Array:
        return self.with_tail(widened(a) @ widened(b), bias, extras)

    def product_factors(self) -> Iterable[Factor]:
        return factors_by_spec(self.op, self.shapes, ReduceKind.Sum, self.tail)

    @property
    def is_layer(self) -> bool:
        return self.shapes[0][-1] > LONGEST_POINT

    @property
    def streamed_operand(self) -> int | None:
        return None if any(0 in shape for shape in self.shapes) else 1

    def work_split(self, mirrored: Split, grid: Grid) -> Split:
        """Divides the result over all cores, if the mirrored split leaves it on few.

        Such blocks match no sharding, so cores then send their tiles to the shards that hold them.
        """
        tiles = self.result
        share, rest = divmod(tiles.count, core_count(grid))
        if rest or not LEAST_SHARE <= share <= mirrored.rows * mirrored.columns // 2:
            return mirrored

        rows = gcd(share, tiles.rows_per_matrix)
        columns = share // rows
        return Split(grid, rows, columns) if tiles.columns % columns == 0 else mirrored

    def demand(self, steps: Steps) -> Demand:
        demand = super().demand(steps)
        demand.needed[:2] = steps.rows * steps.depth, steps.depth * steps.columns
        demand.scratch_bytes = steps.rows * steps.columns * partial_sum_bytes(self.op)
        return demand

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        readings = ceil_div(self.block(schedule)[1], schedule.step_columns)
        keeps = readings > 1 and schedule.step_depth >= self.tiles[1].rows_per_matrix
        left = WholeRows(
            self.batches(0),
            times=readings,
            multicast=True,
            kept_rows=keeps * schedule.step_rows,
            per_matrix=keeps and self.tiles[1].matrices > 1,
        )
        return self.work_with(left, schedule)
