"""Builds a decoder as two functions, `prefill` and `decode`, over a cache that is state.

docs/guide/decoders.md gives their inputs and outputs.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from meshc.frontends.checkpoint.config import DecoderConfig, LayerConfig
from meshc.frontends.checkpoint.modules import ModuleOps
from meshc.frontends.checkpoint.rotation import Rotation
from meshc.frontends.checkpoint.tensors import Tensors
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I32
from meshc.frontends.common.indexing import update_slice
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc.ir.function import Function, walk
from meshc.ir.program import Program
from meshc.ir.result_state import set_result_state
from meshc.ir.scopes import set_name_scopes
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, TensorType

CACHES = ("key_cache", "value_cache")


@dataclass(frozen=True)
class DecoderShape:
    batch: int
    context: int

    chunk: int
    """The tokens that one call of `prefill` takes."""

    prompt_tokens: int
    """The length of prompt that the planners assume."""


@dataclass(frozen=True)
class _Rows:
    """The tokens of one call, as sequences of equal length, one after the other."""

    tokens: Tensor
    positions: Tensor

    users: Tensor
    starts: Tensor
    lengths: Tensor
    """For each sequence: its user, its first position, and its length once all of it is in."""

    assumed_start: int


def build_decoder(config: DecoderConfig, tensors: Tensors, shape: DecoderShape) -> Program:
    functions = [FuncOp(name, ((), ())) for name in ("prefill", "decode")]
    for function in functions:
        function.body.block.add_op(ReturnOp())

    program = Program(ModuleOp(functions))
    graph = _Graph(program, config, tensors, shape)
    graph.prefill(program.functions[0])
    graph.decode(program.functions[1])
    tensors.refuse_unused()
    set_result_state(program, ["logits"])
    return program


class _Graph:
    def __init__(
        self, program: Program, config: DecoderConfig, tensors: Tensors, shape: DecoderShape
    ) -> None:
        self._program, self._config, self._shape = program, config, shape
        self._builder = Builder(program)
        self._modules = ModuleOps(config, tensors, self._builder)
        self._paths = config.family.modules
        self._embedding = f"{self._paths.trunk}.{self._paths.embedding}"
        self._state: dict[str, ops.StateOp] = {}

    def prefill(self, function: Function) -> None:
        """One chunk of one user's prompt. What follows the prompt's end in a chunk is padding."""
        chunk, builder = self._shape.chunk, self._builder
        tokens = self._input(function, "tokens", chunk)
        user, start, length = (self._input(function, n, 1) for n in ("user", "start", "length"))

        builder.node = "positions"
        positions = fn.minimum(start + np.arange(chunk), self._shape.context - 1)
        count = fn.minimum(length - start, chunk)
        middle = (self._shape.prompt_tokens - 1) // chunk // 2 * chunk
        hidden = self._trunk(_Rows(tokens, positions, user, start, length, middle))

        builder.node = "last_token"
        logits = self._head(hidden.take(0, count - 1))
        self._store("logits", update_slice(self._load_logits(), logits, {0: user}))
        self._store("lengths", update_slice(self._load_lengths(), start + count, {0: user}))
        self._finish(function, logits)

    def decode(self, function: Function) -> None:
        """One token of each user, or a negative number for a user who is idle."""
        shape = self._shape
        tokens, before = self._input(function, "tokens", shape.batch), self._load_lengths()

        self._builder.node = "positions"
        is_active = tokens >= 0
        lengths = before + is_active.astype(I32)
        rows = _Rows(
            tokens=fn.maximum(tokens, 0),
            positions=fn.minimum(before, shape.context - 1),
            users=tokens.lift(np.arange(shape.batch)),
            starts=fn.where(is_active, before, -1),
            lengths=lengths,
            assumed_start=min(shape.prompt_tokens, shape.context - 1),
        )
        logits = self._head(self._trunk(rows))

        self._store("logits", logits)
        self._store("lengths", lengths)
        self._finish(function, logits)

    def _trunk(self, rows: _Rows) -> Tensor:
        config, paths, modules = self._config, self._paths, self._modules
        x = modules.embed(self._embedding, config.vocabulary, rows.tokens)
        x = fn.scaled(x, config.embedding_scale)

        rotation = None
        if config.rope is None:
            table = f"{paths.trunk}.{paths.position_embedding}"
            x += modules.embed(table, config.positions, rows.positions)
        else:
            self._builder.node = f"{paths.trunk}.rotary_emb"
            rotation = Rotation(config.rope, rows.positions, rows.lengths)

        for at, settings in enumerate(config.layers):
            layer = f"{paths.trunk}.{paths.layers}.{at}"
            attended = self._attention(x, layer, settings, rows, rotation)
            x = self._residual(x, attended, layer, paths.norm_after_attention)
            x = self._residual(x, self._mlp(x, layer, settings), layer, paths.norm_after_mlp)
        return x

    def _attention(
        self, x: Tensor, layer: str, settings: LayerConfig, rows: _Rows, rotation: Rotation | None
    ) -> Tensor:
        config, paths, modules = self._config, self._paths, self._modules
        module = f"{layer}.{paths.attention}"
        x = modules.norm(x, f"{layer}.{paths.attention_norm}")

        def turned(role: str, norm: str | None) -> Tensor:
            heads = modules.project(x, layer, role)
            if norm is not None:
                self._builder.node = f"{layer}.{norm}"
                apart = heads.unflatten(1, -1, config.head_size)
                heads = modules.norm(apart, f"{layer}.{norm}").flatten(1)
            self._builder.node = f"{module}.{role}_rotary"
            return rotation.apply(heads, config.head_size) if rotation else heads

        query = turned("query", paths.query_norm)
        keys = self._cached(f"{module}.{CACHES[0]}", turned("key", paths.key_norm), rows)
        values = self._cached(f"{module}.{CACHES[1]}", modules.project(x, layer, "value"), rows)

        self._builder.node = module
        attention = ops.CachedAttentionOp(
            query.value,
            keys.value,
            values.value,
            rows.users.value,
            rows.starts.value,
            scale=settings.score_scale,
            soft_cap=config.score_cap,
            window=settings.window,
            assumed_position=rows.assumed_start,
        )
        return modules.project(x.emit(attention), layer, "output")

    def _cached(self, name: str, new: Tensor, rows: _Rows) -> Tensor:
        """The cache, with the new rows in it."""
        config, shape = self._config, self._shape
        cache = self._load(name, (shape.batch, config.kv_heads, shape.context, config.head_size))
        cache = cache.apply(ops.CacheUpdateOp, new, rows.users, rows.starts)
        self._store(name, cache)
        return cache

    def _mlp(self, x: Tensor, layer: str, settings: LayerConfig) -> Tensor:
        modules = self._modules
        x = modules.norm(x, f"{layer}.{self._paths.mlp_norm}")
        if settings.experts is not None:
            return modules.experts(x, layer, settings.experts)
        if self._paths.gate is None:
            return modules.project(modules.activate(modules.project(x, layer, "up")), layer, "down")

        gate = modules.activate(modules.project(x, layer, "gate"))
        return modules.project(modules.project(x, layer, "up") * gate, layer, "down")

    def _residual(self, x: Tensor, change: Tensor, layer: str, norm: str | None) -> Tensor:
        if norm is not None:
            change = self._modules.norm(change, f"{layer}.{norm}")
        return fn.scaled(change, self._config.residual_scale) + x

    def _head(self, hidden: Tensor) -> Tensor:
        config, paths = self._config, self._paths
        normed = self._modules.norm(hidden, f"{paths.trunk}.{paths.final_norm}")
        logits = self._modules.head(normed, self._embedding)
        if config.logit_divisor != 1:
            logits /= config.logit_divisor
        return fn.tanh(logits / config.logit_cap) * config.logit_cap if config.logit_cap else logits

    def _finish(self, function: Function, logits: Tensor) -> None:
        self._builder.node = "next_tokens"
        choice = fn.arg_reduce(logits, ops.ReduceKind.Max, 1).astype(I32).reshape(-1)
        function.set_outputs({"next_tokens": choice.value})
        set_name_scopes(function, {op.node: op.node for op in walk(function.block)})

    def _input(self, function: Function, name: str, size: int) -> Tensor:
        self._builder.before = function.terminator
        return Tensor(self._builder, function.add_input(name, TensorType((size,), ElementType.i32)))

    # State

    def _load_logits(self) -> Tensor:
        return self._load("logits", (self._shape.batch, self._config.vocabulary))

    def _load_lengths(self) -> Tensor:
        return self._load("lengths", (self._shape.batch,), ElementType.i32)

    def _load(
        self, name: str, shape: tuple[int, ...], element: ElementType = ElementType.f32
    ) -> Tensor:
        if name not in self._state:
            state = ops.StateOp(symbol=name, shape=shape, element=element, output=name, node=name)
            self._program.add_state(state)
            self._state[name] = state
        self._builder.node = name
        return Tensor(self._builder, self._builder.emit(ops.LoadOp(self._state[name].result)))

    def _store(self, name: str, value: Tensor) -> None:
        self._builder.insert(ops.StoreOp(self._state[name].result, value.value, node=name))
