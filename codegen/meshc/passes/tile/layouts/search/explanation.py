"""Records a choice as the decisions of a plan, each with the best of what it beat."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from meshc.cost.blocks import Floats
from meshc.cost.work import step_of
from meshc.ir.tile_layouts import HOST
from meshc.op_rules import rule_of
from meshc.passes.tile.layouts.search.given import spell_place
from meshc.passes.tile.layouts.search.problem import Choice, Problem, Site
from meshc.passes.tile.layouts.search.reshards import Operand
from meshc.passes.tile.layouts.search.rounds import Search
from meshc.passes.tile.memory.buffers import Buffer
from meshc.plans import OpDecision, Rival, function_name
from meshc_dialects.meshc import MemorySpace, TileLayout
from meshc_dialects.support import SpecOp, type_of


def decisions_of(
    problem: Problem,
    choice: Choice,
    names: Mapping[SpecOp, str],
    copies: Mapping[SpecOp, Operand],
    search: Search | None,
) -> dict[str, OpDecision]:
    rivals = _Rivals(search, choice) if search else None
    reshards: dict[SpecOp, dict[int, Site]] = defaultdict(dict)
    decisions = {}

    for site in problem.sites:
        if site.op in copies:
            if not choice.leaves_out(site):
                reshards[copies[site.op].reader][copies[site.op].position] = site
            continue

        own = reshards[site.op]
        decisions[names[site.op]] = replace(
            _decision(site, choice, names[site.op]),
            reshards={position: _places(own[position], choice)[0] for position in sorted(own)},
            estimate_ns=sum(map(choice.ns_at, (site, *own.values()))),
            rivals=tuple(rivals.of(site)) if rivals else (),
        )
    return decisions


def _decision(site: Site, choice: Choice, name: str) -> OpDecision:
    op, schedule = site.op, choice.schedules[site.op]
    decision = OpDecision(
        name=name,
        op=op.definition.mnemonic,
        shape=tuple(type_of(op.results[0]).shape),
        function=function_name(op),
        layouts=_places(site, choice),
    )
    if choice.leaves_out(site):
        return decision
    weight = site.weight
    is_banded = weight and choice.layouts[weight].shard
    return replace(
        decision,
        weight=_place(choice.layouts[weight], weight) if weight and is_banded else None,
        block=(schedule.block_rows, schedule.block_columns),
        grid=None if schedule.cores else schedule.grid,
        orientation=None if schedule.cores else schedule.orientation,
        near_banks=bool(schedule.cores),
        step=step_of(schedule) if rule_of(op).mma_operands > 0 else None,
    )


def _places(site: Site, choice: Choice) -> tuple[str, ...]:
    return tuple(_place(choice.layouts[each] if each else HOST, each) for each in site.results)


def _place(layout: TileLayout, tensor: Buffer | None) -> str:
    return spell_place(layout, type_of(tensor.values[0]).shape if tensor else ())


class _Rivals:
    """Prices one change at a time, with the ops that it touches free to take other schedules."""

    def __init__(self, search: Search, choice: Choice) -> None:
        self.search, self.choice = search, choice
        self.users: dict[Buffer | None, list[Site]] = defaultdict(list)
        for site in search.problem.sites:
            for tensor in site.tensors:
                self.users[tensor].append(site)

    def of(self, site: Site) -> Iterator[Rival]:
        if not self.choice.leaves_out(site):
            yield from self._other_block(site)
            yield from self._other_layouts(site.results[0])

    def _other_block(self, site: Site) -> Iterator[Rival]:
        table, indices = self.search.tables[site], self.search.indices(site, self.choice)
        own = self.choice.schedules[site.op]
        others = [
            (float(table.times_at(indices)[number]), schedule.block_rows, schedule.block_columns)
            for number, schedule in enumerate(table.schedules)
            if indices is not None
            and table.working_bytes[number] <= self.choice.room[site.op]
            and (schedule.block_rows, schedule.block_columns) != (own.block_rows, own.block_columns)
        ]
        if others:
            ns, rows, columns = min(others)
            yield Rival(f"block {rows}x{columns}", ns - self.choice.ns_at(site))

    def _other_layouts(self, tensor: Buffer | None) -> Iterator[Rival]:
        """The rivals of a tensor's layout: the best other way to spread it over L1, and DRAM."""
        layouts = self.search.candidates.layouts(tensor)
        if tensor is None or len(layouts) == 1:
            return

        own = self.choice.layouts[tensor]
        extra = sum((self._extra_ns(site, tensor) for site in self.users[tensor]), np.zeros(1))
        for space in (MemorySpace.L1, MemorySpace.Dram):
            others = [
                (float(extra[number]), number)
                for number, layout in enumerate(layouts)
                if layout.space == space and (space, layout.memory) != (own.space, own.memory)
            ]
            if others:
                ns, number = min(others)
                yield Rival(_place(layouts[number], tensor), ns if np.isfinite(ns) else None)

    def _extra_ns(self, site: Site, tensor: Buffer) -> Floats:
        """What each of the tensor's layouts would add to one op."""
        table, indices = self.search.tables[site], self.search.indices(site, self.choice)
        sizes = np.array(self.search.sizes(tensor))
        if indices is None:
            return np.zeros(len(sizes))

        axis = site.tensors.index(tensor)
        room = self.choice.room.get(site.op, self.search.capacity) + sizes[indices[axis]] - sizes
        times = table.times_along(axis, indices)
        least: Floats = np.where(table.working_bytes[:, None] <= room, times, np.inf).min(axis=0)
        if site.may_vanish:
            other = self.choice.layouts_at(site)[1 - axis]
            least = np.where([layout == other for layout in table.layouts[axis]], 0.0, least)
        return least - self.choice.ns_at(site)
