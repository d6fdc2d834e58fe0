"""Gives the operands of products the formats in which the matrix unit is to read them.

That is all that f8 is for: three bits of mantissa would not carry a residual stream or a norm's
input. It is also all that a target without f32 products must narrow.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from xdsl.ir import Operation, SSAValue, Use

from meshc.ir.tile_layouts import layout_of
from meshc.ir.traits import is_view
from meshc.op_rules import rule_of
from meshc.passes.tile.layouts.conversions import conversion
from meshc.passes.tile.memory.buffers import Buffer
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat
from meshc_dialects.support import SpecOp

Reading = tuple[SpecOp, int]
"""A product, and the position of one of its operands."""


def readings_of(buffer: Buffer, exact: set[SpecOp]) -> tuple[list[Reading], bool]:
    """Where products other than the exact ones read a buffer, and whether nothing else does."""
    uses = [use for value in buffer.values for use in value.uses if not _makes_view(use)]
    readings = [
        (op, use.index)
        for use in uses
        if isinstance(op := use.operation, SpecOp)
        and use.index < rule_of(op).mma_operands
        and op not in exact
    ]
    return readings, len(readings) == len(uses)


def read_copies(
    wanted: Iterable[tuple[Reading, DataFormat]], node: str, positions: Mapping[Operation, int]
) -> None:
    """Makes products read copies in other formats. A weight's copy is made at compile time."""
    groups: dict[tuple[SSAValue, DataFormat, object], list[Reading]] = defaultdict(list)
    for (op, index), format in wanted:
        value = op.operands[index]
        block = None if isinstance(value.owner, ops.WeightOp) else op.parent
        groups[value, format, block].append((op, index))

    for (value, format, _), readings in groups.items():
        layout = replace(layout_of(value), format=format)
        copy: SpecOp
        anchor: Operation
        if isinstance(value.owner, ops.WeightOp):
            copy, anchor = (
                ops.WeightOp(value.owner.recipe, node=node, layouts=[layout]),
                value.owner,
            )
        else:
            copy = conversion(value, layout, node)
            anchor = min((op for op, _ in readings), key=positions.__getitem__)

        assert anchor.parent is not None
        anchor.parent.insert_op_before(copy, anchor)
        for op, index in readings:
            op.operands[index] = copy.results[0]


def _makes_view(use: Use) -> bool:
    return isinstance(use.operation, SpecOp) and is_view(use.operation)
