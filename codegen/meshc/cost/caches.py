"""The work of the ops on caches, which runtime_cpp/ops/cache/ deals to the cores itself.

attention_split.h there explains the words.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from meshc.cost.blocks import Blocks, Ints, Touches, rectangles, spread
from meshc.cost.patterns import Pattern
from meshc.cost.tiles import Tiles
from meshc.targets.tiles import FACE, TILE
from meshc_dialects import meshc as ops
from meshc_dialects.support import ceil_div

LEAST_PART_TILES = 2


@dataclass(frozen=True, kw_only=True)
class CachedShape:
    """The sizes of a cached attention, and its strips and bundles."""

    users: int
    sequences: int
    tokens: int
    heads: int
    kv_heads: int
    size: int
    capacity: int
    window: int
    position: int

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads

    @property
    def size_tiles(self) -> int:
        return ceil_div(self.size, TILE)

    @property
    def moves_tiles(self) -> bool:
        return self.tokens % TILE == 0 or (self.sequences == 1 and self.tokens > TILE)

    @property
    def tile_heads(self) -> int:
        return 1 if self.moves_tiles else min(self.group, TILE)

    @property
    def strip_tokens(self) -> int:
        return min(self.tokens, TILE // self.tile_heads)

    @property
    def strips(self) -> int:
        return ceil_div(self.tokens, self.strip_tokens)

    @property
    def bundle_heads(self) -> int:
        if self.moves_tiles:
            return min(TILE // gcd(self.size, TILE), self.heads)
        return min(self.group * FACE // gcd(self.group * self.size, FACE), self.heads)

    @property
    def bundle_tiles(self) -> int:
        return self.bundle_heads * ceil_div(self.group, self.tile_heads) // self.group

    def strips_held(self, step_rows: int) -> int:
        return min(max(1, step_rows // self.bundle_tiles), self.strips)

    def keys_for(self, first_token: Ints | int, end_token: Ints | int) -> tuple[Ints, Ints]:
        """The first and the end of the keys that some tokens see between them."""
        first = np.minimum(self.position + first_token + 1, self.capacity) - self.window
        return np.maximum(first, 0), np.minimum(self.position + end_token, self.capacity)


class Turns(NamedTuple):
    """Each entry is one part of one job."""

    core: Ints
    job: Ints
    part: Ints
    sequence: Ints
    first_head: Ints
    end_head: Ints
    first_key: Ints
    end_key: Ints


@dataclass(frozen=True)
class AttentionSplit:
    """The jobs of a cached attention on a chip, at the position that it assumes."""

    shape: CachedShape
    chip_cores: int
    step_rows: int

    @cached_property
    def shares(self) -> int:
        shape = self.shape
        bundles = shape.sequences * ceil_div(shape.heads, shape.bundle_heads)

        def busiest(held: int) -> int:
            return held * ceil_div(bundles * ceil_div(shape.strips, held), self.chip_cores)

        held = min(range(shape.strips_held(self.step_rows), 0, -1), key=busiest)
        return ceil_div(shape.strips, held)

    @cached_property
    def jobs(self) -> int:
        shape = self.shape
        return shape.sequences * ceil_div(shape.heads, shape.bundle_heads) * self.shares

    @cached_property
    def most_parts(self) -> int:
        tiles = ceil_div(self.shape.capacity, TILE)
        return max(
            1, min(self.chip_cores // self.jobs, tiles // LEAST_PART_TILES, ops.most_key_parts())
        )

    @cached_property
    def parts(self) -> int:
        tiles = int(_tiles_under(*self.shape.keys_for(0, self.shape.tokens)))
        return min(max(1, tiles // LEAST_PART_TILES), self.most_parts)

    @cached_property
    def turns(self) -> Turns:
        shape, number = self.shape, np.arange(self.jobs * self.parts)
        part, job = np.divmod(number, self.jobs)
        sequence, bundle = np.divmod(job // self.shares, ceil_div(shape.heads, shape.bundle_heads))
        first_head = bundle * shape.bundle_heads

        first, end = shape.keys_for(0, shape.tokens)
        start, stop = (
            TILE * (first // TILE + _tiles_under(first, end) * at // self.parts)
            for at in (part, part + 1)
        )
        return Turns(
            core=number % self.chip_cores,
            job=job,
            part=part,
            sequence=sequence,
            first_head=first_head,
            end_head=np.minimum(first_head + shape.bundle_heads, shape.heads),
            first_key=np.maximum(first, start),
            end_key=np.minimum(end, stop),
        )

    @cached_property
    def strips(self) -> tuple[Turns, Ints, Ints]:
        """A turn once for each of its strips, with the first and the end of that strip's tokens."""
        shape, share = self.shape, self.turns.job % self.shares
        turn, count = spread(-(-(shape.strips - share) // self.shares))
        first = (share[turn] + count * self.shares) * shape.strip_tokens
        end = np.minimum(first + shape.strip_tokens, shape.tokens)
        return Turns(*(each[turn] for each in self.turns)), first, end

    def arithmetic(self, step_depth: int, has_cap: bool) -> tuple[float, float]:
        """The most tile products, and the most vector passes, of any core."""
        shape, (turns, first_token, end_token) = self.shape, self.strips
        first, end = shape.keys_for(first_token, end_token)
        first, end = np.maximum(first, turns.first_key), np.minimum(end, turns.end_key)
        keys = _tiles_under(first, end)
        steps = _tiles_under(first, end, TILE * step_depth)

        tiles = (turns.end_head - turns.first_head) * shape.bundle_tiles / shape.bundle_heads
        passes = keys * (ops.attention_softmax_passes() + has_cap) + 1
        passes += (steps + 1) * shape.size_tiles
        products = np.bincount(turns.core, tiles * keys * 2 * shape.size_tiles)
        return float(products.max()), float(np.bincount(turns.core, tiles * passes).max())


def _tiles_under(first: Ints, end: Ints, side: int = TILE) -> Ints:
    return np.where(end > first, -(-end // side) - first // side, 0)


@lru_cache(maxsize=64)
def attention_split(shape: CachedShape, cores: int, step_rows: int) -> AttentionSplit:
    return AttentionSplit(shape, cores, step_rows)


class _Dealt(Pattern):
    """It takes only the chip's number of cores from the blocks."""

    follows_blocks = False


@dataclass(frozen=True)
class CachedKeys(_Dealt):
    """The keys or values. Of the cores that need the same ones together, the first asks."""

    split: AttentionSplit

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        split, shape, turns = self.split, self.split.shape, self.split.turns
        bundles = shape.group // shape.bundle_heads if shape.group % shape.bundle_heads == 0 else 1
        alike = split.shares * bundles
        asks = np.flatnonzero((turns.job % alike == 0) | (turns.core == 0))

        first_kv = turns.first_head // shape.group
        which, count = spread(((turns.end_head - 1) // shape.group + 1 - first_kv)[asks])
        turn = asks[which]
        matrix = turns.sequence[turn] % shape.users * shape.kv_heads + first_kv[turn] + count
        top = matrix * own.rows_per_matrix + turns.first_key[turn] // TILE
        rows = _tiles_under(turns.first_key, turns.end_key)[turn]
        touches = rectangles(turns.core[turn], top, rows, 0, own.columns)

        cores = np.arange(split.chip_cores)[:, None] + np.arange(min(alike, split.chip_cores))
        return replace(touches, group=np.minimum(cores, split.chip_cores - 1))


@dataclass(frozen=True)
class CachedRows(_Dealt):
    """The queries, which each part reads, or the result, whose columns the parts share out."""

    split: AttentionSplit
    is_result: bool

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        split, shape = self.split, self.split.shape
        turns, first, end = split.strips
        chosen = turns.part == 0 if self.is_result else slice(None)
        left, right = turns.first_head * shape.size, turns.end_head * shape.size
        top = turns.sequence * shape.tokens + first

        height, width = (TILE, TILE) if shape.moves_tiles else (1, FACE)
        area = top // height, -(-(end - first) // height), left // width
        columns = _tiles_under(left, right, width)
        touches = rectangles(*(each[chosen] for each in (turns.core, *area, columns)))

        if self.is_result and split.parts > 1:
            merger = touches.column * width // TILE % split.most_parts
            touches = replace(touches, core=touches.core + merger * split.jobs)
        return touches if shape.moves_tiles else _in_faces(touches, own)


@dataclass(frozen=True)
class Sequences(_Dealt):
    """The users or the positions, of which each of the first cores reads some at a time."""

    cores: int
    transfers: int
    values: float

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        core = np.arange(min(self.cores, blocks.cores))
        ones = np.ones(len(core))
        return Touches(core, 0 * core, 0 * core, self.transfers * ones, self.values * ones)


@dataclass(frozen=True)
class NewRows(_Dealt):
    """The rows of a cache update, or with `in_cache` their places, from position 0 on."""

    cache: tuple[int, ...]
    sequences: int
    tokens: int
    in_cache: bool

    def touches(self, blocks: Blocks, own: Tiles) -> Touches:
        users, heads, capacity, size = self.cache
        kept = min(self.tokens, capacity)
        places = np.indices((self.sequences, heads, ceil_div(kept, TILE)))
        sequence, head, strip = places.reshape(3, -1)
        matrix = sequence % users * heads + head
        core = (matrix * ceil_div(self.tokens, TILE) + strip) % blocks.cores
        top = TILE * strip + (matrix * capacity if self.in_cache else sequence * self.tokens)
        left = 0 * head if self.in_cache else head * size

        # A full strip moves as tiles, and any other as the rows of faces.
        rows = np.minimum(TILE, kept - TILE * strip)
        width = np.where(rows == TILE, TILE, FACE)
        which, count = spread(-(-(left + size) // width) - left // width)
        column = (left // width * width)[which] + count * width[which]
        is_tile = rows[which] == TILE
        values = np.where(is_tile, TILE * TILE, np.minimum(FACE, own.width - column))
        transfers = np.where(is_tile, 1, rows[which])
        return Touches(core[which], top[which], column, 1.0 * transfers, 1.0 * values)


def _in_faces(touches: Touches, own: Tiles) -> Touches:
    """From columns that count faces to the transfers of those faces' rows."""
    column = touches.column * FACE
    return replace(touches, column=column, piece=1.0 * np.minimum(FACE, own.width - column))
