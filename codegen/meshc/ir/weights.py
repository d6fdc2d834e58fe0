"""Finds the bytes behind `parameter` ops, which the IR only points at."""

from math import prod
from pathlib import Path

import numpy as np

from meshc.errors import MeshcError
from meshc.ir.arrays import Array, numpy_dtype
from meshc_dialects import meshc as ops

_SPILL_ALIGNMENT = 64

ON_META_DEVICE = "meta:"
"""Starts the `file` of a PyTorch tensor that has a shape but no values."""


class WeightStore:
    """Arrays held in memory, and the folder in which relative file names start."""

    def __init__(self, directory: Path = Path()) -> None:
        self.directory = directory
        self._held: dict[str, Array] = {}

    def __copy__(self) -> "WeightStore":
        """A store with the same arrays, to which more can be added apart."""
        store = WeightStore(self.directory)
        store._held = dict(self._held)
        return store

    def hold(self, array: Array) -> str:
        """Keeps an array, without copying it, and gives the `file` that names it."""
        key = f"memory:{len(self._held)}"
        self._held[key] = array
        return key

    def holds(self, op: ops.ParameterOp) -> bool:
        return op.file in self._held

    def lacks(self, op: ops.ParameterOp) -> bool:
        """Whether the parameter's file is absent, which only a dry run can live with."""
        return not self.holds(op) and not (self.directory / op.file).exists()

    def check(self, op: ops.ParameterOp) -> None:
        """Refuses a parameter whose file is missing or too short, without reading it."""
        if self.holds(op):
            return

        if op.file.startswith(ON_META_DEVICE):
            raise MeshcError(
                f"{op.node} is on PyTorch's meta device, so it has no values; give the module real "
                "weights, or only estimate it, with `meshc report` or dry_run=True"
            )

        path = self.directory / op.file
        try:
            size = path.stat().st_size
        except OSError as error:
            raise _unreadable(op, path, error) from error

        needed = op.offset + prod(op.shape) * numpy_dtype(op.element).itemsize
        if size < needed:
            raise MeshcError(
                f"{op.node}: its data file {path} has {size} bytes, but the tensor needs {needed}; "
                "the file is cut short, so copy or export it again"
            )

    def read(self, op: ops.ParameterOp) -> Array:
        """A parameter's value. Files are mapped, so pages are read only as they are touched."""
        if self.holds(op):
            return self._held[op.file].reshape(op.shape)

        self.check(op)
        dtype, count = numpy_dtype(op.element), prod(op.shape)
        if count == 0:
            return np.empty(op.shape, dtype)

        path = self.directory / op.file
        try:
            mapped = np.memmap(path, dtype, mode="r", offset=op.offset, shape=(count,))
        except OSError as error:
            raise _unreadable(op, path, error) from error
        return np.asarray(mapped).reshape(op.shape)

    def spill(self, path: Path) -> dict[str, int]:
        """Writes the held arrays to one file, and gives the offset of each key."""
        offsets = {}
        with path.open("wb") as file:
            for key, array in self._held.items():
                file.write(bytes(-file.tell() % _SPILL_ALIGNMENT))
                offsets[key] = file.tell()
                file.write(array.tobytes())
        return offsets


def _unreadable(op: ops.ParameterOp, path: Path, error: OSError) -> MeshcError:
    return MeshcError(
        f"{op.node}: cannot read its data file {path} ({error.strerror}); "
        "keep the file beside the model"
    )
