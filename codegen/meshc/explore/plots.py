"""What the plots of a sweep show, in coordinates from 0 to 1."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import TYPE_CHECKING, NamedTuple

from meshc.explore.axes import Axis
from meshc.explore.points import Point
from meshc.explore.table import IN_ALL, PER_USER, Measure, measures_of

if TYPE_CHECKING:
    from meshc.explore.results import Sweep

HUES = 6
_MOST_LABELS = 8

_RESOURCES = {"cores": "cores in all", "dram_gb_per_s": "DRAM GB/s in all"}


class Tick(NamedTuple):
    at: float
    text: str


class Dot(NamedTuple):
    x: float
    y: float
    point: Point
    text: str


class Series(NamedTuple):
    hue: int
    dots: list[Dot]


@dataclass(frozen=True)
class Plot:
    y_title: str
    x_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]

    coloured_by: Axis | None
    has_lines: bool


def plots_of(sweep: Sweep) -> Iterator[Plot]:
    """The trade-offs first, and then each figure against each key."""
    fitting = [point for point in sweep.points if point.fits]
    if not fitting:
        return
    measures = measures_of(sweep)
    varied = [axis for axis in sweep.axes if len(axis.labels) > 1] or list(sweep.axes[:1])

    if IN_ALL in measures:
        speeds = [point.figures[PER_USER.name] for point in fitting]
        yield _scatter(fitting, speeds, PER_USER.title, IN_ALL, varied)
    for name, title in _RESOURCES.items():
        pairs = zip(sweep.points, sweep.hardware, strict=True)
        amounts = [hardware[name] for point, hardware in pairs if point.fits]
        if len(set(amounts)) > 1:
            yield _scatter(fitting, amounts, title, measures[0], varied)

    for measure in measures:
        for axis in varied:
            yield _lines(fitting, axis, measure, [other for other in varied if other != axis])


def _scatter(
    points: Sequence[Point], xs: Sequence[float], title: str, measure: Measure, axes: Sequence[Axis]
) -> Plot:
    right, x_ticks = _scale(max(xs), "{:,g}".format)
    top, y_ticks = _y_scale(points, measure)
    colours = _colours(axes)
    series = [
        Series(_hue(point, colours), [_dot(x / right, point, measure, top)])
        for point, x in zip(points, xs, strict=True)
    ]
    return Plot(measure.title, title, x_ticks, y_ticks, series, colours, has_lines=False)


def _lines(points: Sequence[Point], axis: Axis, measure: Measure, others: Sequence[Axis]) -> Plot:
    """A line for each combination of the other keys."""
    places = {label: (n + 0.5) / len(axis.labels) for n, label in enumerate(axis.labels)}
    top, y_ticks = _y_scale(points, measure)
    lines = defaultdict(list)
    for point in points:
        dot = _dot(places[point.values[axis.key]], point, measure, top)
        lines[tuple(point.values[other.key] for other in others)].append(dot)

    colours = _colours(others)
    series = [Series(_hue(dots[0].point, colours), dots) for dots in lines.values()]
    x_ticks = [Tick(at, label) for label, at in places.items()][:: ceil(len(places) / _MOST_LABELS)]
    return Plot(measure.title, axis.key, x_ticks, y_ticks, series, colours, has_lines=True)


def _dot(x: float, point: Point, measure: Measure, top: float) -> Dot:
    value = point.figures[measure.name]
    return Dot(x, value / top, point, f"{point.label}: {measure.spell(value)}")


def _colours(axes: Sequence[Axis]) -> Axis | None:
    return next((axis for axis in axes if len(axis.labels) <= HUES), None)


def _hue(point: Point, colours: Axis | None) -> int:
    return colours.labels.index(point.values[colours.key]) if colours else 0


def _y_scale(points: Sequence[Point], measure: Measure) -> tuple[float, list[Tick]]:
    return _scale(max(point.figures[measure.name] for point in points), measure.spell)


def _scale(most: float, spell: Callable[[float], str]) -> tuple[float, list[Tick]]:
    """The end of an axis that starts at 0, and its round steps."""
    most = most or 1
    power = 10.0 ** floor(log10(most / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 6)
    steps = ceil(most / step)
    return steps * step, [Tick(n / steps, spell(n * step) if n else "0") for n in range(steps + 1)]
