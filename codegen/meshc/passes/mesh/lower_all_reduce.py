"""Writes all_reduce as the two collectives that it is made of."""

from dataclasses import dataclass
from math import prod
from typing import ClassVar

from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.support import ceil_div, type_of


@dataclass(frozen=True)
class LowerAllReduce(Pass):
    """Scatters the reduction along one dimension, padded if it must be, and gathers it again."""

    name: ClassVar[str] = "lower-all-reduce"

    def run(self, program: Program) -> None:
        for op in program.ops():
            if isinstance(op, ops.AllReduceOp):
                program.replace(op, [_lower(op, Builder(program, op, op.node))])


def _lower(op: ops.AllReduceOp, builder: Builder) -> SSAValue:
    chips, original = ops.group_size(op.groups), type_of(op.input).shape
    if chips == 1 or prod(original) == 0:
        return op.input

    shape = original or (1,)
    axis = scatter_axis(shape, chips)
    value = builder.reshape(op.input, shape)

    # What the padding combines into is cut off again, so zeros serve every kind of reduction.
    value = builder.pad_with_zeros(value, axis, ops.round_up(shape[axis], chips))
    value = builder.emit(
        ops.ReduceScatterOp(value, kind=op.kind, axis=axis, groups=op.groups, routing=op.routing)
    )
    value = builder.emit(ops.AllGatherOp(value, axis=axis, groups=op.groups, routing=op.routing))

    return builder.reshape(builder.crop(value, shape), original)


def scatter_axis(shape: tuple[int, ...], chips: int) -> int:
    return min(range(len(shape)), key=lambda axis: _cost(shape, axis, chips))


def _cost(shape: tuple[int, ...], axis: int, chips: int) -> tuple[int, int]:
    """The values that each chip is left with, which travel, and the tiles that they occupy."""
    piece = ops.with_size(shape, axis, ceil_div(shape[axis], chips))
    return prod(piece), prod(piece[:-2]) * prod(ceil_div(size, TILE) for size in piece[-2:])
