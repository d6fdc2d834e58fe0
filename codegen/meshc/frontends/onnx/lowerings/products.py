"""Matrix products and Einstein summation."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common import products
from meshc.frontends.common.dtypes import F64, is_float
from meshc.frontends.common.products import matmul
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.node import Node, lowers


@lowers("MatMul")
def mat_mul(node: Node) -> Tensor:
    return matmul(node[0], node[1])


@lowers("Gemm")
def gemm(node: Node) -> Tensor:
    a = node[0].mT if node.flag("transA") and node[0].rank > 1 else node[0]
    b = node[1].mT if node.flag("transB") else node[1]
    alpha, beta = node.real("alpha"), node.real("beta")
    c = node.optional(2) if beta else None

    exact = is_float(a.dtype) or (alpha.is_integer() and beta.is_integer())
    is_bias = c is not None and c.shape in [b.shape[1:], (1, *b.shape[1:])]
    if c is not None and is_bias and exact and alpha == 1 and a.rank > 1:
        return fn.linear(a, b, fn.scaled(c.flatten(), beta))

    # A 16-bit product may be in range only once it is scaled, or C is added.
    y = matmul(a, b) if alpha == 1 and c is None else matmul(fn.widened(a), fn.widened(b))
    y = fn.scaled(y if exact else y.astype(F64), alpha)
    return (y if c is None else y + fn.scaled(c.astype(y.dtype), beta)).astype(a.dtype)


@lowers("Einsum")
def einsum(node: Node) -> Tensor:
    return products.einsum(node.text("equation"), node.tensors())
