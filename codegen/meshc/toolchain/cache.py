"""A folder of built files that several processes share and that survives crashes and damage."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from meshc.errors import MeshcError
from meshc.file_locks import locked

_CHECKSUM = "checksum"
_ENTRIES_KEPT = 16
_SECONDS_KEPT = 3600
_LARGE_FILE_BYTES = 1 << 25
_PAGE_BYTES = 4096


def cache_root() -> Path:
    if chosen := os.environ.get("MESHC_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "meshc"
    except RuntimeError:
        raise MeshcError("there is no home folder for the cache; set MESHC_CACHE_DIR") from None


def cached(
    key: str, build: Callable[[Path], Path], on_wait: Callable[[], None] = lambda: None
) -> Path:
    """The folder of files for a key.

    If it is missing or damaged, `build` gets an empty folder to work in, and returns the folder
    below it that is to be kept.
    """
    root = cache_root()
    entry = root / "entries" / hashlib.sha256(os.fsencode(key)).hexdigest()[:24]

    try:
        if not _is_intact(entry):
            entry.parent.mkdir(parents=True, exist_ok=True)
            (root / "lock").touch()
            with locked(root / "lock", on_wait):
                if not _is_intact(entry):
                    _fill(entry, build, root / "work")
    except OSError as error:
        raise MeshcError(
            f"cannot write to the cache in {root}: {error.strerror}; "
            "make room there, or set MESHC_CACHE_DIR to a folder that you can write to"
        ) from None

    with suppress(OSError):  # A read-only cache is still good to read.
        os.utime(entry)
    return entry


def _fill(entry: Path, build: Callable[[Path], Path], work: Path) -> None:
    # Every build works at the same path, which is what lets ccache recognise its files.
    _remove(work)
    work.mkdir()
    try:
        product = build(work)
        (product / _CHECKSUM).write_bytes(_checksum(product))
        _remove(entry)
        product.rename(entry)
    finally:
        shutil.rmtree(work, ignore_errors=True)

    _drop_old_entries(entry.parent)


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry)
    except OSError:
        return False


def _checksum(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.name != _CHECKSUM:
            digest.update(os.fsencode(path.name) + b"\0" + _summary(path))
    return digest.hexdigest().encode()


def _summary(path: Path) -> bytes:
    """A file's bytes, or a sum for each page of a large one, which is ten times quicker to hash."""
    if (size := path.stat().st_size) < _LARGE_FILE_BYTES:
        return path.read_bytes()
    whole, rest = np.split(np.memmap(path, np.uint8, mode="r"), [size - size % _PAGE_BYTES])
    sums = whole.reshape(-1, _PAGE_BYTES).view(np.uint64).sum(axis=1)
    return bytes(sums) + bytes(rest)


def _drop_old_entries(entries: Path) -> None:
    """Trims the cache, but spares what was used lately, which another process may be linking."""
    latest_first = sorted(entries.iterdir(), key=lambda entry: -entry.lstat().st_mtime)
    for entry in latest_first[_ENTRIES_KEPT:]:
        if entry.lstat().st_mtime < time.time() - _SECONDS_KEPT:
            _remove(entry)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
