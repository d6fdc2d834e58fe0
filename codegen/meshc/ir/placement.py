"""What the layout passes attach to an op: its schedule, its addresses, and notes on its results."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, UnitAttr, i64
from xdsl.ir import Operation

from meshc.errors import IRError
from meshc_dialects.meshc import (
    ReshapeOp,
    Schedule,
    ScheduleAttr,
    Silicon,
    SiliconAttr,
    ToLayoutOp,
    ToMemoryConfigOp,
)
from meshc_dialects.support import SpecOp

if TYPE_CHECKING:
    from meshc.ir.program import Program


def schedule_of(op: SpecOp) -> Schedule:
    """How the op is split over the cores."""
    attribute = op.attributes.get("schedule")
    if not isinstance(attribute, ScheduleAttr):
        raise IRError(f"{label_of(op)}: the op has no schedule; run schedule-ops first")
    if len(attribute.data.buffers) != len(op.operands) + len(op.results):
        raise IRError(f"{label_of(op)}: a schedule needs one buffer per operand and result")
    return attribute.data


def set_schedule(op: SpecOp, schedule: Schedule) -> None:
    op.attributes["schedule"] = ScheduleAttr(schedule)


def addresses_of(op: SpecOp) -> tuple[int, ...]:
    """Where each result starts in every bank of its memory. Host results have 0."""
    attribute = op.attributes.get("addresses")
    if not isinstance(attribute, DenseArrayBase):
        raise IRError(f"{label_of(op)}: the op has no addresses; run plan-memory first")
    return tuple(int(address) for address in attribute.get_values())


def set_addresses(op: SpecOp, addresses: Iterable[int]) -> None:
    op.attributes["addresses"] = DenseArrayBase.from_list(i64, list(addresses))


def is_pinned(op: SpecOp) -> bool:
    """Whether later passes must leave the layouts of the op's results as they are."""
    return "pinned" in op.attributes


def pin(op: SpecOp) -> None:
    op.attributes["pinned"] = UnitAttr()


def is_in_place(op: SpecOp) -> bool:
    """Whether an op overwrites its operand. For a store: whether the value is there already."""
    return "in_place" in op.attributes


def set_in_place(op: SpecOp) -> None:
    op.attributes["in_place"] = UnitAttr()


def is_kept_copy(op: Operation) -> bool:
    """Whether an op must not become a view, because its operand or its result is overwritten."""
    return "kept_copy" in op.attributes


def keep_copy(op: object) -> None:
    if isinstance(op, ReshapeOp | ToLayoutOp | ToMemoryConfigOp):
        op.attributes["kept_copy"] = UnitAttr()


def reuses_buffer(op: SpecOp) -> bool:
    """Whether the op's result goes into a buffer that is allocated already."""
    return "reuses_buffer" in op.attributes


def set_reuses_buffer(op: SpecOp) -> None:
    op.attributes["reuses_buffer"] = UnitAttr()


def silicon_of(op: SpecOp) -> Silicon | None:
    """The chip's own arithmetic, if the op's products are to follow it. Its schedule repeats it."""
    attribute = op.attributes.get("silicon")
    return attribute.data if isinstance(attribute, SiliconAttr) else None


def set_silicon(op: SpecOp, silicon: Silicon) -> None:
    op.attributes["silicon"] = SiliconAttr(silicon)


def set_format_note(op: SpecOp, reason: str | None) -> None:
    """Records why the op's result is in bf16 whatever format was asked for, or that it is not."""
    if reason is None:
        op.attributes.pop("format_note", None)
    else:
        op.attributes["format_note"] = StringAttr(reason)


def format_notes(program: "Program") -> dict[str, str]:
    """The nodes that were kept in bf16, each with the reason."""
    return {
        label_of(op): note.data
        for op in program.ops()
        if isinstance(note := op.attributes.get("format_note"), StringAttr)
    }


def label_of(op: SpecOp) -> str:
    """The name by which messages refer to an op."""
    return op.node or op.name
