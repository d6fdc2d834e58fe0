"""A sweep as one HTML page, which needs no other file, no network and no script."""

from __future__ import annotations

from typing import TYPE_CHECKING

from meshc.explore import table
from meshc.explore.plots import plots_of
from meshc.report.figures import Figure
from meshc.report.page import template

if TYPE_CHECKING:
    from meshc.explore.results import Sweep


def render_page(sweep: Sweep) -> str:
    return template("sweep.html.j2").render(
        sweep=sweep,
        subject=table.subject(sweep),
        caveat=table.caveat(sweep),
        legend=table.legend(sweep),
        figures=_headline_figures(sweep),
        plots=list(plots_of(sweep)),
        headings=table.headings(sweep),
        rows=table.rows_of(sweep),
    )


def _headline_figures(sweep: Sweep) -> list[Figure]:
    fitting, figures = [point for point in sweep.points if point.fits], []
    for measure in table.measures_of(sweep) if fitting else ():
        sign = 1 if measure.name.endswith("_ns") else -1
        top = min(fitting, key=lambda point: (sign * point.figures[measure.name], not point.best))
        value = measure.spell(top.figures[measure.name])
        figures.append(Figure(f"{measure.title}, at best", value, top.label))

    of_all = f"of {len(sweep.points):,} points"
    return [
        *figures,
        Figure("Best trade-offs", f"{sum(point.best for point in fitting):,}", of_all),
        Figure("Fit", f"{len(fitting):,}", of_all),
    ]
