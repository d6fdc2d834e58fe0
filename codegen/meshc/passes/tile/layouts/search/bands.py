"""Decides which weights lie in bands of columns, one in each DRAM bank.

This comes before the search, because a weight has one layout for all the functions that read it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from meshc.cost.tiles import Split
from meshc.ir.regions import ancestor_in
from meshc.ir.tile_layouts import HOST, all_banks, even_shard, interleaved
from meshc.passes.tile.layouts.search.candidates import Fixed
from meshc.passes.tile.layouts.search.problem import Problem, Site
from meshc.passes.tile.layouts.search.splits import RANKED_SPLITS, all_splits
from meshc.passes.tile.layouts.shard_in_l1 import COMFORTABLE_SHARE
from meshc.passes.tile.memory.buffers import Buffer
from meshc.passes.tile.memory.plan_memory import footprint, l1_capacity
from meshc.passes.tile.schedules.near_banks import band_of, splits_near_banks
from meshc_dialects.meshc import Chip, MemorySpace, TensorMemoryLayout, TileLayout
from meshc_dialects.support import type_of

LEAST_GAIN = 0.03
"""The share of its readers' time that a weight must save, since their other layouts are guessed."""

RETRIED_SPLITS = 12
"""How many of the splits that are best without bands are timed with them too."""


def in_bands(weight: Buffer, chip: Chip) -> TileLayout:
    """The weight's pages, with as few columns in each bank as can be."""
    memory, banks = TensorMemoryLayout.WidthSharded, all_banks(MemorySpace.Dram, chip)
    shard = even_shard(type_of(weight.values[0]).shape, weight.layout, memory, banks)
    return replace(weight.layout, memory=memory, shard=shard)


def winning_bands(problem: Problem, fixed: Fixed) -> dict[Buffer, TileLayout]:
    """The weights that gain from bands, with those layouts."""
    readers: dict[Buffer | None, list[Site]] = defaultdict(list)
    for site in problem.sites:
        for tensor in site.tensors:
            readers[tensor].append(site)

    judge = _Judge(problem, fixed)
    return {
        weight: in_bands(weight, problem.chip)
        for weight in dict.fromkeys(site.weight for site in problem.sites if site.weight)
        if not weight.pinned and weight not in fixed.layouts
        if all(site.weight is weight for site in readers[weight])
        if judge.prefers_bands(weight, readers[weight])
    }


def within(bands: Mapping[Buffer, TileLayout], spare: int, chip: Chip) -> dict[Buffer, TileLayout]:
    """The bands whose padding fits some spare bytes of each bank, the least wasteful first."""
    sizes = {
        weight: (footprint(weight, chip), footprint(replace(weight, supposed=layout), chip))
        for weight, layout in bands.items()
    }
    kept = {}
    for weight in sorted(bands, key=lambda weight: sizes[weight][1] / sizes[weight][0]):
        spare -= sizes[weight][1] - sizes[weight][0]
        if spare >= 0:
            kept[weight] = bands[weight]
    return kept


class _Judge:
    """Times a weight's readers with their other tensors interleaved, once for all equal layers."""

    def __init__(self, problem: Problem, fixed: Fixed) -> None:
        self._problem, self._chip, self._fixed = problem, problem.chip, fixed
        self._known: dict[object, dict[Split, float]] = {}
        self._plain_layouts: dict[object, TileLayout] = {}

    def prefers_bands(self, weight: Buffer, readers: Sequence[Site]) -> bool:
        """Nothing says how often each function is called, so their ratios of time count alike."""
        if not any(map(self._is_free, readers)):
            return False

        functions: dict[object, list[Site]] = defaultdict(list)
        for site in readers:
            functions[ancestor_in(self._problem.program.main.parent, site.op)].append(site)

        def time(layout: TileLayout) -> float:
            return prod(
                sum(site.trips * self._ns(site, weight, layout) for site in sites)
                for sites in functions.values()
            )

        return time(in_bands(weight, self._chip)) < (1 - LEAST_GAIN) * time(weight.layout)

    def _is_free(self, site: Site) -> bool:
        """Whether neither a plan nor the shards of `--layout` say which cores do the op."""
        result = site.results[0]
        is_forced = result is not None and result.pinned and result.layout.shard is not None
        return not is_forced and site.op not in self._fixed.splits

    def _ns(self, site: Site, weight: Buffer, layout: TileLayout) -> float:
        """The least time of a reader, with the weight in some layout."""
        return min(self._times(site, weight, layout).values())

    def _times(self, site: Site, weight: Buffer, layout: TileLayout) -> dict[Split, float]:
        layouts = tuple(layout if each is weight else self._plain(each) for each in site.tensors)
        key = site.costs, layouts, self._fixed.splits.get(site.op)
        if key not in self._known:
            splits = self._splits(site, weight, layout)
            schedules = list(map(self._problem.schedules(site).typical, splits))
            times = site.costs.times(schedules, [(each,) for each in layouts])
            self._known[key] = dict(zip(splits, times.tolist(), strict=True))
        return self._known[key]

    def _splits(self, site: Site, weight: Buffer, layout: TileLayout) -> Sequence[Split]:
        tiles = site.costs.kernel.result
        if split := self._fixed.splits.get(site.op):
            return [split]
        if layout == weight.layout or not (band := band_of(layout)):
            return all_splits(tiles, self._chip.grid)[:RANKED_SPLITS]

        without = self._times(site, weight, weight.layout)
        best = sorted(without, key=without.__getitem__)[:RETRIED_SPLITS]
        return [*best, *splits_near_banks(tiles, band, self._chip)]

    def _plain(self, tensor: Buffer | None) -> TileLayout:
        """Interleaved, and in L1 unless the tensor is too large to be likely to stay there."""
        if tensor is None:
            return HOST
        if tensor.stays or tensor.pinned or tensor in self._fixed.layouts:
            return self._fixed.layouts.get(tensor, tensor.layout)

        key = type_of(tensor.values[0]), tensor.allowed
        if key not in self._plain_layouts:
            in_l1 = interleaved(tensor.layout, MemorySpace.L1)
            size = footprint(replace(tensor, supposed=in_l1), self._chip)
            fits = size <= COMFORTABLE_SHARE * l1_capacity(self._chip) and tensor.may_move_to(in_l1)
            self._plain_layouts[key] = in_l1 if fits else tensor.layout
        return self._plain_layouts[key]
