"""Attention and rotary position embedding."""

from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.attention import attend
from meshc.frontends.common.dtypes import BOOL
from meshc.frontends.common.tensor import Operand, Tensor
from meshc.frontends.onnx.node import Node, lowers


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From [batch, tokens, hidden] to [batch, heads, tokens, head size]."""
    return x.unflatten(2, heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).flatten(2)


def extended(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else fn.concat([past, new], 2)


def key_distances(query: Tensor, key: Tensor, offset: Operand) -> Tensor:
    """How far each key lies behind each query, if `offset` keys precede the first query."""
    positions = fn.iota(query, query.shape[2]).unsqueeze(1) + offset
    return positions - fn.iota(key, key.shape[2])


def mask_bias(allowed: Tensor, like: Tensor, fill: float = -np.inf) -> Tensor:
    return fn.where(allowed, like.lift(0), fill)


@lowers("Attention")
def attention(node: Node) -> tuple[Tensor, ...]:
    query, key, value = node[0], node[1], node[2]
    if node[0].rank == 3:
        query = split_heads(query, node.integer("q_num_heads"))
        key, value = (split_heads(x, node.integer("kv_num_heads")) for x in (key, value))

    key, value = extended(node.optional(4), key), extended(node.optional(5), value)
    y, scores = attend(
        query,
        key,
        value,
        _bias(node, query, key),
        scale=node.real("scale", 0),
        softcap=node.real("softcap"),
        may_be_blind=bool(node.optional(3) or node.optional(6) or _has_window(node)),
        softmax_dtype=node.dtype("softmax_precision", query.dtype),
    )

    y = join_heads(y) if node[0].rank == 3 else y
    return y.astype(query.dtype), key, value, scores[node.integer("qk_matmul_output_mode")]


def _has_window(node: Node) -> bool:
    return node.integer("left_window_size", -1) >= 0


def _bias(node: Node, query: Tensor, key: Tensor) -> Tensor | None:
    """What the mask, causality, the window and the cache's length add to the scores."""
    mask, past, lengths = node.optional(3), node.optional(4), node.optional(6)
    conditions: list[Tensor] = []

    offset: Operand = 0 if past is None else past.shape[2]
    if lengths is not None:
        conditions.append(fn.iota(key, key.shape[2]) < lengths.along(0, 4))
        offset = lengths.along(0, 4) - query.shape[2]

    behind = node.integer("left_window_size", -1)
    ahead = 0 if node.flag("is_causal") else node.integer("right_window_size", -1)
    if behind >= 0:
        conditions.append(key_distances(query, key, offset) <= behind)
    if ahead >= 0:
        conditions.append(key_distances(query, key, offset) >= -ahead)

    if mask is not None:
        missing = key.shape[2] - mask.shape[-1]
        mask = fn.pad(mask, -1, 0, missing, 0 if mask.dtype == BOOL else -np.inf)
        if mask.dtype == BOOL:
            conditions.append(mask)

    added = mask.astype(query.dtype) if mask is not None and mask.dtype != BOOL else None
    if not conditions:
        return added
    return fn.where(reduce(Tensor.__and__, conditions), added or query.lift(0), -np.inf)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    """Turns pairs of each head's first features by angles, of which there is one per pair."""
    half = cos.shape[-1]
    turning, fixed = x.split(-1, [2 * half, x.shape[-1] - 2 * half])

    # Each feature meets its partner in place, so that no tensor has a tiny last dimension.
    if interleaved:
        partners = turning.take(-1, np.arange(2 * half) ^ 1)
        cos, sin = cos.repeat(-1, 2), sin.repeat(-1, 2) * np.tile([-1, 1], half)
    else:
        partners = fn.concat(turning.chunks(-1, 2)[::-1], -1)
        cos, sin = fn.concat([cos, cos], -1), fn.concat([-sin, sin], -1)
    return fn.concat([turning * cos + partners * sin, fixed], -1)


@lowers("RotaryEmbedding")
def rotary_embedding(node: Node) -> Tensor:
    x, positions = node[0], node.optional(3)
    heads = split_heads(x, node.integer("num_heads")) if x.rank == 3 else x
    half = (node.integer("rotary_embedding_dim") or heads.shape[-1]) // 2

    tables = [node[i] if positions is None else node[i].take(0, positions) for i in (1, 2)]
    if any(table.shape[-1] != half for table in tables):
        raise ValueError(f"the caches need {half} columns")

    cos, sin = (table.unsqueeze(1) for table in tables)
    y = rotate(heads, cos, sin, interleaved=node.flag("interleaved"))
    return join_heads(y) if x.rank == 3 else y
