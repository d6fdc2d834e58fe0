"""ONNX Runtime's fused attention and rotary ops, as in optimised and exported models."""

from collections.abc import Callable

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.attention import attend
from meshc.frontends.common.dtypes import BOOL, I64
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.attention import (
    extended,
    join_heads,
    key_distances,
    mask_bias,
    rotate,
    split_heads,
)
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers


@lowers("Attention", domain=MICROSOFT)
def attention(node: Node) -> tuple[Tensor, Tensor]:
    projections = fn.linear(node[0], node[1], node.optional(2))
    mask, past, bias = map(node.optional, (3, 4, 5))
    return self_attention(node, projections, mask=mask, past=past, bias=bias)


def self_attention(
    node: Node,
    projections: Tensor,
    *,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The result and the new cache, from queries, keys and values that lie side by side."""
    node.refuse_flags("do_rotary")
    node.ignore("rotary_embedding_dim", "past_present_share_buffer")
    sizes = node.integers("qkv_hidden_sizes", [projections.shape[2] // 3] * 3)

    heads = node.integer("num_heads")
    query, key, value = (split_heads(x, heads) for x in projections.split(2, sizes))
    if past is not None:
        node.refuse_flags("past_present_share_buffer")
        key, value = extended(past.at(0, 0), key), extended(past.at(0, 1), value)

    y = _masked_attention(node, query, key, value, mask, bias, past)
    return y, fn.stack([key, value], 0) if node.wants(1) else y


@lowers("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(node: Node) -> tuple[Tensor, ...]:
    if node.optional(2) is None or node[0].rank != 3:
        raise node.unsupported("packed queries, keys and values")

    inputs = [node[0], node[1], node[2]]
    if (bias := node.optional(3)) is not None:
        width = node[0].shape[2]
        biases = bias.split(0, [width, width, bias.size - 2 * width])
        inputs = [x + b if x.rank == 3 else x for x, b in zip(inputs, biases, strict=True)]

    heads = node.integer("num_heads")
    query, key, value = (split_heads(x, heads) if x.rank == 3 else x for x in inputs)
    key, value = extended(node.optional(6), key), extended(node.optional(7), value)
    y = _masked_attention(node, query, key, value, *map(node.optional, (4, 5, 6)))
    return y, key, value


def _masked_attention(
    node: Node,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: Tensor | None,
) -> Tensor:
    terms = [] if bias is None else [bias]
    fill = node.real("mask_filter_value", -10000)
    if mask is not None:
        terms.append(mask_bias(_allowed_keys(node, mask, key), query, fill))
    if node.flag("unidirectional"):
        # ONNX Runtime hides no key from the last query, even if keys outnumber queries.
        distances = key_distances(query, key, 0 if past is None else past.shape[-2])
        is_last = fn.iota(query, query.shape[2]).unsqueeze(1).equals(query.shape[2] - 1)
        terms.append(mask_bias((distances >= 0) | is_last, query))

    total = sum(terms[1:], terms[0]) if terms else None
    return join_heads(attend(query, key, value, total, scale=node.real("scale", 0))[0])


def _allowed_keys(node: Node, mask: Tensor, key: Tensor) -> Tensor:
    """The keys that each query may see.

    A mask gives the ends and perhaps the starts of the sequences, or a flag for each key.
    """
    if mask.shape == key.shape[:1]:
        return fn.iota(key, key.shape[2]) < mask.astype(I64).along(0, 4)
    if mask.shape == (2 * key.shape[0],):
        ends, starts = (half.along(0, 4) for half in mask.astype(I64).chunks(0, 2))
        return (fn.iota(key, key.shape[2]) < ends) & (fn.iota(key, key.shape[2]) >= starts)
    if mask.rank in (2, 3):
        return (mask > 0).reshape(key.shape[0], 1, -1, key.shape[2])
    raise node.unsupported(f"a mask of shape {list(mask.shape)}")


@lowers("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Node) -> Tensor:
    def angles(table: Tensor, tokens: int) -> Tensor:
        if node[1].size == 1:
            return table.take(0, node[1].reshape(1, 1) + fn.iota(table, tokens))
        return table.take(0, node[1])

    return _rotate_heads(node, angles)


@lowers("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(node: Node) -> Tensor:
    """A rotary embedding in which each angle follows a token's time, row or column."""
    sections = np.array(node.integers("mrope_section"))
    streams = np.repeat(np.arange(3), sections)
    if node.flag("mrope_layout"):
        turn, stream = np.divmod(np.arange(len(streams)), 3)
        streams = np.where(turn < sections[stream], stream, 0)

    def angles(table: Tensor, tokens: int) -> Tensor:
        time, row, column = (table.take(0, node[1].at(0, i)) for i in range(3))
        follows = [node.constant(streams == i, BOOL) for i in (1, 2)]
        return fn.where(follows[0], row, fn.where(follows[1], column, time))

    return _rotate_heads(node, angles)


def _rotate_heads(node: Node, angles: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Applies a rotary embedding to each head.

    `angles` picks [batch, tokens, pairs] from a table, given the number of tokens.
    """
    node.refuse_flags("is_packed_batching")
    if node.real("scale", 1) != 1:
        raise node.unsupported("a scale")

    x, rotated = node[0], node.integer("rotary_embedding_dim", 0)
    count = node.integer("num_heads", 0) or x.shape[-1] // (2 * node[2].shape[1])
    heads = split_heads(x, count) if x.rank == 3 else x

    half = (rotated or heads.shape[-1]) // 2
    cos, sin = (angles(node[i].slice(1, 0, half), heads.shape[2]).unsqueeze(1) for i in (2, 3))
    y = rotate(heads, cos, sin, interleaved=node.flag("interleaved"))
    return join_heads(y) if x.rank == 3 else y
