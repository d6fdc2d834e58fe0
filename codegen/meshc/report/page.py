"""The report as one HTML page, which needs no other file and no network."""

from collections.abc import Sequence

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from meshc.plans import Plan
from meshc.report import figures
from meshc.report.advice import advise, only_moves
from meshc.report.choices import choices_in
from meshc.report.decoder import decoder_figures, decoder_title
from meshc.report.figures import Hint, Statistics
from meshc.resources import data_path

_NOT_DRAWN = ("load", "ethernet", "ethernet_steps", "host_us")


def template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(data_path("templates", "report")),
        undefined=StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": figures.duration, "share_of": figures.share}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def render_page(run: Statistics, plan: Plan | None = None, hints: Sequence[Hint] = ()) -> str:
    return template("page.html.j2").render(
        run={**run, "ops": [_as_drawn(op) for op in run["ops"]]},
        figures=figures.headline_figures(run),
        serving=(decoder_title(run), decoder_figures(run)) if "decoder" in run else None,
        caveat=figures.caveat(run),
        specialisations=figures.specialisations(run),
        subject=figures.subject(run),
        assumptions=figures.assumptions(run),
        hints=hints,
        bounds=figures.BOUNDS,
        time_by_bound=figures.time_by_bound(run),
        ops_by_place=figures.ops_by_place(run),
        advice=advise(run),
        choices=list(choices_in(plan)),
    )


def _as_drawn(op: Statistics) -> Statistics:
    drawn = {key: value for key, value in op.items() if key not in _NOT_DRAWN}
    return drawn | {"computes": op["flops"] > 0 and not (only_moves(op) or op["pcie_bytes"])}
