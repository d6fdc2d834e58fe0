"""Checks what a plan file says against the program, and turns it into layouts and schedules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from meshc.cost.tiles import Split
from meshc.cost.work import step_of
from meshc.ir.tile_layouts import (
    HOST,
    core_count,
    even_shard,
    interleaved,
    spell,
    spell_grid,
    usable_l1,
)
from meshc.op_rules import rule_of
from meshc.passes.tile.definitions import accepts
from meshc.passes.tile.layouts.force_layouts import complete
from meshc.passes.tile.layouts.requests import Request, read_spec
from meshc.passes.tile.layouts.search.bands import in_bands, within
from meshc.passes.tile.layouts.search.candidates import Fixed
from meshc.passes.tile.layouts.search.problem import Choice, Problem, Site
from meshc.passes.tile.layouts.search.reshards import Operand
from meshc.passes.tile.layouts.search.schedules import roomiest
from meshc.passes.tile.layouts.search.splits import block_counts, wrapped
from meshc.passes.tile.memory.buffers import Buffer
from meshc.passes.tile.memory.refusals import OutOfMemory
from meshc.passes.tile.schedules.near_banks import band_of, near_banks
from meshc.passes.tile.schedules.schedule_ops import working_bytes
from meshc.plans import OpDecision
from meshc_dialects.meshc import (
    Chip,
    DataFormat,
    Grid,
    MemorySpace,
    ShardOrientation,
    TileLayout,
)
from meshc_dialects.support import SpecOp, ceil_div, type_of


def spell_place(layout: TileLayout, shape: tuple[int, ...]) -> str:
    """Spells exactly where a tensor lies. Its format is left to `--dtype`."""
    spec = spell(replace(layout, format=DataFormat.Native))
    if (shard := layout.shard) is None:
        return spec
    is_even = shard == even_shard(shape, layout, layout.memory, shard.grid, shard.orientation)
    return spec if is_even else f"{spec}:shard_{shard.height}x{shard.width}"


class Given:
    """The decisions of a plan file, which the search must follow.

    `copies` are the reshards in the program, with the operands that they serve.
    """

    def __init__(
        self,
        problem: Problem,
        decisions: Mapping[SpecOp, OpDecision],
        copies: Mapping[SpecOp, Operand],
    ) -> None:
        self._problem, self._decisions = problem, decisions
        self.fixed = Fixed({}, {}, {})

        planned = [(site, decisions[site.op]) for site in problem.sites if site.op in decisions]
        for pair in sorted(planned, key=lambda pair: pair[1].weight is None):
            self._fix_weight(*pair)

        for site in problem.sites:
            if decision := decisions.get(site.op):
                self._fix_layouts(site, decision.layouts, decision)
                self._fix_schedule(site, decision)
            elif (operand := copies.get(site.op)) and (decision := decisions.get(operand.reader)):
                self._fix_layouts(site, [decision.reshards[operand.position]], decision)

    def start(self, level: int) -> Choice:
        """The starting choice, which fits and follows the plan, with the rest as at -O0 or -O1."""
        choice = self._fitted(level)
        if not self.is_followed(choice):
            choice = self._fitted(0)

        for op in self._shrunk(choice):
            split, step = Split.of(choice.schedules[op]), self.fixed.steps[op]
            self._decisions[op].refuse(
                f"the step needs {working_bytes(op, roomiest(op, split, step, 0)):,} bytes of L1, "
                f"but the tensors leave {choice.room[op]:,}; use a smaller step, or delete it"
            )
        return choice

    def start_with(self, bands: Mapping[Buffer, TileLayout]) -> Choice:
        """The start at -O1, with as many of some weights in bands as DRAM has room for."""
        planned, chip = self.fixed, self._problem.chip
        self.fixed = replace(planned, layouts=planned.layouts | dict(bands))
        try:
            return self.start(1)
        except OutOfMemory:
            self.fixed = planned
            spare = chip.dram_bank_bytes - self.start(1).dram_bytes
        self.fixed = replace(planned, layouts=planned.layouts | within(bands, spare, chip))
        return self.start(1)

    def is_followed(self, choice: Choice) -> bool:
        return not self._shrunk(choice)

    def _shrunk(self, choice: Choice) -> list[SpecOp]:
        return [
            op for op, step in self.fixed.steps.items() if step_of(choice.schedules[op]) != step
        ]

    def _fitted(self, level: int) -> Choice:
        wish = self._problem.greedy(level, self.fixed.layouts)
        budget = usable_l1(self._problem.chip) // 2
        for op in self._decisions:
            split = self.fixed.splits.get(op) or Split.of(wish.schedules[op])
            if op in self.fixed.steps:
                wish.schedules[op] = roomiest(op, split, self.fixed.steps[op], 0)
            else:
                wish.schedules[op] = self._problem.sizing.schedule_within(op, split, budget)

        try:
            return self._problem.fitted(wish, self.fixed.layouts)
        except OutOfMemory as error:
            if not self._decisions or not self.fixed.layouts:
                raise
            raise OutOfMemory(
                f"{error}\n  The plan fixes where tensors lie; delete a layout from it to free one."
            ) from None

    def _fix_layouts(self, site: Site, specs: Sequence[str], decision: OpDecision) -> None:
        if specs and len(specs) != len(site.results):
            decision.refuse(f"the op has {len(site.results)} results; give a layout for each")

        for index, (buffer, spec) in enumerate(zip(site.results, specs, strict=False)):
            layout = _read_layout(site.op, index, spec, decision, self._problem.chip)
            _check_layout(layout, buffer, decision)
            if buffer:
                self.fixed.layouts[buffer] = layout

    def _fix_weight(self, site: Site, decision: OpDecision) -> None:
        """Cores near banks call for bands, unless some entry says where the weight lies."""
        weight, chip = site.weight, self._problem.chip
        if decision.weight is None:
            if decision.near_banks and weight and not weight.pinned:
                self.fixed.layouts.setdefault(weight, in_bands(weight, chip))
            return

        if weight is None:
            decision.refuse("only a matmul by a constant has a weight to place; delete the weight")
        layout = _read_layout(weight.producer, 0, decision.weight, decision, chip)
        if layout.space != MemorySpace.Dram or not accepts(weight.allowed, layout):
            decision.refuse("a weight lies in dram:interleaved or dram:width_sharded; write either")
        _check_layout(layout, weight, decision)
        if self.fixed.layouts.setdefault(weight, layout) != layout:
            other = spell_place(self.fixed.layouts[weight], type_of(weight.values[0]).shape)
            decision.refuse(
                f"the weight is stored once, and another op has it as {other}; keep one"
            )

    def _near_banks(self, site: Site, decision: OpDecision) -> Split:
        weight = site.weight
        band = band_of(self.fixed.layouts.get(weight, weight.layout)) if weight else None
        if band is None:
            decision.refuse(
                "only a matmul whose weight is in dram:width_sharded has cores near its banks; "
                "delete the cores"
            )
        if decision.grid or decision.orientation:
            decision.refuse("cores near banks form no grid; delete the grid and its orientation")

        tiles, chip = site.costs.kernel.result, self._problem.chip
        least = ceil_div(tiles.columns, core_count(chip.grid))
        rows, columns = decision.block or (tiles.rows, least)
        if rows < tiles.rows or columns < least:
            decision.refuse(
                "near banks, each block needs all rows and a core of its own; "
                f"try block: {tiles.rows}x{max(columns, least)}"
            )
        return near_banks(tiles, min(columns, tiles.columns), band, chip)

    def _fix_schedule(self, site: Site, decision: OpDecision) -> None:
        if decision.near_banks:
            self.fixed.splits[site.op] = self._near_banks(site, decision)
        elif split := _split(site, decision, self._problem.chip):
            self.fixed.splits[site.op] = split
        if decision.step is None:
            return
        if not rule_of(site.op).mma_operands > 0:
            decision.refuse(
                f"{site.op.definition.mnemonic} does not work in steps; delete the step"
            )
        self.fixed.steps[site.op] = decision.step


def _split(site: Site, decision: OpDecision, chip: Chip) -> Split | None:
    """The split that a plan asks for, if any.

    A block without a grid gets the plainest grid, and a grid without a block even blocks.
    """
    if decision.block is None and decision.grid is None:
        if decision.orientation is not None:
            decision.refuse("an orientation needs a block or a grid; add one, or delete it")
        return None

    tiles, grid = site.costs.kernel.result, decision.grid or chip.grid
    orientation = decision.orientation or ShardOrientation.RowMajor
    along_rows = orientation == ShardOrientation.RowMajor
    if grid.rows > chip.grid.rows or grid.columns > chip.grid.columns:
        decision.refuse(
            f"the chip has only {spell_grid(chip.grid)} cores (rows x columns), so the plan's "
            f"{spell_grid(grid)} do not fit; plan again for this target, or use a smaller grid"
        )

    down, across = (grid.rows, grid.columns) if along_rows else (grid.columns, grid.rows)
    if rule_of(site.op).needs_whole_rows:
        down, across = down * across, 1
    even = ceil_div(tiles.rows, down), ceil_div(tiles.columns, across)
    rows, columns = decision.block or even
    split = Split(grid, min(rows, tiles.rows), min(columns, tiles.columns), orientation)

    down, across = block_counts(split, tiles)
    cure = f"try block: {even[0]}x{even[1]}"
    if rule_of(site.op).needs_whole_rows and across > 1:
        decision.refuse(f"a core needs whole rows of {tiles.columns} tiles; {cure}")
    if down * across > core_count(grid):
        decision.refuse(
            f"blocks of {rows}x{columns} cut the result's {tiles.rows}x{tiles.columns} tiles into "
            f"{down * across}, but a {spell_grid(grid)} grid has {core_count(grid)} cores; {cure}"
        )
    if decision.grid is not None:
        return split

    height, width = (down, across) if along_rows else (across, down)
    if height <= grid.rows and width <= grid.columns:
        return replace(split, grid=Grid(rows=height, columns=width))
    return wrapped(tiles, split.rows, split.columns, grid, orientation)


def _read_layout(op: SpecOp, index: int, spec: str, decision: OpDecision, chip: Chip) -> TileLayout:
    request = read_spec(Request(decision.name, spec, origin=decision.origin or "the plan"))
    if not (request.fixes_place or request.page or request.collapse or request.format):
        decision.refuse("a layout cannot be empty; write one such as l1:block_sharded:4x4")
    return complete(op, op.results[index], request, chip)


def _check_layout(layout: TileLayout, buffer: Buffer | None, decision: OpDecision) -> None:
    own = buffer.layout if buffer else HOST
    if layout == own:
        return
    if buffer is None:
        decision.refuse("the result goes to the host; write layout: host")

    now = spell_place(own, type_of(buffer.values[0]).shape)
    if interleaved(layout, MemorySpace.Dram) != interleaved(own, MemorySpace.Dram):
        decision.refuse(
            "a plan says where on the chip a tensor lies, but cannot change its pages or its "
            f"format; use --layout for those, and here write a layout such as {now}"
        )
    if buffer.pinned:
        decision.refuse(
            f"--layout or a quirk of the target fixes the result as {now}, "
            "but the plan moves it; delete the plan's layout"
        )
    if not accepts(buffer.allowed, layout):
        decision.refuse(f"the op and its readers take only {buffer.allowed}; try {now}")
