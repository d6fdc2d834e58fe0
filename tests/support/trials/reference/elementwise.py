"""Ops that work element by element."""

from dataclasses import replace

import numpy as np
from onnx import helper
from scipy import special

from support.trials.arithmetic import monotone, without_nan
from support.trials.bounds import F16, F32, F32_FORMAT, Bounded
from support.trials.reference.rules import RULES, along, integers, number, rule

BOOL = np.dtype(bool)

RULES.update(
    Add=lambda on, a, b: on.add(a, b),
    Sub=lambda on, a, b: on.subtract(a, b),
    Mul=lambda on, a, b: on.multiply(a, b),
    Div=lambda on, a, b: on.divide(a, b),
    Reciprocal=lambda on, x: on.divide(number(1, x), x),
    Where=lambda on, condition, a, b: on.choose(condition, a, b),
    Neg=lambda on, x: on.apply(np.negative, x),
    Abs=lambda on, x: on.apply(np.abs, x),
    Floor=lambda on, x: on.apply(np.floor, x),
    Round=lambda on, x: on.apply(np.rint, x),
    Max=lambda on, a, b: on.apply(np.maximum, without_nan(a), without_nan(b)),
    Min=lambda on, a, b: on.apply(np.minimum, without_nan(a), without_nan(b)),
    Relu=lambda on, x: on.apply(lambda x: np.maximum(x, 0), without_nan(x)),
    Clip=lambda on, x, low, high: on.apply(np.clip, without_nan(x), low, high),
    Less=lambda on, a, b: on.apply(np.less, a, b, dtype=BOOL),
    Greater=lambda on, a, b: on.apply(np.greater, a, b, dtype=BOOL),
    IsNaN=lambda on, x: on.apply(np.isnan, x, dtype=BOOL),
    IsInf=lambda on, x: on.apply(np.isinf, x, dtype=BOOL),
    Sqrt=lambda on, x: on.approximate(np.sqrt, x),
    Exp=lambda on, x: on.approximate(np.exp, x),
    Log=lambda on, x: on.approximate(np.log, x, absolute=1),
    Tanh=lambda on, x: on.approximate(np.tanh, x, absolute=1),
    Erf=lambda on, x: on.approximate(special.erf, x, absolute=1),
    Sigmoid=lambda on, x: on.approximate(special.expit, x, absolute=1),
    Softplus=lambda on, x: on.approximate(lambda x: np.logaddexp(x, 0), x, absolute=1),
    Sin=lambda on, x: _wave(on, np.sin, x),
    Cos=lambda on, x: _wave(on, np.cos, x),
    # These two are drawn on exact integers alone.
    Mod=lambda on, a, b: Bounded(a.value % b.value, 0.0, a.dtype),
    BitwiseXor=lambda on, a, b: Bounded(integers(a) ^ integers(b), 0.0, a.dtype),
)


def _wave(on, function, x):
    x = on.read(x)
    return on.result(Bounded(function(x.value), x.error + F32_FORMAT.roundoff, x.dtype))


@rule("Pow")
def power(on, x, exponent):
    """Drawn with whole exponents, or on positive numbers."""
    y = monotone(lambda x: x**exponent.value, on.read(x))
    moved = on.read(exponent).error * np.abs(np.log(x.magnitude + (x.value == 0)))
    y = on.result(y.widened(y.magnitude * np.expm1(moved)), is_exact=False)
    return on.result(y, is_exact=False)


@rule("Gelu")
def gelu(on, x):
    inside = replace(on.read(x), dtype=F32)
    gate = on.wide.approximate(special.ndtr, inside, absolute=1)
    return on.result(replace(on.wide.multiply(inside, gate), dtype=x.dtype))


@rule("Cast")
def cast(on, x, *, to):
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(to))
    x = on.read(x)
    if dtype.kind not in "iu" and x.dtype not in (F32, F16):
        return on.result(replace(x, dtype=dtype))
    if dtype.kind not in "iu":
        return monotone(lambda x: x.astype(dtype).astype(float), x, dtype=dtype)

    y, limits = monotone(np.trunc, x, dtype=dtype), np.iinfo(dtype)
    is_defined = (np.trunc(x.low) >= limits.min) & (np.trunc(x.high) <= limits.max)
    return Bounded(np.where(is_defined, y.value, 0), np.where(is_defined, y.error, np.inf), dtype)


@rule("BatchNormalization")
def batch_norm(on, x, *vectors, epsilon):
    """A runtime may scale x and the mean apart, so this does too."""
    scale, bias, mean, variance = (along(each, 1, len(x.shape)) for each in vectors)
    scale = on.divide(scale, on.approximate(np.sqrt, on.add(variance, number(epsilon, x))))
    return on.add(on.multiply(x, scale), on.subtract(bias, on.multiply(mean, scale)))
