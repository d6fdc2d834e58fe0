"""Attention and rotary embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import lcm
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.attention import Attended, AttentionWalk
from meshc.cost.blocks import Blocks
from meshc.cost.patterns import Batches
from meshc.cost.products import MmaOperand, Product
from meshc.cost.tiles import Preference, Split, block_sizes, first_cores
from meshc.cost.work import CLOSE, ROUGH, Work, functions_of
from meshc.ir.arrays import Array
from meshc.ir.tile_layouts import core_count
from meshc.op_rules.arithmetic import run_chain, widened
from meshc.op_rules.buffers import (
    DOUBLE_BUFFER,
    STEP_ROWS,
    Demand,
    Steps,
    accumulator_bytes,
    even_step,
)
from meshc.op_rules.factors import Factor, Place
from meshc.op_rules.rule import Rule
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Grid, Schedule
from meshc_dialects.support import ceil_div, type_of

KEY_STEP_DEPTH = 8


class HeadTiles(NamedTuple):
    """The most tile columns that one head of the keys, and one of the values, lies in."""

    key: int
    value: int

    @classmethod
    def of(cls, op: ops.AttentionOp) -> "HeadTiles":
        heads = op.heads
        if heads is None:
            return cls(ceil_div(type_of(op.key).shape[-1], TILE), ceil_div(op.width, TILE))

        def most(columns: ops.HeadColumns, size: int) -> int:
            shared = range(heads.count // heads.group)
            starts = (columns.first + head * columns.stride for head in shared)
            return max(ceil_div(start % TILE + size, TILE) for start in starts)

        return cls(most(heads.key, heads.size), most(heads.value, _head_width(op)))


class Attention(Rule[ops.AttentionOp]):
    head_operands = 3
    gives_heads = True
    weighs_by_chain = True

    def evaluate(
        self,
        query: Array,
        key: Array,
        value: Array,
        masks: list[Array],
        key_masks: list[Array],
        query_masks: list[Array],
        head_masks: list[Array],
    ) -> Array:
        """With the scores spelled out."""
        op = self.op
        whole_rows = ops.HeadColumns(stride=0)
        heads = op.heads or ops.Heads(
            count=1, size=query.shape[-1], query=whole_rows, key=whole_rows, value=whole_rows
        )
        shared = [*masks, *key_masks, *query_masks]

        results = []
        for head in range(heads.count):
            queries = _head(query, heads.query, head, heads.size)
            keys = _head(key, heads.key, head // heads.group, heads.size)
            values = _head(value, heads.value, head // heads.group, op.width // heads.count)

            scores = queries @ keys.swapaxes(-1, -2) * np.float32(op.scale)
            own = [mask[..., head, :, :] for mask in head_masks]
            if op.band and op.band.comes_first:
                scores = _banded(op.band, scores)
            adjusted = run_chain(op.adjust, [scores, *shared, *own])
            adjusted = np.broadcast_to(adjusted, (*type_of(op.result).shape[:-1], key.shape[-2]))
            if op.band and not op.band.comes_first:
                adjusted = _banded(op.band, adjusted)
            results.append(_weights(op, adjusted) @ values)
        return np.concatenate(results, axis=-1)

    @property
    def is_layer(self) -> bool:
        return True

    @property
    def chain(self) -> ops.Chain:
        return self.op.adjust

    @property
    def chain_operands(self) -> Sequence[SSAValue]:
        return self.op.operands[3:]

    @property
    def needs_whole_rows(self) -> bool:
        """It needs whole rows of its operands, but can give any columns of its result."""
        return False

    def preference(self) -> Preference:
        """A block streams the keys and values of each of its heads."""
        period = min(lcm(_head_width(self.op), TILE) // TILE, self.result.columns)
        return Preference(per_column=0.5, column_period=period)

    def work_split(self, mirrored: Split, grid: Grid) -> Split:
        """Whole heads and some queries for each core, unless the mirrored split is as good."""
        tiles, preference, splits = self.result, self.preference(), [mirrored]
        period, cores = preference.column_period, core_count(grid)
        for periods in block_sizes(ceil_div(tiles.columns, period), cores):
            columns = min(periods * period, tiles.columns)
            across = ceil_div(tiles.columns, columns)
            rows = ceil_div(tiles.rows, cores // across)
            used = first_cores(across * ceil_div(tiles.rows, rows), grid)
            splits.append(Split(used, rows, columns))
        return min(splits, key=lambda split: preference.cost(tiles, split))

    @property
    def mma_operands(self) -> int:
        return 3

    def products(self) -> list[Product]:
        op, (queries, size), keys = self.op, self.shapes[0][-2:], self.shapes[1][-2]
        query, key, value = map(MmaOperand.of, op.operands[:3])
        return [
            Product(queries, keys, op.heads.size if op.heads else size, query, key),
            Product(queries, _head_width(op), keys, None, value),
        ]

    @cached_property
    def head_tiles(self) -> HeadTiles:
        return HeadTiles.of(self.op)

    def best_steps(self, split: Split) -> Steps:
        return Steps(
            rows=even_step(min(split.rows, self.result.rows_per_matrix), STEP_ROWS),
            columns=max(self.head_tiles),
            depth=even_step(self.tiles[1].rows_per_matrix, KEY_STEP_DEPTH),
        )

    def larger_steps(self, split: Split, usual: Steps) -> Iterator[list[Steps]]:
        yield [usual._replace(rows=min(split.rows, self.result.rows_per_matrix))]

    def demand(self, steps: Steps) -> Demand:
        """A step's columns limit both the keys' and the values'. Its depth counts tiles of keys."""
        keys, sums = (min(tiles, steps.columns) for tiles in self.head_tiles)
        demand = Demand(needed=[1] * len(self.shapes), wanted=[DOUBLE_BUFFER] * len(self.shapes))
        demand.needed[1:3] = demand.wanted[1:3] = steps.depth * keys, steps.depth * sums
        demand.needed[-1] = steps.rows
        queries_sums_and_scores = steps.rows * (keys + steps.columns) + steps.depth
        demand.scratch_bytes = queries_sums_and_scores * accumulator_bytes(self.op.key)
        return demand

    def host_burden(self, schedule: Schedule) -> float:
        """A block that cuts a head computes its scores once more."""
        width = TILE * schedule.block_columns
        cuts_heads = width < self.op.width and width % _head_width(self.op) != 0
        return super().host_burden(schedule) + cuts_heads

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        op, walk, patterns = self.op, AttentionWalk.of(self.op, schedule), []
        for operand, shape in enumerate(self.shapes[:-1]):
            has_heads = operand >= len(op.operands) - len(op.head_masks)
            batches = Batches.between(shape[: len(shape) - has_heads], self.shapes[-1])
            patterns.append(Attended(walk, operand, batches, schedule.buffers[operand], has_heads))

        products, passes, scores = walk.arithmetic(blocks)
        return Work(
            patterns=tuple(patterns),
            products=products,
            vector_passes=passes,
            functions=(("softmax", scores), *functions_of(op.adjust, scores)),
            relative_error=ROUGH if schedule.step_columns < max(self.head_tiles) else CLOSE,
        )


