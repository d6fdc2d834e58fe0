"""For each TTIR op on one chip: its attributes, operands and results by NumPy or PyTorch."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as nn

from support import fused_ops as fused
from support.mlir_text import BF16, floats, ints


class Case(NamedTuple):
    op: str
    attributes: str
    inputs: list
    outputs: list


CASES = []


def case(op, attributes, inputs, reference):
    """The reference is the result, or a function of the operands as PyTorch's tensors."""
    if callable(reference):
        reference = reference(*(torch.tensor(x) for x in inputs if x is not None))
    outputs = reference if isinstance(reference, tuple) else (reference,)
    CASES.append(Case(op, attributes, inputs, list(map(np.asarray, outputs))))


def same_name(namespace, ops, inputs):
    for op in ops.split():
        case(op, "", inputs, getattr(namespace, op))


X, Y, ROW = floats(2, 3, 5) * 3, floats(2, 3, 5, seed=1), floats(5)
POSITIVE, UNIT = np.abs(X) + 0.1, np.tanh(Y)
WHOLE, SMALL = (X * 9).astype("i4"), ints(1, 2, 3, 4, 5)

# Element by element

same_name(
    torch, "abs asinh atan ceil cos erf erfc exp2 expm1 floor frac isfinite neg relu", [Y * 2]
)
same_name(torch, "exp sigmoid sign signbit sin square tanh trunc", [X])
same_name(nn, "gelu hardsigmoid mish relu6 selu silu softsign", [X])
same_name(torch, "log log1p reciprocal rsqrt sqrt", [POSITIVE])
same_name(torch, "acos asin tan", [UNIT])
same_name(torch, "add atan2 div maximum minimum multiply pow remainder subtract", [POSITIVE, ROW])
same_name(torch, "eq ge gt le lt ne logical_and logical_or logical_xor", [X.round(), Y.round()])
same_name(torch, "bitwise_and bitwise_or bitwise_xor remainder", [WHOLE, SMALL])

case("bitwise_not", "", [WHOLE], ~WHOLE)
case("logical_not", "", [X.round()], (X.round() == 0).astype("f4"))
case("lt", "", [X, Y], (X < Y).astype("f4"))
case("add", "", [X.astype(BF16), Y], (X.astype(BF16) + Y).astype(BF16))
case("cbrt", "", [X], np.cbrt(X))
case("logical_left_shift", "", [WHOLE, SMALL], WHOLE << SMALL)
case("right_shift", "", [WHOLE, SMALL], WHOLE >> SMALL)
case("logical_right_shift", "", [WHOLE, SMALL], (WHOLE.view("u4") >> SMALL).astype("i4"))
case("where", "", [X.round(), Y, ROW], np.where(X.round(), Y, ROW))
case("typecast", "conservative_folding = false", [X], X.astype("i4"))
case("typecast", "", [X], X.astype(BF16))
case("bitcast_convert", "", [X], X.view("u4"))
case("leaky_relu", "parameter = 0.2 : f32", [X], lambda x: nn.leaky_relu(x, 0.2))
case("clamp_scalar", "min = -1.0 : f32, max = 2.5 : f32", [X], X.clip(-1, 2.5))
case("clamp_scalar", "min = -3 : i32, max = 0x7F800000 : f32", [WHOLE], WHOLE.clip(-3))
case("clamp_tensor", "", [X, -POSITIVE / 2, Y * Y], torch.clamp)

# Constants

case("constant", "value = dense<[1, -2]> : tensor<2xsi32>", [], ints(1, -2))
case("constant", "value = dense<0xFF80> : tensor<2x3xbf16>", [], np.full((2, 3), -np.inf, BF16))
case("constant", 'value = dense<"0x0000803F000000C0"> : tensor<2xf32>', [], np.float32([1, -2]))
case("full", "shape = array<i32: 2>, fill_value = 1.5 : f32", [], np.float32([1.5, 1.5]))
case("zeros", "shape = array<i32: 2>", [], ints(0, 0))
case("ones", "shape = array<i32: 2>", [], ints(1, 1))
case("empty", "", [], ints(0, 0))
case("get_dimension_size", "dimension = 1 : i32", [X], ints(3))
case(
    "arange",
    "start = 7 : si64, end = 1 : si64, step = -2 : si64, arange_dimension = 0 : i64",
    [],
    ints([7, 7], [5, 5], [3, 3]),
)

# Movement

