"""The ops and tensors that the planner decides on, and what a choice for them costs and needs."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from xdsl.ir import SSAValue

from meshc.cost.model import CostModel, OpCosts
from meshc.ir.placement import is_kept_copy, is_pinned, set_schedule
from meshc.ir.program import Program
from meshc.ir.regions import trips_of
from meshc.ir.tile_layouts import HOST, interleaved, layout_of, usable_l1
from meshc.op_rules import rule_of
from meshc.passes.tile.layouts.conversions import Conversion, legalise
from meshc.passes.tile.layouts.search.schedules import Schedules
from meshc.passes.tile.layouts.shard_in_l1 import shard_greedily
from meshc.passes.tile.memory.buffers import Buffer, find_buffers
from meshc.passes.tile.memory.plan_memory import Allocation, Turn, l1_capacity
from meshc.passes.tile.schedules.schedule_ops import Sizing, runs_on_cores, schedule_within
from meshc.passes.tile.schedules.splits import work_split_for
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import MemorySpace, Schedule, TileLayout
from meshc_dialects.support import SpecOp, type_of


@dataclass(frozen=True, eq=False)
class Site:
    """An op that runs on the cores."""

    op: SpecOp
    position: int
    costs: OpCosts

    tensors: tuple[Buffer | None, ...]
    """One for each axis of `costs`. None is the host."""

    may_vanish: bool
    """Whether it is a copy that is left out if its two tensors have one layout."""

    trips: int = 1
    """How often it runs."""

    @property
    def results(self) -> list[Buffer | None]:
        return [self.tensors[axis] for axis in self.costs.axes[len(self.op.operands) :]]

    @cached_property
    def weight(self) -> Buffer | None:
        """The weight that it could read from the cores next to its banks, if it has one."""
        position = rule_of(self.op).streamed_operand
        tensor = None if position is None else self.operand(position)
        return tensor if tensor and tensor.is_weight else None

    def operand(self, index: int) -> Buffer | None:
        return self.tensors[self.costs.axes[index]]


@dataclass
class Choice:
    layouts: dict[Buffer, TileLayout]
    schedules: dict[SpecOp, Schedule]

    room: Mapping[SpecOp, int] = field(default_factory=dict, compare=False)
    """The L1 that the tensors leave to each op, set once the choice is known to fit."""

    dram_bytes: int = field(default=0, compare=False)
    """What it then takes of each DRAM bank."""

    def layouts_at(self, site: Site) -> tuple[TileLayout, ...]:
        return tuple(self.layouts[tensor] if tensor else HOST for tensor in site.tensors)

    def leaves_out(self, site: Site) -> bool:
        return site.may_vanish and len(set(self.layouts_at(site))) == 1

    def ns_at(self, site: Site) -> float:
        if self.leaves_out(site):
            return 0.0
        return site.trips * site.costs.ns(self.schedules[site.op], self.layouts_at(site))


class Problem:
    """A program whose layouts are still the plainest. Only `apply` leaves it changed."""

    def __init__(self, program: Program, model: CostModel) -> None:
        self.program, self.model, self.chip = program, model, model.chip
        self.buffers = find_buffers(program)
        self._plainest = {buffer: buffer.layout for buffer in self.buffers}

        sequence = program.ops()
        self._end = len(sequence)
        behind = {value: buffer for buffer in self.buffers for value in buffer.values}
        self.sites = [
            self._site(op, position, behind)
            for position, op in enumerate(sequence)
            if runs_on_cores(op) and op.results
        ]
        self.sizing = Sizing({site.op: site.costs.op for site in self.sites})
        self._schedules: dict[OpCosts, Schedules] = {}

    def schedules(self, site: Site) -> Schedules:
        if site.costs not in self._schedules:
            self._schedules[site.costs] = Schedules(site.costs, l1_capacity(self.chip))
        return self._schedules[site.costs]

    def ns(self, choice: Choice) -> float:
        return sum(map(choice.ns_at, self.sites))

    def greedy(
        self, level: int, fixed: Mapping[Buffer, TileLayout], vanishing: Container[SpecOp] = ()
    ) -> Choice:
        """What -O0 or -O1 wishes for, around some fixed layouts and without some copies."""
        for buffer in self.buffers:
            if buffer in fixed:
                buffer.move_to(fixed[buffer])
            elif buffer.producer in vanishing:
                buffer.move_to(layout_of(buffer.producer.operands[0]))
            elif level >= 1:
                shard_greedily(buffer, self.chip)

        choice = Choice({buffer: buffer.layout for buffer in self.buffers}, {})
        known: dict[object, Schedule] = {}
        for site in self.sites:
            op, key = site.op, (site.costs, choice.layouts_at(site))
            if key not in known:
                split = work_split_for(op, self.chip)
                known[key] = schedule_within(op, split, usable_l1(self.chip) // 2)
            choice.schedules[op] = known[key]

        for buffer, layout in self._plainest.items():
            buffer.move_to(layout)
        return choice

    def fitted(self, wish: Choice, fixed: Mapping[Buffer, TileLayout]) -> Choice:
        """What `plan-memory` would make of a choice. Raises OutOfMemory as it would."""
        while True:
            tenants = self.tenants(wish, fixed)
            turns = {
                2 * site.position: Turn(site.op, wish.schedules[site.op])
                for site in self.sites
                if not wish.leaves_out(site)
            }
            allocation = Allocation(
                turns, list(dict.fromkeys(tenants.values())), self.chip, self.sizing
            )

            layouts = {
                buffer: interleaved(layout, MemorySpace.Dram)
                if tenants[buffer] in allocation.spilled
                else layout
                for buffer, layout in wish.layouts.items()
            }
            schedules = wish.schedules | allocation.schedules
            outcome = Choice(layouts, schedules, allocation.room, allocation.dram_bytes)

            # A copy between two spilled tensors vanishes, which changes what lies where.
            if sum(not outcome.leaves_out(site) for site in self.sites) == len(turns):
                return outcome
            wish = outcome

    def tenants(self, choice: Choice, fixed: Mapping[Buffer, TileLayout]) -> dict[Buffer, Buffer]:
        """The buffers that a choice would have.

        Each op counts as twice its position, which leaves the odd ones for deallocations.
        """
        tenants: dict[Buffer, Buffer] = {}
        same = dict(self._vanished_copies(choice))
        vanished: set[int] = set()

        for buffer in self.buffers:
            own = replace(
                buffer,
                born=2 * buffer.born,
                reads=[2 * read for read in buffer.reads],
                pinned=buffer.pinned or buffer in fixed,
                supposed=choice.layouts[buffer],
            )
            tenant = tenants[buffer] = tenants[same[buffer]] if buffer in same else own
            if tenant is not own:
                tenant.reads += own.reads
                vanished.add(own.born)
                tenant.allowed &= own.allowed
                tenant.pinned |= own.pinned

        for tenant in set(tenants.values()):
            tenant.reads = sorted(set(tenant.reads) - vanished)
            last_use = max(tenant.reads, default=tenant.born)
            is_kept = tenant.stays or last_use == 2 * self._end
            tenant.freed = None if is_kept else last_use + 1
        return tenants

    def apply(self, choice: Choice) -> None:
        for buffer, layout in choice.layouts.items():
            buffer.move_to(layout)
        for site in self.sites:
            if not choice.leaves_out(site):
                set_schedule(site.op, choice.schedules[site.op])
        legalise(self.program)

    def _vanished_copies(self, choice: Choice) -> Iterator[tuple[Buffer, Buffer]]:
        for site in filter(choice.leaves_out, self.sites):
            source, copy = site.tensors
            if source and copy:
                yield copy, source

    def _site(self, op: SpecOp, position: int, behind: Mapping[SSAValue, Buffer]) -> Site:
        values = (*op.operands, *op.results)
        memories = [behind.get(value, value) for value in values]
        weights = [isinstance(memory, Buffer) and memory.is_weight for memory in memories]
        tensors = tuple(
            each if isinstance(each, Buffer) else None for each in dict.fromkeys(memories)
        )
        costs = self.model.of(rule_of(op), memories, weights)
        may_vanish = None not in tensors and _may_vanish(op)
        return Site(op, position, costs, tensors, may_vanish, trips_of(op))


def _may_vanish(op: SpecOp) -> bool:
    """Whether `legalise` would drop a copy or a reshape whose two layouts are equal."""
    if is_kept_copy(op):
        return False
    if isinstance(op, ops.ReshapeOp):
        return ops.same_storage(type_of(op.input).shape, op.shape, layout_of(op.input))
    return isinstance(op, Conversion) and not is_pinned(op)
