"""Reads the `timing` section of a chip. Its keys and defaults are the spec's."""

import dataclasses
import math
from typing import Any, TypeVar

from meshc.targets import values
from meshc.targets.entries import Entry
from meshc_dialects.meshc import CollectiveTiming, FunctionCycles, LikelyErrors, Timing
from meshc_dialects.support import VerifyError

Constants = TypeVar("Constants", bound=Timing | CollectiveTiming | FunctionCycles | LikelyErrors)


def read_timing(entry: Entry) -> Timing:
    return _read_constants(entry, Timing())


def _read_constants(entry: Entry, constants: Constants) -> Constants:
    names = [field.name for field in dataclasses.fields(constants)]

    # Set one at a time, so that a refusal points at its own line.
    for name, field in entry.fields(required=(), optional=names).items():
        try:
            value = _read_like(getattr(constants, name), field)
            constants = dataclasses.replace(constants, **{name: value})
        except VerifyError as error:
            field.refuse(f"{field.text} cannot be used: {error}")
    return constants


def _read_like(default: object, entry: Entry) -> Any:
    if isinstance(default, CollectiveTiming | FunctionCycles | LikelyErrors):
        return _read_constants(entry, default)
    if isinstance(default, bool):
        return values.word(entry, ("true", "false")) == "true"

    try:
        number = float(entry.text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        entry.refuse(f"'{entry.text}' is not a number; write one such as 1.5, with no unit")
    if number and not 1 / values.LARGEST_NUMBER <= abs(number) <= values.LARGEST_NUMBER:
        entry.refuse(f"{entry.text} is out of range; write 0, or a number from 1e-30 to 1e30")
    return number
