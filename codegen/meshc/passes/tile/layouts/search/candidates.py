"""The layouts that are worth trying for each tensor, and the schedules for each op."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import heapreplace
from itertools import islice, zip_longest
from math import prod
from typing import NamedTuple

from meshc.cost.blocks import Floats
from meshc.cost.model import Layouts, OpCosts
from meshc.cost.tiles import Preference, Split, Tiles
from meshc.ir.tile_layouts import DRAM, HOST, core_count, interleaved
from meshc.op_rules import rule_of
from meshc.passes.tile.layouts.search.problem import Choice, Problem, Site
from meshc.passes.tile.layouts.search.schedules import Step
from meshc.passes.tile.layouts.search.splits import RANKED_SPLITS, all_splits, has_shards, placing
from meshc.passes.tile.memory.buffers import Buffer
from meshc.passes.tile.memory.plan_memory import footprint, l1_capacity
from meshc.passes.tile.schedules.near_banks import band_of, splits_near_banks
from meshc.passes.tile.schedules.schedule_ops import schedules_in_steps
from meshc.passes.tile.schedules.splits import best_split, sharded_like, split_along
from meshc.targets.tiles import TILE
from meshc_dialects.meshc import MemorySpace, Schedule, TileLayout
from meshc_dialects.support import SpecOp, type_of

KEPT_SPLITS = 8
CORES_PER_KEPT_SPLIT = 16
"""A large grid has more splits of nearly the same speed, and so keeps more."""

HOPELESS = 1.4
"""A contraction drops the splits that take this many times as long as its best."""

SHARDINGS_PER_SHAPE = 12

MOST_COMBINATIONS = 512
"""The layouts that an op's operands may take together. An op with many gets few for each."""


@dataclass(frozen=True)
class Fixed:
    """What the search must leave as it is."""

    layouts: dict[Buffer, TileLayout]
    splits: dict[SpecOp, Split]
    steps: dict[SpecOp, Step]


class _Kind(NamedTuple):
    """Ops of one kind have the same splits."""

    costs: OpCosts
    band: int | None
    """The columns of tiles in each DRAM bank, if the op's weight lies in bands."""


