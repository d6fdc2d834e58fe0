"""The program for a row of a ttnn profile, which gives the time of one op's kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from measured_kernels import ARCHITECTURES, Collective, Row
from profile_ops import BUILDERS, COPIES, PLAIN_COPIES, Build, through_cores
from profile_rows import Bench, ProfileRow
from row_programs import MEASURED, TOPOLOGIES, Counted, costs_of, dry_run, emit, with_grid

from meshc.cost.tiles import Split, first_cores
from meshc.ir.builder import Builder
from meshc.ir.placement import set_schedule
from meshc.ir.program import Program
from meshc.ir.tile_layouts import core_count, layout_of, usable_l1
from meshc.op_rules import rule_of
from meshc.passes.tile import ScheduleOps
from meshc.passes.tile.layouts.search.schedules import Schedules
from meshc.passes.tile.schedules.near_banks import splits_near_banks, streamed_band
from meshc.passes.tile.schedules.schedule_ops import schedule_within
from meshc.passes.tile.schedules.splits import best_split, work_split_for
from meshc.targets import Target
from meshc.targets.estimates import Load
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Grid
from meshc_dialects.support import ElementType, SpecOp, VerifyError, ceil_div

GRID_COLUMNS = {20: 5, 110: 11, 120: 12, 130: 13, 140: 14}
"""For a chip of so many cores. Any other has 8."""

LINK_GB_PER_S = {"wormhole_b0": 12.5, "blackhole": 25.0}
"""As in the rows of collectives."""

COLLECTIVE_NAMES = {
    "AllGather": "all_gather",
    "ReduceScatter": "reduce_scatter",
    "AllReduce": "all_reduce",
}

ROW_BY_ROW = ("Copy", "InterleavedToSharded")
"""These wait for each row-major row that they read from DRAM before they ask for the next."""

ROOMY_L1_BYTES = 64 << 20
"""ttnn often writes in place, where these programs keep both tensors. Schedules get the real L1."""


@dataclass(frozen=True)
class ProfiledOp:
    card: str
    grid: Grid
    row: ProfileRow

    @classmethod
    def of(cls, row: Row) -> "ProfiledOp | Collective":
        arch = row["arch"].lower()
        cores = int(row.get("grid_cores") or 56)
        columns = GRID_COLUMNS.get(cores, 8)
        grid = Grid(rows=ceil_div(cores, columns), columns=columns)

        profiled = ProfileRow.of(row, core_count(grid))
        names = (kind for name, kind in COLLECTIVE_NAMES.items() if profiled.op.startswith(name))
        if kind := next(names, None):
            return _collective(arch, kind, profiled)
        return cls(ARCHITECTURES[arch][0], grid, profiled)

    @property
    def size(self) -> tuple[int, ...]:
        return self.row.inputs[0].shape

    def target(self) -> Target:
        target = with_grid(self.card, self.grid)
        return replace(target, mesh=ops.Mesh(shape=Grid(rows=1, columns=1)))

    def beyond_ops_ns(self, timing: ops.Timing, ops_count: int) -> float:
        """A profile leaves out the pause before each op."""
        return -timing.launch_ns * ops_count

    def count(self) -> list[Counted]:
        """Where meshc has nothing like the row's op, its stand-in is of the kind "other"."""
        row, target = self.row, self.target()
        if row.op == "Move" and row.result.is_sharded:
            return [_within_core(row, Counted("movement", Load()))]

        roomy = replace(target, chip=replace(target.chip, l1_bytes=ROOMY_L1_BYTES))
        try:
            counted = dry_run(roomy, partial(self._write, BUILDERS.get(row.op, through_cores)))
        except (KeyError, ValueError, IndexError, VerifyError):  # The row lacks a shape or a size.
            counted = dry_run(roomy, partial(self._write, through_cores))
        else:
            if row.op == "Halo":
                counted[-1] = _within_core(row, counted[-1])
            if row.op in PLAIN_COPIES and not row.inputs[0].is_row_major:
                counted = [_without_computing(each) for each in counted]
            if row.op in ROW_BY_ROW and _reads_rows_from_dram(row):
                counted = [_waiting_for_each_row(row, each) for each in counted]
            if row.has_shape and (row.op in BUILDERS or row.op in COPIES) and row.op != "GroupNorm":
                kind = "movement" if row.op in (*COPIES, "Halo") else counted[-1].kind
                return [replace(each, kind=kind) for each in counted]
        return [replace(each, kind="other") for each in counted]

    def _write(self, build: Build, program: Program) -> None:
        assert program.target
        op = build(
            self.row, Bench(Builder(program, node="operand"), program.target, self.row.cores)
        )
        emit(program, op, MEASURED)
        ScheduleOps().run(program)

        room, splits = usable_l1(self.target().chip), list(self._splits(op, program.target))
        choices = [schedule_within(op, splits[0], room // 2)]
        if rule_of(op).is_contraction:  # Its steps are the planner's.
            costs, layouts = (
                costs_of(program, op),
                tuple(map(layout_of, (*op.operands, *op.results))),
            )
            tried = (
                each for split in splits for each in Schedules(costs, room).worth_trying(split)
            )
            choices = sorted(tried, key=lambda each: costs.ns(each, layouts)) or choices
        set_schedule(op, choices[0])

    def _splits(self, op: SpecOp, chip: ops.Chip) -> Iterator[Split]:
        """Over the row's cores, but meshc has its own way to read weights from their banks."""
        rule = rule_of(op)
        if band := streamed_band(op):
            yield from splits_near_banks(rule.result, band, chip)
        elif any(layout_of(value).shard for value in (op.operands[0], *op.results)):
            yield work_split_for(op, chip)
        else:
            grid = first_cores(self.row.cores, chip.grid)
            yield rule.work_split(best_split(rule.result, rule.preference(), grid), grid)


def _within_core(row: ProfileRow, op: Counted) -> Counted:
    """No meshc op copies within a core. Such bytes leave by its link, and nothing computes."""
    size = row.result.tiles * ops.tile_bytes(ElementType.f32, row.result.format) // row.cores
    load = replace(op.load, link_bytes=max(op.load.link_bytes, size))
    return _without_computing(replace(op, load=load))


def _reads_rows_from_dram(row: ProfileRow) -> bool:
    return row.inputs[0].is_row_major and row.inputs[0].memory == "dram_interleaved"


def _waiting_for_each_row(row: ProfileRow, op: Counted) -> Counted:
    """Half of the buffers hold one row, and a kernel that takes it from there waits for it."""
    rows = ceil_div(row.inputs[0].rows, row.cores)
    room = max(1, 2 * op.load.transfer_bytes // rows)
    return replace(op, load=replace(op.load, transfers=rows, buffer_bytes=room, vector_passes=1))


def _without_computing(op: Counted) -> Counted:
    return replace(op, load=replace(op.load, vector_passes=0), functions=())


def _collective(arch: str, kind: str, row: ProfileRow) -> Collective:
    (card, hop_ns), first = ARCHITECTURES[arch], row.inputs[0]
    (chips,), (links,) = row.sizes("ring_size", (4,)), row.sizes("links", (2,))
    topology = TOPOLOGIES["line" if row.detail.get("topology") == "linear" else "ring"]
    mesh = ops.Mesh(
        shape=Grid(rows=1, columns=chips),
        wraps=(1,) if topology == ops.Topology.Ring else (),
        links=links,
        link_gb_per_s=LINK_GB_PER_S[arch],
        hop_ns=hop_ns,
    )
    size = first.tiles * ops.tile_bytes(ElementType.f32, first.format)
    size *= chips if kind == "all_gather" else 1
    space = ops.MemorySpace.Dram
    return Collective(card, mesh, kind, topology, space, first.format, size, is_profiled=True)
