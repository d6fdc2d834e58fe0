"""What a program remembers of its origin: assumed and donated inputs, and who wrote it."""

import sys
import warnings
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, StringAttr, UnitAttr

from meshc.errors import MeshcError, Note, printable
from meshc.ir.arrays import Array
from meshc.ir.function import Function
from meshc.ir.program import Program
from meshc.ir.string_attributes import set_string_list, set_string_table, string_list, string_table

_SPECIALISED = "meshc.specialised_inputs"
_DECIDING = "meshc.deciding_nodes"
_HAND_WRITTEN = "meshc.hand_written"
_DONATED = "donated"
_VALUES_SHOWN = 8


@dataclass(frozen=True)
class SpecialisedInput:
    """An input whose value decides a shape or a branch. The runtime refuses any other value."""

    name: str
    node: str
    """The first node that needed the value."""

    value: str
    """The value as messages show it."""

    checksum: int
    """The CRC-32 of the value's bytes."""

    @classmethod
    def of(cls, name: str, node: str, array: Array) -> Self:
        """Records an input's value. The array must have the input's own element type."""
        text = np.array2string(
            array.reshape(-1) if array.ndim else array,
            max_line_width=sys.maxsize,
            separator=", ",
            threshold=_VALUES_SHOWN,
            edgeitems=_VALUES_SHOWN // 2,
            formatter={"all": str},
        )
        return cls(name, node, text, zlib.crc32(array.tobytes()))


def specialised_inputs(program: Program) -> list[SpecialisedInput]:
    rows = program.module.attributes.get(_SPECIALISED, ArrayAttr(()))
    try:
        texts = [[field.data for field in row] for row in rows]  # type: ignore[attr-defined]
        return [SpecialisedInput(name, node, value, int(crc)) for name, node, value, crc in texts]
    except (AttributeError, TypeError, ValueError) as error:
        raise MeshcError(f"{_SPECIALISED} is not as meshc wrote it; remove it") from error


def set_specialised_inputs(program: Program, inputs: Iterable[SpecialisedInput]) -> None:
    if rows := [ArrayAttr(StringAttr(str(field)) for field in astuple(each)) for each in inputs]:
        program.module.attributes[_SPECIALISED] = ArrayAttr(rows)


def note_specialised_inputs(program: Program) -> None:
    for each in specialised_inputs(program):
        message = (
            f"the program is specialised on input '{each.name}' = {each.value}, which {each.node} "
            "needs at compile time; it will refuse any other value"
        )
        warnings.warn(Note(printable(message)), stacklevel=2)


def deciding_nodes(program: Program) -> set[str]:
    """The nodes that decide a size, and so give what the compiler worked out."""
    return set(string_list(program.module, _DECIDING))


def set_deciding_nodes(program: Program, nodes: Iterable[str]) -> None:
    set_string_list(program.module, _DECIDING, nodes)


def donated_inputs(function: Function) -> dict[str, str]:
    """The inputs that the model lets an output overwrite, each with that output."""
    return string_table(function.op, _DONATED)


def set_donated_inputs(function: Function, pairs: Mapping[str, str]) -> None:
    set_string_table(function.op, _DONATED, pairs)


def is_hand_written(program: Program) -> bool:
    """Whether the user wrote its designs, which makes their failed checks theirs to mend."""
    return _HAND_WRITTEN in program.module.attributes


def mark_hand_written(program: Program) -> None:
    program.module.attributes[_HAND_WRITTEN] = UnitAttr()
