"""The blocks that a split gives to the cores, and lists of the tiles that those cores touch."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from meshc.cost.tiles import Split, Tiles
from meshc_dialects.meshc import Grid, ShardOrientation
from meshc_dialects.support import ceil_div

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

MOST_TOUCHES = 1 << 13
"""Longer lists are sampled, so that a large tensor takes no longer to plan than a modest one."""


@dataclass(frozen=True)
class Touches:
    """Each entry says how often a core transfers a tile, or a piece of one row of values."""

    core: Ints
    row: Ints
    column: Ints
    count: Floats

    piece: Floats | None = None
    """The values in each transfer, if less than a tile. Rows and columns then count values."""

    group: Ints | None = None
    """For multicasts: row `c` lists the cores that receive what core `c` asks for."""

    def where(self, chosen: NDArray[np.bool_] | Ints) -> "Touches":
        entries = self.core[chosen], self.row[chosen], self.column[chosen], self.count[chosen]
        return Touches(*entries, None if self.piece is None else self.piece[chosen], self.group)

    def through_cache(self, number: Ints, slots: int) -> "Touches":
        """What is left once each core keeps tile `number` in slot `number % slots`."""
        slot = self.core * slots + number % slots
        order = np.argsort(slot, kind="stable")
        slot, number = slot[order], number[order]

        misses = np.ones(len(order), dtype=np.bool_)
        misses[1:] = (slot[1:] != slot[:-1]) | (number[1:] != number[:-1])
        return self.where(order[misses])

    def repeated(self, times: float) -> "Touches":
        return replace(self, count=self.count * times)


class Blocks:
    """Arrays with an entry for each block, row by row, as runtime_cpp/device/partition.cpp has."""

    def __init__(self, tiles: Tiles, split: Split, chip_grid: Grid) -> None:
        self.tiles, self.split, self.cores = tiles, split, chip_grid.rows * chip_grid.columns
        self.down = ceil_div(tiles.rows, split.rows)
        self.across = ceil_div(tiles.columns, split.columns)

        position = np.arange(self.down * self.across)
        self.core = cores_at(position, split.grid, split.orientation, chip_grid)
        if split.cores:
            listed = np.array(split.cores)
            self.core = cores_at(listed, split.grid, ShardOrientation.RowMajor, chip_grid)
        self.first_row = position // self.across * split.rows
        self.first_column = position % self.across * split.columns
        self.rows = np.minimum(split.rows, tiles.rows - self.first_row)
        self.columns = np.minimum(split.columns, tiles.columns - self.first_column)

    @cached_property
    def own_tiles(self) -> Touches:
        return rectangles(self.core, self.first_row, self.rows, self.first_column, self.columns)

    def walk(self, step: tuple[int, int] | None = None, most: int = MOST_TOUCHES) -> Touches:
        """The result's tiles in the order in which each core does them.

        That is row by row, or with a `step` as a contraction goes. If there are more than `most`,
        the start of each block stands for the whole of it.
        """
        size = self.rows * self.columns
        taken = np.minimum(size, max(2, most // len(size)))
        block, index = spread(taken)
        rows, columns = self.rows[block], self.columns[block]

        if step is None:
            row, column = np.divmod(index, columns)
        else:
            band, index = np.divmod(index, rows * step[1])
            width = np.minimum(step[1], columns - band * step[1])
            strip, index = np.divmod(index, width * step[0])
            column, row = np.divmod(index, np.minimum(step[0], rows - strip * step[0]))
            row, column = row + strip * step[0], column + band * step[1]

        row, column = row + self.first_row[block], column + self.first_column[block]
        return Touches(self.core[block], row, column, (size / taken)[block])

    def owners(self, row: Ints, column: Ints) -> Ints:
        """The cores whose blocks hold some tiles of the result."""
        cores: Ints = self.core[row // self.split.rows * self.across + column // self.split.columns]
        return cores

    def groups(self, *, along_rows: bool) -> Ints | None:
        """The cores that share their block rows, or columns, by the first of them."""
        cores = self.core.reshape(self.down, self.across)
        members = cores if along_rows else cores.T
        if members.shape[1] == 1:
            return None

        groups = np.zeros((self.cores, members.shape[1]), dtype=np.int64)
        groups[members[:, 0]] = members
        return groups


def cores_at(position: Ints, grid: Grid, orientation: ShardOrientation, chip_grid: Grid) -> Ints:
    if orientation == ShardOrientation.RowMajor:
        row, column = np.divmod(position, grid.columns)
    else:
        column, row = np.divmod(position, grid.rows)
    cores: Ints = row * chip_grid.columns + column
    return cores


def rectangles(
    core: Ints,
    first_row: Ints | int,
    rows: Ints | int,
    first_column: Ints | int,
    columns: Ints | int,
    times: Ints | Floats | float = 1.0,
) -> Touches:
    """Every tile of some rectangles, or a sample that is spread evenly over each."""
    zeros = np.zeros(len(core), np.int64)
    columns = columns + zeros
    size = rows * columns
    stride = _stride_for(int(size.sum()))
    taken = -(-size // stride) if stride > 1 else size

    which, index = spread(taken)
    if stride > 1:
        # Rectangles start at different tiles, or they would all meet the same banks.
        index = (index * stride + which * 31 % stride) % size[which]
    row, column = np.divmod(index, columns[which])
    return Touches(
        core[which],
        (first_row + zeros)[which] + row,
        (first_column + zeros)[which] + column,
        (times * size / np.maximum(taken, 1))[which],
    )


def count_misses(numbers: Ints, slots: int) -> int:
    one_core = np.zeros_like(numbers)
    touches = Touches(one_core, one_core, one_core, np.ones(len(numbers)))
    return len(touches.through_cache(numbers, slots).core)


def spread(sizes: Ints) -> tuple[Ints, Ints]:
    """Counts through each of some sizes: gives which one it is, and the count."""
    which = np.arange(len(sizes)).repeat(sizes)
    return which, np.arange(len(which)) - (sizes.cumsum() - sizes)[which]


def _stride_for(total: int) -> int:
    """A stride that shares no small factor with the number of banks or with a tensor's width."""
    stride = ceil_div(total, MOST_TOUCHES)
    if stride <= 2:
        return 1
    while any(stride % prime == 0 for prime in (2, 3, 5, 7, 13)):
        stride += 1
    return stride
