"""Finds the cheapest choice, and repeats that with what it learns about L1 until one fits."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from math import prod

import numpy as np

from meshc.cost.blocks import Floats, Ints
from meshc.passes.tile.layouts.search.candidates import Candidates, Fixed
from meshc.passes.tile.layouts.search.elimination import Table, minimise
from meshc.passes.tile.layouts.search.problem import Choice, Problem, Site
from meshc.passes.tile.layouts.search.tables import OpTable
from meshc.passes.tile.memory.buffers import Buffer, timeline
from meshc.passes.tile.memory.heap import Heap
from meshc.passes.tile.memory.plan_memory import footprint, l1_capacity
from meshc.passes.tile.memory.refusals import OutOfMemory
from meshc_dialects.meshc import MemorySpace
from meshc_dialects.support import type_of

MOST_ROUNDS = 8
LARGEST_OP_TABLE = 1 << 16

LARGEST_CROWD = 32
FAIR_SHARE = 16
"""In a larger crowd, a tensor is watched only if it has at least 1/FAIR_SHARE of the bytes."""


@dataclass(frozen=True)
class _Crowd:
    """What else takes up L1 while an op runs. At first, nothing is thought to."""

    watched: tuple[Buffer, ...] = ()
    """Tensors that only pass by, and whose layouts count in the op's table."""

    reserved: int = 0
    """The bytes of further ones, and of holes between them."""


