"""Reads the attributes that no verifier has seen: those of TTIR, composites and custom calls."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jaxlib.mlir import ir

from meshc.frontends.stablehlo.attributes import array_of

Value = TypeVar("Value")

_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_LISTS = (ir.ArrayAttr, ir.DenseI32ArrayAttr, ir.DenseI64ArrayAttr)


class Settings:
    """An op's attributes, or a dictionary of them. Numbers and flags may be written as strings.

    One that is malformed, or missing without a default, raises ValueError.
    """

    def __init__(self, attributes: Any) -> None:
        self._attributes = attributes

    def has(self, name: str) -> bool:
        return name in self._attributes

    def integer(self, name: str, default: int | None = None) -> int:
        return self._read(name, default, "an integer", _integer)

    def integers(self, name: str, default: Sequence[int] | None = None) -> Sequence[int]:
        """A single integer counts as a list of one."""

        def listed(value: Any) -> Sequence[int]:
            return list(map(_integer, value if isinstance(value, list) else [value]))

        return self._read(name, default, "a list of integers", listed)

    def number(self, name: str, default: float | None = None) -> float:
        def numeric(value: Any) -> float:
            return value if isinstance(value, int) else float(value)

        return self._read(name, default, "a number", numeric)

    def flag(self, name: str, default: bool = False) -> bool:
        return self._read(name, default, "true or false", lambda value: _FLAGS[str(value).lower()])

    def text(self, name: str, default: str | None = None) -> str:
        """A string, or the case of an enum, such as `sum` in `#ttcore.reduce_type<sum>`."""
        return self._read(name, default, "a word", str)

    def choice(self, name: str, cases: dict[str, Value], default: str | None = None) -> Value:
        if (case := self.text(name, default)) not in cases:
            raise ValueError(f"its {name} is '{case}', but must be one of {', '.join(cases)}")
        return cases[case]

    def _read(
        self, name: str, default: Value | None, kind: str, convert: Callable[[Any], Value]
    ) -> Value:
        if not self.has(name):
            if default is None:
                raise ValueError(f"it lacks the attribute {name}")
            return default
        try:
            return convert(_plain(self._attributes[name]))
        except (TypeError, ValueError, KeyError):
            raise ValueError(f"its {name} must be {kind}, not {self._attributes[name]}") from None


def _integer(value: Any) -> int:
    if not isinstance(value, int | str):
        raise TypeError
    return int(value)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, _LISTS):
        return [_plain(each) for each in attribute]
    if isinstance(attribute, ir.DenseElementsAttr):
        return array_of(attribute).tolist()
    if isinstance(attribute, ir.OpaqueAttr):
        return str(attribute).partition("<")[2].removesuffix(">").strip()
    return getattr(attribute, "value", attribute)
