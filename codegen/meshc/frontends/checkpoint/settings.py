"""Typed access to a JSON object of a checkpoint, which remembers the keys that nobody has read."""

import json
from collections.abc import Collection, Mapping
from math import isfinite
from textwrap import shorten
from typing import Any

from meshc.errors import MeshcError, did_you_mean, printable

MOST_SIZE = 1 << 24

_POSITIVE = "above 0, from 1e-30 to 1e30"


class Settings:
    """A key that is absent or null takes the default. Without a default, that is an error."""

    def __init__(self, entries: Mapping[str, Any], where: str) -> None:
        self.entries, self.where = dict(entries), where
        self._read: set[str] = set()

    def get(self, key: str) -> Any:
        self._read.add(key)
        return self.entries.get(key)

    def unread(self) -> dict[str, Any]:
        return {key: value for key, value in self.entries.items() if key not in self._read}

    def size(
        self, key: str, default: int | None = None, *, least: int = 1, most: int = MOST_SIZE
    ) -> int:
        value = self._given(key, default)
        if not (_is_number(value) and value == int(value) and least <= value <= most):
            raise self.invalid(key, f"a whole number from {least} to {most:,}")
        return int(value)

    def positive(self, key: str, default: float | None = None) -> float:
        value = self._given(key, default)
        if not _is_positive(value):
            raise self.invalid(key, f"a number {_POSITIVE}")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self._given(key, default)
        if value not in (True, False):
            raise self.invalid(key, "true or false")
        return bool(value)

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        value = self._given(key, default)
        if not (isinstance(value, str) and value in choices):
            hint = did_you_mean(str(value), choices)
            raise self.unsupported(key, f"meshc implements {', '.join(choices)}{hint}")
        return value

    def whole_numbers(self, key: str) -> tuple[int, ...]:
        """One number or a list of them, as for token ids."""
        value = self._given(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(_is_number(each) and each == int(each) for each in values):
            raise self.invalid(key, "a whole number, or a list of them")
        return tuple(map(int, values))

    def positives(self, key: str, count: int) -> tuple[float, ...]:
        values = self._given(key, None)
        is_list = isinstance(values, list) and len(values) == count
        if not (is_list and all(map(_is_positive, values))):
            raise self.invalid(key, f"a list of {count} numbers {_POSITIVE}")
        return tuple(map(float, values))

    def nested(self, key: str) -> "Settings":
        value = self._given(key, {})
        if not isinstance(value, dict):
            raise self.invalid(key, "an object, in braces")
        return Settings(value, f"{self.where}: {key}")

    def invalid(self, key: str, expected: str) -> MeshcError:
        return MeshcError(f"{self.where}: {self._spell(key)}, but it must be {expected}")

    def unsupported(self, key: str, cure: str) -> MeshcError:
        return MeshcError(f"{self.where}: {self._spell(key)}, which is not supported; {cure}")

    def _given(self, key: str, default: object) -> Any:
        value = self.get(key)
        if value is None and default is None:
            hint = did_you_mean(key, self.unread())
            raise MeshcError(f"{self.where} has no {key}; add it{hint}")
        return default if value is None else value

    def _spell(self, key: str) -> str:
        return f"{printable(key)} is {shorten(json.dumps(self.entries.get(key)), 80)}"


def _is_positive(value: Any) -> bool:
    """Well within the range of f32, in which the model computes."""
    return _is_number(value) and 1e-30 <= value <= 1e30


def _is_number(value: Any) -> bool:
    if isinstance(value, float):
        return isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 1 << 63
