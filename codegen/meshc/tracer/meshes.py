"""Meshes of chips, and arrays that are spread over them."""

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from meshc.errors import MeshcError
from meshc.ir.arrays import Array
from meshc.targets import Overrides, Target, load_target, submeshes
from meshc.tracer.arguments import array_of, axis_of, case_of
from meshc_dialects.meshc import ChipGroups, ChipPosition, Grid, MeshOrder, Submesh, chip_order

Dims: TypeAlias = int | tuple[int | None, int | None]
"""One dimension for all chips in their order, or one for each of the mesh's two axes."""


def open_mesh(
    target: str | os.PathLike[str] = "n150", *, set: Overrides = (), order: str = "row_major"
) -> "Mesh":
    """All chips of a target. They take no memory until a program runs on them.

    Args:
        target: A name that `meshc targets` lists, or a YAML file.
        set: Other values for keys of the target, as in `meshc.compile`.
        order: How the chips are listed: "row_major", "ring" or "line".
    """
    loaded = load_target(target, set)
    return Mesh(loaded, submeshes.whole(loaded.mesh, case_of(MeshOrder, order, "order")))


@dataclass(frozen=True)
class Mesh:
    """A rectangle of a target's chips. `open_mesh` gives the first one."""

    _target: Target
    _submesh: Submesh

    @property
    def shape(self) -> tuple[int, int]:
        return self._submesh.shape.rows, self._submesh.shape.columns

    @property
    def chips(self) -> list[tuple[int, int]]:
        """The row and column of each chip in the target's whole mesh, in this mesh's order."""
        return [(chip.row, chip.column) for chip in submeshes.chips_of(self._submesh)]

    def submesh(
        self, shape: Sequence[int], offset: Sequence[int] = (0, 0), *, order: str = "row_major"
    ) -> "Mesh":
        """A part of this mesh. The offset counts from its top-left chip."""
        row, column = _pair(offset, "offset", least=0)
        at, listing = ChipPosition(row=row, column=column), case_of(MeshOrder, order, "order")
        return Mesh(self._target, submeshes.part(self._submesh, _grid(shape), at, listing))

    def stamps(self, shape: Sequence[int], *, order: str = "row_major") -> list["Mesh"]:
        """Submeshes of one shape that tile this mesh, row by row."""
        tiled = submeshes.stamped(self._submesh, _grid(shape), case_of(MeshOrder, order, "order"))
        return [Mesh(self._target, replace(tiled, offsets=(at,))) for at in tiled.offsets]

    def replicate(self, array: ArrayLike) -> "MeshArray":
        """Gives every chip the whole array."""
        return MeshArray(self, np.stack([array_of(array)]))

    def shard(self, array: ArrayLike, dims: Dims) -> "MeshArray":
        """Gives each chip an equal piece.

        With one dimension, piece i goes to chip i. With two, the first is split over the mesh's
        rows and the second over its columns; None replicates instead.
        """
        pieces = [array_of(array)]
        for dim, count in self._splits(dims, pieces[0].ndim):
            if dim is not None and (size := pieces[0].shape[dim]) % count:
                raise MeshcError(
                    f"shard: dimension {dim} has {size} elements, which do not divide among "
                    f"{count} chips of {submeshes.describe(self._submesh)}; pad the array"
                )
            pieces = [
                part
                for piece in pieces
                for part in ([piece] * count if dim is None else np.split(piece, count, dim))
            ]
        return MeshArray(self, np.stack([pieces[index] for index in self._listing(dims)]))

    def __repr__(self) -> str:
        where = submeshes.describe(self._submesh)
        return f"<meshc.Mesh: {where} of {self._target.name}, in {self._submesh.order} order>"

    def _groups(self, axis: int | None) -> ChipGroups:
        if axis is None:
            return ChipGroups(mesh=(len(self.chips),), axes=(0,))
        if axis not in (0, 1):
            raise MeshcError(
                f"{submeshes.describe(self._submesh)} has no axis {axis!r}; "
                "give 0 for its columns, 1 for its rows, or None for all of it"
            )
        return ChipGroups(mesh=self.shape, axes=(axis,))

    def _splits(self, dims: Dims, rank: int) -> list[tuple[int | None, int]]:
        """Each dimension with its number of pieces, the slowest first."""
        if not isinstance(dims, Sequence):
            return [(axis_of(dims, rank), len(self.chips))]
        if len(dims) != 2:
            raise MeshcError(f"{dims!r}: give one dimension, or one for each of the 2 mesh axes")
        return [
            (None if dim is None else axis_of(dim, rank), count)
            for dim, count in zip(dims, self.shape, strict=True)
        ]

    def _listing(self, dims: Dims) -> Sequence[int]:
        """For each chip in this mesh's order, the number of its piece."""
        order = self._submesh.order if isinstance(dims, Sequence) else MeshOrder.RowMajor
        return chip_order(self._submesh.shape, order)


@dataclass(frozen=True, eq=False)
class MeshArray:
    """An array for each chip of a mesh. They wait on the host between calls."""

    mesh: Mesh
    _stack: Array = field(repr=False)
    """One array for each chip, in the mesh's order, or a single one for all."""

    @property
    def shards(self) -> list[Array]:
        """Each chip's array, in the order of `mesh.chips`."""
        return [self._stack[chip % len(self._stack), ...] for chip in range(len(self.mesh.chips))]

    def join(self, dims: Dims) -> Array:
        """The inverse of `Mesh.shard`. Along an axis with None, the first chip's array counts."""
        numbered = dict(zip(self.mesh._listing(dims), self.shards, strict=True))
        pieces = [numbered[number] for number in sorted(numbered)]

        for dim, count in reversed(self.mesh._splits(dims, self._stack.ndim - 1)):
            runs = [pieces[start : start + count] for start in range(0, len(pieces), count)]
            pieces = [run[0] if dim is None else np.concatenate(run, dim) for run in runs]
        return pieces[0]


def _grid(shape: Sequence[int]) -> Grid:
    rows, columns = _pair(shape, "shape", least=1)
    return Grid(rows=rows, columns=columns)


def _pair(value: Any, name: str, least: int) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        first = second = least - 1
    if not least <= min(first, second) <= max(first, second) < 2**31:
        raise MeshcError(
            f"a submesh's {name} is two whole numbers from {least} up, as in (1, 2), not {value!r}"
        )
    return first, second