class Search:
    def __init__(
        self,
        problem: Problem,
        start: Choice,
        fixed: Fixed,
        on_op: Callable[[], None],
        earlier: "Search | None" = None,
    ) -> None:
        """Builds each op's table, unless an earlier search has it. Each op calls `on_op` twice."""
        self.problem, self.start, self.fixed = problem, start, fixed
        self.candidates: Candidates = Candidates(
            problem, start, fixed, on_op, earlier.candidates if earlier else None
        )
        self.capacity = l1_capacity(problem.chip)

        self._crowds = dict.fromkeys(problem.sites, _Crowd())
        self._sizes = self._l1_sizes()
        self._least_costs: dict[object, Floats] = {}

        self._known: dict[object, OpTable] = earlier._known if earlier else {}
        self.tables: dict[Site, OpTable] = {}
        for site in problem.sites:
            layouts = tuple(map(self.candidates.layouts, site.tensors))
            key = site.costs, self.candidates.schedules(site), layouts, site.may_vanish
            if (table := self._known.get(key)) is None:
                table = self._known[key] = OpTable(*key)
            self.tables[site] = table
            on_op()

    def choices(self) -> list[Choice]:
        """The outcome of each round that fits, with each op's best schedule for its room."""
        outcomes = []
        for _ in range(MOST_ROUNDS):
            wish = self._cheapest()
            with suppress(OutOfMemory):
                outcomes.append(self.rescheduled(self.problem.fitted(wish, self.fixed.layouts)))
            if not self._learn_from(wish):
                break
        return outcomes

    def rescheduled(self, choice: Choice) -> Choice:
        schedules = dict(choice.schedules)
        for site, table in self.tables.items():
            indices = self.indices(site, choice)
            if indices is not None and not choice.leaves_out(site):
                best = table.best_schedule(indices, choice.room[site.op])
                schedules[site.op] = schedules[site.op] if best is None else table.schedules[best]
        return replace(choice, schedules=schedules)

    def indices(self, site: Site, choice: Choice) -> list[int] | None:
        """The indices of an op's layouts in its table, or None if a spill has left the table."""
        try:
            pairs = zip(self.tables[site].layouts, choice.layouts_at(site), strict=True)
            return [options.index(layout) for options, layout in pairs]
        except ValueError:
            return None

    def worst_case_ns(self, choice: Choice) -> float:
        """The time that a choice takes at worst, if the start takes what it is estimated to."""
        launch, total = self.problem.chip.timing.launch_ns, 0.0
        for site in self.problem.sites:
            total += (ns := choice.ns_at(site))
            schedules = choice.schedules[site.op], self.start.schedules[site.op]
            if schedules[0] != schedules[1] or choice.layouts_at(site) != self.start.layouts_at(
                site
            ):
                times = ns, self.start.ns_at(site)
                total += max(
                    site.costs.work(schedule).relative_error * max(0.0, time - site.trips * launch)
                    for schedule, time in zip(schedules, times, strict=True)
                )
        return total

    def sizes(self, tensor: Buffer | None) -> tuple[int, ...]:
        """The L1 that each of a tensor's layouts takes."""
        return self._sizes[tensor] if tensor else (0,)

    def _cheapest(self) -> Choice:
        buffers = self.problem.buffers
        free = [buffer for buffer in buffers if len(self.sizes(buffer)) > 1]
        numbers: dict[Buffer | None, int] = {buffer: number for number, buffer in enumerate(free)}

        tables = []
        for site, crowd in self._crowds.items():
            tensors = (*site.tensors, *crowd.watched)
            variables = tuple(numbers[tensor] for tensor in tensors if tensor in numbers)
            tables.append(Table(variables, self._costs(site, crowd)))

        values = minimise([len(self.sizes(buffer)) for buffer in free], tables)
        chosen = {buffer: values[number] for buffer, number in numbers.items()}
        layouts = {each: self.candidates.layouts(each)[chosen.get(each, 0)] for each in buffers}

        schedules = {}
        for site, crowd in self._crowds.items():
            table, tensors = self.tables[site], (*site.tensors, *crowd.watched)
            taken = crowd.reserved + sum(self.sizes(each)[chosen.get(each, 0)] for each in tensors)
            indices = [chosen.get(tensor, 0) for tensor in site.tensors]
            best = table.best_schedule(indices, self.capacity - taken)
            schedules[site.op] = table.schedules[
                int(table.working_bytes.argmin()) if best is None else best
            ]
        return Choice(layouts, schedules)

    def _costs(self, site: Site, crowd: _Crowd) -> Floats:
        """An op's least costs in a crowd, with an axis for each tensor that has a choice."""
        sizes = tuple(map(self.sizes, (*site.tensors, *crowd.watched)))
        key = self.tables[site], sizes, crowd.reserved, site.trips
        if key not in self._least_costs:
            room = self.capacity - crowd.reserved - _sums(sizes)
            least = self.tables[site].least_costs(np.asarray(room))
            self._least_costs[key] = np.asarray(site.trips * least)
        return self._least_costs[key]

    def _learn_from(self, wish: Choice) -> bool:
        """Notes what crowds each op that lacks room, and says whether any of that is news."""
        tenants = self.problem.tenants(wish, {})
        owners = {tenant: buffer for buffer, tenant in reversed(tenants.items())}
        born, freed = timeline(
            each for each in reversed(owners) if each.layout.space == MemorySpace.L1
        )

        heap: Heap[Buffer] = Heap()
        by_size: list[Buffer] = []

        def size_of(tenant: Buffer) -> int:
            return heap[tenant].end - heap[tenant].start

        def rank(tenant: Buffer) -> tuple[int, int, int]:
            return -size_of(tenant), tenant.born, tenant.origin[1]

        before = dict(self._crowds)
        for site in self.problem.sites:
            for tenant in born[2 * site.position]:
                heap.allocate(tenant, footprint(tenant, self.problem.chip))
                insort(by_size, tenant, key=rank)

            room = self.capacity - self.problem.sizing.working_bytes(
                site.op, wish.schedules[site.op]
            )
            if heap.extent > room and not wish.leaves_out(site):
                own = {tenants[each] for each in site.tensors if each and tenants[each] in heap}
                passing = heap.used - sum(map(size_of, own))
                least = passing // FAIR_SHARE if len(heap) - len(own) > LARGEST_CROWD else 0
                others = (each for each in by_size if each not in own)
                notable = [each for each in islice(others, LARGEST_CROWD) if size_of(each) >= least]

                watched = self._watched(site, [owners[each] for each in notable])
                counted = {tenants[each] for each in watched if owners[tenants[each]] is each} - own
                holes = heap.extent - heap.used if heap.used <= room else 0
                reserved = holes + passing - sum(size_of(each) for each in counted if each in heap)
                self._crowds[site] = _Crowd(watched, max(reserved, self._crowds[site].reserved))

            for tenant in freed[2 * site.position + 1]:
                del by_size[bisect_left(by_size, rank(tenant), key=rank)]
                heap.free(tenant)
        return self._crowds != before

    def _watched(self, site: Site, passing: Sequence[Buffer]) -> tuple[Buffer, ...]:
        """What an op watches already, and as many more tensors as its table has room for."""
        watched = list(self._crowds[site].watched)
        entries = prod(len(self.sizes(each)) for each in (*site.tensors, *watched))
        for buffer in passing:
            choices = len(self.sizes(buffer))
            if buffer not in watched and choices > 1 and entries * choices <= LARGEST_OP_TABLE:
                watched.append(buffer)
                entries *= choices
        return tuple(watched)

    def _l1_sizes(self) -> dict[Buffer, tuple[int, ...]]:
        known: dict[object, tuple[int, ...]] = {}
        sizes = {}
        for buffer in self.problem.buffers:
            layouts = self.candidates.layouts(buffer)
            key = type_of(buffer.values[0]), layouts
            if key not in known:
                known[key] = tuple(
                    footprint(replace(buffer, supposed=layout), self.problem.chip)
                    * (layout.space == MemorySpace.L1)
                    for layout in layouts
                )
            sizes[buffer] = known[key]
        return sizes


def _sums(sizes: Sequence[Sequence[int]]) -> Ints:
    """Every sum of one size from each list, with an axis for each list that has several."""
    settled = np.array(sum(each[0] for each in sizes if len(each) == 1))
    return sum(np.ix_(*(each for each in sizes if len(each) > 1)), settled)
