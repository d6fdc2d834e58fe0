"""Arithmetic, comparisons and activations. Operands broadcast, and may differ in type."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, F32, F64, I32, U8, DType, is_float
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.lowerings.elementwise import cube_root
from meshc.frontends.ttir.op import Op, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

_UNARY: dict[str, Callable[..., SpecOp]] = {
    "abs": ops.AbsOp,
    "acos": ops.AcosOp,
    "asin": ops.AsinOp,
    "asinh": ops.AsinhOp,
    "atan": ops.AtanOp,
    "bitwise_not": ops.BitwiseNotOp,
    "ceil": ops.CeilOp,
    "cos": ops.CosOp,
    "erf": ops.ErfOp,
    "exp": ops.ExpOp,
    "expm1": ops.Expm1Op,
    "floor": ops.FloorOp,
    "gelu": ops.GeluOp,
    "log": ops.LogOp,
    "log1p": ops.Log1pOp,
    "neg": ops.NegOp,
    "reciprocal": ops.ReciprocalOp,
    "relu": ops.ReluOp,
    "rsqrt": ops.RsqrtOp,
    "sigmoid": ops.SigmoidOp,
    "sign": ops.SignOp,
    "silu": ops.SiluOp,
    "sin": ops.SinOp,
    "sqrt": ops.SqrtOp,
    "tan": ops.TanOp,
    "tanh": ops.TanhOp,
}

_BINARY: dict[str, Callable[..., SpecOp]] = {
    "add": ops.AddOp,
    "atan2": ops.Atan2Op,
    "bitwise_and": ops.BitwiseAndOp,
    "bitwise_or": ops.BitwiseOrOp,
    "bitwise_xor": ops.BitwiseXorOp,
    "div": ops.DivOp,
    "logical_left_shift": ops.ShiftLeftOp,
    "maximum": ops.MaximumOp,
    "minimum": ops.MinimumOp,
    "multiply": ops.MulOp,
    "pow": ops.PowOp,
    "remainder": ops.ModuloOp,
    "right_shift": ops.ShiftRightOp,
    "subtract": ops.SubOp,
}

_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "eq": Tensor.equals,
    "ne": Tensor.differs,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}

_CONNECTIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": Tensor.differs,
}


# These take several steps, so 16-bit floats are widened first.
_FORMULAS: dict[str, Callable[[Tensor], Tensor]] = {
    "erfc": lambda x: 1 - x.apply(ops.ErfOp),
    "exp2": lambda x: x.lift(2) ** x,
    "frac": lambda x: x - fn.trunc(x),
    "hardsigmoid": lambda x: fn.clip((x + 3) / 6, 0, 1),
    "isfinite": lambda x: abs(x) < np.inf,
    "mish": lambda x: x * fn.tanh(fn.softplus(x)),
    "relu6": lambda x: fn.clip(x, 0, 6),
    "softsign": lambda x: x / (abs(x) + 1),
    "square": lambda x: x * x,
    "trunc": fn.trunc,
}


def promoted(operands: Sequence[Tensor], *others: DType) -> list[Tensor]:
    """The operands in one type, which holds their values and those of some other types."""
    dtypes = {*(x.dtype for x in operands), *others}
    if floats := set(filter(is_float, dtypes)):
        dtype = floats.pop() if len(floats) == 1 else F64 if F64 in floats else F32
    else:
        dtype = reduce(np.promote_types, dtypes)
    return [x.astype(dtype) for x in operands]


@lowers(*_UNARY)
def unary(op: Op, x: Tensor) -> Tensor:
    if op.kind == "bitwise_not" and x.dtype == BOOL:
        return ~x
    return promoted([x], op.dtype)[0].apply(_UNARY[op.kind])


@lowers(*_FORMULAS)
def formula(op: Op, x: Tensor) -> Tensor:
    return _FORMULAS[op.kind](fn.widened(x))


@lowers(*_BINARY)
def binary(op: Op, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted([x, y], U8 if op.dtype == BOOL else op.dtype)
    return x.apply(_BINARY[op.kind], y).broadcast_to(op.shape)


@lowers("logical_right_shift")
def logical_right_shift(_: Op, x: Tensor, count: Tensor) -> Tensor:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")
    return x.astype(unsigned).apply(ops.ShiftRightOp, count.astype(unsigned))


@lowers(*_COMPARISONS)
def compare(op: Op, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted([x, y], *([U8] if x.dtype == y.dtype == BOOL else []))
    return _COMPARISONS[op.kind](x, y).broadcast_to(op.shape)


@lowers(*_CONNECTIVES)
def connect(op: Op, x: Tensor, y: Tensor) -> Tensor:
    return _CONNECTIVES[op.kind](x.astype(BOOL), y.astype(BOOL)).broadcast_to(op.shape)


@lowers("logical_not")
def logical_not(_: Op, x: Tensor) -> Tensor:
    return ~x.astype(BOOL)


@lowers("where")
def where(op: Op, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    chosen = fn.where(condition.astype(BOOL), x.astype(op.dtype), y.astype(op.dtype))
    return chosen.broadcast_to(op.shape)


@lowers("typecast")
def typecast(_: Op, x: Tensor) -> Tensor:
    return x


@lowers("bitcast_convert")
def bitcast(op: Op, x: Tensor) -> Tensor:
    if x.dtype.itemsize != op.dtype.itemsize:
        raise ValueError("the result's elements must be as wide as the input's")
    return fn.bitcast(x, op.dtype)


@lowers("signbit")
def sign_bit(_: Op, x: Tensor) -> Tensor:
    return (fn.bitcast(x.astype(F32), I32) if is_float(x.dtype) else x) < 0


@lowers("cbrt")
def cbrt(op: Op, _: Tensor) -> Tensor:
    return cube_root(op.node)


@lowers("clamp_scalar")
def clamp_scalar(op: Op, x: Tensor) -> Tensor:
    low, high = op.number("min"), op.number("max")
    if not is_float(x.dtype):
        info = np.iinfo(x.dtype)
        low, high = (min(max(bound, info.min), info.max) for bound in (low, high))
    return fn.clip(x, low, high)


@lowers("clamp_tensor")
def clamp_tensor(op: Op, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return fn.clip(*promoted([x, low, high], op.dtype))


@lowers("leaky_relu")
def leaky_relu(op: Op, x: Tensor) -> Tensor:
    x = fn.widened(x)
    return fn.where(x < 0, x * op.number("parameter"), x)


@lowers("selu")
def selu(op: Op, x: Tensor) -> Tensor:
    x, alpha = fn.widened(x), op.number("alpha", 1.6732632423543772)
    return fn.where(x < 0, fn.expm1(x) * alpha, x) * op.number("scale", 1.0507009873554805)
