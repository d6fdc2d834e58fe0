"""Arithmetic, comparisons and logic. Operands take the type that PyTorch promotes them to."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, F64, U8, DType, is_float, precise
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, Scalar, lowers
from meshc.frontends.torch.tensors import dtype_of, torch_dtype
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

_UNARY: dict[str, Callable[..., SpecOp]] = {
    "abs": ops.AbsOp,
    "acos": ops.AcosOp,
    "acosh": ops.AcoshOp,
    "asin": ops.AsinOp,
    "asinh": ops.AsinhOp,
    "atan": ops.AtanOp,
    "atanh": ops.AtanhOp,
    "cos": ops.CosOp,
    "cosh": ops.CoshOp,
    "erf": ops.ErfOp,
    "exp": ops.ExpOp,
    "expm1": ops.Expm1Op,
    "log": ops.LogOp,
    "log1p": ops.Log1pOp,
    "neg": ops.NegOp,
    "reciprocal": ops.ReciprocalOp,
    "relu": ops.ReluOp,
    "rsqrt": ops.RsqrtOp,
    "sigmoid": ops.SigmoidOp,
    "silu": ops.SiluOp,
    "sin": ops.SinOp,
    "sinh": ops.SinhOp,
    "sqrt": ops.SqrtOp,
    "tan": ops.TanOp,
    "tanh": ops.TanhOp,
}

_BINARY: dict[str, Callable[..., SpecOp]] = {
    "__lshift__": ops.ShiftLeftOp,
    "__rshift__": ops.ShiftRightOp,
    "atan2": ops.Atan2Op,
    "bitwise_and": ops.BitwiseAndOp,
    "bitwise_left_shift": ops.ShiftLeftOp,
    "bitwise_or": ops.BitwiseOrOp,
    "bitwise_right_shift": ops.ShiftRightOp,
    "bitwise_xor": ops.BitwiseXorOp,
    "fmod": ops.RemainderOp,
    "maximum": ops.MaximumOp,
    "minimum": ops.MinimumOp,
    "mul": ops.MulOp,
    "pow": ops.PowOp,
    "remainder": ops.ModuloOp,
}

# Each also stands for the ops beside it, when their operands are bools.
_LOGIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    **dict.fromkeys(("logical_and", "bitwise_and", "mul", "minimum"), Tensor.__and__),
    **dict.fromkeys(("logical_or", "bitwise_or", "maximum"), Tensor.__or__),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), Tensor.differs),
}

_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "eq": Tensor.equals,
    "ne": Tensor.differs,
    "lt": Tensor.__lt__,
    "le": Tensor.__le__,
    "gt": Tensor.__gt__,
    "ge": Tensor.__ge__,
}


_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "ceil": lambda x: x.apply(ops.CeilOp),
    "floor": fn.floor,
    "round": fn.rint,
    "trunc": fn.trunc,
}


def _operands(node: Node) -> tuple[Tensor, Tensor]:
    """A number that a 16-bit type cannot hold keeps its value, so the op then works in f32."""
    dtype = U8 if node.dtype == BOOL else node.dtype
    numbers = [node[i] for i in (0, 1) if isinstance(node[i], int | float)]
    if is_float(dtype) and any(float(np.asarray(x).astype(dtype)) != x for x in numbers):
        dtype = precise(dtype)
    return node.operand(0, dtype), node.operand(1, dtype)


def promoted(first: Any, second: Any) -> DType:
    def stand_in(value: Any) -> Any:
        if isinstance(value, Scalar):
            return np.zeros((), value.tensor.dtype).item()
        if not isinstance(value, Tensor):
            return value
        return torch.empty([0] * min(value.rank, 1), dtype=torch_dtype(value.dtype), device="meta")

    return dtype_of(torch.result_type(stand_in(first), stand_in(second)))


@lowers(*_UNARY)
def unary(node: Node) -> Tensor:
    return node.operand(0).apply(_UNARY[node.op])


@lowers(*_BINARY, *_LOGIC)
def binary(node: Node) -> Tensor:
    if node.dtype == BOOL and node.op in _LOGIC:
        return _LOGIC[node.op](node.operand(0), node.operand(1))
    x, y = _operands(node)
    return x.apply(_BINARY[node.op], y)


@lowers("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")
def add(node: Node) -> Tensor:
    x, y = _operands(node)
    if node["alpha"] != 1:
        x, y = fn.widened(x), fn.widened(y)
        y = y * node.operand("alpha", y.dtype)
    return x + y if node.op == "add" else x - y


@lowers("div")
def divide(node: Node) -> Tensor:
    (x, y), mode = _operands(node), node.get("rounding_mode")
    if mode == "floor":
        return floor_divide(fn.widened(x), fn.widened(y))
    return fn.trunc(x / y) if mode == "trunc" and is_float(x.dtype) else x / y


def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """As Python's `//`, which does not round the quotient up to a whole number first."""
    if not is_float(x.dtype):
        return (x - x % y) / y
    rest = x.apply(ops.RemainderOp, y)
    borrows = rest.differs(0) & (rest < 0).differs(y < 0)
    return fn.where(y.equals(0), x / y, fn.rint((x - rest) / y) - borrows.astype(x.dtype))


