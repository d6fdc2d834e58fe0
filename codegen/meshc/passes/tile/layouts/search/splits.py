"""Every way in which the planner may cut a result into blocks."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import lru_cache

from meshc.cost.tiles import Split, Tiles, block_sizes, first_cores
from meshc.ir.tile_layouts import core_count
from meshc.passes.tile.schedules.splits import candidate_splits
from meshc_dialects.meshc import Grid, ShardOrientation
from meshc_dialects.support import ceil_div

RANKED_SPLITS = 40
"""How many of an op's splits are considered."""


@lru_cache(maxsize=256)
def all_splits(tiles: Tiles, grid: Grid) -> tuple[Split, ...]:
    """Every split of some tiles over a grid, smallest and squarest blocks first."""
    distinct: dict[object, Split] = {}
    for split in (*candidate_splits(tiles, grid), *_wrapped_splits(tiles, grid)):
        distinct.setdefault(placing(split, tiles), split)

    def size(split: Split) -> int:
        return split.rows * split.columns + split.rows + split.columns

    return tuple(sorted(distinct.values(), key=size))


def has_shards(split: Split, tiles: Tiles) -> bool:
    """Whether some sharding leaves every block on the core that computes it."""
    down, across = block_counts(split, tiles)
    return not split.cores and (1 in (down, across) or _line(split) == across)


def placing(split: Split, tiles: Tiles) -> Hashable:
    """A key that is equal for two splits that give the same blocks to the same cores."""
    down, across = block_counts(split, tiles)
    blocks, line = down * across, _line(split)
    along_rows = split.orientation == ShardOrientation.RowMajor
    if line == 1:
        along_rows, line = not along_rows, blocks
    return split.rows, split.columns, along_rows or blocks == 1, min(line, blocks), split.cores


def block_counts(split: Split, tiles: Tiles) -> tuple[int, int]:
    return ceil_div(tiles.rows, split.rows), ceil_div(tiles.columns, split.columns)


def wrapped(
    tiles: Tiles, rows: int, columns: int, grid: Grid, orientation: ShardOrientation
) -> Split:
    """Blocks that fill one line of the chip's cores after another."""
    split = Split(grid, rows, columns, orientation)
    down, across = block_counts(split, tiles)
    if orientation == ShardOrientation.RowMajor:
        return replace(split, grid=first_cores(down * across, grid))
    return replace(split, grid=_turned(first_cores(down * across, _turned(grid))))


def _wrapped_splits(tiles: Tiles, grid: Grid) -> Iterator[Split]:
    """Splits in which a row of blocks wraps over several lines of cores.

    Only so does a result with few rows of tiles reach all cores.
    """
    cores = core_count(grid)
    sides = [(rows, tiles.columns) for rows in block_sizes(tiles.rows, cores)]
    sides += [(tiles.rows, columns) for columns in block_sizes(tiles.columns, cores)]
    sides += [
        (rows, ceil_div(tiles.columns, cores // ceil_div(tiles.rows, rows)))
        for rows in block_sizes(tiles.rows, cores)
    ]
    sides += [
        (ceil_div(tiles.rows, cores // ceil_div(tiles.columns, columns)), columns)
        for columns in block_sizes(tiles.columns, cores)
    ]
    for rows, columns in dict.fromkeys(sides):
        for orientation in ShardOrientation:
            yield wrapped(tiles, rows, columns, grid, orientation)
            yield from _folded(Split(grid, rows, columns, orientation), tiles)


def _folded(split: Split, tiles: Tiles) -> Iterator[Split]:
    """The split with each row of blocks in equal lines, so that shared columns line up."""
    down, across = block_counts(split, tiles)
    longest = _line(split)
    line = max(length for length in range(1, longest + 1) if across % length == 0)
    lines = down * across // line

    if down > 1 and across > longest > line and lines * longest <= core_count(split.grid):
        grid = Grid(rows=lines, columns=line)
        along_rows = split.orientation == ShardOrientation.RowMajor
        yield replace(split, grid=grid if along_rows else _turned(grid))


def _line(split: Split) -> int:
    return split.grid.columns if split.orientation == ShardOrientation.RowMajor else split.grid.rows


def _turned(grid: Grid) -> Grid:
    return Grid(rows=grid.columns, columns=grid.rows)
