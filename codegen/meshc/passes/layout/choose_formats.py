"""Applies `--dtype` and `--fidelity`, and spares the tensors that a block format would ruin."""

from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.ir import SSAValue

from meshc.errors import MeshcError, choice_among, did_you_mean
from meshc.ir.meshes import altered
from meshc.ir.passes import Pass
from meshc.ir.placement import set_format_note
from meshc.ir.program import Program
from meshc.passes.layout.buffers import Buffer, find_buffers
from meshc.passes.layout.conversions import legalise, swap
from meshc.passes.layout.eight_bits import narrow_factors
from meshc.passes.layout.masks import find_masks
from meshc.passes.layout.whole_numbers import find_whole_numbers
from meshc.targets import FORMATS, Target
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, MathFidelity, PageLayout
from meshc_dialects.support import SpecOp, type_of

MASK = "a mask, masked scores or other huge values, which would zero their neighbours in a block"
VECTOR = "a bias, scale or other broadcast constant: its error would repeat in every row"
ROWS = "stored in rows: block formats exist only in tiles"


@dataclass(frozen=True)
class ChooseFormats(Pass):
    """Stores floats of up to 32 bits in one number format. Integers and f64 stay exact."""

    name: ClassVar[str] = "choose-formats"

    dtype: str = "f32"
    fidelity: str = "exact"

    def run(self, program: Program) -> None:
        format, fidelity = parse_format(self.dtype), parse_fidelity(self.fidelity)
        if fidelity != MathFidelity.Exact:
            _set_fidelity(program, fidelity)
        if format != DataFormat.Native:
            _set_formats(program, format)


def dtype_for(target: Target, requested: str | None) -> str:
    """The format asked for, or else the model's own types, or else the target's first format."""
    if requested is None:
        return "f32" if "f32" in target.formats else target.formats[0]
    if requested.casefold() not in target.formats:
        raise MeshcError(
            f"--dtype {requested}: {target.name} has only the formats {', '.join(target.formats)}"
            + did_you_mean(requested, target.formats)
        )
    return requested.casefold()


def parse_format(text: str) -> DataFormat:
    if text not in FORMATS:
        choices = ", ".join(FORMATS)
        raise MeshcError(f"--dtype {text}: the formats are {choices}{did_you_mean(text, FORMATS)}")
    return FORMATS[text]


def parse_fidelity(text: str) -> MathFidelity:
    return choice_among(MathFidelity, "--fidelity", text)


def _set_fidelity(program: Program, fidelity: MathFidelity) -> None:
    for op in program.ops():
        attributes, types = op.attribute_values(), [type_of(result) for result in op.results]
        if isinstance(attributes.get("fidelity"), MathFidelity) and all(
            type.layout is not None and ops.takes_formats(type.element) for type in types
        ):
            swap(program, op, altered(op, fidelity=fidelity))


def _set_formats(program: Program, format: DataFormat) -> None:
    masks, native = find_masks(program), find_whole_numbers(program)
    if format == DataFormat.F16:
        # Masks do not fit its range, and bf16 would cost masked scores three bits.
        native |= masks

    for buffer in find_buffers(program):
        element = type_of(buffer.values[0]).element
        if ops.takes_formats(element) and native.isdisjoint(buffer.values):
            if reason := _reason_for_bf16(buffer, format, masks):
                buffer.move_to(replace(buffer.layout, format=DataFormat.Bf16))
                set_format_note(buffer.producer, reason)
            elif format == DataFormat.F8:
                narrow_factors(program, buffer)
            else:
                buffer.move_to(replace(buffer.layout, format=format))
    legalise(program)


def _reason_for_bf16(buffer: Buffer, format: DataFormat, masks: set[SSAValue]) -> str | None:
    if not masks.isdisjoint(buffer.values):
        return MASK
    if not ops.is_block_format(format):
        return None
    if buffer.layout.page == PageLayout.RowMajor:
        return ROWS
    return VECTOR if buffer.is_weight and _is_broadcast_vector(buffer.values[0]) else None


def _is_broadcast_vector(value: SSAValue) -> bool:
    shape = type_of(value).shape
    return sum(size > 1 for size in shape) <= 1 and any(
        type_of(result).shape != shape
        for use in value.uses
        if isinstance(use.operation, SpecOp)
        for result in use.operation.results
    )
