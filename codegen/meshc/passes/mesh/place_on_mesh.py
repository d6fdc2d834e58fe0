"""Chooses the chips that a program runs on: applies `--mesh` and `--submesh`."""

import re
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from operator import mul
from typing import ClassVar

from meshc.errors import MeshcError
from meshc.ir.meshes import groups_of
from meshc.ir.passes import Pass
from meshc.ir.placement import label_of
from meshc.ir.program import Program
from meshc.passes.mesh.hints import drop_hints, hints_in
from meshc.targets import Target, load_target
from meshc.targets.submeshes import chips_of, describe, part, stamped, whole
from meshc_dialects.meshc import ChipPosition, Grid, MeshOrder, Submesh, has_ring
from meshc_dialects.support import SpecOp

_SIDE, _COORDINATE = "([1-9][0-9]{0,8})", "([0-9]{1,9})"
_RECTANGLE = re.compile(f"{_SIDE}[x\u00d7]{_SIDE}(?:@{_COORDINATE},{_COORDINATE})?")


@dataclass(frozen=True)
class PlaceOnMesh(Pass):
    """Takes as many chips as the program's mesh ops need, from the top left of what it may use."""

    name: ClassVar[str] = "place-on-mesh"

    target: Target | str = "n150"
    mesh: Submesh | str = ""
    submesh: str = ""

    def run(self, program: Program) -> None:
        target = load_target(self.target)
        available = available_chips(target, self.mesh, self.submesh)
        meshes = {groups.mesh: op for op in program.ops() if (groups := groups_of(op))}

        # Hints that nothing will follow would only stand in the way of the graph passes.
        splits_nothing = all(max(hint.dims, default=-1) < 0 for hint in hints_in(program))
        if meshes or splits_nothing or available.shape == Grid(rows=1, columns=1):
            drop_hints(program)

        if isinstance(self.mesh, Submesh):
            program.submesh = available
        elif not meshes:
            program.submesh = _one_chip_of_each(available)
        else:
            mesh = max(meshes, key=lambda mesh: (prod(mesh), len(mesh)))
            shape = _best_shape(mesh, available, meshes[mesh], target)
            program.submesh = part(available, shape, order=_order(mesh, shape, available))


def available_chips(target: Target, mesh: Submesh | str | None, submesh: str | None) -> Submesh:
    """What the options leave of the target's mesh, as one stamp for each copy of the model."""
    chips = mesh if isinstance(mesh, Submesh) else whole(target.mesh)
    try:
        if mesh and not isinstance(mesh, Submesh):
            option = f"--mesh {mesh}"
            chips = part(chips, *parse_mesh(mesh))
        if submesh:
            option = f"--submesh {submesh}"
            chips = stamped(chips, parse_submesh(submesh))
    except MeshcError as error:
        raise MeshcError(f"{option} on {target.name}: {error}") from None
    return chips


def parse_mesh(text: str) -> tuple[Grid, ChipPosition]:
    return _parse(text, "such as 2x4, or 2x4@4,0 for row 4 and column 0")


def parse_submesh(text: str) -> Grid:
    return _parse(text if "@" not in str(text) else "", "such as 2x2")[0]


def _parse(text: str, example: str) -> tuple[Grid, ChipPosition]:
    match = _RECTANGLE.fullmatch("".join(str(text).casefold().split()))
    if match is None:
        raise MeshcError(f"give the rows and columns of chips, {example}")
    rows, columns, row, column = map(int, match.groups("0"))
    return Grid(rows=rows, columns=columns), ChipPosition(row=row, column=column)


def _one_chip_of_each(available: Submesh) -> Submesh:
    """Picks one chip of each stamp: the first with PCIe, or else the very first."""
    chosen = []
    for corner in available.offsets:
        chips = chips_of(replace(available, offsets=(corner,)))
        chosen.append(next((chip for chip in chips if chip in available.mesh.pcie), corner))
    return replace(available, shape=Grid(rows=1, columns=1), offsets=tuple(chosen))


def _best_shape(mesh: tuple[int, ...], available: Submesh, op: SpecOp, target: Target) -> Grid:
    """The program's own shape, or else the squarest that keeps each mesh axis on one side."""
    chips, room = prod(mesh), available.shape
    shapes = [
        (rows, chips // rows)
        for rows in range(1, room.rows + 1)
        if chips % rows == 0 and chips // rows <= room.columns
    ]
    if not shapes:
        raise MeshcError(
            f"{label_of(op)}: {op.definition.mnemonic} needs a rectangle of {chips} chips for its "
            f"{'x'.join(map(str, mesh))} mesh, but has {describe(available)} of {target.name}; "
            "choose a larger --target, --mesh or --submesh"
        )

    whole_axes = set(accumulate(mesh, mul, initial=1))
    rows, columns = min(
        shapes,
        key=lambda shape: (shape != mesh, len(mesh) > 1 and shape[0] not in whole_axes, sum(shape)),
    )
    return Grid(rows=rows, columns=columns)


def _order(mesh: tuple[int, ...], shape: Grid, available: Submesh) -> MeshOrder:
    """The order of the chips. On a mesh of one axis, consecutive chips are neighbours."""
    if len(mesh) > 1 or len(available.offsets) > 1:
        return MeshOrder.RowMajor
    return MeshOrder.Ring if has_ring(shape) else MeshOrder.Line
