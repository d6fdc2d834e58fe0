"""Reads sizes, grids and other values of a target file as people write them."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction

from meshc.errors import did_you_mean
from meshc.targets.entries import Entry
from meshc_dialects.meshc import Grid, NocNode

LARGEST_SIDE = 256
"""The most rows or columns that a grid or network may have."""

LARGEST_SIZE = 2**48

LARGEST_NUMBER = 1e30
"""With rates and time constants within this factor of 1, no estimate overflows."""

UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    f"{prefix}{suffix}": 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("i", "ib")
}

NUMBER = r"0x[0-9a-f_]+|[1-9]\d{0,2}(?:,\d{3})+|(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?"
SIZE = re.compile(rf"(?P<number>{NUMBER})\s*(?P<unit>[a-z]*)")
PAIR = re.compile(r"(\d{1,9})\s*[-x\u00d7*,]\s*(\d{1,9})")


def integer(entry: Entry, least: int, most: int) -> int:
    number = _number(entry.text.casefold())
    if number is None:
        entry.refuse(f"'{entry.text}' is not a whole number from {least} to {most}")
    if number.denominator != 1 or not least <= number <= most:
        nearest = min(max(round(number), least), most)
        entry.refuse(f"{entry.text} is not a whole number from {least} to {most}; try {nearest}")
    return int(number)


def check_version(entry: Entry, newest: int) -> None:
    version = integer(entry, 1, 10**6)
    if version > newest:
        entry.refuse(f"this meshc reads version {newest}, not {version}; upgrade meshc")


def rate(entry: Entry) -> float:
    try:
        value = float(entry.text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        entry.refuse(
            f"'{entry.text}' is not a positive number; write one such as 1.5, with no unit"
        )
    if not 1 / LARGEST_NUMBER <= value <= LARGEST_NUMBER:
        entry.refuse(f"{entry.text} is out of range; write a number from 1e-30 to 1e30")
    return value


def size(entry: Entry) -> int:
    """Bytes, or a number with a binary unit."""
    match = SIZE.fullmatch(entry.text.casefold())
    number = _number(match["number"]) if match else None
    if match is None or number is None:
        entry.refuse(f"'{entry.text}' is not a size; write bytes, or a size such as 1.5 MiB")

    unit = match["unit"]
    if unit not in UNITS:
        if f"{unit[0]}ib" in UNITS and unit[1:] in ("", "b"):
            binary = f"{match['number']} {unit[0].upper()}iB"
            entry.refuse(f"'{entry.text}' may count in 1000s or in 1024s; write {binary}, or bytes")
        entry.refuse(f"'{entry.text}' has an unknown unit; use B, KiB, MiB or GiB")
    if unit in ("", "b") and number.denominator != 1:
        entry.refuse(f"{entry.text} is not a whole number of bytes; add a unit such as MiB")
    if number * UNITS[unit] > LARGEST_SIZE:
        entry.refuse(f"{entry.text} is more than meshc can address; try {LARGEST_SIZE >> 40} TiB")
    return int(number * UNITS[unit])


def grid(entry: Entry, longest: int = LARGEST_SIDE) -> Grid:
    rows, columns = pair(entry, "rows", "columns", example="8x8")
    if not (1 <= rows <= longest and 1 <= columns <= longest):
        nearest = "x".join(str(min(max(side, 1), longest)) for side in (rows, columns))
        entry.refuse(f"each side must be from 1 to {longest}; try {nearest}")
    return Grid(rows=rows, columns=columns)


def position(entry: Entry) -> NocNode:
    x, y = pair(entry, "x", "y", example="[0, 3]")
    if max(x, y) >= LARGEST_SIDE:
        entry.refuse(f"x and y must be below {LARGEST_SIDE}")
    return NocNode(x=x, y=y)


def word(entry: Entry, choices: Iterable[str]) -> str:
    choices, folded = list(choices), entry.text.casefold().replace("-", "_")
    if folded not in choices:
        entry.refuse(
            f"'{entry.text}' is not one of {', '.join(choices)}{did_you_mean(folded, choices)}"
        )
    return folded


def pair(entry: Entry, first: str, second: str, example: str) -> tuple[int, int]:
    """Two numbers, written as `1x2`, as `[1, 2]` or with their names."""
    if entry.is_mapping:
        fields = entry.fields(required=(first, second))
        parts = [fields[first], fields[second]]
    elif entry.is_list:
        parts = entry.items
    elif match := PAIR.fullmatch(entry.text.casefold()):
        return int(match[1]), int(match[2])
    else:
        parts = []

    if len(parts) != 2:
        entry.refuse(f"expected {first} and {second}, such as {example}")
    return integer(parts[0], 0, 10**9), integer(parts[1], 0, 10**9)


def _number(text: str) -> Fraction | None:
    if not re.fullmatch(rf"-?(?:{NUMBER})", text):
        return None
    digits = text.replace("_", "").replace(",", "")
    try:
        return Fraction(int(digits, 16)) if "x" in digits else Fraction(digits)
    except ValueError:
        return None
