"""The work of an attention, as runtime_cpp/ops/attention/attention.cpp goes through it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from meshc.cost.blocks import Blocks, Ints, Touches, rectangles, spread
from meshc.cost.patterns import Batches, Pattern
from meshc.cost.tiles import Tiles
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Band, HeadColumns, Heads, Schedule
from meshc_dialects.support import ceil_div, type_of

QUERY, KEY, VALUE = range(3)


@dataclass(frozen=True)
class AttentionWalk:
    """The sizes that decide in which order a core visits heads, queries and keys."""

    heads: Heads
    band: Band | None
    keys: int
    adjustments: int
    has_masks: bool

    step_rows: int
    step_columns: int
    step_depth: int

    @classmethod
    def of(cls, op: ops.AttentionOp, schedule: Schedule) -> Self:
        whole, size = HeadColumns(stride=0), type_of(op.query).shape[-1]
        heads = op.heads or Heads(count=1, size=size, query=whole, key=whole, value=whole)
        steps = schedule.step_rows, schedule.step_columns, schedule.step_depth
        keys, has_masks = type_of(op.key).shape[-2], op.adjust.inputs > 1
        return cls(heads, op.band, keys, len(op.adjust.steps), has_masks, *steps)

    @property
    def key_tiles(self) -> int:
        return ceil_div(self.keys, TILE)

    def multiplied(self, first_row: Ints, row: Ints, result: Tiles) -> Ints:
        """How many tiles of keys a tile row of queries multiplies, in a step from `first_row`."""
        band = self.band or Band(queries=0, behind=result.matrix_height, ahead=self.keys)
        first = np.clip(TILE * first_row - band.behind, 0, self.keys - 1)
        end = np.minimum(TILE * (row + 1), result.matrix_height) + band.ahead
        tiles: Ints = np.maximum(0, -(-np.minimum(end, self.keys) // TILE) - first // TILE)
        return tiles

    def arithmetic(self, blocks: Blocks) -> tuple[float, ...]:
        """The most tile products, vector passes and tiles of scores of any core."""
        visits = _visits(self, blocks)
        visit, row = spread(visits.rows)
        first_row, size = visits.first_row[visit], ceil_div(self.heads.size, TILE)
        keys = self.multiplied(first_row, first_row + row, blocks.tiles)
        values, parts = -(-visits.width[visit] // TILE), visits.parts[visit]

        products = keys * (parts * size + values)
        per_score = ops.attention_softmax_passes() + self.adjustments
        passes = keys * parts * per_score + (self.band is not None)
        # Each step but the first rescales the sums, and so does the final division.
        passes += values * np.maximum(1, -(-keys // self.step_depth))
        if self.band:
            # A step looks once at each hidden tile, and each of its rows at the masks there.
            checks = (row == 0) * (values + parts * size * self.band.adds)
            checks += parts * self.has_masks * (self.adjustments + 1)
            passes += (self.key_tiles - keys) * checks
        block = visits.block[visit]
        return tuple(float(np.bincount(block, x).max()) for x in (products, passes, keys * parts))


@dataclass(frozen=True)
class _Visits:
    """Each entry is one head of some tile rows of queries, in the order that a core takes."""

    block: Ints
    matrix: Ints
    first_row: Ints
    rows: Ints
    head: Ints

    first_value: Ints
    width: Ints
    """The columns of the head's values that the block has."""

    parts: Ints
    """Values that are wider than a step take several, each with the scores anew."""


