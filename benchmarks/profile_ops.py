"""Builds the meshc op that comes closest to a row of a ttnn profile, on the row's cores.

Each function gives the op that is timed. Its operands are already where the row says.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np
from profile_rows import Bench, Operand, ProfileRow

from meshc.frontends.common.dtypes import I32
from meshc.frontends.common.tensor import Tensor
from meshc.ir.tile_layouts import layout_of
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, ceil_div

Build = Callable[[ProfileRow, Bench], SpecOp]

ONE_PASS = ops.Chain(inputs=1, steps=(ops.Step(function="add", arguments=(0, 0)),))

HEAD_SIZE = 128
"""Where a row does not say."""

FUNCTIONS = {
    "recip": "reciprocal",
    "ge": "maximum",
    "gtz": "relu",
    "ltz": "relu",
    "eqz": "relu",
    "where_tss": "relu",
    "where_tst": "maximum",
    "logical_and": "minimum",
    "add_unary_sfpu": "abs",
}
"""The element-wise op that does as much as each of ttnn's, where the names differ."""


def step_for(name: str, arity: int) -> str:
    """A function that meshc lacks counts as the simplest one of the vector unit."""
    op = ops.OPS.get(FUNCTIONS.get(name, name))
    takes = op and op.definition.formula and len(op.definition.operands) == arity
    return FUNCTIONS.get(name, name) if takes else ("relu", "maximum")[arity - 1]


def chain_of(row: ProfileRow, inputs: int = 1) -> ops.Chain:
    steps = [ops.Step(function=step_for(row.detail.get("fn", "add"), 2), arguments=(0, 1))]
    steps *= inputs > 1
    for name in filter(None, row.detail.get("unary", "").split("+")):
        steps.append(ops.Step(function=step_for(name, 1), arguments=(inputs + len(steps) - 1,)))
    return ops.Chain(inputs=inputs, steps=tuple(steps))


def elementwise(row: ProfileRow, bench: Bench) -> SpecOp:
    first, result = row.inputs[0], row.result
    is_binary = "fn" in row.detail or "Binary" in row.op or row.op == "Ternary"
    operands = row.inputs[: 3 if row.op == "Ternary" else 1 + is_binary]
    operands = [each.as_column(first.tiles) for each in operands]
    result = result.as_column(first.tiles)

    values = [bench.place(each).value for each in operands]
    chain = chain_of(row, len(values) + (is_binary and len(values) == 1))
    if chain.inputs > len(values):  # The other operand is a number, which ttnn's vector unit takes.
        chain = replace(chain, inputs=1, constants=(2.0,))
        chain = replace(chain, steps=(*chain.steps, ops.Step(function="abs", arguments=(2,))))
    return ops.FusedOp(values, chain=chain, layouts=[bench.layout(result)])


def matmul(row: ProfileRow, bench: Bench) -> SpecOp:
    left, right, *bias = row.inputs
    if prod(right.shape[:-2]) == 1:
        left = replace(left, shape=(left.rows, left.shape[-1]))
        right = replace(right, shape=right.shape[-2:])
    a, b = bench.place(left), bench.place(right, is_weight=True)
    start = bench.place(replace(bias[0], shape=right.shape[-1:]), is_weight=True) if bias else None

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = replace(row.result, shape=(*batch, a.shape[-2], b.shape[-1]))
    return ops.MatmulOp(
        a.value,
        b.value,
        start and start.value,
        epilogue=chain_of(row),
        fidelity=row.fidelity,
        layouts=[bench.layout(result)],
    )


def window_of(row: ProfileRow) -> ops.Window:
    padding = row.sizes("pad", (0, 0))
    top, bottom, left, right = (
        padding if len(padding) == 4 else (*padding[:1] * 2, *padding[1:] * 2)
    )
    return ops.Window(
        image=row.sizes("input_hw"),
        kernel=row.sizes("window"),
        strides=row.sizes("stride", (1, 1)),
        dilations=row.sizes("dilation", (1, 1)),
        pad_before=(top, left),
        pad_after=(bottom, right),
        image_dilations=(1, 1),
    )


