"""Enums whose cases have both a fixed number and a spelling."""

from enum import Enum, Flag
from typing import Self

from .messages import failure

# Python keeps only the first of two members with one value, but text may spell either.
_MASKS: dict[type, dict[str, int]] = {}


class SpelledEnum(Enum):
    """`str()` gives a case's spelling, and `.value` its number."""

    _value_: int
    spelling: str

    def __new__(cls, value: int, spelling: str = "") -> Self:
        case = object.__new__(cls)
        case._value_ = value
        case.spelling = spelling
        return case

    __hash__ = object.__hash__  # Each case exists once, and Enum's own hash is slow.

    def __str__(self) -> str:
        return self.spelling

    @classmethod
    def from_spelling(cls, text: str) -> Self:
        for case in cls:
            if case.spelling == text:
                return case
        raise failure("'{}' is no {}; choose from {}", text, cls.__name__, tuple(cls))


class SpelledFlags(Flag):
    """`str()` gives the name of a flag or group, or else flags joined by `|`, or `none`."""

    _value_: int
    spelling: str

    def __new__(cls, value: int, spelling: str = "") -> Self:
        flag = object.__new__(cls)
        flag._value_ = value
        flag.spelling = spelling
        _MASKS.setdefault(cls, {})[spelling] = value
        return flag

    def __str__(self) -> str:
        if hasattr(self, "spelling"):
            return self.spelling
        return "|".join(flag.spelling for flag in type(self) if flag in self) or "none"

    @classmethod
    def from_spelling(cls, text: str) -> Self:
        flags = cls(0)
        masks = _MASKS[cls]

        for word in text.split("|") if text != "none" else ():
            if word not in masks:
                raise failure("'{}' is no {}; choose from {}", word, cls.__name__, tuple(masks))
            flags |= cls(masks[word])
        return flags
