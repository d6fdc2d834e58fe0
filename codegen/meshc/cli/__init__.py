"""The `meshc` command. Its subcommands import the compiler lazily, so that --help is instant."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from traceback import extract_tb
from typing import Any, NoReturn

import click

from meshc.cli import (
    check,
    compile,
    demo,
    gen,
    generate,
    mma,
    opt,
    report,
    run,
    sweep,
    targets,
    tune,
)
from meshc.cli.signals import exit_status, signals_as_interrupts
from meshc.errors import InternalError, MeshcError, Note
from meshc.file_claims import claiming_files

_REFUSED = 2


class _Commands(click.Group):
    """Turns a refusal into its message and exit status, and lets a stopped command clean up."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().main(*arguments, **options)
        except OSError as error:
            file = f"{error.filename}: " if error.filename else ""
            _refuse(
                f"{file}{error.strerror or error}; check that there is room for the command's "
                "output and temporary files, and that you may write there"
            )
        except Exception as error:
            where = extract_tb(error.__traceback__)[-1]
            cause = f"{error!r} at {PurePath(where.filename).name}:{where.lineno}"
            _refuse(str(InternalError.at("", "the command", cause)))

    def invoke(self, ctx: click.Context) -> Any:
        thresholds = gc.get_threshold()
        gc.set_threshold(400_000)  # The IR's many small objects live long.
        atexit.register(gc.freeze)  # Nor is there any use in collecting them at the exit.
        try:
            with signals_as_interrupts(), _printing_notes(), claiming_files():
                return super().invoke(ctx)
        except MeshcError as error:
            _refuse(str(error))
        except MemoryError:
            _refuse("the host is out of memory; free some, or use smaller shapes")
        except KeyboardInterrupt as interrupt:
            with suppress(OSError):  # The terminal may be gone.
                click.echo("\ninterrupted", err=True)
            sys.exit(exit_status(interrupt))
        finally:
            gc.set_threshold(*thresholds)


@contextmanager
def _printing_notes() -> Iterator[None]:
    """Prints each note once, and without the line of Python that raised it."""
    printed: set[str] = set()
    show_other = warnings.showwarning

    def show(message: Warning | str, *origin: Any, **options: Any) -> None:
        if not isinstance(message, Note):
            show_other(message, *origin, **options)
        elif str(message) not in printed:
            printed.add(str(message))
            click.echo(f"note: {message}", err=True)

    with warnings.catch_warnings(action="always", category=Note):
        warnings.showwarning = show
        yield


def _refuse(message: str) -> NoReturn:
    with suppress(OSError):
        click.echo(f"error: {message}", err=True)

    # Python flushes once more as it exits, and would change the status if that failed.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(_REFUSED)


@click.group(
    cls=_Commands,
    commands=[
        module.command
        for module in (
            check,
            compile,
            demo,
            gen,
            generate,
            mma,
            opt,
            report,
            run,
            sweep,
            targets,
            tune,
        )
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="meshc")
def main() -> None:
    """Compile a model into a standalone C++ program that runs on an emulated accelerator chip.

    To see it work, run `meshc demo`.
    """
