"""One decoder layer's cache updates and attention, as a program and in NumPy."""

from dataclasses import dataclass

import numpy as np

from meshc.api import load_lowered
from meshc.execution import Mode
from meshc.pipeline import Options, lower
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType
from support.models import random_floats
from support.tile_programs import Graph

STATE = ("keys=new_keys", "values=new_values")


@dataclass(frozen=True)
class Layer:
    sequences: int = 1
    tokens: int = 1
    users: int = 3
    kv_heads: int = 2
    group: int = 2
    size: int = 64
    capacity: int = 200
    window: int = 0
    soft_cap: float = 0.0
    assumed_position: int = 0

    @property
    def shapes(self):
        cache = self.users, self.kv_heads, self.capacity, self.size
        rows, width = self.sequences * self.tokens, self.kv_heads * self.size
        new = dict.fromkeys(["k", "v"], (rows, width))
        return {"keys": cache, "values": cache, "q": (rows, width * self.group)} | new

    def program(self):
        graph = Graph()
        keys, values, q, k, v = (graph.input(name, *shape) for name, shape in self.shapes.items())
        where = [
            graph.input(name, self.sequences, element=ElementType.i32)
            for name in ("users", "positions")
        ]
        keys = graph.op("key_update", ops.CacheUpdateOp(keys, k, *where))
        values = graph.op("value_update", ops.CacheUpdateOp(values, v, *where))
        attention = ops.CachedAttentionOp(
            q,
            keys,
            values,
            *where,
            scale=self.size**-0.5,
            soft_cap=self.soft_cap,
            window=self.window,
            assumed_position=self.assumed_position,
        )
        return graph.finish(y=graph.op("attention", attention), new_keys=keys, new_values=values)

    def lowered(self, level=0, state=STATE, program=None, **options):
        return lower(program or self.program(), Options(state=state, level=level, **options))

    def inputs(self, positions, users=None):
        floats = {
            name: random_floats(*shape, seed=seed, scale=2)
            for seed, (name, shape) in enumerate(self.shapes.items())
        }
        users = np.arange(self.sequences)[::-1] % self.users if users is None else users
        return floats | {"users": np.int32(users), "positions": np.int32(positions)}

    def updated(self, cache, rows, inputs):
        cache = cache.copy()
        for row, user, position in self._rows(inputs):
            if position < self.capacity:
                cache[user, :, position] = rows[row].reshape(self.kv_heads, self.size)
        return cache

    def attention(self, keys, values, inputs):
        """In f64, one query at a time."""
        queries = inputs["q"].astype("f8").reshape(-1, self.kv_heads * self.group, self.size)
        result = np.zeros_like(queries)
        for row, user, position in self._rows(inputs):
            last = min(position, self.capacity - 1)
            seen = slice(max(0, last + 1 - self.window) if self.window else 0, last + 1)
            for head, query in enumerate(queries[row]):
                scores = keys[user, head // self.group, seen] @ query / np.sqrt(self.size)
                if self.soft_cap:
                    scores = self.soft_cap * np.tanh(scores / self.soft_cap)
                weights = np.exp(scores - scores.max())
                result[row, head] = weights @ values[user, head // self.group, seen] / weights.sum()
        return result.reshape(inputs["q"].shape)

    def _rows(self, inputs):
        for sequence, start in enumerate(inputs["positions"].tolist()):
            for token in range(self.tokens if start >= 0 else 0):
                yield sequence * self.tokens + token, inputs["users"][sequence], start + token


@dataclass(frozen=True)
class Step:
    """A run's result, its caches as the device held them before and after, and its statistics."""

    y: np.ndarray
    before: dict
    after: dict
    stats: dict

    @classmethod
    def of(cls, program, inputs, mode=Mode.CHECKED, threads=1):
        caches = ("keys", "values")
        with load_lowered(program, "test", mode=mode, threads=threads) as model:
            for name in caches:
                model.state[name] = inputs[name]
            before = {name: model.state[name] for name in caches}
            y = model({name: inputs[name] for name in model.inputs})["y"]
            return cls(y, before, {name: model.state[name] for name in caches}, model.stats)


def dry_run(program, position=None):
    with load_lowered(program, "test", mode=Mode.DRY_RUN, threads=1) as model:
        if position is not None:
            model.assume_position(position)
        model()
        return model.stats


def entry(stats, op="cached_attention"):
    return next(each for each in stats["ops"] if each["op"] == op)
