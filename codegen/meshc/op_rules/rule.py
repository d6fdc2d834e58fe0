"""The questions that passes ask about an op, each with the answer that follows from its spec."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import (
    Batches,
    OwnBlock,
    Pattern,
    Share,
    Stretched,
    WholeMatrices,
    WholeRows,
)
from meshc.cost.products import Product
from meshc.cost.tiles import Preference, Split, Tiles
from meshc.cost.work import ROUGH, Work
from meshc.ir.arrays import Array
from meshc.ir.placement import is_in_place
from meshc.ir.traits import is_pointwise, is_pure, only_moves_values
from meshc.ir.views import Shape, View
from meshc.op_rules.buffers import (
    DOUBLE_BUFFER,
    MOVEMENT_TILES,
    Demand,
    Steps,
)
from meshc.op_rules.factors import Factor, factors_by_spec
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Grid, Schedule
from meshc_dialects.support import SpecOp, type_of

Op = TypeVar("Op", bound=SpecOp)

Emit: TypeAlias = Callable[[SpecOp], SSAValue]
"""Takes a new op, and gives its result."""


class Rule(Generic[Op]):
    """The rule of an op that names none. Any other overrides what its kernel does differently."""

    def __init__(self, op: Op) -> None:
        self.op = op

    @cached_property
    def shapes(self) -> list[Shape]:
        """Of each operand and then each result."""
        return [type_of(value).shape for value in (*self.op.operands, *self.op.results)]

    @cached_property
    def tiles(self) -> list[Tiles]:
        """The same tensors as grids of tiles, once they have layouts."""
        return [Tiles.of(value) for value in (*self.op.operands, *self.op.results)]

    # Values

    def evaluate(self, *operands: Any, **unused: Any) -> Array | tuple[Array, ...]:
        """The results in NumPy, from the operands in the spec's order. The caller rounds them."""
        raise NotImplementedError(self.op.name)

    @property
    def view(self) -> View | None:
        """What the op does to its input, if it only takes elements from it by strides."""
        return None

    # Splitting over chips

    takes_weight: ClassVar[bool] = False
    """Whether it multiplies its first operand by its second, which is usually a weight."""

    head_operands: ClassVar[int] = 0
    """How many leading operands it can read with their heads still joined."""

    keeps_heads: ClassVar[bool] = False
    """Whether it may stand between the op that parts the heads and the one that reads them."""

    gives_heads: ClassVar[bool] = False
    """Whether its result has the heads apart only until a later pass joins them."""

    def factors(self) -> list[Factor]:
        """Those of size 1 are left out. An op without any can only work on whole tensors."""
        if not self.is_local or not self.op.results or any(0 in each for each in self.shapes):
            return []

        seen: Counter[str] = Counter()
        factors = []
        for factor in self.own_factors():
            if factor.size > 1:
                seen[factor.name] += 1
                suffix = f"_{seen[factor.name]}" if seen[factor.name] > 1 else ""
                factors.append(factor._replace(name=factor.name + suffix))
        return factors

    @property
    def is_local(self) -> bool:
        """Whether it touches nothing but its own tensors."""
        return is_pure(self.op)

    def own_factors(self) -> Iterable[Factor]:
        return factors_by_spec(self.op, self.shapes)

    def on_pieces(self, operands: Sequence[SSAValue], factor: Factor, size: int) -> SpecOp:
        """The op for pieces of its operands, in which a factor has only `size` steps."""
        return self.op.rebuild(operands)

    @property
    def tail(self) -> range:
        """The operands that it applies to its finished sums, such as a bias."""
        return range(0)

    @property
    def averages(self) -> bool:
        """Whether the results of the pieces of a reduced factor must be weighted by their sizes."""
        return False

    def partial(self, operands: Sequence[SSAValue]) -> SpecOp:
        """The op for a piece of a reduced factor. The operands are those before the tail."""
        return self.op.rebuild(operands)

    def finished(self, total: SSAValue, operands: Sequence[SSAValue], emit: Emit) -> SSAValue:
        """Applies what had to wait until the chips had combined their partial results."""
        return total

    # Number formats

    @property
    def is_layer(self) -> bool:
        """Whether it sums or normalises many values, so that a narrow format only rounds them."""
        return self.is_contraction

    @property
    def chain(self) -> ops.Chain | None:
        """The element-wise steps that it runs on tiles in registers, if it can have any."""
        return None

    @property
    def chain_operands(self) -> Sequence[SSAValue]:
        """The last operands, which the chain reads. Any before them make its first input."""
        return ()

    @property
    def bias(self) -> SSAValue | None:
        """The operand that starts its sums."""
        return None

    weighs_by_chain: ClassVar[bool] = False
    """Whether the chain gives the scores of a softmax within the op, and not its result."""

    @property
    def passed_through(self) -> Sequence[SSAValue]:
        """The operands whose elements reach the result one by one, and not summed or normalised."""
        return self.op.operands if is_pointwise(self.op) or only_moves_values(self.op) else ()

    @property
    def extremes_from(self) -> Sequence[SSAValue]:
        """The operands whose huge values, such as those of a mask, may show in the result."""
        return self.passed_through

    @property
    def scores(self) -> SSAValue | None:
        """The operand of which it takes a softmax."""
        return None

    @property
    def table(self) -> SSAValue | None:
        """The operand in which it looks values up."""
        return None

    @property
    def looks_up_rows(self) -> bool:
        """Whether it reads only whole rows of its table."""
        return False

    # Splitting over cores

    @property
    def is_contraction(self) -> bool:
        return "reduction" in self.op.definition.factor_roles.values()

    @property
    def needs_whole_rows(self) -> bool:
        """Whether a core's block must span the result's width."""
        return "whole" in self.op.definition.factor_roles.values()

    @property
    def blocked(self) -> int:
        """The position of the tensor that a schedule cuts into blocks."""
        return len(self.op.operands)

    @property
    def result(self) -> Tiles:
        """The tiles that a schedule cuts into blocks."""
        return self.tiles[self.blocked]

    def preference(self) -> Preference:
        """Which blocks suit the op, before any is timed."""
        if self.needs_whole_rows:
            return Preference(least_columns=self.result.columns)
        return Preference.for_panels(self.result) if self.is_contraction else Preference()

    def work_split(self, mirrored: Split, grid: Grid) -> Split:
        """The blocks to work in, given those that mirror the result's shards."""
        return mirrored

    @property
    def streamed_operand(self) -> int | None:
        """The operand of which a core reads just its block's columns, and so perhaps one bank."""
        return None

    # Steps and working buffers

    @property
    def mma_operands(self) -> int:
        """How many leading operands go to the matrix unit. An op with any works in steps."""
        return 0

    def products(self) -> list[Product]:
        """Its matrix products, each of which gets an intrinsic."""
        return []

    def best_steps(self, split: Split) -> Steps:
        return Steps()

    def larger_steps(self, split: Split, usual: Steps) -> Iterator[list[Steps]]:
        """Steps that spare transfers. Of each list, those up to the first small one are tried."""
        return iter(())

    def demands(self, steps: Steps) -> Iterator[Demand]:
        """The op's demand for L1, and then those of slower methods that need less scratch."""
        yield self.demand(steps)

    def demand(self, steps: Steps) -> Demand:
        wanted = [min(self.wanted_tiles(at), each.count) for at, each in enumerate(self.tiles)]
        return Demand(needed=[1] * len(wanted), wanted=wanted)

    def wanted_tiles(self, position: int) -> int:
        """The working buffer that one of its tensors can use."""
        operands = len(self.op.operands)
        if self.needs_whole_rows:
            return self.tiles[position].columns
        if position >= operands or is_pointwise(self.op) or self.is_contraction:
            return DOUBLE_BUFFER
        return max(DOUBLE_BUFFER, MOVEMENT_TILES // operands)

    def host_burden(self, schedule: Schedule) -> float:
        """Roughly the share by which a schedule slows the emulator, as benchmarks have shown."""
        return 0.1 / (schedule.block_rows * schedule.block_columns)

    # Traffic and arithmetic

    def work(self, schedule: Schedule, blocks: Blocks) -> Work:
        """`own_work`, with a pattern for each tensor that is not empty."""
        if 0 in self.shapes[self.blocked]:
            return Work(patterns=(None,) * len(self.shapes))

        is_regular = bool(self.op.operands) and self.has_input
        work = self.own_work(schedule, blocks) if is_regular else self.work_by_factors(schedule)
        written = map(self.in_step, range(len(work.patterns), len(self.shapes)))
        pairs = zip((*work.patterns, *written), self.shapes, strict=True)
        patterns = tuple(None if 0 in shape else pattern for pattern, shape in pairs)
        return replace(work, patterns=patterns)

    @property
    def has_input(self) -> bool:
        """False if the op makes its result from nothing, as a sum of no terms does."""
        return 0 not in self.shapes[0]

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        """What the kernel does. A result that gets no pattern is written block by block."""
        return self.work_by_factors(schedule)

    def work_by_factors(self, schedule: Schedule) -> Work:
        """A core needs all of each dimension that is not one of the result's last two."""
        result = self.op.definition.results[0].factors
        patterns: list[Pattern] = []
        for operand, definition in enumerate(self.op.operand_definitions()):
            if (own := definition.factors) is None or result is None:
                patterns.append(self.in_step(operand))
            elif own == result or own == ("...",):
                patterns.append(next(self.stretched(schedule, operand)))
            elif own[-2:-1] == result[-2:-1]:
                patterns.append(WholeRows(self.batches(operand)))
            else:
                all_columns = own[-1:] != result[-1:]
                patterns.append(WholeMatrices(self.batches(operand), None, all_columns))

        # Such a kernel is charged only its declared flops.
        passes = self.area(schedule) * self.op.flops() / (self.result.count * TILE * TILE)
        work = Work(patterns=tuple(patterns), relative_error=ROUGH)
        if self.is_contraction:
            return replace(work, products=passes / (2 * TILE))
        return replace(work, vector_passes=passes)

    def block(self, schedule: Schedule) -> tuple[int, int]:
        """The tile rows and columns of the largest block."""
        rows = min(schedule.block_rows, self.result.rows)
        return rows, min(schedule.block_columns, self.result.columns)

    def area(self, schedule: Schedule) -> int:
        return prod(self.block(schedule))

    def batches(self, operand: int) -> Batches:
        return Batches.between(self.shapes[operand], self.shapes[self.blocked])

    def in_step(self, position: int) -> Pattern:
        """The pattern of a tensor that the cores share as they share the result."""
        own = self.tiles[position]
        lines_up = (own.rows, own.columns) == (self.result.rows, self.result.columns)
        return OwnBlock() if lines_up else Share()

    def stretched(
        self, schedule: Schedule, first: int, step: tuple[int, int] | None = None
    ) -> Iterator[Pattern]:
        """The patterns of the operands from `first` on, which are broadcast to the result."""
        for operand in range(first, len(self.op.operands)):
            if self.tiles[operand].count == self.result.count:
                yield OwnBlock()
            else:
                yield Stretched(self.batches(operand), schedule.buffers[operand], step)

    def copied(self) -> Pattern | None:
        """The pattern of an overwritten operand and of its copy. In place, there is none."""
        return None if is_in_place(self.op) else OwnBlock()
