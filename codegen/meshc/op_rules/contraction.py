"""What matmul and conv share: a weight, a bias, an epilogue, and steps over panels."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, ClassVar, TypeVar

from xdsl.ir import SSAValue

from meshc.cost.patterns import (
    Pattern,
    SharedColumns,
    WholeMatrices,
)
from meshc.cost.products import MmaOperand, Product
from meshc.cost.tiles import Split
from meshc.cost.work import Work, vector_functions
from meshc.ir.arrays import Array
from meshc.op_rules.arithmetic import (
    run_chain,
    widened,
)
from meshc.op_rules.buffers import (
    STEP_DEPTH,
    STEP_ROWS,
    Steps,
    even_step,
)
from meshc.op_rules.factors import Factor, broadcast_place
from meshc.op_rules.rule import Emit, Rule
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import (
    Schedule,
)
from meshc_dialects.support import (
    SpecOp,
    ceil_div,
)

Contracting = TypeVar("Contracting", bound=ops.MatmulOp | ops.ConvOp)

SHALLOW_DEPTH = 4

CACHED_TILES = 192
"""The tiles of a step that a host core's cache holds."""

WIDE_STEP = 8
"""The host gains nothing from steps of more columns."""


class Contraction(Rule[Contracting]):
    takes_weight = True

    step_columns: ClassVar[int]
    burden_per_column: ClassVar[float]

    def with_tail(self, sums: Array, bias: Array | None, extras: list[Array]) -> Array:
        """In NumPy."""
        if bias is not None:
            sums = sums + widened(bias)
        return run_chain(self.op.epilogue, [sums, *extras]) if self.op.epilogue.steps else sums

    # Splitting over chips

    @property
    def tail(self) -> range:
        return range(2, len(self.op.operands))

    @abstractmethod
    def product_factors(self) -> Iterable[Factor]:
        """The factors, with any places for the tail."""

    def own_factors(self) -> Iterator[Factor]:
        """Bias and extras broadcast to the result, and so have its factors where they are not 1."""
        for factor in self.product_factors():
            places = list(factor.places)
            for at in self.tail:
                places[at] = broadcast_place(places[-1], self.shapes[at], self.shapes[-1])
            yield factor._replace(places=tuple(places))

    def partial(self, operands: Sequence[SSAValue]) -> SpecOp:
        bare: dict[str, Any] = self.op.attribute_values() | {"epilogue": ops.Chain()}
        return type(self.op)(operands[0], operands[1], **bare)

    def finished(self, total: SSAValue, operands: Sequence[SSAValue], emit: Emit) -> SSAValue:
        op = self.op
        if op.bias is not None:
            total = emit(ops.AddOp(total, operands[2]))
        if op.epilogue.steps:
            extras = operands[len(operands) - len(op.extras) :]
            total = emit(ops.FusedOp([total, *extras], chain=op.epilogue))
        return total

    # Number formats

    @property
    def chain(self) -> ops.Chain:
        return self.op.epilogue

    @property
    def chain_operands(self) -> Sequence[SSAValue]:
        return self.op.extras

    @property
    def bias(self) -> SSAValue | None:
        return self.op.bias

    @property
    def passed_through(self) -> Sequence[SSAValue]:
        return self.op.operands[2:]

    # On one chip

    @property
    def is_contraction(self) -> bool:
        return True

    @property
    def mma_operands(self) -> int:
        return 2

    @property
    def groups(self) -> int:
        return 1

    def products(self) -> list[Product]:
        if not self.mma_operands:
            return []
        (k, n), m = self.shapes[1][-2:], self.shapes[-1][-2]
        a, b = map(MmaOperand.of, self.op.operands[:2])
        return [Product(m, n // self.groups, k, a, b)]

    def tallest_step(self, split: Split) -> int:
        """Where each matrix has its own right operand, a step stays within one."""
        is_batched = self.tiles[1].matrices > 1
        return min(split.rows, self.result.rows_per_matrix) if is_batched else split.rows

    def best_steps(self, split: Split) -> Steps:
        if not self.mma_operands:
            return Steps()
        return Steps(
            rows=even_step(self.tallest_step(split), STEP_ROWS),
            columns=even_step(split.columns, self.step_columns),
            depth=even_step(self.tiles[1].rows_per_matrix, STEP_DEPTH),
        )

    def larger_steps(self, split: Split, usual: Steps) -> Iterator[list[Steps]]:
        """A step as wide as the block reads the left operand once, and one as tall the right."""
        if not self.mma_operands:
            return

        rows, columns, depth = usual
        tallest = min(self.tallest_step(split), self.result.rows)
        widest, deepest = min(split.columns, self.result.columns), self.tiles[1].rows_per_matrix

        heights = dict.fromkeys((tallest, max(rows, ceil_div(tallest, 2)), rows))
        widths = dict.fromkeys((widest, max(columns, ceil_div(widest, 2)), columns))
        depths = dict.fromkeys((depth, even_step(deepest, SHALLOW_DEPTH), min(2, depth), 1))
        for high, wide in product(heights, widths):
            yield [Steps(high, wide, deep) for deep in depths]

        # A step of the whole depth also keeps the right operand in L1.
        if tallest > rows:
            yield from ([Steps(high, wide, deepest)] for wide in widths for high in (rows, 1))

    def host_burden(self, schedule: Schedule) -> float:
        burden = super().host_burden(schedule)
        if not self.mma_operands:
            return burden

        rows, columns, depth = schedule.step_rows, schedule.step_columns, schedule.step_depth
        burden += 0.1 / min(rows, STEP_ROWS) + self.burden_per_column / min(columns, WIDE_STEP)
        overflow = max(0, (rows + columns) * depth + rows * columns - CACHED_TILES) / CACHED_TILES
        return burden + 0.25 / min(depth, STEP_DEPTH) + 0.05 * overflow

    def work_with(self, left: Pattern, schedule: Schedule) -> Work:
        """The work of runtime_cpp/ops/matmul/contraction.cpp, given how it reads its input."""
        rows, columns = self.block(schedule)
        depth = self.tiles[1].rows_per_matrix
        keeps = schedule.step_depth >= depth

        right: Pattern = SharedColumns(1 if keeps else ceil_div(rows, schedule.step_rows))
        if self.tiles[1].matrices > 1:
            right = WholeMatrices(self.batches(1), None if keeps else schedule.step_rows)

        step = min(schedule.step_rows, rows), min(schedule.step_columns, columns)
        return Work(
            patterns=(left, right, *self.stretched(schedule, 2, step)),
            products=rows * columns * depth,
            vector_passes=rows * columns * len(self.op.epilogue.steps),
            functions=vector_functions(self.op.epilogue, rows * columns, follows_product=True),
        )
