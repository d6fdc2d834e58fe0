"""The report as one HTML page, which needs no other file and no network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from meshc.decoding import Phases
from meshc.plans import Plan
from meshc.report import charts, decoder, figures, vocabulary
from meshc.report.advice import Advice, advise
from meshc.report.choices import Choices, choices_in, decisions_by_op
from meshc.report.figures import Hint, Statistics
from meshc.report.invocation import UNKNOWN, Invocation
from meshc.report.op_table import OpTable
from meshc.resources import data_path


@dataclass(frozen=True)
class _Call:
    """The part of a page that is about one call of one function."""

    run: Statistics
    advice: list[Advice]
    choices: list[Choices]
    table: OpTable

    @classmethod
    def of(cls, run: Statistics, plan: Plan | None, invocation: Invocation) -> Self:
        choices = list(choices_in(plan, run))
        return cls(
            run=run,
            advice=advise(run, invocation.options),
            choices=choices,
            table=OpTable(run, decisions_by_op(plan, run), choices, invocation.scopes),
        )

    def data(self) -> dict[str, Any]:
        """What the page's scripts draw."""
        return self.table.data() | {
            "ns": self.run["device_ns"],
            "memory": charts.memory_chart(self.run),
            "roofline": charts.roofline_chart(self.run),
            "maps": charts.chip_maps(self.run),
        }


def template(name: str) -> Template:
    environment = Environment(
        loader=FileSystemLoader(data_path("templates", "report")),
        undefined=StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "duration": figures.duration,
        "size": figures.size,
        "share_of": figures.share,
    }
    environment.globals["words"] = figures
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def render_page(
    run: Statistics,
    plan: Plan | None = None,
    hints: Sequence[Hint] = (),
    invocation: Invocation = UNKNOWN,
    phases: Phases | None = None,
) -> str:
    """With a decoder's `phases`, the page has both of its functions and opens on that of `run`."""
    run = invocation.titled(run)
    runs = [phases.prefill, phases.decode] if phases else [run]
    calls = [_Call.of(each, plan, invocation) for each in runs]
    choices = [section for call in calls for section in call.choices]
    speeds = phases and charts.speed_chart(phases.tokens_per_s, run["decoder"]["prompt_tokens"])

    return template("page.html.j2").render(
        run=run,
        subject=run["model"] if phases else figures.subject(run),
        command=invocation.command,
        hints=hints,
        decoder=decoder if "decoder" in run else None,
        phases=phases,
        calls=calls,
        bound_key=vocabulary.bound_key(op["bound"] for each in runs for op in each["ops"]),
        layout_key=vocabulary.layout_key((x for c in calls for x in c.table.layouts()), choices),
        split_key=vocabulary.split_key(choices),
        data={"calls": [call.data() for call in calls], "speeds": speeds},
    )
