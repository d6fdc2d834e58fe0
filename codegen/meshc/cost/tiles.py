"""Tensors as grids of tiles, and the blocks into which a split cuts them for the cores."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import gcd

from xdsl.ir import SSAValue

from meshc.ir.tile_layouts import DRAM, layout_of
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Collapse, Grid, Schedule, ShardOrientation
from meshc_dialects.support import ceil_div, type_of

LARGE_RESULT = 128
"""From this many tiles on, there is enough work to give each core a block of at least 2x2."""


@dataclass(frozen=True)
class Tiles:
    """A tensor seen as a grid of tiles, whatever its pages are."""

    matrices: int
    matrix_height: int
    width: int

    @classmethod
    def of(cls, value: SSAValue) -> "Tiles":
        return _tiles(type_of(value).shape, layout_of(value).collapse)

    @cached_property
    def rows_per_matrix(self) -> int:
        return max(1, ceil_div(self.matrix_height, TILE))

    @cached_property
    def rows(self) -> int:
        return max(1, self.matrices) * self.rows_per_matrix

    @cached_property
    def columns(self) -> int:
        return max(1, ceil_div(self.width, TILE))

    @property
    def count(self) -> int:
        return self.rows * self.columns


@lru_cache(maxsize=1024)
def _tiles(shape: tuple[int, ...], collapse: Collapse) -> Tiles:
    layout = replace(DRAM, collapse=collapse)
    rows = ops.matrix_rows(shape, layout)
    return Tiles(ops.matrix_count(shape, layout), rows, ops.matrix_columns(shape))


@dataclass(frozen=True)
class Split:
    """Blocks of `rows` x `columns` tiles, dealt to the cores of a grid."""

    grid: Grid
    rows: int
    columns: int
    orientation: ShardOrientation = ShardOrientation.RowMajor

    cores: tuple[int, ...] = ()
    """The core of each block, counted along the grid's rows, if they are not dealt in order."""

    @classmethod
    def of(cls, schedule: Schedule) -> "Split":
        block = schedule.block_rows, schedule.block_columns
        return cls(schedule.grid, *block, schedule.orientation, schedule.cores)


@dataclass(frozen=True)
class Preference:
    """What an op pays for a block of some shape, in units of the work on one tile."""

    per_row: float = 0.0
    per_column: float = 0.0
    least_rows: int = 1
    least_columns: int = 1

    column_period: int = 1
    """A block that ends elsewhere than at a multiple of this repeats its neighbour's work."""

    @classmethod
    def for_panels(cls, tiles: Tiles) -> "Preference":
        """A block of a product fetches a panel of the left operand per row, and one of the right
        per column. The right operand is usually a weight, and comes all the way from DRAM.
        """
        least = 2 if tiles.count >= LARGE_RESULT else 1
        return cls(per_row=0.5, per_column=3.0, least_rows=least, least_columns=least)

    def cost(self, tiles: Tiles, split: Split) -> float:
        rows, columns = _filled_rows(tiles, split.rows), split.columns
        if columns < tiles.columns and columns % self.column_period:
            touched = columns + self.column_period - gcd(columns, self.column_period)
            columns = min(ops.round_up(touched, self.column_period), tiles.columns)
        return rows * columns + self.per_row * rows + self.per_column * columns


def _filled_rows(tiles: Tiles, block_rows: int) -> float:
    """The most tile rows of values that a block holds, since rows of padding cost nothing."""
    matrices, rest = divmod(block_rows, tiles.rows_per_matrix)
    return matrices * tiles.matrix_height / TILE + rest


def block_sizes(length: int, most_pieces: int) -> list[int]:
    return sorted({ceil_div(length, pieces) for pieces in range(1, min(length, most_pieces) + 1)})


def first_cores(count: int, grid: Grid) -> Grid:
    return Grid(rows=ceil_div(count, grid.columns), columns=min(count, grid.columns))