def convolution(row: ProfileRow, bench: Bench) -> SpecOp:
    """Its input is the image itself, and not the copy with borders that `Halo` makes."""
    window, (images,) = window_of(row), row.sizes("batch", (1,))
    (outputs,), (groups,) = row.sizes("out_channels"), row.sizes("groups", (1,))
    taps, channels = prod(window.kernel), row.inputs[0].shape[-1]
    if len(stored := [size for size in row.inputs[1].shape if size > 1]) <= 2 and groups == 1:
        channels = min(channels, ceil_div(stored[0], taps))  # The image's may be padded.

    image = row.inputs[0].tiled(images, prod(window.image), channels)
    weight = replace(row.inputs[1], memory="dram_interleaved")
    weight = weight.tiled(taps * channels // groups, outputs)
    result = row.result.tiled(images, prod(ops.window_positions(window)), outputs)
    return ops.ConvOp(
        bench.place(image).value,
        bench.place(weight, is_weight=True).value,
        window=window,
        groups=groups,
        epilogue=chain_of(row),
        fidelity=row.fidelity,
        layouts=[bench.layout(result)],
    )


def halo(row: ProfileRow, bench: Bench) -> SpecOp:
    """Each core's shard, and as much of its neighbours' as makes up the result's."""
    source, result = row.inputs[0], row.result
    own, wanted = (ceil_div(each.tiles, row.cores) for each in (source, result))
    shards = ceil_div(own * (row.cores - 1) + max(own, wanted), own)
    column = replace(source, memory="l1_height_sharded").tiled(shards * own * TILE, TILE)
    x = bench.place(column, cores=min(shards, bench.chip_cores))
    if not source.is_row_major:  # It untilizes first.
        untilize = ops.FusedOp([x.value], chain=ONE_PASS, layouts=[layout_of(x.value)])
        x = Tensor(x.builder, bench.measure(untilize))

    result = replace(result, memory=column.memory).tiled(row.cores * wanted * TILE, TILE)
    return ops.RearrangeOp(
        x.value,
        shape=result.shape,
        sizes=(row.cores, wanted * TILE * TILE),
        strides=(own * TILE * TILE, 1),
        layouts=[bench.layout(result)],
    )


def pool(row: ProfileRow, bench: Bench) -> SpecOp:
    window, channels = window_of(row), row.inputs[0].shape[-1]
    x = bench.place(row.inputs[0].tiled(1, prod(window.image), channels))
    result = replace(row.result, shape=(1, prod(ops.window_positions(window)), channels))
    return ops.PoolOp(
        x.value, kind=ops.ReduceKind.Max, window=window, layouts=[bench.layout(result)]
    )


def along_rows(row: ProfileRow, bench: Bench) -> SpecOp:
    first = row.inputs[0]
    is_split = first.memory == "l1_width_sharded"
    if is_split:  # meshc has no such norm. Each core sums its slice, and then the slices' sums.
        slices = first.rows * row.cores, ceil_div(first.shape[-1], row.cores)
        first = replace(first, shape=slices, memory="l1_height_sharded")
    x, layouts = bench.place(first), [bench.layout(replace(first, format=row.result.format))]
    if is_split:
        x = Tensor(x.builder, bench.measure(ops.RmsNormOp(x.value, epsilon=0.0, layouts=layouts)))
    if row.op == "Softmax":
        return ops.SoftmaxOp(x.value, layouts=layouts)

    vector = Operand(first.shape[-1:], first.format, "dram_interleaved")
    is_rms = row.detail.get("norm", "rmsnorm") == "rmsnorm" and row.op != "GroupNorm"
    parameters = [bench.place(vector, is_weight=True).value for _ in range(1 if is_rms else 2)]
    kind = ops.RmsNormOp if is_rms else ops.LayerNormOp
    return kind(x.value, *parameters, epsilon=1e-5, layouts=layouts)


def rotary(row: ProfileRow, bench: Bench) -> SpecOp:
    first = row.inputs[0]
    table = first if first.is_sharded else replace(first, shape=first.shape[-2:])
    tables = [bench.place(table).value for _ in range(2)]
    return ops.RotaryOp(bench.place(first).value, *tables, layouts=[bench.layout(first)])


def attention(row: ProfileRow, bench: Bench) -> SpecOp:
    """A decoding step, or with `seq` a causal prompt, over a cache."""
    query = row.inputs[0]
    (tokens,), (batch,) = row.sizes("seq", (1,)), row.sizes("batch", (1,))
    (heads,), (size,) = (
        row.sizes("heads", query.shape[-3:-2]),
        row.sizes("head_dim", query.shape[-1:]),
    )
    (kv_heads,) = row.sizes("kv_heads", (1,))
    (context,) = row.sizes("context", row.sizes("max_context", (max(tokens, 128),)))
    tokens = min(tokens, query.shape[-2]) if "seq" in row.detail else 1

    format = row.inputs[1].format if row.inputs[1:] else query.format
    cache = Operand((batch, kv_heads, context, size), format, "dram_interleaved")
    rows = replace(query, shape=(batch * tokens, heads * size))
    rows = replace(rows, memory="l1_width_sharded") if rows.is_sharded else rows
    indices = [
        bench.place(Operand((batch,), format, "l1_interleaved"), I32).value for _ in range(2)
    ]
    return ops.CachedAttentionOp(
        *(bench.place(each).value for each in (rows, cache, cache)),
        *indices,
        fidelity=row.fidelity if row.has_fidelity else ops.MathFidelity.HiFi2,
        assumed_position=context - tokens,
        layouts=[bench.layout(rows)],
    )


def cache_update(row: ProfileRow, bench: Bench) -> SpecOp:
    """ttnn reads and writes back each tile that a new row falls into."""
    cache, new = row.inputs[0], row.inputs[-1]
    tiles = prod(new.shape[:-1]) * ceil_div(new.shape[-1], TILE)
    touched = replace(cache, shape=(tiles * TILE, TILE))
    return through_cores(replace(row, inputs=(touched,), result=touched), bench)


def embedding(row: ProfileRow, bench: Bench) -> SpecOp:
    indices, table = row.inputs
    ids = bench.place(replace(indices, shape=(prod(indices.shape),)), I32)
    rows = bench.place(replace(table, shape=table.shape[-2:], is_table=True), is_weight=True)
    result = replace(row.result, shape=(ids.size, table.shape[-1]))
    return ops.GatherOp(rows.value, ids.value, axis=0, layouts=[bench.layout(result)])


def transpose(row: ProfileRow, bench: Bench) -> SpecOp:
    x = bench.place(replace(row.inputs[0], shape=(1, 1, 1, 1, *row.inputs[0].shape)[-4:]))
    order = row.sizes("dims", (0, 2, 1, 3) if row.detail.get("swap") == "hc" else (0, 1, 3, 2))
    result = replace(row.result, shape=tuple(x.shape[axis] for axis in order))
    return ops.TransposeOp(x.value, permutation=order, layouts=[bench.layout(result)])


def reshape(row: ProfileRow, bench: Bench) -> SpecOp:
    x = bench.place(row.inputs[0])
    return ops.ReshapeOp(x.value, shape=row.result.shape, layouts=[bench.layout(row.result)])


def copy(row: ProfileRow, bench: Bench) -> SpecOp:
    """From one layout to another. Of a slice, only the part that is taken moves."""
    source, result = row.inputs[0], row.result
    shape = min(source, result, key=lambda each: each.tiles).shape
    source, result = (replace(each, shape=shape) for each in (source, result))
    if result.memory == "l1_width_sharded" and result.shape[-1] < TILE * row.cores <= result.rows:
        result = replace(result, memory="l1_height_sharded")
    cores = row.cores // 2 if source.is_sharded and source == result else row.cores
    x = bench.place(source, cores=max(1, cores))
    return ops.ToLayoutOp(x.value, layouts=[bench.layout(result)])


def write_slice(row: ProfileRow, bench: Bench) -> SpecOp:
    """It writes row by row, and waits for each batch of them."""
    return through_cores(replace(row, result=replace(row.result, shape=row.inputs[0].shape)), bench)


def through_cores(row: ProfileRow, bench: Bench) -> SpecOp:
    """Each of the result's tiles passes through a core, which is the least that any op does."""
    source, result = row.inputs[0], row.result
    if result.has_short_rows or source.has_short_rows:
        source = replace(source, shape=result.shape)
    else:
        source, result = source.as_column(result.tiles), result.as_column(result.tiles)
    x = bench.place(source)
    return ops.FusedOp([x.value], chain=ONE_PASS, layouts=[bench.layout(result)])


def split_heads(row: ProfileRow, bench: Bench) -> SpecOp:
    """A decoding step's heads, from side by side in a row to a row each."""
    first = row.inputs[0]
    shape = first.shape[-2], first.shape[-1] // HEAD_SIZE, HEAD_SIZE
    result = replace(first, shape=shape, memory="l1_height_sharded")
    return reshape(replace(row, result=result), bench)


def copy_tiles(row: ProfileRow, bench: Bench) -> SpecOp:
    """Whole tiles change places, and no kernel computes."""
    source, result = (each.as_column(row.inputs[0].tiles) for each in (row.inputs[0], row.result))
    return ops.ToLayoutOp(bench.place(source).value, layouts=[bench.layout(result)])


BUILDERS: dict[str, Build] = {
    name: build
    for build, names in [
        (matmul, "Matmul MinimalMatmul"),
        (convolution, "Conv2d"),
        (halo, "Halo"),
        (pool, "Pool2D"),
        (attention, "SDPA SdpaDecode RingJointSDPA"),
        (along_rows, "LayerNorm GroupNorm Softmax"),
        (elementwise, "Unary Binary BinaryNg Ternary"),
        (rotary, "RotaryEmbedding RotaryEmbeddingLlama"),
        (embedding, "Embeddings"),
        (cache_update, "PagedUpdateCache"),
        (transpose, "Transpose Permute"),
        (reshape, "Reshape"),
        (split_heads, "NLPCreateQKVHeadsDecode"),
        (copy_tiles, "NlpCreateHeads NlpCreateHeadsSegformer NLPConcatHeads"),
        (copy, "Reshard InterleavedToSharded ShardedToInterleaved"),
        (copy, "InterleavedToShardedPartial ShardedToInterleavedPartial"),
        (write_slice, "SliceWrite"),
    ]
    for name in names.split()
}
"""By the names of ttnn's ops. All others go `through_cores`."""

PLAIN_COPIES = ("Slice", "Concat", "Split", "Copy", "Move")
"""Of tiles, these need no compute kernel."""

COPIES = (
    *(*PLAIN_COPIES, "PaddedSlice", "SliceWrite", "Typecast"),
    *("Tilize", "TilizeWithValPadding", "Untilize", "UntilizeWithUnpadding", "PagedUpdateCache"),
)
"""The ops of which `through_cores` is a fair likeness."""
