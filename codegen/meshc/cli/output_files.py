"""Refuses, before any work is done, an output path that is surely a slip."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from meshc.errors import MeshcError

# The commands' parameters that name files. A plan may be saved over the one that was followed.
_READ = ("model", "inputs", "target", "specs")
_WRITTEN = ("output", "outputs", "stats", "trace", "save_plan")


def refuse_to_overwrite_inputs() -> None:
    """Looks at the arguments of the command that is running."""
    for written in _files_given(_WRITTEN):
        if any(map(written.samefile, _files_given(_READ))):
            raise MeshcError(f"{written} is an input of this command; write to another file")


def tensor_destination(text: str) -> Path:
    """Where `--outputs` leads. A trailing slash asks for a folder, which is made if need be."""
    path = Path(text)
    if text.endswith("/"):
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MeshcError(f"cannot make {text}: {error.strerror}; give another path") from error
    elif path.suffix == ".npy" and not path.is_dir():
        raise MeshcError(
            f"--outputs {text}: outputs have names, which a .npy file cannot hold; "
            f"give {path.with_suffix('.npz')}, or a folder such as {path.with_suffix('')}/"
        )
    return path


def _files_given(parameters: tuple[str, ...]) -> Iterator[Path]:
    for given in filter(None, map(click.get_current_context().params.get, parameters)):
        for path in map(Path, given if isinstance(given, tuple) else [given]):
            with suppress(OSError):  # Whoever opens it will say what is wrong.
                if path.is_file():
                    yield path