class Rotary(Rule[ops.RotaryOp]):
    keeps_heads = True
    gives_heads = True

    def own_factors(self) -> Iterator[Factor]:
        yield from super().own_factors()
        input, cosines = self.shapes[:2]
        columns = Place(len(input) - 1)
        yield Factor("heads", input[-1] // cosines[-1], (columns, None, None, columns))

    def evaluate(self, input: Array, cosines: Array, sines: Array) -> Array:
        size = cosines.shape[-1]
        heads = input.reshape(*input.shape[:-1], input.shape[-1] // size, size)
        swapped = np.roll(heads, size // 2, -1)
        turned = heads * cosines[..., None, :] + swapped * sines[..., None, :]
        return np.reshape(turned, self.shapes[-1])

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        work = self.work_by_factors(schedule)
        passes = ops.rotary_passes() * self.area(schedule)
        return replace(work, vector_passes=passes, relative_error=CLOSE)


def _head_width(op: ops.AttentionOp) -> int:
    """The columns of the result that one head fills."""
    return op.width // op.heads.count if op.heads else op.width


def _head(tensor: Array, columns: ops.HeadColumns, head: int, size: int) -> Array:
    first = columns.first + head * columns.stride
    return widened(tensor[..., first : first + size])


def _banded(band: ops.Band, scores: Array) -> Array:
    ahead = np.arange(scores.shape[-1]) - np.arange(scores.shape[-2])[:, None]
    hidden = scores + band.fill if band.adds else band.fill
    return np.where((-band.behind <= ahead) & (ahead <= band.ahead), scores, hidden)


def _weights(op: ops.AttentionOp, scores: Array) -> Array:
    peaks = scores.max(-1, keepdims=True)
    powers = np.exp(scores - peaks)
    weights: Array = powers / powers.sum(-1, keepdims=True)
    if op.guard == ops.NanGuard.NoRows:
        return weights
    is_cleared = np.isnan(weights) if op.guard == ops.NanGuard.AllRows else peaks == -np.inf
    return np.where(is_cleared, np.float32(0), weights)
