"""A sweep in words, for the terminal and the page."""

from __future__ import annotations

from collections.abc import Callable
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

from meshc.errors import printable
from meshc.explore.points import Point
from meshc.explore.trade_offs import WORTHWHILE, fixed_keys
from meshc.report.figures import BOUNDS, counted, duration

if TYPE_CHECKING:
    from meshc.explore.results import Sweep

_WIDTH = 96


class Measure(NamedTuple):
    name: str
    title: str
    spell: Callable[[float], str]


TIME = Measure("device_ns", "Time", duration)
PER_USER = Measure("tokens_per_s_per_user", "Tokens/s per user", "{:,.1f}".format)
IN_ALL = Measure("tokens_per_s", "Tokens/s in all", "{:,.1f}".format)
FIRST_TOKEN = Measure("first_token_ns", "First token", duration)
CONTEXT = Measure("max_context", "Largest context", "{:,.0f}".format)


def measures_of(sweep: Sweep) -> list[Measure]:
    if not sweep.is_decoder:
        return [TIME]
    is_batched = any(
        x.figures.get(IN_ALL.name) != x.figures.get(PER_USER.name) for x in sweep.points
    )
    return [PER_USER, *[IN_ALL] * is_batched, FIRST_TOKEN, CONTEXT]


def headings(sweep: Sweep) -> list[str]:
    """Those of the figures, which follow the keys."""
    titles = [measure.title for measure in measures_of(sweep)]
    if _has_ranges(sweep):
        titles.append("Step on the device" if sweep.is_decoder else "Likely range")
    return [*titles, "Bound by"]


def rows_of(sweep: Sweep) -> list[tuple[Point, list[str]]]:
    """Each point with its figures under `headings`, if it fits."""
    measures, has_ranges = measures_of(sweep), _has_ranges(sweep)
    return [(point, _cells(point, measures, has_ranges)) for point in sweep.points]


def _has_ranges(sweep: Sweep) -> bool:
    return any("device_ns_low" in point.figures for point in sweep.points)


def _cells(point: Point, measures: list[Measure], has_ranges: bool) -> list[str]:
    if not (figures := point.figures):
        return []
    texts = [measure.spell(figures[measure.name]) for measure in measures]
    if "device_ns_low" in figures:
        texts.append(
            f"{duration(figures['device_ns_low'])} to {duration(figures['device_ns_high'])}"
        )
    elif has_ranges:
        texts.append("unknown")
    return [*texts, BOUNDS.get(figures["bound"], "nothing")]


def subject(sweep: Sweep) -> str:
    """The points, and the target if they share one."""
    names = {target.name.partition(" (changed: ")[0] for target in sweep.targets}
    where = f" on {names.pop()}" if len(names) == 1 else ""
    return f"at {counted(len(sweep.points), 'point')}{where}"


def legend(sweep: Sweep) -> str:
    keys = fixed_keys(sweep.axes)
    rivals = f"no point with the same {', '.join(keys)}" if keys else "no point"
    in_all = " in every figure" if sweep.is_decoder else ""
    return (
        f"The best trade-offs: {rivals} does better{in_all} on the same hardware, or comes within "
        f"{WORTHWHILE - 1:.0%} on less."
    )


def caveat(sweep: Sweep) -> str:
    sentences = ["Times are estimates from an emulator's counts, not measurements of hardware."]
    fitting = [point for point in sweep.points if point.fits]
    if count := sum(not point.figures["calibrated"] for point in fitting):
        sentences.append(f"The target is uncalibrated at {count:,} of {len(fitting):,} points.")

    changes: dict[str, dict[str, None]] = {}
    for origin in filter(None, (target.origin for target in sweep.targets)):
        changes.setdefault(origin.name, {}).update(dict.fromkeys(origin.keys))
    for name, keys in changes.items():
        sentences.append(f"It differs from the built-in {name} in {', '.join(keys)}.")
    return " ".join(sentences)


def render_table(sweep: Sweep) -> str:
    keys = [printable(axis.key) for axis in sweep.axes]
    header = [*keys, *headings(sweep)]
    rows = [[*map(printable, x.values.values()), *cells] for x, cells in rows_of(sweep)]
    widths = [max(len(x[n]) for x in (header, *rows) if x[n:]) for n in range(len(header))]

    def line(texts: list[str]) -> str:
        numbers = range(len(keys), len(header) - 1)
        aligned = (x.rjust if n in numbers else x.ljust for n, x in enumerate(texts))
        return "  ".join(align(width) for align, width in zip(aligned, widths, strict=False))

    lines = [f"  {line(header)}"]
    for point, row in zip(sweep.points, rows, strict=True):
        reason = printable(point.reason.partition("\n")[0])
        ending = "" if point.fits else f"  {point.verdict}: {reason}"
        lines.append(f"{'*' if point.best else ' '} {line(row)}{ending}")

    notes = (f"* {legend(sweep)}", caveat(sweep))
    paragraphs = [printable(f"{sweep.model} {subject(sweep)}"), "\n".join(map(str.rstrip, lines))]
    return "\n\n".join([*paragraphs, *(fill(printable(note), _WIDTH) for note in notes)])
