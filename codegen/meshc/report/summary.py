"""The report as a few lines for a terminal."""

from collections.abc import Sequence
from textwrap import fill, wrap

from meshc.errors import printable
from meshc.plans import Plan
from meshc.report.advice import NOTABLE_SHARE, Advice, advise
from meshc.report.choices import Choices, choices_in
from meshc.report.decoder import decoder_figures, decoder_title
from meshc.report.figures import (
    BOUNDS,
    Figure,
    Hint,
    Statistics,
    assumptions,
    caveat,
    counted,
    device_ops,
    duration,
    headline_figures,
    ops_by_place,
    share,
    specialisations,
    subject,
    time_by_bound,
)
from meshc.report.invocation import UNKNOWN, Invocation

_WIDTH = 96
_LISTED = 3
_EXPLAINED_SHARE = 0.1


def summarise(
    run: Statistics,
    plan: Plan | None = None,
    hints: Sequence[Hint] = (),
    invocation: Invocation = UNKNOWN,
) -> str:
    run = invocation.titled(run)
    bounds = ", ".join(
        f"{BOUNDS[bound]} {share(ns, run['device_ns'])}" for bound, ns in time_by_bound(run).items()
    )
    costliest = sorted(device_ops(run), key=lambda op: -op["device_ns"])[:_LISTED]

    serving = {decoder_title(run): _lines(decoder_figures(run))} if "decoder" in run else {}
    sections = {
        **serving,
        f"{printable(subject(run))} on {printable(run['target'])}": [
            *_lines(headline_figures(run)),
            f"{'Bound by':<17}{bounds or 'nothing'}",
        ],
        "Specialised on": [printable(line) for line in specialisations(run)],
        "Assumed where data decides (see --trips)": [printable(line) for line in assumptions(run)],
        "State": [line for hint in hints for line in _worded(hint)],
        **{place: wrap(printable(kinds), _WIDTH - 2) for place, kinds in ops_by_place(run).items()},
        "Costliest ops": [
            f"{duration(op['device_ns']):>9}  {printable(op['name'])} "
            f"({op['op']}, {_calls(op)}bound by {BOUNDS[op['bound']]})"
            for op in costliest
        ],
        **{each.title: _explained(each) for each in choices_in(plan, run)},
        "Worth a look": [
            line for advice in advise(run, invocation.options) for line in _advised(advice, run)
        ],
    }
    paragraphs = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([*paragraphs, fill(printable(caveat(run)), _WIDTH)])


def _lines(figures: Sequence[Figure]) -> list[str]:
    return [f"{each.label:<17}{each.value:>9}  {each.remark}" for each in figures]


def _calls(op: Statistics) -> str:
    return f"{counted(op['calls'], 'call')}, " if "calls" in op else ""


def _worded(hint: Hint) -> list[str]:
    """The options stay on one line, so that they can be copied."""
    return [*wrap(hint.finding, _WIDTH - 2, break_on_hyphens=False), f"  {printable(hint.options)}"]


def _advised(advice: Advice, run: Statistics) -> list[str]:
    if advice.ns < NOTABLE_SHARE * run["device_ns"]:
        return []
    is_explained = advice.ns >= _EXPLAINED_SHARE * run["device_ns"]
    text = printable(f"{advice.finding} {advice.cure}") if is_explained else ""
    lines = wrap(text, _WIDTH - 4, break_on_hyphens=False)
    return [f"{advice.title}: {advice.cost}", *(f"  {line}" for line in lines)]


def _explained(choices: Choices) -> list[str]:
    lines = wrap(printable(choices.outcome), _WIDTH - 2, break_on_hyphens=False)
    for row in [row for row in choices.rows if row.rivals][:_LISTED]:
        others = f" and {len(row.names) - 1} alike" if row.names[1:] else ""
        lines += [f"{row.names[0]}{others}: {row.chosen}", f"  against {row.rivals}"]
    return lines
