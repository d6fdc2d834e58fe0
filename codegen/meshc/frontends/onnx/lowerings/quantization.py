"""Linear quantization, and products of quantized tensors."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32, I32, U8, DType, is_float, limits, precise
from meshc.frontends.common.packing import bit_width
from meshc.frontends.common.products import matmul
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.casts import round_to_narrow_float
from meshc.frontends.onnx.lowerings.convolutions import convolve
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers


def _spread(node: Node, parameter: Tensor, x: Tensor) -> Tensor:
    """A scale or zero point that broadcasts over x: one for all, per slice, or per block."""
    if parameter.size == 1:
        return parameter.reshape()

    axis = x.axis(node.integer("axis", 1))
    if block := node.integer("block_size", 0):
        return parameter.repeat(axis, block).slice(axis, 0, x.shape[axis])
    return parameter.along(axis, x.rank)


def saturated(x: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """Rounds to an integer type. As in ONNX Runtime, NaN becomes its lowest value."""
    lowest, highest = limits(dtype)
    steps = fn.rint(x).astype(precise(x.dtype))
    if zero_point is not None:
        steps = steps + zero_point.astype(steps.dtype)
    return fn.where(steps > lowest, fn.minimum(steps, highest), lowest).astype(dtype)


@lowers("QuantizeLinear")
@lowers("QuantizeLinear", domain=MICROSOFT)
def quantize_linear(node: Node) -> Tensor:
    x, scale, zero_point = node[0], node[1], node.optional(2)
    dtype = node.dtype("output_dtype", U8) if zero_point is None else zero_point.dtype
    zero_point = zero_point and _spread(node, zero_point, x)

    # Since opset 23, ONNX divides in the scale's type. ONNX Runtime's earlier kernels use f32.
    follows_scale = node.opset >= 23 and scale.dtype.itemsize > 1 and is_float(scale.dtype)
    usual = scale.dtype if follows_scale else F32
    working = node.dtype("precision", usual)
    steps = x.astype(working) / _spread(node, scale, x).astype(working)

    if not is_float(dtype):
        return saturated(steps, zero_point, dtype)
    if zero_point is not None and bit_width(dtype) < 8:
        # The zero point of a float8 type must be zero, and adding it would turn -0 into +0.
        steps = steps + zero_point.astype(working)
    return round_to_narrow_float(steps, dtype, saturate=node.flag("saturate", True))


@lowers("DequantizeLinear")
@lowers("DequantizeLinear", domain=MICROSOFT)
def dequantize_linear(node: Node) -> Tensor:
    x, scale, zero_point = node[0], node[1], node.optional(2)
    dtype = node.dtype("output_dtype", scale.dtype)

    steps = x.astype(F32)
    if zero_point is not None:
        steps = steps - _spread(node, zero_point, x).astype(F32)
    return (steps * _spread(node, scale, x).astype(F32)).astype(dtype)


def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """x as u8 over its own range, with the scale and zero point."""
    least = fn.smallest(x, *range(x.rank)).reshape()
    low = fn.minimum(least, 0)
    high = fn.maximum(fn.largest(x, *range(x.rank)), 0).reshape()
    scale = fn.where(high.equals(low), 1, (high - low) / 255)

    # A positive least value saturates to 0 as well, so `low` needs no op of its own.
    zero_point = saturated(-least / scale, None, U8)
    return saturated(x / scale, zero_point, U8), scale, zero_point


@lowers("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> tuple[Tensor, ...]:
    return quantize_dynamically(node[0])


def centred(x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    """x less its zero point, which may be a vector along the given axis."""
    if is_float(x.dtype):
        raise ValueError("the quantized operands must be integers")
    if zero_point is None:
        return x.astype(I32)
    return x.astype(I32) - _along(zero_point, axis, x.rank).astype(I32)


def _along(parameter: Tensor, axis: int, rank: int) -> Tensor:
    if parameter.size == 1:
        return parameter.reshape()
    return parameter.along(axis, rank) if parameter.rank == 1 else parameter


def integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None, b_zero: Tensor | None) -> Tensor:
    return matmul(centred(a, a_zero, -2), centred(b, b_zero, -1))


@lowers("MatMulInteger")
def mat_mul_integer(node: Node) -> Tensor:
    return integer_matmul(node[0], node[1], node.optional(2), node.optional(3))


@lowers("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    x, weight = centred(node[0], node.optional(2), 1), centred(node[1], node.optional(3), 0)
    return convolve(node, x, weight, None)


def _requantized(node: Node, sums: Tensor, left_axis: int, right_axis: int) -> Tensor:
    """Rescales the integer result of a QLinear op, whose inputs are all in the same order."""
    left, right, result = (
        _along(node[index], axis, sums.rank).astype(F32)
        for index, axis in [(1, left_axis), (4, right_axis), (6, left_axis)]
    )
    zero_point = _along(node[7], left_axis, sums.rank)
    return saturated(sums.astype(F32) * (left * right / result), zero_point, zero_point.dtype)


@lowers("QLinearMatMul")
def q_linear_mat_mul(node: Node) -> Tensor:
    return _requantized(node, integer_matmul(node[0], node[3], node[2], node[5]), -2, -1)


@lowers("QLinearConv")
def q_linear_conv(node: Node) -> Tensor:
    x, weight = centred(node[0], node[2], 1), centred(node[3], node[5], 0)
    return _requantized(node, convolve(node, x, weight, node.optional(8)), 1, 1)
