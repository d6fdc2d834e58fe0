"""The ways to cut an op's result into one block of tiles per core, and which of them is best."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from meshc.cost.tiles import Preference, Split, Tiles, block_sizes, first_cores
from meshc.ir.tile_layouts import DRAM, core_count, layout_of
from meshc.ir.traits import is_pointwise
from meshc.op_rules import rule_of
from meshc.passes.tile.schedules.near_banks import near_banks, streamed_band
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import (
    Chip,
    Collapse,
    Grid,
    MemorySpace,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TileLayout,
)
from meshc_dialects.support import SpecOp, ceil_div


def split_for(op: SpecOp, chip: Chip) -> Split:
    """Follows the shards of the result, or else of an operand that lines up with it."""
    if not op.results:
        return Split(Grid(rows=1, columns=1), 1, 1)

    rule = rule_of(op)
    blocked = (*op.operands, *op.results)[rule.blocked]
    tiles = Tiles.of(blocked)
    in_step = op.operands if is_pointwise(op) and not isinstance(op, ops.WeightOp) else ()
    for value in (blocked, *in_step):
        split = split_along(layout_of(value), tiles) if Tiles.of(value) == tiles else None
        if split and (split.columns >= tiles.columns or not rule.needs_whole_rows):
            return split

    return best_split(tiles, rule.preference(), chip.grid)


def work_split_for(op: SpecOp, chip: Chip) -> Split:
    """Follows `split_for`, unless the op's rule or a weight's banks call for other blocks."""
    rule = rule_of(op)
    split = rule.work_split(split_for(op, chip), chip.grid)
    if (band := streamed_band(op)) and split.rows >= rule.result.rows:
        return near_banks(rule.result, split.columns, band, chip)
    return split


@lru_cache(maxsize=1024)
def best_split(tiles: Tiles, preference: Preference, grid: Grid) -> Split:
    """The split whose busiest core has the least to do. Wider blocks win a tie."""
    return min(
        (
            split
            for split in candidate_splits(tiles, grid)
            if split.rows >= min(preference.least_rows, tiles.rows)
            and split.columns >= min(preference.least_columns, tiles.columns)
        ),
        key=lambda split: (preference.cost(tiles, split), -split.columns),
    )


def candidate_splits(tiles: Tiles, grid: Grid) -> Iterator[Split]:
    """Every even split that a height, width or block sharding can mirror."""
    for rows in block_sizes(tiles.rows, core_count(grid)):
        yield Split(first_cores(ceil_div(tiles.rows, rows), grid), rows, tiles.columns)

    for columns in block_sizes(tiles.columns, core_count(grid)):
        yield Split(first_cores(ceil_div(tiles.columns, columns), grid), tiles.rows, columns)

    longest = max(grid.rows, grid.columns)
    for rows in block_sizes(tiles.rows, longest):
        for columns in block_sizes(tiles.columns, longest):
            for orientation in ShardOrientation:
                split = _block_split(tiles, rows, columns, orientation)
                if split.grid.rows <= grid.rows and split.grid.columns <= grid.columns:
                    yield split


@lru_cache(maxsize=4096)
def sharded_like(split: Split, tiles: Tiles, layout: TileLayout) -> TileLayout:
    """The tiled L1 layout under which each core keeps the block that it computes."""
    if split.columns >= tiles.columns:
        memory = TensorMemoryLayout.HeightSharded
    elif split.rows >= tiles.rows:
        memory = TensorMemoryLayout.WidthSharded
    else:
        memory = TensorMemoryLayout.BlockSharded

    shard = ShardSpec(
        grid=split.grid,
        height=TILE * min(split.rows, tiles.rows),
        width=TILE * min(split.columns, tiles.columns),
        orientation=split.orientation,
    )
    return replace(layout, space=MemorySpace.L1, memory=memory, shard=shard)


def split_along(layout: TileLayout, tiles: Tiles) -> Split | None:
    """The split under which each core computes the shard that it holds."""
    shard = layout.shard
    if shard is None or layout.space != MemorySpace.L1:
        return None

    if layout.page == DRAM.page or layout.collapse == Collapse.Flat or tiles.matrices == 1:
        rows = ceil_div(shard.height, TILE)
    else:
        rows = ceil_div(shard.height * tiles.rows, max(1, tiles.matrices * tiles.matrix_height))
    rows, columns = min(rows, tiles.rows), min(ceil_div(shard.width, TILE), tiles.columns)

    if layout.memory == TensorMemoryLayout.BlockSharded:
        return _block_split(tiles, rows, columns, shard.orientation)
    return Split(shard.grid, rows, columns, shard.orientation)


def _block_split(tiles: Tiles, rows: int, columns: int, orientation: ShardOrientation) -> Split:
    down, across = ceil_div(tiles.rows, rows), ceil_div(tiles.columns, columns)
    if orientation == ShardOrientation.ColMajor:
        down, across = across, down
    return Split(Grid(rows=down, columns=across), rows, columns, orientation)