class Candidates:
    """The layouts and schedules worth trying. Those of the starting choice come first."""

    def __init__(
        self,
        problem: Problem,
        start: Choice,
        fixed: Fixed,
        on_op: Callable[[], None],
        earlier: "Candidates | None" = None,
    ) -> None:
        self._problem, self._start, self._fixed = problem, start, fixed
        self._chip, self._capacity = problem.chip, l1_capacity(problem.chip)
        self._kept = max(KEPT_SPLITS, core_count(self._chip.grid) // CORES_PER_KEPT_SPLIT)
        self._schedules: dict[object, tuple[Schedule, ...]] = {}
        self._ranked: dict[_Kind, list[Split]] = {}
        self._timed: dict[object, Floats] = earlier._timed if earlier else {}
        self._kinds = {site: _Kind(site.costs, self._band(site)) for site in problem.sites}

        for site in problem.sites:
            if not self._fixed_split(site) and self._kinds[site] not in self._ranked:
                self._ranked[self._kinds[site]] = self._rank(site)
            on_op()

        self._shardings = self._shardings_by_shape()
        known: dict[object, Layouts] = {}
        self._layouts = {buffer: self._options(buffer, known) for buffer in problem.buffers}
        for site in problem.sites:
            self._trim(site)

    def layouts(self, tensor: Buffer | None) -> Layouts:
        return self._layouts[tensor] if tensor else (HOST,)

    def schedules(self, site: Site) -> tuple[Schedule, ...]:
        op, start = site.op, self._start.schedules[site.op]
        key = self._kinds[site], start, self._fixed_split(site), self._fixed.steps.get(op)
        if key not in self._schedules:
            self._schedules[key] = tuple(dict.fromkeys([start, *self._all_schedules(site)]))
        return self._schedules[key]

    def _all_schedules(self, site: Site) -> Iterator[Schedule]:
        split, step = self._fixed_split(site), self._fixed.steps.get(site.op)
        for each in [split] if split else self._splits(site):
            if step is None:
                yield from self._problem.schedules(site).worth_trying(each)
            else:
                yield from schedules_in_steps(site.op, each, step)

    def _fixed_split(self, site: Site) -> Split | None:
        """The split that a plan dictates, or that follows from shards given by `--layout`."""
        result = site.results[0]
        is_forced = (
            result and result.pinned and split_along(result.layout, site.costs.kernel.result)
        )
        own = Split.of(self._start.schedules[site.op]) if is_forced else None
        return self._fixed.splits.get(site.op, own)

    def _splits(self, site: Site) -> list[Split]:
        """The splits to try: an op's own best, and those that follow its result's shards."""
        tiles = site.costs.kernel.result
        ranked = self._ranked[self._kinds[site]]
        shardings = self._shardings.get((tiles.rows, tiles.columns), [])
        if _multiplies(site.op):
            # Where the result lies matters too little here to make up for a poor split.
            hopeful = {placing(split, tiles) for split in ranked}
            shardings = [split for split in shardings if placing(split, tiles) in hopeful]

        splits = [*ranked[: self._kept], Split.of(self._start.schedules[site.op]), *shardings]
        return [split for split in _distinct(splits, tiles) if _suits(site, split)]

    def _rank(self, site: Site) -> list[Split]:
        """An op's splits, best first.

        That means small blocks, but a contraction's are timed, under layouts that favour none.
        """
        every = all_splits(site.costs.kernel.result, self._chip.grid)
        splits = list(islice((split for split in every if _suits(site, split)), RANKED_SPLITS))
        if band := self._kinds[site].band:
            splits[:0] = splits_near_banks(site.costs.kernel.result, band, self._chip)
        if not _multiplies(site.op) or len(splits) <= self._kept:
            return splits

        layouts = [(self._neutral(tensor),) for tensor in site.tensors]
        if (key := (site.costs, *layouts)) not in self._timed:
            schedules = [self._problem.schedules(site).typical(split) for split in splits]
            self._timed[key] = site.costs.times(schedules, layouts)
        on_chip = self._timed[key].ravel() - self._chip.timing.launch_ns
        order = on_chip.argsort(kind="stable")
        return [splits[index] for index in order if on_chip[index] <= HOPELESS * on_chip.min()]

    def _band(self, site: Site) -> int | None:
        return band_of(self._start.layouts[site.weight]) if site.weight else None

    def _neutral(self, tensor: Buffer | None) -> TileLayout:
        if tensor is None:
            return HOST
        layout = self._start.layouts[tensor]
        return interleaved(layout, layout.space) if self._is_free(tensor) else layout

    def _is_free(self, buffer: Buffer) -> bool:
        is_fixed = buffer.is_weight or buffer.pinned or buffer in self._fixed.layouts
        return not is_fixed and 0 not in type_of(buffer.values[0]).shape

    def _shardings_by_shape(self) -> dict[tuple[int, int], list[Split]]:
        """The shardings to try for each shape. Tensors share them, so that neighbours line up."""
        stakes: Counter[_Kind] = Counter()
        for site, kind in self._kinds.items():
            if kind in self._ranked:
                stakes[kind] += int(self._start.ns_at(site) - self._chip.timing.launch_ns)

        wishes: dict[Tiles, list[list[Split]]] = {}
        for kind, _ in stakes.most_common():
            tiles = _plain(kind.costs.kernel.result)
            splits = [split for split in self._ranked[kind] if has_shards(split, tiles)]
            wishes.setdefault(tiles, []).append(splits)

        musts: dict[Tiles, list[Split]] = {}
        for buffer, layout in self._start.layouts.items():
            if not buffer.is_weight:
                tiles = Tiles.of(buffer.values[0])
                own = musts.setdefault(_plain(tiles), [])
                own += filter(None, [split_along(layout, tiles)])

        shardings = {}
        for tiles, own in musts.items():
            ranked = [
                split for rank in zip_longest(*wishes.get(tiles, ())) for split in rank if split
            ]
            compact = best_split(tiles, Preference(), self._chip.grid)
            splits = _distinct([*ranked[:2], *own, compact, *ranked], tiles)
            shardings[tiles.rows, tiles.columns] = splits[:SHARDINGS_PER_SHAPE]
        return shardings

    def _options(self, buffer: Buffer, known: dict[object, Layouts]) -> Layouts:
        start = self._start.layouts[buffer]
        if not self._is_free(buffer):
            return (start,)

        key = type_of(buffer.values[0]), buffer.allowed, start
        if key not in known:
            tiles = Tiles.of(buffer.values[0])
            is_tiled = start.page == DRAM.page
            splits = self._shardings[tiles.rows, tiles.columns] if is_tiled else []
            shardings = [sharded_like(split, tiles, start) for split in splits]

            layouts = [interleaved(start, MemorySpace.Dram), *shardings, buffer.layout]
            layouts.insert(3, interleaved(start, MemorySpace.L1))
            allowed = (layout for layout in layouts if self._may_hold(buffer, layout))
            known[key] = tuple(dict.fromkeys([start, *allowed]))
        return known[key]

    def _may_hold(self, buffer: Buffer, layout: TileLayout) -> bool:
        size = footprint(replace(buffer, supposed=layout), self._chip)
        fits = layout.space != MemorySpace.L1 or size < self._capacity
        return fits and buffer.may_move_to(layout)

    def _trim(self, site: Site) -> None:
        results = [tensor for tensor in site.results if tensor]
        operands = [tensor for tensor in site.tensors if tensor and tensor not in results]
        self._trim_to(operands, MOST_COMBINATIONS)
        self._trim_to(results, 3 * SHARDINGS_PER_SHAPE)

    def _trim_to(self, tensors: Sequence[Buffer], most: int) -> None:
        """Takes layouts from whichever tensor has the most, until few combinations are left."""
        richest = sorted((-len(self._layouts[tensor]), at) for at, tensor in enumerate(tensors))
        combinations = prod(-count for count, _ in richest)
        while combinations > most:
            at = richest[0][1]
            layouts = self._layouts[tensors[at]] = self._layouts[tensors[at]][:-1]
            combinations = combinations // (len(layouts) + 1) * len(layouts)
            heapreplace(richest, (-len(layouts), at))


def _distinct(splits: Iterable[Split], tiles: Tiles) -> list[Split]:
    first: dict[object, Split] = {}
    for split in splits:
        first.setdefault(placing(split, tiles), split)
    return list(first.values())


def _multiplies(op: SpecOp) -> bool:
    return rule_of(op).is_contraction or rule_of(op).mma_operands > 0


def _suits(site: Site, split: Split) -> bool:
    return (
        split.columns >= site.costs.kernel.result.columns or not rule_of(site.op).needs_whole_rows
    )


def _plain(tiles: Tiles) -> Tiles:
    """The same grid of tiles, as one matrix without padding."""
    return Tiles(1, TILE * tiles.rows, TILE * tiles.columns)
