"""Applies `--dtype f8`, which is a format for the factors of products and for nothing else.

Three bits of mantissa and a range of 240 would not carry a residual stream or a norm's input. So,
as on the hardware that has f8, everything between the products stays in bf16.
"""

from dataclasses import replace

from xdsl.ir import Use

from meshc.ir.program import Program
from meshc.ir.traits import is_view
from meshc.passes.layout.buffers import Buffer
from meshc.passes.layout.conversions import conversion
from meshc.passes.layout.layouts import layout_of
from meshc.passes.layout.products import factor_count
from meshc_dialects.meshc import DataFormat
from meshc_dialects.support import SpecOp


def narrow_factors(program: Program, buffer: Buffer) -> None:
    """A buffer that only products read is written in f8. Otherwise they get a copy of their own."""
    readers = [use for value in buffer.values for use in value.uses if not _makes_view(use)]
    if readers and all(map(_is_factor, readers)):
        buffer.move_to(replace(buffer.layout, format=DataFormat.F8))
        return

    buffer.move_to(replace(buffer.layout, format=DataFormat.Bf16))
    for value in buffer.values:
        if uses := list(filter(_is_factor, value.uses)):
            first = next(op for op in program.ops() if any(use.operation is op for use in uses))
            narrow = replace(layout_of(value), format=DataFormat.F8)
            copy = conversion(value, narrow, buffer.producer.node)
            program.block.insert_op_before(copy, first)
            for use in uses:
                use.operation.operands[use.index] = copy.result


def _makes_view(use: Use) -> bool:
    return isinstance(use.operation, SpecOp) and is_view(use.operation)


def _is_factor(use: Use) -> bool:
    return isinstance(use.operation, SpecOp) and use.index < factor_count(use.operation)
