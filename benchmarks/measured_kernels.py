"""The programs for rows of Tenstorrent's reports on large matmuls and on collectives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from row_programs import (
    FIDELITIES,
    FORMATS,
    MEASURED,
    TOPOLOGIES,
    Counted,
    dry_run,
    emit,
    with_grid,
)
from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc.passes.tile import PlanLayouts, ScheduleOps
from meshc.targets import Target, load_target
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, Grid, MemorySpace, TileLayout
from meshc_dialects.support import ElementType, ceil_div

Row = Mapping[str, str]

SPACES = {"dram": MemorySpace.Dram, "l1": MemorySpace.L1, "l1_sharded": MemorySpace.L1}

ARCHITECTURES = {"wormhole_b0": ("t3000", 711.0), "blackhole": ("p150", 515.0)}
"""The target whose chip each has, and the published latency of a hop between two chips."""

built_in = cache(load_target)


@dataclass(frozen=True)
class Matmul:
    card: str
    grid: Grid
    shape: tuple[int, int, int]
    format: DataFormat
    fidelity: ops.MathFidelity
    spaces: tuple[MemorySpace, ...]
    """Of both operands and the result. A tensor in L1 is block-sharded over the grid."""

    @classmethod
    def of(cls, row: Row) -> "Matmul":
        return cls(
            card=row["card"],
            grid=Grid(rows=int(row["grid_y"]), columns=int(row["grid_x"])),
            shape=(int(row["m"]), int(row["k"]), int(row["n"])),
            format=FORMATS[row["dtype"].lower()],
            fidelity=FIDELITIES[row["fidelity"].lower()],
            spaces=tuple(SPACES[row[f"{name}_storage"].lower()] for name in ("in0", "in1", "out")),
        )

    @property
    def size(self) -> tuple[int, ...]:
        return self.shape

    def target(self) -> Target:
        return with_grid(self.card, self.grid)

    def count(self) -> list[Counted]:
        return dry_run(self.target(), self._write)

    def beyond_ops_ns(self, timing: ops.Timing, ops_count: int) -> float:
        """The host timed these rows, one call at a time."""
        return timing.call_ns

    def _write(self, program: Program) -> None:
        m, k, n = self.shape
        left, right, result = map(self._layout, self.spaces, ((m, k), (k, n), (m, n)))
        a = moved(program, weight(program, (m, k), self.format), left)
        b = weight(program, (k, n), self.format)
        b = b if right.space == MemorySpace.Dram else moved(program, b, right)

        emit(program, ops.MatmulOp(a, b, fidelity=self.fidelity, layouts=[result]), MEASURED)
        PlanLayouts(reshards=False).run(program)

    def _layout(self, space: MemorySpace, shape: tuple[int, int]) -> TileLayout:
        if space == MemorySpace.Dram:
            return TileLayout(space=space, format=self.format)
        rows, columns = self._block_of(shape)
        return TileLayout(
            space=space,
            memory=ops.TensorMemoryLayout.BlockSharded,
            format=self.format,
            shard=ops.ShardSpec(grid=self.grid, height=rows * TILE, width=columns * TILE),
        )

    def _block_of(self, shape: tuple[int, ...]) -> tuple[int, int]:
        height, width = shape
        return ceil_div(height, TILE * self.grid.rows), ceil_div(width, TILE * self.grid.columns)


@dataclass(frozen=True)
class Collective:
    card: str
    mesh: ops.Mesh
    op: str
    topology: ops.Topology
    space: MemorySpace
    format: DataFormat
    size: int
    """The bytes of the tensor that is not split: all_gather's result, or the others' input."""

    is_profiled: bool = False

    @classmethod
    def of(cls, row: Row) -> "Collective":
        card, hop_ns = ARCHITECTURES[row["arch"].lower()]
        topology = TOPOLOGIES[row["topology"].lower()]
        mesh = ops.Mesh(
            shape=Grid(rows=1, columns=int(row["devices"])),
            wraps=(1,) if topology == ops.Topology.Ring else (),
            links=int(row["links_per_direction"]),
            link_gb_per_s=float(row["link_gbytes_per_s"]),
            hop_ns=hop_ns,
        )
        space, format = SPACES[row["memory"].lower()], FORMATS[row["dtype"].lower()]
        return cls(card, mesh, row["op"], topology, space, format, int(row["size_bytes"]))

    def target(self) -> Target:
        # The input is a weight here, so it is never freed. DRAM's size does not enter the time.
        target = built_in(self.card)
        chip = replace(target.chip, dram_bank_bytes=target.chip.dram_bank_bytes + self.size)
        return replace(target, chip=chip, mesh=self.mesh)

    def count(self) -> list[Counted]:
        return dry_run(self.target(), self._write)

    def beyond_ops_ns(self, timing: ops.Timing, ops_count: int) -> float:
        """A profile leaves out the pause before each op."""
        return -timing.launch_ns * ops_count * self.is_profiled

    def _write(self, program: Program) -> None:
        chips = self.mesh.shape.columns
        rows, columns = self._piece_shape(chips)
        shape = (rows if self.op == "all_gather" else rows * chips, columns)

        layout = TileLayout(space=self.space, format=self.format)
        value = weight(program, shape, self.format)
        value = value if self.space == MemorySpace.Dram else moved(program, value, layout)

        shared: dict[str, Any] = {
            "groups": ops.ChipGroups(mesh=(chips,), axes=(0,)),
            "routing": ops.Routing(topology=self.topology),
            "layouts": [layout],
        }
        for kind, attributes in COLLECTIVES[self.op]:
            value = emit(program, kind(value, **attributes, **shared), MEASURED)
        ScheduleOps().run(program)

    def _piece_shape(self, chips: int) -> tuple[int, int]:
        """Rows give no shape, so take whole tiles where the size allows."""
        values = ceil_div(self.size * TILE * TILE, ops.tile_bytes(ElementType.f32, self.format))
        piece = ceil_div(values, chips)
        columns = max(
            (TILE * n for n in range(1, 33) if piece % (TILE * TILE * n) == 0), default=32
        )
        return ceil_div(piece, columns), columns


_GATHER = ops.AllGatherOp, {"axis": 0}
_SCATTER = ops.ReduceScatterOp, {"axis": 0, "kind": ops.ReduceKind.Sum}

COLLECTIVES: dict[str, list[tuple[Any, dict[str, Any]]]] = {
    "all_gather": [_GATHER],
    "reduce_scatter": [_SCATTER],
    "all_reduce": [_SCATTER, _GATHER],
    "all_to_all": [(ops.AllToAllOp, {"split_axis": 0, "concat_axis": 0})],
}
"""Each as the ops that the compiler makes of it."""


def weight(program: Program, shape: tuple[int, int], format: DataFormat) -> SSAValue:
    """A tensor in DRAM, whose values a dry run never asks for."""
    values = ops.ParameterOp(shape=shape, element=ElementType.f32, file="absent")
    layout = TileLayout(space=MemorySpace.Dram, format=format)
    return emit(program, ops.WeightOp(Builder(program).emit(values), layouts=[layout]), "weight")


def moved(program: Program, value: SSAValue, layout: TileLayout) -> SSAValue:
    return emit(program, ops.ToMemoryConfigOp(value, layouts=[layout]), "activation")
