"""ONNX Runtime's ops on weights with a scale for each block. Writing the weights unpacks them."""

import ml_dtypes
import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32, I64, U8, DType
from meshc.frontends.common.packing import decode, unpack
from meshc.frontends.common.products import matmul
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.casts import round_to_narrow_float
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers

E2M1: DType = np.dtype(ml_dtypes.float4_e2m1fn)
E4M3: DType = np.dtype(ml_dtypes.float8_e4m3fn)

# What the codes of bitsandbytes' two formats stand for, as shares of a block's largest magnitude.
_FP4_MAGNITUDES = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4]
_NF4_NEGATIVES = [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036]
_NF4_POSITIVES = [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
_BNB4_VALUES = {
    0: np.outer([1, -1], _FP4_MAGNITUDES).ravel(),
    1: np.array([*_NF4_NEGATIVES, 0, *_NF4_POSITIVES]),
}


def dequantize_blocks(
    values: Tensor, scales: Tensor, zero_points: Tensor | int, block: int, axis: int = -1
) -> Tensor:
    """Dequantises to f32. The last block may be short, and zero points may end in padding."""
    axis = values.axis(axis)
    size, count = values.shape[axis], -(-values.shape[axis] // block)
    steps = fn.pad(values.astype(F32), axis, 0, count * block - size, 0)
    steps = steps.unflatten(axis, count, block)

    if isinstance(zero_points, Tensor):
        steps = steps - zero_points.slice(axis, 0, count).astype(F32).unsqueeze(axis + 1)
    elif zero_points:
        steps = steps - zero_points
    weights = steps * scales.astype(F32).unsqueeze(axis + 1)
    return weights.flatten(axis, axis + 2).slice(axis, 0, size)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A linear layer, whose weight is [outputs, inputs]."""
    return fn.plus(matmul(x, weight.astype(x.dtype).mT), bias)


@lowers("MatMulNBits", domain=MICROSOFT)
def mat_mul_n_bits(node: Node) -> Tensor:
    node.ignore("accuracy_level")
    node.refuse_flags("weight_prepacked")
    x, packed, scales = node[0], node[1], node[2]
    given, groups, bias = node.optional(3), node.optional(4), node.optional(5)
    columns, depth = node.integer("N"), node.integer("K")
    bits, block = node.integer("bits", 4), node.integer("block_size")
    if bits not in (2, 4, 8):
        raise node.unsupported(f"{bits} bits")
    if packed.size == 0:
        # An empty weight stands for a projection that is left out.
        return fn.plus(x.full((*x.shape[:-1], columns), 0), bias)

    codes, scales = unpack(packed.reshape(columns, -1), bits), scales.reshape(columns, -1)
    zero_points: Tensor | int = 2 ** (bits - 1)
    if given is not None:
        rows = given.reshape(columns, -1)
        zero_points = unpack(rows, bits) if given.dtype == U8 else rows

    if groups is not None:
        # GPTQ's activation order names a block for each input.
        codes, scales, block = codes.slice(1, 0, groups.size), scales.take(1, groups), 1
        if isinstance(zero_points, Tensor):
            zero_points = zero_points.take(1, groups)
    return _linear(x, dequantize_blocks(codes, scales, zero_points, block).slice(1, 0, depth), bias)


@lowers("MatMulBnb4", domain=MICROSOFT)
def mat_mul_bnb4(node: Node) -> Tensor:
    node.ignore("training_mode")
    columns, depth, kind = node.integer("N"), node.integer("K"), node.integer("quant_type")
    if kind not in _BNB4_VALUES:
        raise node.unsupported(f"quant_type {kind}")

    # The high half of a byte comes first, and blocks run on from one row into the next.
    codes = unpack(node[1].reshape(-1, 1), 4).flip(1).flatten().slice(0, 0, columns * depth)
    values = node.constant(_BNB4_VALUES[kind], F32).take(0, codes)
    weight = dequantize_blocks(values, node[2], 0, node.integer("block_size"))
    weight = weight.reshape(columns, depth)
    return _linear(node[0], weight if node.flag("transB", True) else weight.mT, None)


@lowers("MatMulBlockQuantizedFp8Weight", domain=MICROSOFT)
def mat_mul_fp8(node: Node) -> Tensor:
    x, weight = node[0], dequantize_blocks(node[1], node[2], 0, node.integer("block_size", 128))
    if (scale := node.optional(3)) is not None:
        steps = round_to_narrow_float(x.astype(F32) / scale.reshape(), E4M3, saturate=True)
        x = (steps.astype(F32) * scale.reshape()).astype(x.dtype)
    return _linear(x, weight, node.optional(4))


@lowers("MatMulBlockQuantizedFp4Weight", domain=MICROSOFT)
def mat_mul_fp4(node: Node) -> Tensor:
    node.ignore(4)  # The activations' scale, which the op accepts and does not use.
    values, scales = decode(unpack(node[1], 4), E2M1), decode(node[2], E4M3)
    weight = dequantize_blocks(values, scales, 0, node.integer("block_size", 16))
    return _linear(node[0], weight * node[3].reshape(), node.optional(5))


@lowers("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(node: Node) -> Tensor:
    data, indices, scales, given = node[0], node[1].astype(I64), node[2], node.optional(3)
    axis, along = data.axis(node.integer("gather_axis", 0)), node.integer("quantize_axis", 1)
    bits, zero_points = node.integer("bits", 4), given or 0
    if data.dtype == U8:
        data = unpack(data, bits)
        zero_points = 2 ** (bits - 1) if given is None else unpack(given, bits)

    block = node.integer("block_size", 128) or data.shape[data.axis(along)]
    table = dequantize_blocks(data, scales, zero_points, block, along).astype(scales.dtype)

    # An index out of range gives zeros.
    size = table.shape[axis]
    found = (indices >= -size) & (indices < size)
    return fn.pad(table, axis, 0, 1, 0).take(axis, fn.where(found, indices % size, size))
