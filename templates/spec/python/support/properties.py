"""What an op holds: its attributes' values, and how its operands fall into groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, TypeVar

from xdsl.ir import Data, SSAValue
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from .definitions import OpDefinition
from .kinds import INT, ListOf, format_parameters, parse_parameters
from .messages import failure

OperandGroup: TypeAlias = SSAValue | tuple[SSAValue, ...] | None

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Properties:
    """All that an op holds besides its operands and result types."""

    definition: OpDefinition
    counts: tuple[int, ...]
    """How many values each operand of the definition has."""

    values: tuple[Any, ...] = field(compare=False)
    keys: tuple[Any, ...] = field(init=False)

    def __post_init__(self) -> None:
        pairs = zip(self.definition.attributes, self.values, strict=True)
        object.__setattr__(self, "keys", tuple(each.kind.key(value) for each, value in pairs))


class PropertiesAttr(Data[Properties]):
    """Shows only in MLIR's generic syntax. Each dialect has a subclass that knows its ops."""

    definitions: ClassVar[dict[str, OpDefinition]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.definitions = {}

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Properties:
        with parser.in_angle_brackets():
            definition = cls.definitions[parser.parse_keyword_in(cls.definitions)]
            counts = ListOf(INT).parse(parser)
            values = parse_parameters(parser, definition.attributes)
        return Properties(definition, counts, tuple(values.values()))

    def print_parameter(self, printer: Printer) -> None:
        definition, counts = self.data.definition, list(self.data.counts)
        values = format_parameters(definition.attributes, self.data.values)
        printer.print_string(f"<{definition.mnemonic} {counts} {values}>")


def grouped(
    definition: OpDefinition, counts: Sequence[int], values: Sequence[_Value]
) -> list[_Value | tuple[_Value, ...] | None]:
    """Splits a flat list into one entry for each operand of the definition."""
    if sum(counts) != len(values) or len(counts) != len(definition.operands):
        raise failure("{} takes {} operands, not {}", definition.mnemonic, sum(counts), len(values))

    groups: list[_Value | tuple[_Value, ...] | None] = []
    start = 0

    for operand, count in zip(definition.operands, counts, strict=True):
        if operand.variadic and count >= 0:
            groups.append(tuple(values[start : start + count]))
        elif count == 1 or (count == 0 and operand.optional):
            groups.append(values[start] if count else None)
        else:
            raise failure("{} cannot have {} values", operand.name, count)
        start += count
    return groups
