"""The product that picks its weights by index."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.experts import (
    ChosenMatrices,
    EvenRouting,
    GatheredRows,
    ScatteredRows,
    ToEveryCore,
    portions_by_expert,
    portions_by_row,
)
from meshc.cost.patterns import OwnBlock, Pattern
from meshc.cost.products import MmaOperand, Product
from meshc.cost.tiles import Preference, Split, first_cores
from meshc.cost.work import CLOSE, Work
from meshc.errors import MeshcError
from meshc.ir.arrays import Array
from meshc.ir.tile_layouts import core_count
from meshc.op_rules.arithmetic import widened
from meshc.op_rules.buffers import STEP_DEPTH, Demand, Steps, accumulator_bytes, even_step
from meshc.op_rules.factors import Factor, Place
from meshc.op_rules.rule import Emit, Rule
from meshc.op_rules.stretches import Positioned, Stretch
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Grid, ReduceKind, Schedule
from meshc_dialects.support import SpecOp, ceil_div

STEP_COLUMNS = 8

MOST_STEP_ROWS = 256
"""The sums of more tile rows than this fit in no L1."""


class ExpertSteps(Steps):
    """`rows` counts tiles of the indices, and each step of them reads the weights anew."""

    def ever_smaller(self) -> Iterator[Steps]:
        """The rows shrink last."""
        rows, columns, depth = self
        while (rows, columns, depth) != Steps():
            yield Steps(rows, columns, depth)
            if depth > rows or (columns == 1 and depth > 1):
                depth = ceil_div(depth, 2)
            elif columns > 1:
                columns = ceil_div(columns, 2)
            else:
                rows, depth = ceil_div(rows, 2), self.depth
        yield Steps()


class ExpertMatmul(Rule[ops.ExpertMatmulOp], Positioned):
    takes_weight = True

    @property
    def routing(self) -> EvenRouting:
        held, (rows, top_k) = self.shapes[1][0], self.shapes[2]
        return EvenRouting(rows, top_k, self.op.experts or held, held)

    @property
    def mixes(self) -> bool:
        """Whether it adds up the products of each row."""
        return self.op.shares is not None

    def evaluate(
        self, a: Array, b: Array, indices: Array, shares: Array | None, first: Array | None
    ) -> Array:
        routing = self.routing
        if (outside := indices[(indices < 0) | (indices >= routing.experts)]).size:
            raise MeshcError(
                f"{self.op.node}: expert {outside[0]} is out of range; "
                f"give indices from 0 to {routing.experts - 1}"
            )

        chosen = indices.ravel().astype(np.int64) - (0 if first is None else first.item())
        rows = widened(a if len(a) == len(chosen) else a.repeat(routing.top_k, axis=0))
        products = np.zeros((len(chosen), b.shape[2]), rows.dtype)
        for expert in np.intersect1d(chosen, np.arange(routing.held)):
            own = chosen == expert
            products[own] = rows[own] @ widened(b[expert])
            if shares is not None:
                products[own] *= widened(shares).reshape(-1, 1)[own]
        return products if shares is None else products.reshape(*shares.shape, b.shape[2]).sum(1)

    # Splitting over chips

    def own_factors(self) -> Iterator[Factor]:
        def places(
            a: int | None, b: int | None, routing: int | None, result: int | None
        ) -> tuple[Place | None, ...]:
            dims = [a, b, *[routing] * (1 + self.mixes), *[None] * (self.op.first is not None)]
            return tuple(None if dim is None else Place(dim) for dim in (*dims, result))

        _, k, n = self.shapes[1]
        yield Factor("m", self.routing.rows, places(0, None, 0, 0))
        yield Factor("n", n, places(None, 2, None, 1))
        yield Factor("k", k, places(1, 1, None, None), ReduceKind.Sum)

        # Copies that fill up a part of a part would stand for the next part's experts.
        yield Factor(
            "experts",
            self.routing.held,
            places(None, 0, None, None),
            ReduceKind.Sum,
            needs_position=True,
            must_divide=self.op.first is not None,
        )

    def on_stretch(
        self, operands: Sequence[SSAValue], stretch: Stretch, emit: Emit
    ) -> tuple[SpecOp, SSAValue]:
        a, b, indices = operands[:3]
        shares, first = operands[3] if self.mixes else None, stretch.first
        if self.op.first is not None:
            first = emit(ops.AddOp(operands[-1], first))

        attributes: dict[str, Any] = self.op.attribute_values() | {"experts": self.routing.experts}
        piece = ops.ExpertMatmulOp(a, b, indices, shares, first, **attributes)
        return piece, emit(piece)

    # On one chip

    @property
    def is_contraction(self) -> bool:
        return True

    @property
    def mma_operands(self) -> int:
        return 2

    def products(self) -> list[Product]:
        routing, (_, k, n) = self.routing, self.shapes[1]
        a, b = map(MmaOperand.of, self.op.operands[:2])
        return [Product(ceil_div(routing.rows * routing.top_k, routing.experts), n, k, a, b)]

    def preference(self) -> Preference:
        """The more cores share their rows, the fewer each has to gather."""
        return Preference(least_rows=self.result.rows)

    def work_split(self, mirrored: Split, grid: Grid) -> Split:
        """Rows that are sent off one by one may be computed anywhere, so all cores can help."""
        if self.mixes:
            return mirrored
        columns = ceil_div(self.result.columns, core_count(grid))
        across = ceil_div(self.result.columns, columns)
        rows = ceil_div(self.result.rows, min(core_count(grid) // across, self.routing.held))
        return Split(first_cores(ceil_div(self.result.rows, rows) * across, grid), rows, columns)

    @property
    def streamed_operand(self) -> int | None:
        return None if any(0 in shape for shape in self.shapes) else 1

    def best_steps(self, split: Split) -> Steps:
        return ExpertSteps(
            rows=even_step(self.tiles[2].rows, MOST_STEP_ROWS),
            columns=even_step(split.columns, STEP_COLUMNS),
            depth=even_step(self.tiles[1].rows_per_matrix, STEP_DEPTH),
        )

    def larger_steps(self, split: Split, usual: Steps) -> Iterator[list[Steps]]:
        """A step as wide as the block gathers each row once."""
        rows, _, deepest = self.best_steps(split)
        widest = min(split.columns, self.result.columns)
        depths = dict.fromkeys((deepest, ceil_div(deepest, 3), 1))
        for columns in dict.fromkeys(ceil_div(widest, parts) for parts in (1, 2, 3, 4)):
            if columns >= usual.columns:
                yield [Steps(rows, columns, depth) for depth in depths]

    def demand(self, steps: Steps) -> Demand:
        routing, tile_bytes = self.routing, accumulator_bytes(self.op.b)
        choices = min(routing.rows, steps.rows * TILE) * routing.top_k
        table = ops.routing_scratch_bytes(choices, routing.held, tile_bytes // TILE**2)
        sums = (1 + self.mixes) * steps.rows * steps.columns * tile_bytes

        needed = [steps.depth, steps.depth * steps.columns, *[1] * (len(self.tiles) - 2)]
        return Demand(needed=needed, wanted=needed, scratch_bytes=table + sums)

    def host_burden(self, schedule: Schedule) -> float:
        depth, columns = schedule.step_depth, schedule.step_columns
        return 0.25 / min(depth, STEP_DEPTH) + 0.3 / min(columns, STEP_COLUMNS)

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        routing, chunk = self.routing, schedule.step_rows * TILE
        height, columns = self.block(schedule)
        result: Pattern
        if self.mixes:
            portions, result = portions_by_row(routing, chunk, height * TILE), OwnBlock()
        else:
            portions = portions_by_expert(routing, chunk, blocks.down)
            absent = routing.rows * routing.top_k - sum(each.choices for each in portions)
            zeros = ceil_div(absent, blocks.down)
            result = ScatteredRows(tuple(each.choices + zeros for each in portions))

        gatherings = ceil_div(columns, schedule.step_columns)
        tiles = max(each.tile_rows for each in portions) * columns
        return Work(
            patterns=(
                GatheredRows(portions, gatherings),
                ChosenMatrices(tuple(each.matrices for each in portions), multicast=self.mixes),
                *[ToEveryCore()] * (len(self.op.operands) - 2),
                result,
            ),
            products=tiles * self.tiles[1].rows_per_matrix,
            vector_passes=2 * tiles * self.mixes,
            relative_error=CLOSE,
        )
