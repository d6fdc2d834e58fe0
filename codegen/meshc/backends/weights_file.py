"""Writes weights.bin: images of the first chip's DRAM banks, and the shards in which others differ.

All of it is ready to be mapped in place. docs/reference/emitted-program.md has the format.
"""

import hashlib
import os
import struct
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meshc.backends.initial_state import initial_state_section
from meshc.backends.laid_out import LaidOutProgram, layout_of
from meshc.backends.pages import Pages, bands_of, pages_of, widened
from meshc.ir.placement import addresses_of
from meshc.ir.recipes import dependencies
from meshc.ir.shards import shards_of
from meshc_dialects import meshc as ops
from meshc_dialects.support import type_of

_MAGIC = b"MESHCWTS"
_VERSION = 1
_VERSION_WITH_SHARDS = 2
_HOST_PAGE_BYTES = 4096

_MOST_THREADS = 4
_NICENESS = 5
_BYTES_IN_FLIGHT = 64 << 20
"""While the weights that are being written take more than this, no other is computed."""


class _Written(NamedTuple):
    checksum: int
    is_finite: bool


@dataclass(frozen=True)
class _BankImages:
    file: BinaryIO
    start: int
    banks: int
    stride: int

    @property
    def end(self) -> int:
        return self.start + self.banks * self.stride

    def write(
        self, values: NDArray[Any], layout: ops.TileLayout, address: int, page_bytes: int
    ) -> int:
        """Puts a tensor's pages into their banks, and gives their checksum."""
        if layout.shard is None:
            return self._interleave(pages_of(values, layout), address, page_bytes)

        first = checksum = 0
        for bands in bands_of(values, layout, page_bytes):
            for bank, band in enumerate(bands):
                self._put(bank, address + first, band)
                checksum = zlib.crc32(band.data, checksum)
            first += bands[0].size
        return checksum

    def _interleave(self, pieces: Iterable[Pages], address: int, page_bytes: int) -> int:
        first = checksum = 0
        for pages in (widened(piece, page_bytes) for piece in pieces):
            for index in range(min(self.banks, len(pages))):
                slot, bank = divmod(first + index, self.banks)
                self._put(bank, address + slot * page_bytes, pages[index :: self.banks])

            first += len(pages)
            checksum = zlib.crc32(np.ascontiguousarray(pages).data, checksum)
        return checksum

    def _put(self, bank: int, address: int, pages: Pages) -> None:
        data = np.ascontiguousarray(pages).reshape(-1)
        place = self.start + bank * self.stride + address
        while data.size:
            written = os.pwrite(self.file.fileno(), data.data, place)
            data, place = data[written:], place + written


class _Writers:
    """Encodes and writes weights on other threads, while this one computes the next."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._in_flight: deque[tuple[Future[_Written], int]] = deque()
        self._bytes = 0

    def start(self, write: Callable[[NDArray[Any]], int], values: NDArray[Any]) -> Future[_Written]:
        future = self._pool.submit(lambda: _Written(write(values), _is_finite(values)))
        self._in_flight.append((future, values.nbytes))
        self._bytes += values.nbytes
        while self._bytes > _BYTES_IN_FLIGHT:
            oldest, size = self._in_flight.popleft()
            oldest.result()
            self._bytes -= size
        return future


def _give_way() -> None:
    """Leaves a whole processor to the C++ compiler, which runs meanwhile and on one thread."""
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        with suppress(OSError):
            os.nice(_NICENESS)


def _is_finite(values: NDArray[Any]) -> bool:
    """Whether all values are finite. It reads them in pieces, to need no large temporary."""
    pieces = np.nditer(values, ("external_loop", "buffered", "zerosize_ok"), buffersize=1 << 18)
    with np.errstate(invalid="ignore"):  # A signalling NaN is an answer too.
        return all(np.isfinite(piece).all() for piece in pieces)


def check_weights(program: LaidOutProgram) -> None:
    """Refuses weights whose file is absent, which `write_weights` would find only on its way."""
    for weight in program.weights:
        for op in dependencies(weight.recipe):
            if isinstance(op, ops.ParameterOp) and program.store.lacks(op):
                program.store.check(op)


def write_weights(program: LaidOutProgram, path: Path) -> int:
    """Writes the file, a few weights at a time. Gives the fingerprint that ties a program to it."""
    chip = program.chip
    banks, bytes_per_bank = len(chip.dram_banks), program.plan.weight_bytes
    stride = ops.round_up(bytes_per_bank, _HOST_PAGE_BYTES)
    digest = hashlib.sha256(f"{banks} {bytes_per_bank}".encode())

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with path.open("wb") as file, ThreadPoolExecutor(threads, initializer=_give_way) as pool:
        common = _BankImages(file, _HOST_PAGE_BYTES, banks, stride)
        end = common.end
        directory: list[bytes] = []
        writers = _Writers(pool)
        shards: list[tuple[str, Future[_Written]]] = []

        for weight in program.weights:
            type, layout = type_of(weight.result), layout_of(weight.result)
            (address,) = addresses_of(weight)
            page_bytes = ops.page_bytes(type.shape, type.element, layout, chip.alignment)
            size = ops.bytes_per_bank(type.shape, type.element, layout, chip)

            for chips, values in shards_of(weight.recipe, program.store, program.submesh):
                if 0 in chips:
                    images, start, label = common, address, f";{address} {page_bytes} {type.shape}"
                elif size > 0:
                    images, start, label = _BankImages(file, end, banks, size), 0, f",{chips}"
                    directory += [struct.pack("<4Q", address, each, end, size) for each in chips]
                    end = ops.round_up(images.end, _HOST_PAGE_BYTES)
                else:
                    continue
                write = partial(images.write, layout=layout, address=start, page_bytes=page_bytes)
                shards.append((label, writers.start(write, values)))

        are_finite = all(future.result().is_finite for _, future in shards)
        for label, future in shards:
            digest.update(f"{label} {future.result().checksum}".encode())

        file.truncate(end)
        file.seek(end)
        file.write(b"".join(directory))

        initial_state = initial_state_section(program)
        place = file.tell() if initial_state else 0, len(initial_state)
        file.write(initial_state)
        digest.update(initial_state)

        fingerprint = int.from_bytes(digest.digest()[:8], "little")
        version = _VERSION_WITH_SHARDS if directory else _VERSION
        file.seek(0)
        file.write(
            struct.pack("<8s5Q", _MAGIC, version, banks, bytes_per_bank, stride, fingerprint)
        )
        file.write(struct.pack("<3Q", end if directory else 0, len(directory), are_finite))
        file.write(struct.pack("<2Q", *place))

    return fingerprint
