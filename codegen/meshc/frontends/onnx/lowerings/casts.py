"""Conversions between element types, including those too narrow for the device."""

import math

import ml_dtypes
import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import (
    BOOL,
    F32,
    I64,
    DType,
    is_float,
    is_narrow,
    limits,
    precise,
)
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.dtypes import dtype_of
from meshc.frontends.onnx.node import Node, lowers


@lowers("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    x = node[0]
    dtype = dtype_of(node.integer("to")) if node.op_type == "Cast" else node[1].dtype
    if dtype == x.dtype or not is_narrow(dtype):
        return x.astype(dtype)

    if not is_float(dtype):
        lowest, highest = limits(dtype)
        if is_float(x.dtype):
            # ONNX leaves floats that are out of range undefined. Its reference leaves them to
            # ml_dtypes, which wraps them up to version 0.6, and from then on makes them 0.
            x = fn.widened(x)
            if _converted(highest + 2, dtype) == 0:
                return fn.where((x > lowest - 1) & (x < highest + 1), x, 0).astype(dtype)
            x = fn.where(abs(x) < 2.0**31, x, 0)
        return ((x.astype(I64) - lowest) % (highest - lowest + 1) + lowest).astype(dtype)
    if dtype == ml_dtypes.float8_e8m0fnu:
        raise node.unsupported("a float8e8m0 result")
    return round_to_narrow_float(x, dtype, saturate=node.flag("saturate", True))


@lowers("BitCast")
def bit_cast(node: Node) -> Tensor:
    x, dtype = node[0], dtype_of(node.integer("to"))
    if dtype == x.dtype:
        return x

    if (
        x.dtype.itemsize != dtype.itemsize
        or dtype == BOOL
        or is_narrow(dtype)
        or is_narrow(x.dtype)
    ):
        raise node.unsupported(f"a change from {x.dtype.name} to {dtype.name}")
    return fn.bitcast(x, dtype)


def round_to_narrow_float(x: Tensor, dtype: DType, *, saturate: bool) -> Tensor:
    """Rounds to the nearest value of a float8 or float4 type, with ties to even."""
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    x = x.astype(precise(x.dtype) if is_float(x.dtype) else F32)
    highest = float(info.max)

    # A logarithm that errs near a power of two does no harm: both spacings round to that power.
    magnitude = fn.where(fn.isnan(x), 1, fn.clip(abs(x), float(info.smallest_normal), highest))
    exponent = fn.maximum(fn.floor(fn.log(magnitude) / math.log(2)), info.minexp).astype(I64)
    spacings = 2.0 ** (np.arange(info.minexp, info.maxexp + 1) - info.nmant)
    spacing = x.lift(spacings).take(0, exponent - info.minexp)
    rounded = fn.rint(x / spacing) * spacing

    # Some formats have no negative zero, and float4 has no NaN.
    if not np.signbit(_converted(-0.0, dtype)):
        rounded = fn.where(rounded.equals(0), 0, rounded)
    if not math.isnan(instead := _converted(math.nan, dtype)):
        rounded = fn.where(fn.isnan(x), instead, rounded)

    overflow = _converted(math.inf, dtype)
    if saturate or overflow == highest:
        return fn.clip(rounded, -highest, highest).astype(dtype)
    return fn.where(abs(rounded) > highest, rounded * overflow, rounded).astype(dtype)


def _converted(value: float, dtype: DType) -> float:
    with np.errstate(invalid="ignore"):
        return float(np.float32(value).astype(dtype))
