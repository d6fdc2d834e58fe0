"""Replaces the files of an output folder all together or not at all, and only meshc's own."""

import filecmp
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from meshc.errors import MeshcError
from meshc.file_claims import claim_output
from meshc.file_locks import is_abandoned, locked
from meshc.writing import inherit_permissions

_MANIFEST = ".meshc-files"
_STAGE_PREFIX = ".meshc-stage-"


@contextmanager
def staged_folder(destination: Path) -> Iterator[Path]:
    """An empty folder whose files move into `destination` if the block ends without an error."""
    folder = Path(os.path.realpath(destination))
    try:
        if folder.exists() and not folder.is_dir():
            raise MeshcError(f"{destination} is a file; give -o a folder")

        _claim(folder, _read_manifest(folder))
        with _stage_for(folder) as stage:
            yield stage
            with locked(stage.parent), _signals_deferred():
                _publish(stage, folder)
    except OSError as error:
        raise MeshcError(
            f"cannot write {destination}: {error.strerror or error}; "
            "make room there, or give -o a folder that you can write to"
        ) from error


@contextmanager
def _stage_for(folder: Path) -> Iterator[Path]:
    place = _staging_place(folder)
    stage = place / f"{_STAGE_PREFIX}{secrets.token_hex(6)}"

    with ExitStack() as cleanup:
        with locked(place):
            for leftover in filter(is_abandoned, place.glob(f"{_STAGE_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)

            # Files for a folder that may be private must not lie in the open meanwhile.
            stage.mkdir(0o700 if folder.exists() else 0o777)
            cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
            cleanup.enter_context(locked(stage))
        yield stage


def _staging_place(folder: Path) -> Path:
    """The place in which to stage a folder's new files.

    It is on the same file system, so that files move by renaming, and outside the folder if
    possible.
    """
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if nearest != folder or os.path.ismount(folder):
        return nearest
    return folder.parent if os.access(folder.parent, os.R_OK | os.W_OK) else folder


@contextmanager
def _signals_deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _publish(stage: Path, folder: Path) -> None:
    new = {path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()}
    old = _read_manifest(folder)
    _claim(folder, new)
    _refuse_to_overwrite(folder, new - old)

    # Whatever needs room on the disk comes first, so that only renames can be cut short.
    _write_manifest(stage / _MANIFEST, new)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        stage.rename(folder)
        return

    # Until the end the manifest lists both sets, so that even a kill leaves no file unaccounted.
    _write_manifest(stage / "both", old | new)
    inherit_permissions(folder / _MANIFEST, stage / "both")
    for name in (*new, _MANIFEST):
        inherit_permissions(folder / name, stage / name)

    changed = sorted(name for name in new if not _same_content(stage / name, folder / name))
    for name in changed:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)

    # Freeing a large file takes time. A second link to it puts that off until after the renames.
    for number, name in enumerate(changed):
        with suppress(OSError):
            os.link(folder / name, stage / f"replaced-{number}")

    (stage / "both").replace(folder / _MANIFEST)
    for name in changed:
        (stage / name).replace(folder / name)
    for name in old - new:
        _remove_file(folder, name)
    (stage / _MANIFEST).replace(folder / _MANIFEST)


def _claim(folder: Path, names: Iterable[str]) -> None:
    for name in (*names, _MANIFEST):
        claim_output(folder / name, "-o")


def _refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    if foreign := sorted(name for name in names if os.path.lexists(folder / name)):
        listed = ", ".join(foreign[:5]) + (", ..." if len(foreign) > 5 else "")
        raise MeshcError(
            f"{folder} holds files that meshc did not write and would have to replace ({listed}); "
            "move them away, or give -o another folder"
        )


def _same_content(new: Path, old: Path) -> bool:
    """Whether a file can stay as it is, with its time, so that builds stay incremental."""
    return old.is_file() and os.access(old, os.R_OK) and filecmp.cmp(new, old, shallow=False)


def _remove_file(folder: Path, name: str) -> None:
    with suppress(OSError):  # It is gone already, or its folder holds something else.
        (folder / name).unlink()
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()


def _read_manifest(folder: Path) -> set[str]:
    """The files that meshc wrote. A name that leads out of the folder cannot be one of them."""
    if not (folder / _MANIFEST).is_file():
        return set()

    names = (folder / _MANIFEST).read_text("utf-8", errors="replace").splitlines()
    return {
        name
        for name in names
        if name.isprintable()
        and (folder / name).name not in ("", "..")
        and Path(os.path.realpath((folder / name).parent)).is_relative_to(folder)
    }


def _write_manifest(path: Path, names: Iterable[str]) -> None:
    path.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")