case("reshape", "shape = [5 : i32, 6 : i32]", [X], X.reshape(5, 6))
case("squeeze", "dim = -2 : si32", [X[:, :1]], X[:, 0])
case("unsqueeze", "dim = -1 : si32", [X], X[..., None])
case("permute", "permutation = array<i64: 2, 0, 1>", [X], X.transpose(2, 0, 1))
case("transpose", "dim0 = -1 : si32, dim1 = 0 : si32", [X], X.swapaxes(0, 2))
case("broadcast", "broadcast_dimensions = array<i64: 1, 4, 1>", [X[:, :1]], X[:, [0] * 4])
case("repeat", "repeat_dimensions = array<i64: 2, 1, 3>", [X], np.tile(X, (2, 1, 3)))
case("repeat_interleave", "repeats = 2 : ui32, dim = 1 : si32", [X], X.repeat(2, 1))
case(
    "slice_static",
    "begins = [1, 0, -1], ends = [2, -1, 0], step = [1, 1, -2]",
    [X],
    X[1:, :2, :0:-2],
)
case("index", "dim = 2 : i32, begin = 1 : i32, end = 5 : i32, step = 2 : i32", [X], X[..., 1::2])
case("reverse", "dimensions = array<i64: 0, 2>", [X], X[::-1, :, ::-1])
case("concat", "dim = -2 : si32", [X, Y[:, :1]], np.concatenate([X, Y[:, :1]], 1))
case(
    "pad",
    "padding = array<i32: 0, 0, 1, 2, 3, 0>, value = 7.0 : f32",
    [X],
    lambda x: nn.pad(x, (3, 0, 1, 2), value=7),
)
case("concatenate_heads", "", [X[None]], X.swapaxes(0, 1).reshape(1, 3, 10))

HEADS = floats(2, 3, 8, 5)
case(
    "split_query_key_value_and_split_heads",
    "num_heads = 4 : ui32, num_kv_heads = 2 : ui32, transpose_key = true",
    [HEADS.reshape(2, 3, 40)],
    (
        HEADS[:, :, :4].swapaxes(1, 2),
        HEADS[:, :, 4:6].transpose(0, 2, 3, 1),
        HEADS[:, :, 6:].swapaxes(1, 2),
    ),
)

# Indexing

TABLE, PICKS = floats(7, 5), ints([[4, 0], [1, 3]], dtype="i8")
case("embedding", "", [PICKS.astype("u4"), TABLE], TABLE[PICKS])
case("gather", "dim = -1 : i32", [X, PICKS], lambda x, at: torch.gather(x, -1, at))
case(
    "gather",
    "collapsed_slice_dims = array<i64: 0>, index_vector_dim = 1 : si64, offset_dims = array<i64: 1>"
    ", slice_sizes = array<i64: 1, 5>, start_index_map = array<i64: 0>",
    [TABLE, ints([6], [2], [6])],
    TABLE[[6, 2, 6]],
)
for kind, method in {"invalid": torch.scatter, "sum": torch.scatter_add}.items():
    attributes = f"dim = 2 : i32, scatter_reduce_type = #ttcore.reduce_type<{kind}>"
    case("scatter", attributes, [X, PICKS, Y], lambda x, at, y: method(x, 2, at, y))  # noqa: B023
case("slice_dynamic", "step = [1, 1, 2]", [X, ints(0, 1, 1), ints(2, 3, 5)], X[:, 1:, 1::2])

# Reductions

for op in ("sum", "mean", "max", "min", "prod"):
    case(op, "dim_arg = [0, -1], keep_dim = true", [Y], getattr(Y, op)((0, 2), keepdims=True))
case("sum", "keep_dim = false", [Y], Y.sum())
case("reduce_or", "dim_arg = [1 : i32], keep_dim = false", [Y > 1], (Y > 1).any(1))
case("reduce_and", "dim_arg = [1 : i32], keep_dim = false", [Y.round()], Y.round().all(1))
case("argmax", "dim_arg = [1 : i32], keep_dim = false", [X], X.argmax(1).astype("i4"))
case("argmax", "keep_dim = true", [X], X.argmax(keepdims=True))
case("cumsum", "dim = 1", [X], X.cumsum(1))
case("cumprod", "dim = -1", [Y], Y.cumprod(-1))
case("softmax", "dimension = 1 : si32", [X], lambda x: x.softmax(1))
case("topk", "k = 2 : i32, dim = 1 : i32, largest = false", [X], lambda x: x.topk(2, 1, False))
case("sort", "descending = true", [X], lambda x: x.sort(descending=True))

# Products and norms

