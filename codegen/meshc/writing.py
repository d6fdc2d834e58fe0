"""Writes files so that a failure loses nothing, and a replaced file keeps its permissions."""

import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

from meshc.errors import MeshcError
from meshc.file_locks import is_abandoned, locked


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the path's place if the block ends without an error."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".meshc-{secrets.token_hex(6)}"
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            with path.open("wb") as stream:
                yield stream
            return

        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            inherit_permissions(target, temporary)
            yield file
        temporary.replace(target)
    except OSError as error:
        raise MeshcError(
            f"cannot write {path}: {error.strerror or error}; make room there, or give another path"
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def inherit_permissions(replaced: Path, new: Path) -> None:
    """Gives a new file the mode, group and owner of the one that it is to replace, if any."""
    with suppress(OSError):  # Some file systems have no modes, and only root can change an owner.
        status = replaced.stat()
        if stat.S_ISREG(status.st_mode):
            new.chmod(status.st_mode & 0o777)
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


@contextmanager
def scratch_folder(contents: str) -> Iterator[Path]:
    """A temporary folder. Those that killed processes left are removed first.

    `contents` completes the sentence "cannot write ...".
    """
    # Hosts may share TMPDIR, but do not see each other's locks on its folders.
    prefix = f"meshc-scratch-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"
    place = "a temporary folder"
    try:
        place = gettempdir()
        _remove_abandoned(Path(place).glob(f"{prefix}*"))
        with (
            TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder,
            locked(Path(folder)),
        ):
            yield Path(folder)
    except OSError as error:
        raise MeshcError(
            f"cannot write {contents} in {place}: {error.strerror or error}; "
            "make room there, or set TMPDIR to another folder"
        ) from error


def _remove_abandoned(folders: Iterable[Path]) -> None:
    for folder in folders:
        # An empty one may be so new that its maker has yet to lock it.
        with suppress(OSError):
            if any(folder.iterdir()) and is_abandoned(folder):
                shutil.rmtree(folder)
