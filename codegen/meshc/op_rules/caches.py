"""The ops on a decoder's caches of keys and values. They deal their work to all cores themselves,
so a schedule's blocks say only where the result lies.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.caches import (
    CachedKeys,
    CachedRows,
    CachedShape,
    NewRows,
    Sequences,
    attention_split,
)
from meshc.cost.products import MmaOperand, Product
from meshc.cost.tiles import Split
from meshc.cost.work import CLOSE, ROUGH, Work
from meshc.errors import MeshcError
from meshc.ir.arrays import Array
from meshc.op_rules.buffers import DOUBLE_BUFFER, STEP_ROWS, Demand, Steps, accumulator_bytes
from meshc.op_rules.factors import Factor, Place
from meshc.op_rules.rule import Rule
from meshc.targets.tiles import FACE, TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import ceil_div

KEY_STEP_DEPTH = 4


class CacheUpdate(Rule[ops.CacheUpdateOp]):
    def evaluate(self, cache: Array, rows: Array, users: Array, positions: Array) -> Array:
        _, heads, capacity, size = cache.shape
        new = rows.reshape(len(users), -1, heads, size)
        result = cache.copy()
        for sequence, user, position in _active(users, positions, len(cache)):
            kept = new[sequence, : max(0, capacity - position)]
            result[user, :, position : position + len(kept)] = kept.swapaxes(0, 1)
        return result

    def own_factors(self) -> Iterator[Factor]:
        heads = Place(1)
        yield Factor("kv_heads", self.shapes[0][1], (heads, heads, None, None, heads))

    @property
    def passed_through(self) -> Sequence[SSAValue]:
        return self.op.operands[:2]

    @property
    def needs_whole_rows(self) -> bool:
        return False

    def demand(self, steps: Steps) -> Demand:
        """A tile of the cache draws on up to two by two tiles of the rows."""
        return Demand(needed=[1] * 5, wanted=[1, 4, 1, 1, DOUBLE_BUFFER])

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        cache, (rows, _), (sequences,) = self.shapes[:3]
        tokens, transfers = rows // sequences, ceil_div(sequences, FACE)
        writers = cache[0] * cache[1] * ceil_div(tokens, TILE)
        indices = Sequences(writers, transfers, sequences / transfers)
        new = NewRows(cache, sequences, tokens, in_cache=False)
        return Work(
            patterns=(self.copied(), new, indices, indices, self.copied()),
            rewritten=NewRows(cache, sequences, tokens, in_cache=True),
            relative_error=CLOSE,
        )


class CachedAttention(Rule[ops.CachedAttentionOp]):
    def evaluate(
        self, query: Array, keys: Array, values: Array, users: Array, positions: Array
    ) -> Array:
        op, shape = self.op, self.shape
        queries = query.reshape(shape.sequences, shape.tokens, shape.kv_heads, shape.group, -1)
        result = np.zeros_like(queries)

        for sequence, user, position in _active(users, positions, shape.users):
            for token in range(shape.tokens):
                end = min(position + token + 1, shape.capacity)
                seen = user, slice(None), slice(max(0, end - shape.window), end)
                scores = queries[sequence, token] @ keys[seen].swapaxes(1, 2) * np.float32(op.scale)
                if op.soft_cap:
                    scores = np.float32(op.soft_cap) * np.tanh(scores / np.float32(op.soft_cap))
                powers = np.exp(scores - scores.max(-1, keepdims=True))
                result[sequence, token] = powers / powers.sum(-1, keepdims=True) @ values[seen]
        return result.reshape(query.shape)

    @cached_property
    def shape(self) -> CachedShape:
        (rows, width), (users, kv_heads, capacity, size), _, (sequences,) = self.shapes[:4]
        return CachedShape(
            users=users,
            sequences=sequences,
            tokens=rows // sequences,
            heads=width // size,
            kv_heads=kv_heads,
            size=size,
            capacity=capacity,
            window=min(self.op.window or capacity, capacity),
            position=min(self.op.assumed_position, capacity),
        )

    def own_factors(self) -> Iterator[Factor]:
        """Only KV heads split the caches. The others need them whole on each chip."""
        shape, heads, rows = self.shape, Place(1), Place(0)
        yield Factor("kv_heads", shape.kv_heads, (heads, heads, heads, None, None, heads))
        group = Place(1, outer=shape.kv_heads)
        yield Factor("group", shape.group, (group, None, None, None, None, group))
        yield Factor("sequences", shape.sequences, (rows, None, None, rows, rows, rows))

    @property
    def is_layer(self) -> bool:
        return True

    @property
    def needs_whole_rows(self) -> bool:
        return False

    @property
    def mma_operands(self) -> int:
        return 3

    def products(self) -> list[Product]:
        shape, (query, keys, values) = self.shape, map(MmaOperand.of, self.op.operands[:3])
        queries = shape.strip_tokens * shape.tile_heads
        seen = min(shape.position + shape.tokens, shape.window, TILE * KEY_STEP_DEPTH)
        return [
            Product(queries, seen, shape.size, query, keys),
            Product(queries, shape.size, seen, None, values),
        ]

    def best_steps(self, split: Split) -> Steps:
        """Rows count tiles of queries, and the depth tiles of keys."""
        shape = self.shape
        return Steps(
            rows=shape.strips_held(STEP_ROWS) * shape.bundle_tiles,
            depth=min(ceil_div(shape.capacity, TILE), KEY_STEP_DEPTH),
        )

    def demand(self, steps: Steps) -> Demand:
        shape, tile = self.shape, accumulator_bytes(self.op.query)
        panel = steps.depth * shape.size_tiles
        query_tiles = shape.strips_held(steps.rows) * shape.bundle_tiles
        queries_sums_and_softmax = 2 * (shape.size_tiles * tile + tile // TILE)
        return Demand(
            needed=[1, panel, panel, 1, 1, 1],
            wanted=[DOUBLE_BUFFER, panel, panel, 1, 1, DOUBLE_BUFFER],
            scratch_bytes=query_tiles * queries_sums_and_softmax + steps.depth * tile,
        )

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        """It leaves out the partial results that go from core to core."""
        split = attention_split(self.shape, blocks.cores, schedule.step_rows)
        products, passes = split.arithmetic(schedule.step_depth, self.op.soft_cap > 0)
        scores = products / (2 * self.shape.size_tiles)
        indices = Sequences(split.jobs * split.most_parts, ceil_div(split.jobs, blocks.cores), 1)
        queries, result = (CachedRows(split, is_result) for is_result in (False, True))
        return Work(
            patterns=(queries, CachedKeys(split), CachedKeys(split), indices, indices, result),
            products=products,
            vector_passes=passes,
            functions=(("softmax", scores), ("tanh", scores * (self.op.soft_cap > 0))),
            relative_error=ROUGH if split.parts > 1 else CLOSE,
        )


def _active(users: Array, positions: Array, count: int) -> Iterator[tuple[int, int, int]]:
    """The number, the user and the position of each sequence that is not idle."""
    for sequence in np.flatnonzero(positions >= 0).tolist():
        if not 0 <= users[sequence] < count:
            raise MeshcError(
                f"sequence {sequence} names the user {users[sequence]}; give users from 0 to "
                f"{count - 1}, or a negative position to leave a sequence out"
            )
        yield sequence, int(users[sequence]), int(positions[sequence])
