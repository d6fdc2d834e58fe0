"""`meshc tune`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from meshc.cli.checkpoints import Sizes, size_options, text_options
from meshc.cli.options import model_options
from meshc.errors import MeshcError

if TYPE_CHECKING:
    from meshc.explore.tuning.search import Search
    from meshc.explore.tuning.tuner import Tuning
    from meshc.explore.tuning.workloads import Outcome, Workload
    from meshc.pipeline import Options

_ROWS_SHOWN = 12


@click.command("tune", short_help="Find the fastest mix of precisions within an error.")
@click.argument("model")
@click.option(
    "--max-error",
    metavar="E",
    type=float,
    required=True,
    help="The relative L2 error to allow, or for a checkpoint the share of tokens that may differ.",
)
@click.option(
    "-o",
    "output",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The precision file to write.",
)
@click.option("--trials", metavar="N", type=int, help="Try at most N mixes.  [default: 48]")
@text_options(usual_tokens=64)
@click.option("--threads", metavar="N", type=int, help="Emulate the cores on N host threads.")
@size_options("batch", "context")
@model_options
def command(
    model: str,
    max_error: float,
    output: Path | None,
    trials: int | None,
    sizes: Sizes,
    options: Options,
    **others: Any,
) -> None:
    """Search formats, fidelities and accumulators for MODEL's least estimated time.

    Each mix is compiled, run on --inputs and compared with the reference of `meshc check`. Ctrl-C
    keeps the best so far. Accumulators are searched only under --arithmetic silicon.
    """
    from meshc.cli.progress import ProgressBar
    from meshc.execution import load_library
    from meshc.explore.tuning.api import workload_of
    from meshc.explore.tuning.tuner import USUAL_TRIALS, check_options, search_precision

    trials = USUAL_TRIALS if trials is None else trials
    check_options(options, max_error, trials)
    if output and not output.absolute().parent.is_dir():
        raise MeshcError(f"-o {output}: there is no folder {output.parent}; make it first")
    workload = workload_of(model, options, None, **others, **sizes)
    load_library(ProgressBar())
    tuning = search_precision(workload, options, max_error, trials, _show_progress)

    try:
        if output:
            tuning.save(output)
    finally:  # A full disk is not to lose the search.
        click.echo("\n\n".join(_paragraphs(tuning, workload)))
    click.echo(
        f"\nWrote {click.format_filename(output)}" if output else "\nGive -o FILE to save it"
    )
    if tuning.ended_by:
        raise tuning.ended_by


def _show_progress(search: Search) -> None:
    *_, last = search.outcomes.values()
    best = f"; the best is {_time(search.best)}" if search.best else ""
    progress = f"{len(search.outcomes)} of at most {search.trials}"
    result = "does not fit" if last.refusal else f"{_time(last)} at {last.searched_error:.3g}"
    click.echo(f"Trial {progress}: {result}{best}", err=True)


def _paragraphs(tuning: Tuning, workload: Workload) -> Iterator[str]:
    from meshc.precision.writer import as_text

    best, front = tuning.best, tuning.trade_off
    shown = {id(x): x for x in (*front[:: -(-len(front) // _ROWS_SHOWN)], best)}.values()
    ending = ", until it was interrupted" if tuning.ended_by else ""
    yield f"The trade-off among {tuning.trials} trials{ending}:"
    yield "\n".join(
        [
            f"  estimated time  {workload.measure:>18}  activations, weights, fidelity",
            *(
                f"{' *'[each is best]} {_time(each):>14}  {each.error:>18.3g}  {_mix(each)}"
                for each in sorted(shown, key=lambda each: -each.device_ns)
            ),
        ]
    )

    lines = [f"The best takes {_time(best)}, at a {workload.measure} of {best.error:.3g}"]
    if uniform := tuning.best_uniform:
        lines.append(f"The best uniform setting takes {_time(uniform)}: {_mix(uniform)}")
    if best.held_out_error is not None:
        lines.append(
            f"On the last {workload.held_out} {workload.rows}, which were held out of the search, "
            f"the error is {best.held_out_error:.3g}"
        )
    yield "\n".join(lines)
    yield as_text(best.precision).rstrip()


def _time(outcome: Outcome) -> str:
    from meshc.report.figures import duration

    return duration(outcome.device_ns)


def _mix(outcome: Outcome) -> str:
    from meshc.precision.writer import spelling_of
    from meshc.report.figures import counted

    default, nodes = spelling_of(outcome.precision.default), outcome.precision.nodes
    words = [default[key] for key in ("activations", "weights", "fidelity") if key in default]
    words += ["a bf16 accumulator"] * (default.get("accumulator") == "bf16")
    return ", ".join(words) + (f" and {counted(len(nodes), 'pattern')}" if nodes else "")
