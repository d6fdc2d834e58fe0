"""`meshc sweep`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from meshc.cli.checkpoints import Sizes, checkpoint_of, size_options
from meshc.cli.models import model_argument
from meshc.cli.options import model_options
from meshc.errors import MeshcError
from meshc.file_claims import claim_output

if TYPE_CHECKING:
    from meshc.explore.results import Sweep
    from meshc.pipeline import Options


@click.command("sweep", short_help="Estimate a model at every combination of some values.")
@model_argument
@click.option(
    "--vary",
    metavar="KEY=A,B,C",
    multiple=True,
    required=True,
    help="A key of the target, such as chip.grid; an option, such as target, dtype or batch; or "
    "dim.NAME. Repeatable, up to 4,096 points.",
)
@click.option(
    "-o",
    "--output",
    "files",
    metavar="FILE.csv|FILE.html",
    multiple=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="The rows, or a page with plots. Repeatable.",
)
@click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=int,
    help="Run N points at once.  [default: one per processor]",
)
@size_options()
@model_options
def command(
    model: str | dict[str, str],
    vary: tuple[str, ...],
    files: tuple[Path, ...],
    jobs: int | None,
    sizes: Sizes,
    options: Options,
) -> None:
    """Estimate MODEL at every combination of the values that --vary lists.

    Each point is a dry run, as in `meshc report`. One that does not fit is a row with its reason.
    """
    from meshc.cli.progress import ProgressBar
    from meshc.explore.results import IncompleteSweep, is_csv
    from meshc.explore.sweeping import run_sweep

    for file in files:
        is_csv(file)
        claim_output(file, "-o")

    def keep(unfinished: Sweep) -> None:
        """An earlier sweep's file may hold more than this one got to."""
        with suppress(MeshcError, OSError):
            _publish(unfinished, tuple(file for file in files if not file.exists()))

    source = checkpoint_of(model, sizes) or model
    try:
        with _progress_bar() as progress:
            sweep = run_sweep(
                source,
                vary,
                options,
                sizes,
                jobs=jobs,
                progress=progress,
                building=ProgressBar(),
                on_stop=keep,
            )
    except IncompleteSweep as error:
        _publish(error.sweep, files)
        raise
    _publish(sweep, files)


def _publish(sweep: Sweep, files: tuple[Path, ...]) -> None:
    # Neither a full disk nor a closed pipe is to lose the other copy of the results.
    try:
        for file in files:
            sweep.save(file)
    finally:
        click.echo(sweep)
    if files:
        click.echo(f"\nWrote {', '.join(map(click.format_filename, files))}")
    else:
        click.echo("\nGive -o FILE.csv for the rows, or -o FILE.html for plots")


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and a line for each quarter of the points anywhere else."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, highlight=False)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress("Sweeping", *columns, console=console, transient=True)
    task = bar.add_task("")

    def show(done: int, total: int) -> None:
        if console.is_interactive:
            bar.update(task, completed=done, total=total)
            bar.start()
        elif 4 * done // total != 4 * (done - 1) // total:
            console.print(f"Sweeping: {done}/{total} points")

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