case(
    "dot_general",
    "batch_dims_lhs = array<i64: 1>, batch_dims_rhs = array<i64: 0>, "
    "contract_dims_lhs = array<i64: 2>, contract_dims_rhs = array<i64: 2>",
    [X, floats(3, 4, 5)],
    lambda a, b: torch.einsum("mbk,bnk->bmn", a, b),
)
case("matmul", "transpose_a = true, transpose_b = false", [X, Y], lambda a, b: a.mT @ b)
case("matmul", "", [X, ROW], torch.matmul)
case("linear", "transpose_b = true", [X, TABLE, floats(7)], nn.linear)
case("linear", "", [X, TABLE.T, floats(3, 7)], lambda a, b, bias: a @ b + bias)
case(
    "rms_norm",
    "normalized_shape = array<i64: 5>, epsilon = 0.1 : f32",
    [X, ROW, None],
    lambda x, weight: nn.rms_norm(x, [5], weight, 0.1),
)
case(
    "layer_norm",
    "normalized_shape = array<i64: 3, 5>",
    [X, None, Y[0]],
    lambda x, bias: nn.layer_norm(x, [3, 5]) + bias,
)

# Images

IMAGE, CHANNELS = floats(2, 7, 6, 4), [floats(4, seed=seed) for seed in range(3)]


def channels_last(reference):
    return lambda x, *rest: reference(x.movedim(-1, 1), *rest).movedim(1, -1)


case(
    "group_norm",
    "num_groups = 2, epsilon = 0.1 : f32",
    [IMAGE, None, *CHANNELS[:2]],
    channels_last(lambda x, weight, bias: nn.group_norm(x, 2, weight, bias, 0.1)),
)
case(
    "batch_norm_inference",
    "dimension = 3 : i32, epsilon = 0.1 : f32",
    [IMAGE, *CHANNELS, CHANNELS[0] ** 2],
    channels_last(lambda x, w, b, mean, variance: nn.batch_norm(x, mean, variance, w, b, eps=0.1)),
)
case(
    "conv2d",
    "stride = array<i32: 2, 1>, padding = array<i32: 1, 0, 2, 3>, dilation = array<i32: 1, 2>, "
    "groups = 2 : i32",
    [IMAGE, floats(6, 2, 3, 2), floats(1, 1, 1, 6)],
    channels_last(
        lambda x, w, b: nn.conv2d(nn.pad(x, (0, 3, 1, 2)), w, b.flatten(), (2, 1), 0, (1, 2), 2)
    ),
)
case(
    "conv2d",
    "stride = 1 : i32, padding = array<i32: 1, 2>, dilation = 1 : i32, groups = 1 : i32, "
    "batch_dim = 0, channel_dim = 1, height_dim = 2, width_dim = 3",
    [IMAGE, floats(3, 7, 2, 2)],
    lambda x, w: nn.conv2d(x, w, padding=(1, 2)),
)
case(
    "conv1d",
    "stride = 2 : i32, padding = array<i32: 1, 2>, dilation = 1 : i32, groups = 1 : i32",
    [IMAGE[0], floats(3, 4, 2)],
    channels_last(lambda x, w: nn.conv1d(nn.pad(x, (1, 2)), w, stride=2)),
)
case(
    "conv_transpose2d",
    "stride = 2 : i32, padding = 1 : i32, output_padding = array<i32: 1, 0>, dilation = 1 : i32, "
    "groups = 2 : i32",
    [IMAGE, floats(4, 3, 3, 3), floats(1, 1, 1, 6)],
    channels_last(lambda x, w, b: nn.conv_transpose2d(x, w, b.flatten(), 2, 1, (1, 0), 2)),
)

POOL = "kernel = array<i32: 3, 3>, stride = 2 : i32, dilation = 1 : i32, padding = 1 : i32"
for op, more, reference in [
    ("max_pool2d", "ceil_mode = true", lambda x: nn.max_pool2d(x, 3, 2, 1, ceil_mode=True)),
    ("avg_pool2d", "ceil_mode = true", lambda x: nn.avg_pool2d(x, 3, 2, 1, True)),
    ("avg_pool2d", "count_include_pad = false", lambda x: nn.avg_pool2d(x, 3, 2, 1, False, False)),
]:
    case(op, f"{POOL}, {more}", [IMAGE], channels_last(reference))
