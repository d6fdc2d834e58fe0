"""Applies the precision rules, and spares the tensors that they would ruin."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from xdsl.ir import Operation, SSAValue

from meshc.ir.meshes import altered
from meshc.ir.passes import Pass
from meshc.ir.placement import set_format_note, set_silicon
from meshc.ir.program import Program
from meshc.ir.traits import has_fidelity
from meshc.op_rules import rule_of
from meshc.passes.tile.attach_target import chip_of
from meshc.passes.tile.formats.exact_values import ExactValues, find_exact_values
from meshc.passes.tile.formats.masks import find_masks
from meshc.passes.tile.formats.product_operands import Reading, read_copies, readings_of
from meshc.passes.tile.formats.requested import Requested, activation_format
from meshc.passes.tile.layouts.conversions import legalise, swap
from meshc.passes.tile.memory.buffers import Buffer, find_buffers
from meshc.precision import Precision, load_precision, parse_format
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, MathFidelity, PageLayout, Silicon
from meshc_dialects.support import ElementType, SpecOp, type_of

MASK = "a mask, masked scores or other huge values, which would zero their neighbours in a block"
VECTOR = "a bias, scale or other broadcast constant: its error would repeat in every row"
ROWS = "stored in rows: block formats exist only in tiles"
TABLE = "a table whose rows are looked up: no sum averages their errors out"


@dataclass(frozen=True)
class ChooseFormats(Pass):
    """Gives floats of up to 32 bits their formats, and products their arithmetic.

    Integers and f64 stay exact.
    """

    name: ClassVar[str] = "choose-formats"

    precision: Precision | str = ""
    dtype: str = ""
    weights: str = ""
    fidelity: str = ""
    widest_operand: str = "f32"
    """The format in which the target's products read f32."""

    minus_one_flaw: bool = False

    def run(self, program: Program) -> None:
        precision = load_precision(
            self.precision or None, dtype=self.dtype, weights=self.weights, fidelity=self.fidelity
        )
        widest = parse_format(self.widest_operand, "widest-operand")
        narrows = precision.narrows or widest != DataFormat.Native
        if not (narrows or precision.changes_products or precision.nodes):
            return

        requested = Requested(program, precision, chip_of(program), widest)
        sequence, exact = program.running_ops(), find_exact_values(program)
        requested.rules.note_idle_rules(sequence)
        products = (op for op in sequence if has_fidelity(op) and op not in exact.products)
        fidelities = {op: requested.fidelity(op) for op in products}
        for op, fidelity in fidelities.items():
            settings = requested.rules.of_product(op)
            if settings.is_silicon and rule_of(op).mma_operands:
                silicon = Silicon(
                    fidelity=fidelity,
                    has_bf16_accumulator=settings.accumulator == DataFormat.Bf16,
                    has_minus_one_flaw=self.minus_one_flaw,
                )
                set_silicon(op, silicon)

        if narrows:
            _Formats(program, requested, exact).apply()
        for op, fidelity in fidelities.items():
            if fidelity != MathFidelity.Exact:
                swap(program, op, altered(op, fidelity=fidelity))


class _Choice(NamedTuple):
    format: DataFormat
    note: str | None = None
    copies: tuple[tuple[Reading, DataFormat], ...] = ()
    """The products that read the buffer in another format."""


class _Formats:
    def __init__(self, program: Program, requested: Requested, exact: ExactValues) -> None:
        self.program, self.requested, self.exact = program, requested, exact
        self.roles = requested.roles
        self.masks = find_masks(program)
        self.stored: dict[SSAValue, DataFormat] = {}

    def apply(self) -> None:
        # A new layout makes a new value, so all is decided before anything changes.
        choices = {
            buffer: self._choose(buffer)
            for buffer in find_buffers(self.program)
            if ops.takes_formats(type_of(buffer.values[0]).element)
        }

        positions: dict[Operation, int] = {op: at for at, op in enumerate(self.program.ops())}
        for buffer, choice in choices.items():
            if choice is not None:
                buffer.move_to(replace(buffer.layout, format=choice.format))
                if choice.note:
                    set_format_note(buffer.producer, choice.note)
                read_copies(choice.copies, buffer.producer.node, positions)
        legalise(self.program)

    def _choose(self, buffer: Buffer) -> _Choice | None:
        usual = self.requested.stored(buffer.values)
        is_exact = not self.exact.tensors.isdisjoint(buffer.values)
        is_mask = not self.masks.isdisjoint(buffer.values)
        if is_mask and usual in (DataFormat.Native, DataFormat.F16):
            # Masks do not fit f16's range, and bf16 would cost masked scores three bits.
            return None

        readings, are_all = readings_of(buffer, self.exact.products)
        is_spared = is_exact or _would_skip_rounding(buffer, usual)
        wanted = {each: self._wanted(each, usual, is_spared) for each in readings}

        # What only products read is written as they read it.
        formats = set(wanted.values())
        format = formats.pop() if are_all and len(formats) == 1 else usual
        note = MASK if is_mask else self._reason_for_bf16(buffer, format)
        if is_exact or _would_skip_rounding(buffer, format):
            format, note = DataFormat.Native, None
        elif note:
            format = DataFormat.Bf16
        self.stored[buffer.values[0]] = format

        copies = []
        for reading, copy in wanted.items():
            if is_mask or self._reason_for_bf16(buffer, copy) in (ROWS, VECTOR):
                copy = DataFormat.Bf16
            if copy != format:
                copies.append((reading, copy))
        return _Choice(format, note, tuple(copies))

    def _wanted(self, reading: Reading, usual: DataFormat, is_spared: bool) -> DataFormat:
        """The format in which a product reads an operand that is usually stored in `usual`."""
        (op, position), requested = reading, self.requested
        format = requested.read(op, position) if requested.mixes_formats else requested.common(op)
        constants = self.roles.constants_in(op.operands[position])

        if format is None:
            own = activation_format(requested.rules.of_product(op))
            format = own if is_spared and not constants else usual
        elif ops.is_block_format(format) and format in map(self.stored.get, constants):
            # A weight that was moved on the device has other blocks, and would be rounded twice.
            format = usual
        return requested.widest if format == DataFormat.Native else format

    def _reason_for_bf16(self, buffer: Buffer, format: DataFormat) -> str | None:
        value = buffer.values[0]
        if not ops.is_block_format(format):
            return None
        if buffer.layout.page == PageLayout.RowMajor:
            return ROWS
        is_constant = self.roles.constants_in(value) == (value,)
        if is_constant and any(map(_is_broadcast_vector, buffer.values)):
            return VECTOR
        return TABLE if value in self.roles.tables else None


def _would_skip_rounding(buffer: Buffer, format: DataFormat) -> bool:
    """Whether a format is finer than a result's own type, to which the model rounds it."""
    is_bf16 = type_of(buffer.values[0]).element == ElementType.bf16
    return format == DataFormat.F16 and is_bf16 and not buffer.is_weight


def _is_broadcast_vector(value: SSAValue) -> bool:
    shape = type_of(value).shape
    return sum(size > 1 for size in shape) <= 1 and any(
        type_of(result).shape != shape
        for use in value.uses
        if isinstance(use.operation, SpecOp)
        for result in use.operation.results
    )