@lowers(*_ROUNDINGS)
def rounding(node: Node) -> Tensor:
    x, function = node.x, _ROUNDINGS[node.op]
    if not is_float(x.dtype):
        return x
    if not (decimals := node.get("decimals")):
        return function(x)
    x, scale = fn.widened(x), float(10.0 ** abs(decimals))
    return function(x * scale) / scale if decimals > 0 else function(x / scale) * scale


@lowers("log2", "log10")
def logarithm(node: Node) -> Tensor:
    """Exact at the powers of the base, since models round the result to find buckets."""
    x, base = fn.widened(node.operand(0)), int(node.op.removeprefix("log"))
    y = fn.log(x) / math.log(base)
    return fn.where((x.lift(base) ** fn.rint(y)).equals(x), fn.rint(y), y)


@lowers("exp2")
def exp2(node: Node) -> Tensor:
    return node.convert(2) ** node.operand(0)


@lowers("ldexp")
def ldexp(node: Node) -> Tensor:
    return node.operand(0) * node.convert(2) ** node.operand(1)


@lowers("hypot")
def hypot(node: Node) -> Tensor:
    x, y = node.operand(0, F64), node.operand(1, F64)
    return fn.sqrt(x * x + y * y)


@lowers("erfc")
def erfc(node: Node) -> Tensor:
    return 1 - fn.widened(node.operand(0)).apply(ops.ErfOp)


@lowers("sign")
def sign(node: Node) -> Tensor:
    """Unlike NumPy's, it is 0 for NaN."""
    x = node.x
    if is_float(x.dtype):
        return fn.where(fn.isnan(x), 0, x.apply(ops.SignOp))
    return x if x.dtype == BOOL else x.apply(ops.SignOp)


@lowers("signbit")
def sign_bit(node: Node) -> Tensor:
    return _has_sign(node.x)


@lowers("copysign")
def copy_sign(node: Node) -> Tensor:
    magnitude = abs(node.operand(0))
    return fn.where(_has_sign(node.operand(1)), -magnitude, magnitude)


def _has_sign(x: Tensor) -> Tensor:
    return (fn.bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) if is_float(x.dtype) else x) < 0


@lowers(*(f"{name}.{other}" for name in _COMPARISONS for other in ("Tensor", "Scalar")))
def compare(node: Node) -> Tensor:
    dtype = promoted(node[0], node[1])
    return _COMPARISONS[node.op](node.operand(0, dtype), node.operand(1, dtype))


@lowers("logical_not", "bitwise_not")
def negate(node: Node) -> Tensor:
    return ~node.operand(0) if node.dtype == BOOL else node.x.apply(ops.BitwiseNotOp)


@lowers("isnan")
def is_nan(node: Node) -> Tensor:
    return fn.isnan(node.x)


@lowers("isinf")
def is_inf(node: Node) -> Tensor:
    x = node.x
    return abs(x).equals(np.inf) if is_float(x.dtype) else node.convert(0).broadcast_to(x.shape)


@lowers("where.self")
def where(node: Node) -> Tensor:
    return fn.where(node.operand(0, BOOL), node.operand(1), node.operand(2))


@lowers("clamp", "hardtanh")
def clamp(node: Node) -> Tensor:
    x = node.operand(0, U8 if node.dtype == BOOL else None)
    x = x if node[1] is None else fn.maximum(x, node.operand(1, x.dtype))
    return x if node[2] is None else fn.minimum(x, node.operand(2, x.dtype))


@lowers("fmax", "fmin")
def extreme_without_nans(node: Node) -> Tensor:
    x, y = _operands(node)
    extreme = (fn.maximum if node.op == "fmax" else fn.minimum)(x, y)
    return fn.where(fn.isnan(x), y, fn.where(fn.isnan(y), x, extreme))
