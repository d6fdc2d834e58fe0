"""The transfers of runtime_cpp/ops/experts/, if each expert is chosen equally often."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from meshc.cost.blocks import Blocks, Ints, Touches, rectangles
from meshc.cost.patterns import Pattern
from meshc.cost.tiles import Tiles
from meshc.targets.tiles import FACE, TILE
from meshc_dialects.support import ceil_div


class Portion(NamedTuple):
    """What one row of blocks does in each step across its columns."""

    matrices: int = 0
    """The experts whose matrices it reads."""

    choices: int = 0
    """The rows that it gathers and multiplies."""

    tile_rows: int = 0
    """The tiles that those fill, since two experts share none."""

    full_tile_rows: int = 0


@dataclass(frozen=True)
class EvenRouting:
    """The indices that a dry run assumes, on the chip that holds the first `held` experts."""

    rows: int
    top_k: int
    experts: int
    held: int

    def counts(self, start: int, stop: int) -> Ints:
        """How many of some rows choose each held expert, for those that any of them chooses."""
        choices, total = np.arange(start * self.top_k, stop * self.top_k), self.rows * self.top_k
        spread = choices * self.experts // total if total < self.experts else choices % self.experts
        counts = np.bincount(spread)[: self.held]
        return counts[counts > 0]

    def chunks(self, size: int, start: int = 0, stop: int | None = None) -> list[Ints]:
        """The counts of the rows between `start` and `stop` in each chunk that they meet."""
        stop = self.rows if stop is None else min(stop, self.rows)
        firsts = range(start - start % size, stop, size)
        return [self.counts(max(first, start), min(first + size, stop)) for first in firsts]


@lru_cache(maxsize=1024)
def portions_by_expert(routing: EvenRouting, chunk: int, down: int) -> tuple[Portion, ...]:
    """The rows of blocks take turns at the chosen experts."""
    chunks = routing.chunks(chunk)
    return tuple(_portion([counts[turn::down] for counts in chunks]) for turn in range(down))


@lru_cache(maxsize=1024)
def portions_by_row(routing: EvenRouting, chunk: int, height: int) -> tuple[Portion, ...]:
    """Each row of blocks has `height` rows. The first reads the matrices for all."""
    first, *others = (
        _portion(routing.chunks(chunk, top, top + height)) for top in range(0, routing.rows, height)
    )
    matrices = sum(map(len, routing.chunks(chunk)))
    return first._replace(matrices=matrices), *(each._replace(matrices=0) for each in others)


def _portion(chunks: list[Ints]) -> Portion:
    counts = np.concatenate(chunks)
    return Portion(
        matrices=len(counts),
        choices=int(counts.sum()),
        tile_rows=int((-(-counts // TILE)).sum()),
        full_tile_rows=int((counts // TILE).sum()),
    )


def _for_each_block(amounts: tuple[int, ...], blocks: Blocks) -> Ints:
    return np.repeat(np.array(amounts), blocks.across)


@dataclass(frozen=True)
class ChosenMatrices(Pattern):
    """Each row of blocks reads its columns of some matrices. Neighbours stand in for them."""

    counts: tuple[int, ...]
    multicast: bool

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        rows = _for_each_block(self.counts, blocks) * own.rows_per_matrix
        first = _for_each_block(tuple(np.cumsum(self.counts)), blocks) * own.rows_per_matrix - rows
        touches = rectangles(blocks.core, first, rows, blocks.first_column, blocks.columns)
        group = blocks.groups(along_rows=False) if self.multicast else None
        return replace(touches, row=touches.row % own.rows, group=group)


@dataclass(frozen=True)
class GatheredRows(Pattern):
    """The cores of a row of blocks take turns at multicasting the pieces of its tiles."""

    portions: tuple[Portion, ...]
    times: int

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        place = np.arange(len(blocks.core)) % blocks.across
        _, choices, tile_rows, full = np.repeat(self.portions, blocks.across, axis=0).T

        def turns(tile_rows: Ints) -> Ints:
            return -((place - tile_rows * own.columns * self.times) // blocks.across)

        partial_height = (choices - TILE * full) / np.maximum(1, tile_rows - full)
        rows = TILE * turns(full) + partial_height * turns(tile_rows - full)
        columns = ceil_div(own.columns, blocks.across)
        times = rows * ceil_div(own.width, FACE) / (own.count * columns)
        first = place * own.columns // blocks.across
        touches = rectangles(blocks.core, 0, own.rows + 0 * place, first, columns, times)

        members = blocks.core.reshape(blocks.down, blocks.across)
        group = np.zeros((blocks.cores, blocks.across), np.int64)
        group[blocks.core] = np.repeat(members, blocks.across, axis=0)
        return replace(_in_pieces(touches), group=group)


@dataclass(frozen=True)
class ScatteredRows(Pattern):
    """Each row of blocks writes its columns of so many rows, which lie all over the result."""

    counts: tuple[int, ...]

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        width = np.minimum(blocks.columns * TILE, own.width - blocks.first_column * TILE)
        pieces = _for_each_block(self.counts, blocks) * -(-width // FACE)
        times = pieces / (own.rows * blocks.columns)
        return _in_pieces(
            rectangles(blocks.core, 0, own.rows, blocks.first_column, blocks.columns, times)
        )


@dataclass(frozen=True)
class ToEveryCore(Pattern):
    """The first core multicasts the whole tensor."""

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        touches = rectangles(blocks.core[:1], 0, own.rows, 0, own.columns)
        group = np.tile(blocks.core, (blocks.cores, 1))
        return replace(touches, group=group if len(blocks.core) > 1 else None)


def _in_pieces(tiles: Touches) -> Touches:
    """The same counts, as transfers of one row of a face from each tile of a matrix."""
    piece = np.full(len(tiles.core), float(FACE))
    return replace(tiles, row=tiles.row * TILE, column=tiles.column * TILE, piece=piece)
