"""Lays an op out on one chip as the layout passes are likely to, for the cost model to count."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from itertools import starmap
from typing import Any

import numpy as np
from xdsl.ir import Block, SSAValue

from meshc.cost.model import CostModel
from meshc.cost.tiles import Split
from meshc.ir.meshes import groups_of, joins_shards
from meshc.ir.placement import set_in_place
from meshc.ir.tile_layouts import DRAM, HOST, core_count, interleaved, paged, usable_l1
from meshc.ir.traits import has_fidelity, is_pointwise, overwritten_operand
from meshc.ir.views import Shape
from meshc.op_rules import Rule, rule_of
from meshc.passes.tile.formats.expected import ExpectedPrecision, OpPrecision
from meshc.passes.tile.layouts.conversions import set_layout
from meshc.passes.tile.layouts.search.schedules import Schedules
from meshc.passes.tile.layouts.search.splits import all_splits, has_shards
from meshc.passes.tile.memory.plan_memory import l1_capacity
from meshc.passes.tile.schedules.splits import sharded_like, split_for
from meshc.targets.estimates import Load, op_ns
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import (
    Chip,
    DataFormat,
    MemorySpace,
    PageLayout,
    Submesh,
    TileLayout,
)
from meshc_dialects.support import ElementType, SpecOp, TensorType, to_xdsl, type_of

L1_SHARE = 0.4
"""A tensor that takes more of L1 than this is expected in DRAM."""

TIMED_SPLITS = 4
"""The layout planner times many splits of a product. So many with the smallest blocks stand in."""


class Device:
    """One chip, and the options that change its loads."""

    def __init__(
        self,
        chip: Chip,
        submesh: Submesh,
        expected: ExpectedPrecision,
        *,
        uses_l1: bool,
    ) -> None:
        self.chip, self.expected, self.precision = chip, expected, expected.default
        self.banks, self.cores = len(chip.dram_banks), core_count(chip.grid)

        self.l1_room = L1_SHARE * usable_l1(chip) * self.cores * uses_l1
        """The bytes of activations that the cores can be expected to hold."""

        self._model = CostModel(chip, submesh)
        self._loads: dict[Hashable, Load] = {}

    def at(self, precision: OpPrecision) -> "Device":
        """The same chip, for an op with other formats. The two share what they have counted."""
        device = copy(self)
        device.precision = precision
        return device

    def format_of(self, element: ElementType, *, stored: bool = False) -> DataFormat:
        format = self.precision.stored if stored else self.precision.activations
        return format if ops.takes_formats(element) else DataFormat.Native

    def bytes_of(self, shape: Shape, element: ElementType) -> int:
        return tile_count(shape) * ops.tile_bytes(element, self.format_of(element))

    def dram_bytes(self, shape: Shape, element: ElementType) -> int:
        """Every bank reserves as much as the fullest."""
        tiles = ops.round_up(tile_count(shape), self.banks)
        return tiles * ops.tile_bytes(element, self.format_of(element, stored=True))

    def load(self, op: SpecOp, stored: Collection[int], *, uploads: bool = False) -> Load:
        """For an op outside any program. `stored` are the positions of its weights and state."""
        types = (*op.operand_types, *op.result_types)
        where = tuple(sorted(stored)), uploads
        key = op.name, *_attributes_on_chip(op), types, where, self.precision
        if key not in self._loads:
            self._loads[key] = self._count(op, stored, uploads)
        return self._loads[key]

    def _count(self, op: SpecOp, stored: Collection[int], uploads: bool) -> Load:
        op = op.rebuild(placeholders(*map(type_of, op.operands)))
        layouts = [self._spread(op, position, stored) for position in range(len(_tensors(op)))]
        if uploads or joins_shards(op):
            layouts[not uploads] = HOST
        for value, layout in zip(_tensors(op), layouts, strict=True):
            set_layout(value, layout)

        rule = rule_of(op)
        if (overwritten := overwritten_operand(op)) is not None:
            set_in_place(op)
            layouts[-1] = layouts[overwritten]

        positions = range(len(layouts))
        costs = self._model.of(rule, positions, [at in stored for at in positions])
        schedules = Schedules(costs, l1_capacity(self.chip))

        def load_in(split: Split, shards: Split) -> Load:
            local = [(self._sharded(rule, at, each, shards),) for at, each in enumerate(layouts)]
            load = costs.load([schedules.typical(split)], local)
            return self._with_fidelity(
                op, Load(**{k: np.asarray(v).item() for k, v in vars(load).items()})
            )

        mirrored = split_for(op, self.chip)
        splits = {rule.work_split(mirrored, self.chip.grid): mirrored}
        for split in (
            all_splits(rule.result, self.chip.grid)[:TIMED_SPLITS] if rule.mma_operands else ()
        ):
            splits.setdefault(split, split if has_shards(split, rule.result) else mirrored)
        loads = list(starmap(load_in, splits.items()))
        return min(loads, key=partial(op_ns, self.chip)) if loads[1:] else loads[0]

    def _with_fidelity(self, op: SpecOp, load: Load) -> Load:
        if has_fidelity(op):
            phases = ops.fidelity_phases(self.precision.fidelity)
            return replace(load, product_phases=load.products * phases)
        return load

    def _sharded(
        self, rule: Rule[Any], position: int, layout: TileLayout, split: Split
    ) -> TileLayout:
        """A result stays where it is computed, and what lines up with it is there already."""
        lines_up = is_pointwise(rule.op) or rule.needs_whole_rows or position in rule.tail
        is_local = position == rule.blocked or (lines_up and rule.tiles[position] == rule.result)
        in_l1 = layout.space == MemorySpace.L1
        return sharded_like(split, rule.result, layout) if is_local and in_l1 else layout

    def _spread(self, op: SpecOp, position: int, stored: Collection[int]) -> TileLayout:
        """The tensor's pages, dealt round the memory that it is likely to lie in."""
        type = type_of(_tensors(op)[position])
        layout = replace(DRAM, format=self.format_of(type.element, stored=position in stored))
        if position not in stored and self.bytes_of(type.shape, type.element) <= self.l1_room:
            return interleaved(layout, MemorySpace.L1)
        is_table = position == 0 and position in stored and rule_of(op).looks_up_rows
        return paged(layout, PageLayout.RowMajor) if is_table else layout


def placeholders(*types: TensorType) -> Sequence[SSAValue]:
    """Operands for an op that belongs to no program."""
    return Block(arg_types=map(to_xdsl, types)).args


def _tensors(op: SpecOp) -> Sequence[SSAValue]:
    return *op.operands, *op.results


def _attributes_on_chip(op: SpecOp) -> list[object]:
    """Of the groups of a mesh op, one chip sees only their size."""
    groups = groups_of(op)
    values = op.attribute_values().values()
    return [ops.group_size(each) if groups and each is groups else each for each in values]


@lru_cache(maxsize=4096)
def tile_count(shape: Shape) -> int:
    return ops.page_count(shape, DRAM)
