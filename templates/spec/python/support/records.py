"""Attributes: checked values, and the xDSL attributes that carry them."""

from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from .kinds import Kind, Parameter, format_parameters, parse_parameters
from .messages import VerifyError


@dataclass(frozen=True, eq=False)
class Record:
    """The base of every attribute. One that exists has passed its checks."""

    _kinds: ClassVar[tuple[Kind, ...]]
    _parameters: ClassVar[tuple[Parameter, ...]]
    _wrapper: ClassVar[type["RecordAttr[Any]"]]

    def __post_init__(self) -> None:
        members = vars(self)
        for parameter in self._parameters:
            members[parameter.name] = parameter.coerce(members[parameter.name])
        self._check()

    def _check(self) -> None:
        """Overridden by attributes that have checks."""

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        members = vars(self)
        return tuple([each.kind.key(members[each.name]) for each in self._parameters])

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __getstate__(self) -> dict[str, Any]:
        """Another process has other hashes."""
        return {name: value for name, value in vars(self).items() if name != "_hash"}

    def __str__(self) -> str:
        values = (getattr(self, each.name) for each in self._parameters)
        return format_parameters(self._parameters, values)


_Record = TypeVar("_Record", bound=Record)


def _parameters_of(record: type[Record]) -> tuple[Parameter, ...]:
    members = zip(fields(record), record._kinds, strict=True)
    return tuple(
        Parameter(member.name, kind, ... if member.default is MISSING else member.default)
        for member, kind in members
    )


def _parse_record(record: type[_Record], parser: AttrParser) -> _Record:
    start = parser.pos
    values = parse_parameters(parser, record._parameters)

    try:
        return record(**values)
    except VerifyError as error:
        parser.raise_error(str(error), start, parser.pos)


class RecordAttr(Data[_Record]):
    """A record as an xDSL attribute: `#dialect.mnemonic<name = value, ...>`."""

    record: ClassVar[type[Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()

        # The wrapper is declared right after its record, whose fields are complete by then.
        cls.record._parameters = _parameters_of(cls.record)
        cls.record._wrapper = cls

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Record:
        record: _Record = _parse_record(cls.record, parser)
        return record

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


def wrap(record: Record) -> RecordAttr[Any]:
    return record._wrapper(record)


@dataclass(frozen=True)
class RecordOf(Kind):
    record: type[Record]

    def coerce(self, value: Any) -> Record:
        if not isinstance(value, self.record):
            raise TypeError(f"expected a {self.record.__name__}")
        return value

    def parse(self, parser: AttrParser) -> Record:
        return _parse_record(self.record, parser)


class OneOf(Kind):
    """A value of an interface, whose text starts with the mnemonic of its attribute."""

    def __init__(self, *records: type[Record]) -> None:
        self.records = records

    def coerce(self, value: Any) -> Record:
        if not isinstance(value, self.records):
            raise TypeError(f"expected a {' or '.join(each.__name__ for each in self.records)}")
        return value

    def format(self, value: Record) -> str:
        return f"{_mnemonic(type(value))}{value}"

    def parse(self, parser: AttrParser) -> Record:
        records = {_mnemonic(record): record for record in self.records}
        return _parse_record(records[parser.parse_keyword_in(records)], parser)


def _mnemonic(record: type[Record]) -> str:
    return record._wrapper.name.partition(".")[2]
