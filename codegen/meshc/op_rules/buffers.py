"""The steps in which a core works through its block, and the working buffers that they need."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from meshc.ir.placement import silicon_of
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, ceil_div, type_of

DOUBLE_BUFFER = 2
MOVEMENT_TILES = 64
"""What an op that moves values about shares among its inputs: a tile may draw on 32 or more."""

STEP_ROWS, STEP_DEPTH = 8, 12


class Steps(NamedTuple):
    """The tile rows, columns and depth that a core does at a time."""

    rows: int = 1
    columns: int = 1
    depth: int = 1

    def ever_smaller(self) -> Iterator["Steps"]:
        steps = self
        while steps != Steps():
            yield steps
            if steps.depth >= max(steps.rows, steps.columns):
                steps = steps._replace(depth=ceil_div(steps.depth, 2))
            elif steps.rows >= steps.columns:
                steps = steps._replace(rows=ceil_div(steps.rows, 2))
            else:
                steps = steps._replace(columns=ceil_div(steps.columns, 2))
        yield steps


@dataclass(kw_only=True)
class Demand:
    """Tiles per operand and result: those the kernel cannot do without, and those it can use."""

    needed: list[int]
    wanted: list[int]
    scratch_bytes: int = 0

    def ever_smaller_buffers(self, least_cap: int) -> Iterator[tuple[int, ...]]:
        """Halves the largest buffers until none has more than it needs or the cap allows."""
        cap = max(self.wanted, default=1)
        while True:
            pairs = zip(self.needed, self.wanted, strict=True)
            yield tuple(max(needed, min(wanted, cap)) for needed, wanted in pairs)
            if cap <= least_cap:
                return
            cap = ceil_div(cap, 2)


def even_step(length: int, most: int) -> int:
    return ceil_div(length, ceil_div(length, most))


def accumulator_bytes(operand: SSAValue) -> int:
    """One tile of sums: floats add up in 32 bits, and f64 and integers in 64."""
    return TILE * TILE * (4 if ops.takes_formats(type_of(operand).element) else 8)


def working_tile_bytes(product: SpecOp) -> int:
    """One tile in the type that a product works in. With an epilogue that always has 32 bits."""
    epilogue = product.attribute_values()["epilogue"]
    has_epilogue = isinstance(epilogue, ops.Chain) and epilogue.steps
    return TILE * TILE * 4 if has_epilogue else accumulator_bytes(product.operands[1])


def partial_sum_bytes(op: SpecOp) -> int:
    """One tile of a matmul's or a convolution's sums, between two steps of the depth."""
    silicon = silicon_of(op)
    is_bf16 = silicon is not None and silicon.has_bf16_accumulator
    return working_tile_bytes(op) // (2 if is_bf16 else 1)
