"""Complex numbers, as pairs of real tensors, and Fourier transforms."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from meshc.frontends.common import functions as fn
from meshc.frontends.common.fourier import fourier_basis, transform
from meshc.frontends.common.products import matmul
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import COMPLEX_LOWERINGS, LOWERINGS, Complex, Node, lowers
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops

lowers_complex = partial(lowers, registry=COMPLEX_LOWERINGS)


def on_each_part(function: Callable[[Node], Any]) -> Callable[[Node], Any]:
    """Extends the lowering of an op that only moves its first argument."""

    def lowering(node: Node) -> Any:
        name, value = next(iter(node.arguments.items()))

        def run(part: str) -> Any:
            if isinstance(value, list):
                given = [getattr(_complex(node, item), part) for item in value]
            else:
                given = getattr(value, part)
            return function(replace(node, arguments={**node.arguments, name: given}))

        real, imag = run("real"), run("imag")
        return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)

    return lowering


def _complex(node: Node, value: Any) -> Complex:
    """Any operand, in the precision of the result."""
    if isinstance(value, Complex | complex):
        return Complex(node.convert(value.real), node.convert(value.imag))
    real = node.convert(value)
    return Complex(real, real.full(real.shape, 0))


def _pairs(z: Complex) -> Tensor:
    return fn.stack([z.real, z.imag], -1)


def _from_pairs(x: Tensor) -> Complex:
    return Complex(x.at(-1, 0), x.at(-1, 1))


@lowers_complex("view_as_real")
def view_as_real(node: Node) -> Tensor:
    return _pairs(node[0])


@lowers_complex("view_as_complex")
def view_as_complex(node: Node) -> Complex:
    return _from_pairs(node.x)


@lowers_complex("complex")
def from_parts(node: Node) -> Complex:
    shape = (node[0] + node[1]).shape
    return Complex(node[0].broadcast_to(shape), node[1].broadcast_to(shape))


@lowers_complex("polar", "exp")
def polar(node: Node) -> Complex:
    length, angle = (
        (node[0], node[1]) if node.op == "polar" else (fn.exp(node[0].real), node[0].imag)
    )
    return Complex(length * angle.apply(ops.CosOp), length * angle.apply(ops.SinOp))


@lowers_complex("_to_copy")
def convert(node: Node) -> Complex | Tensor:
    z = _complex(node, node[0])
    return z if node.source.meta["val"].is_complex() else z.real


@lowers_complex("_conj", "_conj_physical", "neg")
def negate(node: Node) -> Complex:
    z = node[0]
    return Complex(-z.real if node.op == "neg" else z.real, -z.imag)


@lowers_complex("abs")
def magnitude(node: Node) -> Tensor:
    z = node[0]
    return fn.sqrt(z.real * z.real + z.imag * z.imag)


@lowers_complex("angle")
def angle(node: Node) -> Tensor:
    z: Complex = node[0]
    return z.imag.apply(ops.Atan2Op, z.real)


@lowers_complex("add", "sub")
def add(node: Node) -> Complex:
    a, b = _complex(node, node[0]), _complex(node, node[1])
    factor = node.number("alpha") * (1 if node.op == "add" else -1)
    b = b if factor == 1 else _product(b, _complex(node, factor))
    return Complex(a.real + b.real, a.imag + b.imag)


@lowers_complex("mul", "matmul", "mm", "bmm")
def multiply(node: Node) -> Complex:
    times = Tensor.__mul__ if node.op == "mul" else matmul
    return _product(_complex(node, node[0]), _complex(node, node[1]), times)


def _product(
    a: Complex, b: Complex, times: Callable[[Tensor, Tensor], Tensor] = Tensor.__mul__
) -> Complex:
    return Complex(
        times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real)
    )


@lowers_complex("div.Tensor", "div.Scalar")
def divide(node: Node) -> Complex:
    a, b = _complex(node, node[0]), _complex(node, node[1])
    square = b.real * b.real + b.imag * b.imag
    return _product(a, Complex(b.real / square, -b.imag / square))


@lowers_complex("sum.dim_IntList", "mean.dim", "constant_pad_nd")
def linear_in_parts(node: Node) -> Any:
    if node.get("value", 0) != 0 or not isinstance(node[0], Complex):
        raise node.unsupported("these complex numbers")
    return on_each_part(LOWERINGS[node.op].function)(node)


def _along(x: Tensor, axis: int, basis: Array, node: Node, *, real_result: bool = False) -> Tensor:
    """Transforms one dimension of pairs. The modes divide by 1, the root of the length, or it."""
    length = basis.shape[1 if real_result else 0]
    basis = basis / (1, math.sqrt(length), length)[node["normalization"]]
    rows = x.moveaxis(axis, -2).unsqueeze(0)
    return transform(rows, basis, real_result=real_result).squeeze(0).moveaxis(-2, axis)


@lowers_complex("_fft_r2c", "_fft_c2c")
def fft(node: Node) -> Complex:
    x = node.x.unsqueeze(-1) if node.op == "_fft_r2c" else _pairs(node[0])
    for axis in reversed(node["dim"]):
        length = x.shape[axis]
        is_halved = node.get("onesided") and axis == node["dim"][-1]
        basis = fourier_basis(length, length // 2 + 1 if is_halved else length, length)
        x = _along(x, axis, basis if node.get("forward", True) else basis.conj(), node)
    return _from_pairs(x)


@lowers_complex("_fft_c2r")
def inverse_real_fft(node: Node) -> Tensor:
    x, (*others, last), length = _pairs(node[0]), node["dim"], node["last_dim_size"]
    for axis in others:
        x = _along(x, axis, fourier_basis(*[x.shape[axis]] * 3).conj(), node)

    # The inner frequencies also stand for their missing mirror images.
    x = x.slice(last, 0, length // 2 + 1)
    basis = fourier_basis(x.shape[last], length, length).conj()
    basis[1 : (length + 1) // 2] *= 2
    return _along(x, last, basis, node, real_result=True).squeeze(-1)
