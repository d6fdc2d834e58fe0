"""Matrix products and attention."""

import math

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common import products
from meshc.frontends.common.attention import attend
from meshc.frontends.common.dtypes import BOOL, I32
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers


@lowers("matmul", "mm", "bmm", "_int_mm")
def matmul(node: Node) -> Tensor:
    return products.matmul(node.operand(0), node.operand(1))


@lowers("linear")
def linear(node: Node) -> Tensor:
    x, weight = node.operand(0), node.operand("weight")
    bias = node["bias"] and node.operand("bias")
    if weight.rank == 1:
        return fn.plus(products.matmul(x, weight), bias)
    return _affine(x, weight.mT, bias)


def _affine(x: Tensor, matrix: Tensor, shift: Tensor | None) -> Tensor:
    if x.rank == 1:
        return _affine(x.unsqueeze(0), matrix, shift).squeeze(0)
    if shift is None or shift.shape == matrix.shape[1:]:
        return fn.linear(x, matrix, shift)
    return x @ matrix + shift


@lowers("addmm")
def addmm(node: Node) -> Tensor:
    shift, a, b = map(node.operand, range(3))
    alpha, beta = node.number("alpha"), node.number("beta")
    if alpha == 1 and beta in (0, 1):
        return _affine(a, b, shift if beta else None)

    y = fn.scaled(fn.widened(a) @ fn.widened(b), alpha)
    return y + fn.scaled(fn.widened(shift), beta) if beta else y


@lowers("einsum")
def einsum(node: Node) -> Tensor:
    return products.einsum(node["equation"], [node.convert(x) for x in node["tensors"]])


@lowers("bilinear")
def bilinear(node: Node) -> Tensor:
    y = products.einsum("...i,oij,...j->...o", [node[0], node["weight"], node[1]])
    return fn.plus(y, node["bias"])


@lowers("_grouped_mm", "transformers::grouped_mm_fallback", "meshc::grouped_mm")
def grouped_matmul(node: Node) -> Tensor:
    """Rows that are sorted by group, each times its group's matrix, as in a mixture of experts.

    A few rows fetch their matrices. Many go through every matrix, and then choose.
    """
    x, matrices, ends = node.x, node[1], node["offs"]
    if x.rank != 2 or matrices.rank != 3 or node.get("bias") is not None:
        raise node.unsupported("anything but rows and a stack of matrices")

    rows, count = x.lift(np.arange(x.shape[0]), I32), matrices.shape[0]
    groups = fn.total((ends.astype(I32) <= rows.unsqueeze(1)).astype(I32), 1)
    chosen = fn.minimum(groups, count - 1).squeeze(1)
    if rows.size < count:
        y = (x.unsqueeze(1) @ matrices.take(0, chosen)).squeeze(1)
    else:
        y = (x @ matrices).flatten(0, 2).take(0, chosen * rows.size + rows)
    return fn.where(groups < count, y, 0)


@lowers("scaled_dot_product_attention")
def attention(node: Node) -> Tensor:
    if node["dropout_p"]:
        raise node.unsupported("dropout, which module.eval() turns off,")
    query, key, value = map(node.operand, range(3))
    rank, mask = max(query.rank, key.rank, value.rank), node["attn_mask"]
    if node["enable_gqa"] and rank != 4:
        key, value = (x.repeat(-3, query.shape[-3] // x.shape[-3]) for x in (key, value))

    # `attend` takes heads in dimension 1, of which the queries have the most.
    query, key, value = (x.unsqueeze(*range(max(rank, 4) - x.rank)) for x in (query, key, value))
    heads = max(x.shape[1] for x in (query, key, value))
    query = query.broadcast_to((query.shape[0], heads, *query.shape[2:]))

    if node["is_causal"]:
        mask = fn.iota(key, key.shape[-2]) <= fn.iota(query, query.shape[-2]).unsqueeze(1)
    if mask is not None:
        is_bool = mask.dtype == BOOL
        mask = fn.where(mask, query.lift(0), -math.inf) if is_bool else mask.astype(query.dtype)

    y, _ = attend(
        query * 0 if node["scale"] == 0 else query,
        key,
        value,
        mask,
        scale=node.get("scale", 0),
        may_be_blind=node["attn_mask"] is not None,
    )
    return y.reshape(*y.shape[-rank:])


@lowers("linalg_solve_triangular")
def solve_triangular(node: Node) -> Tensor:
    """By substitution, in halves."""
    a, b, is_upper = fn.widened(node.x), fn.widened(node["B"]), node["upper"]
    if not node["left"]:
        a, b, is_upper = a.mT, b.mT, not is_upper
    if is_upper:
        a, b = a.flip(-1).flip(-2), b.flip(-2)
    b = b.broadcast_to((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))

    def solve(start: int, stop: int, sides: Tensor) -> list[Tensor]:
        if stop - start == 1:
            pivot = a.slice(-2, start, stop).slice(-1, start, stop)
            return [sides if node["unitriangular"] else sides / pivot]
        middle = (start + stop) // 2
        first = fn.concat(solve(start, middle, sides.slice(-2, 0, middle - start)), -2)
        known = a.slice(-2, middle, stop).slice(-1, start, middle) @ first
        return [first, *solve(middle, stop, sides.slice(-2, middle - start) - known)]

    x = fn.concat(solve(0, a.shape[-1], b), -2)
    x = x.flip(-2) if is_upper else x
    return x if node["left"] else x.mT