case("global_avg_pool2d", "", [IMAGE], IMAGE.mean((1, 2), keepdims=True))
case("upsample2d", "scale_factor = 2 : si32", [IMAGE], IMAGE.repeat(2, 1).repeat(2, 2))
case(
    "upsample2d",
    'scale_factor = array<i32: 2, 3>, mode = "bilinear"',
    [IMAGE],
    channels_last(lambda x: nn.interpolate(x, scale_factor=(2, 3), mode="bilinear")),
)

# Attention

QUERY, KEY, VALUE = floats(2, 4, 6, 8), floats(2, 2, 6, 8), floats(2, 2, 6, 8, seed=1)
MASK, SINK = floats(2, 1, 6, 6), floats(1, 4, 1, 1)
SDPA, PROMPT = "scaled_dot_product_attention", [QUERY, KEY, VALUE]

case(
    SDPA, "", PROMPT, lambda *x: nn.scaled_dot_product_attention(*x, None, 0, True, enable_gqa=True)
)
case(
    SDPA,
    "is_causal = false, scale = 0.2 : f32",
    [*PROMPT, MASK, None],
    lambda *x: nn.scaled_dot_product_attention(*x, scale=0.2, enable_gqa=True),
)
case(
    SDPA,
    "sliding_window_size = 3 : ui32",
    [*PROMPT, None, SINK],
    fused.attention(*PROMPT, lambda _, i, j: 0 <= i - j < 3, sink=SINK.ravel()),
)
case(
    SDPA,
    "is_causal = false, sliding_window_size = 4 : ui32",
    NARROW := [x.astype(BF16) for x in PROMPT],
    fused.attention(*NARROW, lambda _, i, j: abs(i - j) <= 2),
)

TOKEN, PLACES, BY_HEAD = floats(1, 2, 4, 8), ints(4, 1), floats(2, 1, 4, 6)
PAGES, KEYS, VALUES = ints([3, 0], [1, 4]), floats(5, 2, 3, 8), floats(5, 2, 3, 8, seed=1)
UNPAGED = fused.unpaged(KEYS, PAGES), fused.unpaged(VALUES, PAGES)

case(
    f"{SDPA}_decode",
    "",
    [TOKEN, KEY, VALUE, None, PLACES, SINK.reshape(4, 1).repeat(32, 1)],
    fused.decode(TOKEN, KEY, VALUE, sees=lambda user, _, j: j <= PLACES[user], sink=SINK.ravel()),
)
case(
    f"{SDPA}_decode",
    "is_causal = false",
    [TOKEN, KEY, VALUE, BY_HEAD, PLACES, None],
    fused.decode(TOKEN, KEY, VALUE, BY_HEAD),
)
case(
    f"paged_{SDPA}_decode",
    "sliding_window_size = 3 : ui32",
    [TOKEN, KEYS, VALUES, PAGES, TOKEN, None, PLACES, None],
    fused.decode(TOKEN, *UNPAGED, sees=lambda user, _, j: 0 <= PLACES[user] - j < 3),
)
case(
    f"chunked_{SDPA}",
    "",
    [CHUNK := QUERY[:, :, :2], KEYS, VALUES, PAGES, ints(3), CHUNK],
    fused.attention(CHUNK, *UNPAGED, lambda _, i, j: j <= i + 3),
)

# Caches. The result is the first operand afterwards.

NEW, FILL = floats(1, 2, 2, 8), floats(1, 2, 5, 8)
BY_USER = NEW[0].swapaxes(0, 1)

for offset, new, places, index, values in [
    (0, NEW, ints(4, dtype="i8"), np.s_[:, :, 4], BY_USER),
    (0, NEW, PLACES, np.s_[[0, 1], :, PLACES], BY_USER),
    (1, NEW[:, :, :1], ints(5), np.s_[1, :, 5], BY_USER[0]),
]:
    updated = fused.written(KEY, index, values)
    case("update_cache", f"batch_offset = {offset} : i32", [KEY, new, places], updated)

case(
    "fill_cache", "batch_offset = 1 : i32", [KEY, FILL], fused.written(KEY, np.s_[1:, :, :5], FILL)
)
case("paged_fill_cache", "", [KEYS, FILL, PAGES, ints(1)], fused.paged_fill(KEYS, FILL, PAGES, 1))
for places in (PLACES, ints(-1, 3)):
    operands = [KEYS, TOKEN, places, PAGES]
    case("paged_update_cache", "", operands, fused.paged_update(*operands))
case(
    "paged_update_cache",
    "",
    [KEY, TOKEN, PLACES],
    fused.written(KEY, np.s_[[0, 1], :, PLACES], TOKEN[0, :, :2]),
)
