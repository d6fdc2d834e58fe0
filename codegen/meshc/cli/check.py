"""`meshc check`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from math import isnan
from typing import TYPE_CHECKING, Any

import click

from meshc.cli.checkpoints import Sizes, checkpoint_of, size_options, text_options
from meshc.cli.options import device_options, model_options

if TYPE_CHECKING:
    from meshc.check import Difference, Finding, Verdict
    from meshc.pipeline import Options

_FOUND_A_DIFFERENCE = 1
_NODES_SHOWN = 10
_MEASURES = ("largest error", "relative L2", "correlation")


@click.command("check", short_help="Compare a model's outputs with an independent reference.")
@click.argument("model")
@click.option(
    "--tolerance",
    metavar="X",
    type=click.FloatRange(min=0),
    help="The error to allow.  [default: 1e-4 of the largest magnitude; "
    "in narrow formats, a relative L2 error of 0.05]",
)
@click.option(
    "--seed",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Seeds the inputs that --inputs does not give.",
)
@text_options(usual_tokens=32)
@size_options("batch", "context", "chunk")
@device_options
@model_options
def command(
    model: str,
    tolerance: float | None,
    seed: int,
    prompt: str | None,
    chat: bool,
    max_new_tokens: int | None,
    sizes: Sizes,
    options: Options,
    **device: Any,
) -> None:
    """Compare MODEL's outputs with an independent reference, and exit with 1 if they differ.

    A mismatch names the first node that departs. Under --dtype or --fidelity, the nodes are ranked
    by the error that each adds.

    A checkpoint is fed the reference's own tokens, and gets its top-1 and top-5 agreement.
    """
    from meshc.check import check
    from meshc.cli.progress import ProgressBar

    text: dict[str, Any] = {"prompt": prompt, "chat": chat, "max_new_tokens": max_new_tokens}
    if checkpoint := checkpoint_of(model, {**sizes, **text}):
        from meshc.cli.check_decoder import check_checkpoint

        matches, findings = check_checkpoint(
            checkpoint, options, sizes=sizes, limit=tolerance, seed=seed, **text, **device
        )
    else:
        verdict = check(
            model, options, limit=tolerance, seed=seed, progress=ProgressBar(), **device
        )
        matches, findings = verdict.matches, "\n\n".join(_paragraphs(verdict, seed))

    click.echo(findings)
    if not matches:
        raise SystemExit(_FOUND_A_DIFFERENCE)


def _paragraphs(verdict: Verdict, seed: int) -> Iterator[str]:
    seeded = f", with seed {seed} for {', '.join(verdict.seeded)}" if verdict.seeded else ""
    yield f"Compared with {verdict.reference}{seeded}"

    rows = [
        (name, *_figures(each), _mark(each, "amplified" if name in verdict.noise else "MISMATCH"))
        for name, each in verdict.outputs.items()
    ]
    yield _table([("output", *_MEASURES, ""), *rows])

    if verdict.ranking:
        yield from _ranking(verdict)

    if verdict.noise:
        yield from _noise(verdict)
        return

    if verdict.matches:
        yield f"Every output matches, within {verdict.tolerance}"
        return

    yield f"Mismatch, beyond {verdict.tolerance} (see --tolerance)\n{_departure(verdict)}"


def _noise(verdict: Verdict) -> Iterator[str]:
    rows = [(name, *_figures(each), each.remark) for name, each in verdict.noise.items()]
    yield f"This model amplifies rounding: {verdict.reference} differs from itself by"
    yield _table([("output", *_MEASURES, ""), *rows])

    rows = [(x.node, *_figures(x.noise), x.noise.remark) for x in verdict.ranking if x.noise]
    if rows:
        yield "Rounding also explains the error of these nodes, where it differs from itself by"
        yield _table([("node", *_MEASURES, ""), *rows])
    nodes = "Every other node" if rows else "Every node"
    yield f"So it is judged by its nodes. {nodes} matches, within {verdict.tolerance}"


def _ranking(verdict: Verdict) -> Iterator[str]:
    shown = verdict.ranking[:_NODES_SHOWN]
    rows = [(each.node, *_figures(each.difference), _kind(each)) for each in shown]
    yield f"The error that each node adds, for the worst {len(shown)} of {len(verdict.ranking)}:"
    yield _table([("node", *_MEASURES, ""), *rows])

    if verdict.causes:
        parts = [
            (each.node, *(f"{x:.2e}" for x in verdict.causes[each.node]), "") for each in shown
        ]
        yield "Where that relative L2 error comes from, in parts whose squares add up:"
        yield _table([("node", "formats", "fidelity", "accumulator", ""), *parts])

    if verdict.tolerance.is_narrow:
        yield f"To give a node a wider format, add --layout {shlex.quote(f'{shown[0].node}=f32')}"


def _departure(verdict: Verdict) -> str:
    finding = verdict.first_departure
    if finding is None and not verdict.ranking:
        return "To narrow it down, have the model return its intermediate values too"
    if finding is None:
        return "No single node departs by that much: small errors add up, or are amplified"

    largest, relative_l2, _ = _figures(finding.difference)
    figures = finding.difference.remark or f"largest error {largest}, relative L2 {relative_l2}"
    fused = f"\nIt runs as one op with {', '.join(finding.fused)}" if finding.fused else ""
    return f"The first node that departs is {finding.node} ({finding.op_type}): {figures}{fused}"


def _figures(difference: Difference) -> tuple[str, str, str]:
    correlation = "-" if isnan(difference.correlation) else f"{difference.correlation:.6f}"
    return f"{difference.largest:.2e}", f"{difference.relative_l2:.2e}", correlation


def _mark(difference: Difference, otherwise: str) -> str:
    mark = "ok" if difference.matches else otherwise
    return f"{mark} ({difference.remark})" if difference.remark else mark


def _kind(finding: Finding) -> str:
    return finding.op_type + (f", fused with {len(finding.fused)} more" if finding.fused else "")


def _table(rows: Sequence[Sequence[str]]) -> str:
    """A name, then figures, then a remark. Nothing wraps, so that names can be copied."""
    width = max(len(row[0]) for row in rows)
    lines = (
        f"  {name:<{width}}{''.join(f'{figure:>15}' for figure in figures)}  {remark}"
        for name, *figures, remark in rows
    )
    return "\n".join(line.rstrip() for line in lines)
