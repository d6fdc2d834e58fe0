"""The ways in which ops touch a tensor, where whole tiles of it line up with the result's.

Patterns are values, so ops that touch tensors alike share the work of counting their traffic.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

import numpy as np

from meshc.cost.blocks import Blocks, Ints, Touches, rectangles, spread
from meshc.cost.tiles import Tiles


class Pattern(ABC):
    follows_blocks: ClassVar[bool] = True
    """False for an op that deals out its own work, whose traffic is the same under every split."""

    @abstractmethod
    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        """`own` is the tensor that is touched, and `blocks` cut the op's result."""


@dataclass(frozen=True)
class Batches:
    """Finds an operand's matrix for each matrix of the result, under NumPy's broadcasting."""

    loops: tuple[tuple[int, int, int], ...]
    """The result's stride, the size and the operand's stride of each dimension that both have."""

    @classmethod
    def between(cls, operand: tuple[int, ...], result: tuple[int, ...]) -> "Batches":
        own, other = operand[:-2][::-1], result[:-2][::-1]
        return cls(
            tuple(
                (max(1, prod(other[:axis])), size, prod(own[:axis]))
                for axis, size in enumerate(own)
                if size > 1
            )
        )

    def matrices(self, result: Ints) -> Ints:
        parts = (result // stride % size * own for stride, size, own in self.loops)
        return sum(parts, np.zeros_like(result))

    def rows(self, row: Ints, result: Tiles, own: Tiles) -> Ints:
        """The operand's tile rows behind some of the result. A single row is repeated."""
        matrix, within = np.divmod(row, result.rows_per_matrix)
        rows: Ints = self.matrices(matrix) * own.rows_per_matrix + within % own.rows_per_matrix
        return rows


@dataclass(frozen=True)
class OwnBlock(Pattern):
    """Each core touches the tiles of its block."""

    times: float = 1.0

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        return blocks.own_tiles.repeated(self.times)


@dataclass(frozen=True)
class Share(Pattern):
    """Nothing better is known than that the cores share the tensor as they share the result."""

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        def scaled(first: Ints, count: Ints, of: int, to: int) -> tuple[Ints, Ints]:
            return first * to // of, -(-(first + count) * to // of) - first * to // of

        rows = scaled(blocks.first_row, blocks.rows, blocks.tiles.rows, own.rows)
        columns = scaled(blocks.first_column, blocks.columns, blocks.tiles.columns, own.columns)
        return rectangles(blocks.core, *rows, *columns)


@dataclass(frozen=True)
class Everything(Pattern):
    """Each core reads the whole tensor."""

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        return rectangles(blocks.core, 0, own.rows + 0 * blocks.core, 0, own.columns)


@dataclass(frozen=True)
class Stretched(Pattern):
    """An operand that is broadcast to the result, and read through a cache of some tiles."""

    batches: Batches
    slots: int
    step: tuple[int, int] | None = None

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        walk = blocks.walk(self.step)
        row, column = self.batches.rows(walk.row, blocks.tiles, own), walk.column % own.columns
        wanted = replace(walk, row=row, column=column)
        return wanted.through_cache(row * own.columns + column, self.slots)


@dataclass(frozen=True)
class WholeRows(Pattern):
    """Each core reads the whole of the operand's rows that go with its block."""

    batches: Batches
    times: float = 1.0

    multicast: bool = False
    """Whether one core asks for all that have the same rows."""

    kept_rows: int = 0
    """A block of up to this many rows, within one matrix if `per_matrix`, reads only once."""

    per_matrix: bool = False

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        askers = slice(None, None, blocks.across if self.multicast else 1)
        first, rows = blocks.first_row[askers], blocks.rows[askers]

        period = blocks.tiles.rows_per_matrix if self.per_matrix else blocks.tiles.rows
        is_kept = (rows <= self.kept_rows) & (first % period + rows <= period)
        times = np.where(is_kept, 1.0, self.times)

        touches = rectangles(blocks.core[askers], first, rows, 0, own.columns, times)
        return replace(
            touches,
            row=self.batches.rows(touches.row, blocks.tiles, own),
            group=blocks.groups(along_rows=True) if self.multicast else None,
        )


@dataclass(frozen=True)
class SharedColumns(Pattern):
    """One matrix, whose columns are multicast to the cores that have them in their blocks."""

    times: float

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        top = slice(blocks.across)
        columns = blocks.first_column[top], blocks.columns[top]
        touches = rectangles(blocks.core[top], 0, own.rows, *columns, self.times)
        return replace(touches, group=blocks.groups(along_rows=False))


@dataclass(frozen=True)
class WholeMatrices(Pattern):
    """For each matrix that its block meets, a core reads all rows of the operand's matrix."""

    batches: Batches

    rows_per_read: int | None
    """How many rows of the result one reading serves. None if the core keeps what it has read."""

    all_columns: bool = False

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        period, start = blocks.tiles.rows_per_matrix, blocks.first_row
        end = start + blocks.rows
        block, count = spread((end - 1) // period - start // period + 1)
        matrix = start[block] // period + count
        source = self.batches.matrices(matrix)

        if self.rows_per_read is None:
            times = ((count == 0) | (source != np.roll(source, 1))).astype(np.int64)
        else:
            rows = np.minimum(end[block], (matrix + 1) * period)
            times = -(-(rows - np.maximum(start[block], matrix * period)) // self.rows_per_read)

        first = 0 if self.all_columns else blocks.first_column[block]
        columns = own.columns if self.all_columns else blocks.columns[block]
        height = own.rows_per_matrix
        return rectangles(blocks.core[block], source * height, height, first, columns, times)


@dataclass(frozen=True)
class Reduced(Pattern):
    """Each tile row of the result combines `size` tile rows that lie `stride` apart."""

    size: int
    stride: int

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        first, rows = blocks.first_row * self.size, blocks.rows * self.size
        touches = rectangles(blocks.core, first, rows, blocks.first_column, blocks.columns)
        row, term = np.divmod(touches.row, self.size)
        outer, inner = np.divmod(row, self.stride)
        return replace(touches, row=(outer * self.size + term) * self.stride + inner)