@lru_cache(maxsize=64)
def _visits(attention: AttentionWalk, blocks: Blocks) -> _Visits:
    result, step = blocks.tiles, attention.step_rows
    period, end_row = result.rows_per_matrix, blocks.first_row + blocks.rows

    block, count = spread((end_row - 1) // period - blocks.first_row // period + 1)
    matrix = blocks.first_row[block] // period + count
    top = np.maximum(blocks.first_row[block] - matrix * period, 0)
    bottom = np.minimum(end_row[block] - matrix * period, period)

    piece, count = spread(-(-(bottom - top) // step))
    block, matrix, first_row = block[piece], matrix[piece], top[piece] + count * step
    rows = np.minimum(step, bottom[piece] - first_row)

    size = result.width // attention.heads.count
    left = TILE * blocks.first_column[block]
    right = np.minimum(left + TILE * blocks.columns[block], result.width)
    strip, count = spread((right - 1) // size - left // size + 1)
    head = left[strip] // size + count

    first = np.maximum(left[strip] - head * size, 0)
    width = np.minimum(right[strip] - head * size, size) - first
    parts = -(-width // (TILE * attention.step_columns))
    return _Visits(
        block[strip], matrix[strip], first_row[strip], rows[strip], head, first, width, parts
    )


@dataclass(frozen=True)
class Attended(Pattern):
    """The queries, the keys, the values, or with a higher number a mask."""

    attention: AttentionWalk
    operand: int
    batches: Batches
    slots: int
    has_heads: bool = False

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        visits, heads = _visits(self.attention, blocks), self.attention.heads
        matrix = self.batches.matrices(visits.matrix)
        top = own.rows_per_matrix * (
            matrix * heads.count + visits.head if self.has_heads else matrix
        )
        ones = np.ones_like(top)
        keys = self.attention.key_tiles * ones

        area: tuple[Ints, ...]
        if self.operand == QUERY:
            start = heads.query.first + visits.head * heads.query.stride
            area = top + visits.first_row, visits.rows, *_tiles_under(start, heads.size)
            is_kept, times = area[1] * area[3] <= self.slots, ones
        elif self.operand in (KEY, VALUE):
            place = heads.key if self.operand == KEY else heads.value
            start = place.first + visits.head // heads.group * place.stride
            columns, times = _tiles_under(start, heads.size), visits.parts
            if self.operand == VALUE:
                columns, times = _tiles_under(start + visits.first_value, visits.width), ones

            # Keys that are wider than their buffer are read again for each row of queries.
            is_wide = (self.operand == KEY) & (columns[1] * self.attention.step_depth > self.slots)
            area, times = (
                (top, keys, *columns),
                np.where(is_wide, visits.rows, 1) * times,
            )
            is_kept = (keys <= self.attention.step_depth) & ~is_wide
        else:
            rows = (top + visits.first_row, visits.rows) if own.matrix_height > 1 else (top, ones)
            area = *rows, 0 * ones, keys if own.width > 1 else ones
            is_kept = area[1] * area[3] <= self.slots
            times = np.where(is_kept, 1, visits.parts * visits.rows // area[1])

        # What a core still holds from its last visit is not read again.
        places = np.stack([visits.block, *area])
        is_kept[0] = False
        is_kept[1:] &= (places[:, 1:] == places[:, :-1]).all(axis=0)

        asks, group = ~is_kept, None
        if self._is_shared_down(blocks):
            asks, group = asks & (visits.block < blocks.across), blocks.groups(along_rows=False)
        elif self._is_shared_across(blocks):
            asks, group = asks & (visits.block % blocks.across == 0), blocks.groups(along_rows=True)
        block, row, height, column, width = places[:, asks]
        touches = rectangles(blocks.core[block], row, height, column, width, times[asks])
        return replace(touches, group=group)

    def _is_shared_down(self, blocks: Blocks) -> bool:
        band = self.attention.band
        is_window = band is not None and band.behind < band.queries - 1
        is_one_matrix = blocks.tiles.matrices == 1 and blocks.down > 1
        return self.operand in (KEY, VALUE) and is_one_matrix and not is_window

    def _is_shared_across(self, blocks: Blocks) -> bool:
        heads = self.attention.heads
        is_one_head = heads.count == 1 and heads.value.first % TILE == 0
        is_one_part = blocks.split.columns <= self.attention.step_columns
        return self.operand == KEY and is_one_head and is_one_part


def _tiles_under(first: Ints, count: Ints | int) -> tuple[Ints, Ints]:
    return first // TILE, -(-(first + count) // TILE) - first // TILE
