"""Matrix products and attention."""

from jaxlib.mlir.dialects import stablehlo

from meshc.frontends.common import functions as fn
from meshc.frontends.common import products
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent.caches import unpaged
from meshc.frontends.stablehlo.lowerings.products import dot
from meshc.frontends.stablehlo.lowerings.tenstorrent import attention_of
from meshc.frontends.ttir.lowerings.elementwise import promoted
from meshc.frontends.ttir.op import Op, lowers


@lowers("dot_general")
def dot_general(op: Op, _a: Tensor, _b: Tensor) -> Tensor:
    numbers = stablehlo.DotDimensionNumbers.get(
        lhs_batching_dimensions=op.integers("batch_dims_lhs"),
        rhs_batching_dimensions=op.integers("batch_dims_rhs"),
        lhs_contracting_dimensions=op.integers("contract_dims_lhs"),
        rhs_contracting_dimensions=op.integers("contract_dims_rhs"),
    )
    return dot(op.node, numbers)


@lowers("matmul")
def matmul(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return products.matmul(*_factors(op, a, b))


@lowers("linear")
def linear(op: Op, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    a, b = _factors(op, a, b)
    bias = None if bias is None else bias.astype(a.dtype)
    if bias is not None and min(a.rank, b.rank) > 1 and bias.shape == b.shape[-1:]:
        return fn.linear(a, b, bias)
    return fn.plus(products.matmul(a, b), bias)


def _factors(op: Op, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    a, b = promoted([a, b], op.dtype)
    return (
        a.mT if op.flag("transpose_a") and a.rank > 1 else a,
        b.mT if op.flag("transpose_b") and b.rank > 1 else b,
    )


@lowers("scaled_dot_product_attention")
def attention(
    op: Op,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    sink: Tensor | None = None,
) -> Tensor:
    return attention_of(op, mask, sink).prefill(query, key, value)


@lowers("scaled_dot_product_attention_decode")
def decode_attention(
    op: Op,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    positions: Tensor,
    sink: Tensor | None = None,
) -> Tensor:
    return attention_of(op, mask, sink).decode(query, key, value, positions)


@lowers("paged_scaled_dot_product_attention_decode")
def paged_attention(
    op: Op,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    _output: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    sink: Tensor | None = None,
) -> Tensor:
    key, value = unpaged(keys, table), unpaged(values, table)
    return attention_of(op, mask, sink).decode(query, key, value, positions)


@lowers("chunked_scaled_dot_product_attention")
def chunked_attention(
    op: Op,
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    table: Tensor,
    start: Tensor,
    _output: Tensor,
) -> Tensor:
    return attention_of(op).prefill(query, unpaged(keys, table), unpaged(values, table), start)
