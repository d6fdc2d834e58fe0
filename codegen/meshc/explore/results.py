"""A finished sweep, and its rows as a CSV file."""

import csv
import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from meshc.errors import InternalError, MeshcError, printable
from meshc.explore.axes import Axis
from meshc.explore.estimators import DECODER_FIGURES
from meshc.explore.page import render_page
from meshc.explore.points import Point
from meshc.explore.table import render_table
from meshc.targets import Target
from meshc.writing import replacing

_RANGE = ("device_ns_low", "device_ns_high")
_NUMBER = re.compile(r"[-+]?[0-9.]+")


@dataclass(frozen=True)
class Sweep:
    """The points of a sweep, in the order given. `print` shows them as a table."""

    model: str
    axes: Sequence[Axis]
    points: Sequence[Point] = field(repr=False)

    hardware: Sequence[dict[str, float]] = field(repr=False)
    """The resources of each point."""

    targets: Sequence[Target] = field(repr=False)
    is_decoder: bool

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of the CSV file, with None for the figures of a point that does not fit."""
        has_range = any(_RANGE[0] in point.figures for point in self.points)
        names = ["device_ns", *DECODER_FIGURES * self.is_decoder, *_RANGE * has_range]
        return [
            point.values
            | {"fits": None if point.failed else point.fits}
            | {name: point.figures.get(name) for name in (*names, "bound", "calibrated")}
            | {"best": point.best, "reason": point.reason}
            for point in self.points
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .csv file or an .html page. An earlier file stays until the new one is whole."""
        text = _csv(self.rows) if is_csv(Path(path)) else render_page(self)
        with replacing(Path(path)) as file:
            file.write(text.encode(errors="replace"))

    def __str__(self) -> str:
        return render_table(self)


class IncompleteSweep(InternalError):
    """A fault in meshc at some points. `sweep` has the rows of all."""

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message)
        self.sweep = sweep


def is_csv(path: Path) -> bool:
    """Refuses a file that is not a page either."""
    if path.suffix.casefold() not in (".csv", ".html", ".htm"):
        raise MeshcError(f"cannot tell what to write to {path}; end its name in .csv or .html")
    return path.suffix.casefold() == ".csv"


def _csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value

    # A spreadsheet would take such text for a formula, also after a semicolon in some countries.
    text = printable(value.replace("\n", " | "))
    return text if _NUMBER.fullmatch(text) else re.sub(r"(^ *|;)(?=[-=+@])", r"\1'", text)
