"""ONNX Runtime's attention ops for decoders, whose sequences each have their own length."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.attention import attend
from meshc.frontends.common.dtypes import BOOL, I64, U8
from meshc.frontends.common.norms import normalise
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings import caches
from meshc.frontends.onnx.lowerings.attention import join_heads, rotate, split_heads
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers
from meshc_dialects import meshc as ops


@dataclass(frozen=True)
class Step:
    """Where a step's tokens stand in their sequences. Tensors are [batch, 1, 1]."""

    start: Tensor
    end: Tensor
    tokens: int

    @classmethod
    def ending_at(cls, end: Tensor, total: Tensor, tokens: int) -> "Step":
        # A first prompt is padded on the right, so it starts at 0 whatever its length.
        return cls(fn.where(total.reshape().equals(tokens), 0, end - tokens), end, tokens)

    @property
    def positions(self) -> Tensor:
        return self.start + fn.iota(self.start, self.tokens)


@lowers("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(node: Node) -> tuple[Tensor, ...]:
    node.refuse_flags("qk_output")
    query, key, value = _grouped_heads(node)
    past, tokens = node.optional(3), query.shape[2]
    capacity, window = 0 if past is None else past.shape[2], node.integer("local_window_size", -1)

    end, valid = _per_sequence(node[5]) + 1, node.optional(16)
    step = Step.ending_at(end, node[6], tokens)
    added: Tensor | int = key.shape[2]
    if valid is not None:
        added = _per_sequence(valid)
        step = Step(end - added, end, tokens)

    query, key = _normalised(node, query, "q", 14), _normalised(node, key, "k", 15)
    given = node.optional(9)
    positions = step.positions if given is None else given.unsqueeze(1)
    if given is not None and valid is None:
        # A first prompt counts on from the first position that is given.
        counted = given.flatten().at(0, 0) + step.positions
        positions = fn.where(node[6].reshape().equals(tokens), counted, positions)
    query, key = (_rotated(node, x, positions, tables=7) for x in (query, key))

    # A layer that shares another's cache brings no keys of its own.
    held = step.start if key.shape[2] else end
    if sliding := node.flag("sliding_window_cache"):
        first, length = caches.evicted(held, capacity, window), capacity + key.shape[2]
    else:
        length, first = caches.present_length(node, node[6], capacity, key.shape[2])

    formats = _cache_format(node, key, "k", 3, 12), _cache_format(node, value, "v", 4, 13)
    stored = [
        caches.appended(node, index, format.encode(new), held - first, added, length)
        for index, format, new in zip((3, 4), formats, (key, value), strict=True)
    ]
    key, value = (format.decode(x, query.dtype) for format, x in zip(formats, stored, strict=True))
    y = _attend(node, query, key, value, step, first + fn.iota(key, length))

    if sliding:
        kept = caches.evicted(end, capacity, window) - first + fn.iota(key, capacity)
        stored = [caches.take_rows(x, kept) for x in stored]
    return y, *stored


def _attend(
    node: Node, query: Tensor, key: Tensor, value: Tensor, step: Step, key_positions: Tensor
) -> Tensor:
    columns = key_positions.reshape(-1, 1, 1, key.shape[2])
    distances = step.positions.unsqueeze(3) - columns
    conditions = [columns < step.end.unsqueeze(3)]
    if node.flag("causal", True):
        conditions.append(distances >= 0)
    if (window := node.integer("local_window_size", -1)) >= 0:
        # Padding looks back from the last real token, so that it has a key to see.
        last = fn.minimum(step.positions, step.end - 1).unsqueeze(3)
        conditions.append(last - columns < window)
    allowed = reduce(Tensor.__and__, conditions)

    if (bias := node.optional(10)) is not None:
        bias = caches.take_rows(bias.mT, columns.squeeze(2)).mT

    smooth, sinks = node.integer("smooth_softmax", 0) == 1, node.optional(11)
    if smooth or sinks is not None:
        # A sink is the score of one more key, whose value is zero.
        key, value = (fn.pad(x, 2, 0, 1, 0) for x in (key, value))
        allowed, bias = fn.pad(allowed, 3, 0, 1, True), bias and fn.pad(bias, 3, 0, 1, 0)
        if sinks is not None:
            is_sink = fn.iota(key, key.shape[2]).equals(key.shape[2] - 1)
            bias = fn.where(is_sink, sinks.along(0, 3), bias or 0)

    scale, softcap = node.real("scale", 0), node.real("softcap", 0)
    y, _ = attend(query, key, value, bias, allowed=allowed, scale=scale, softcap=softcap)
    return join_heads(y)


@lowers("SparseAttention", domain=MICROSOFT)
def sparse_attention(node: Node) -> tuple[Tensor, ...]:
    query, key, value = _grouped_heads(node)
    tokens, capacity = query.shape[2], node[3].shape[2]
    step = Step.ending_at(_per_sequence(node[8]), node[7], tokens)
    query, key = (_rotated(node, x, step.positions, tables=9) for x in (query, key))
    key, value = (
        caches.appended(node, index, new, step.start, tokens, capacity)
        for index, new in [(3, key), (4, value)]
    )

    # The heads take the layouts in turn.
    layouts, block = _block_layouts(node), node.integer("sparse_block_size")
    columns, rows = fn.iota(key, capacity), step.positions.squeeze(1)
    heads = layouts.take(0, np.arange(query.shape[1]) % layouts.shape[0])
    visible = heads.take(2, fn.minimum(columns / block, heads.shape[2] - 1)).take(1, rows / block)

    allowed = visible.moveaxis(0, 1) & (columns <= step.positions.unsqueeze(3))
    y, _ = attend(query, key, value, None, allowed=allowed, scale=node.real("scale", 0))
    return join_heads(y), key, value


def _block_layouts(node: Node) -> Tensor:
    """Which blocks of keys each block of queries sees, from compressed sparse rows."""
    starts, columns = (node.surroundings.static(node[index], "its layout") for index in (5, 6))
    count = starts.shape[1] - 1
    dense = np.zeros((len(starts), count, count), BOOL)
    for layout, row in np.ndindex(len(starts), count):
        dense[layout, row, columns[layout, starts[layout, row] : starts[layout, row + 1]]] = True
    return node.constant(dense, BOOL)


def _per_sequence(counts: Tensor) -> Tensor:
    return counts.astype(I64).reshape(-1, 1, 1)


def _grouped_heads(node: Node) -> list[Tensor]:
    counts = [node.integer(name) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    if node.optional(1) is None:
        return split_heads(node[0], sum(counts)).split(1, counts)
    return [split_heads(node[index], count) for index, count in enumerate(counts)]


def _normalised(node: Node, x: Tensor, letter: str, weight: int) -> Tensor:
    epsilon = node.real(f"{letter}_norm_epsilon", node.real("qk_norm_epsilon", 1e-6))
    scale = node.optional(weight)
    return x if scale is None else normalise(ops.RmsNormOp, x, -1, epsilon, scale)


def _rotated(node: Node, x: Tensor, positions: Tensor, *, tables: int) -> Tensor:
    """Applies the node's rotary embedding, if it has one.

    `tables` is the number of the input that holds the cosines. The sines follow it.
    """
    node.ignore("rotary_interleaved", tables, tables + 1)
    if not node.flag("do_rotary") or x.size == 0:
        return x
    cos, sin = (node[index].take(0, positions) for index in (tables, tables + 1))
    return rotate(x, cos, sin, interleaved=node.flag("rotary_interleaved"))


def _cache_format(
    node: Node, new: Tensor, letter: str, past: int, scale: int
) -> caches.CacheFormat:
    node.ignore("kv_cache_bit_width")
    if node.one_of(f"{letter}_quant_type", "NONE", "PER_TENSOR", "PER_CHANNEL") == "NONE":
        return caches.CacheFormat(new.dtype, None)

    dtype, scales = node[past].dtype, node[scale]
    if (dtype == U8) != (node.integer("kv_cache_bit_width", 8) == 4):
        raise ValueError("a cache must be uint8 if, and only if, it has 4 bits")
    shape = () if scales.size == 1 else (new.shape[1], 1, new.shape[3])
    return caches.CacheFormat(dtype, scales.reshape(*shape))
