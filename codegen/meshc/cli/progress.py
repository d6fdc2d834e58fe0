"""Shows long builds and planning: as they go on a terminal, and as one line anywhere else."""

from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING

from meshc.toolchain import BuildProgress

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_BUILDING = "Building the runtime, which is then cached"

QUIET_SECONDS = 2.0


class _OnConsole:
    """Imports Rich only when there is something to show, which is seldom."""

    @cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(stderr=True, highlight=False)


class ProgressBar(BuildProgress, _OnConsole):
    def __init__(self) -> None:
        self._bar: Progress | None = None

    def waiting(self) -> None:
        self._console.print("Waiting for another meshc, which is building the runtime")

    def building(self, done: int, total: int | None) -> None:
        if self._bar is None:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = _BUILDING, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            self._bar = Progress(*columns, console=self._console)
            self._bar.add_task(_BUILDING, total=None)
            if self._console.is_interactive:
                self._bar.start()
            else:
                self._console.print(_BUILDING)

        # Ninja's last step, which makes the archive, is too quick to be worth counting.
        self._bar.update(self._bar.task_ids[0], completed=done, total=total and total - 1)

    def finished(self) -> None:
        if self._bar is not None and self._bar.live.is_started:
            self._bar.stop()


class PlanningProgress(_OnConsole):
    """Says nothing about planning that is over before anyone would wonder."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._shown = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._started = self._started or monotonic()
        if monotonic() - self._started < QUIET_SECONDS:
            return

        if self._console.is_interactive:
            # The cursor stays at the start of the line, so whatever comes next overwrites it.
            line = f"{stage}: {100 * done // max(1, total)}%" if done < total else ""
            if line != self._shown:
                self._console.file.write(f"\x1b[K{line}\r")
                self._console.file.flush()
            self._shown = line
        elif stage != self._shown:
            self._console.print(stage, markup=False)
            self._shown = stage
