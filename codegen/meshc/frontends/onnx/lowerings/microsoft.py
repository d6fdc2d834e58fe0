"""The fused ops that ONNX Runtime's optimiser and its exporters leave in models."""

from collections.abc import Callable

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I32
from meshc.frontends.common.norms import normalise
from meshc.frontends.common.products import matmul
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.activations import swish
from meshc.frontends.onnx.node import MICROSOFT, Node, Value, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp


@lowers("Gelu", "BiasGelu", domain=MICROSOFT)
def gelu(node: Node) -> Tensor:
    return fn.plus(node[0], node.optional(1)).apply(ops.GeluOp)


@lowers("FastGelu", domain=MICROSOFT)
def fast_gelu(node: Node) -> Tensor:
    return fn.plus(node[0], node.optional(1)).apply(ops.GeluTanhOp)


@lowers("QuickGelu", domain=MICROSOFT)
def quick_gelu(node: Node) -> Tensor:
    return swish(node[0], node.real("alpha", 1.702))


@lowers("FusedMatMul", domain=MICROSOFT)
def fused_mat_mul(node: Node) -> Tensor:
    def operand(x: Tensor, letter: str) -> Tensor:
        x = x.moveaxis(0, -2) if node.flag(f"transBatch{letter}") else x
        return x.mT if node.flag(f"trans{letter}") and x.rank > 1 else x

    a, b, alpha = operand(node[0], "A"), operand(node[1], "B"), node.real("alpha", 1)
    if alpha == 1:
        return matmul(a, b)

    # A 16-bit product may be in range only once it is scaled.
    return (matmul(fn.widened(a), fn.widened(b)) * alpha).astype(a.dtype)


@lowers("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(node: Node) -> tuple[Value, ...]:
    return _skip_norm(node, ops.LayerNormOp, node.optional(4), node[2], node.optional(3))


@lowers("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(node: Node) -> tuple[Value, ...]:
    return _skip_norm(node, ops.RmsNormOp, node.optional(3), node[2])


def _skip_norm(
    node: Node, op: Callable[..., SpecOp], bias: Tensor | None, *factors: Tensor | None
) -> tuple[Value, ...]:
    """The norm of a sum, and the sum as the last output. In 16 bits, the sum could overflow."""
    x = fn.plus(fn.widened(node[0]), bias and fn.widened(bias)) + fn.widened(node[1])
    wide = (factor and fn.widened(factor) for factor in factors)
    y = normalise(op, x, -1, node.real("epsilon", 1e-12), *wide)
    return y.astype(node[0].dtype), None, None, x.astype(node[0].dtype)


@lowers("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_norm(node: Node) -> Tensor:
    x, scale, gate = map(fn.widened, node.tensors())
    rows = x.unflatten(-1, -1, scale.size)
    y = normalise(ops.RmsNormOp, rows, -1, node.real("epsilon", 1e-5), scale).reshape(*x.shape)
    is_sigmoid = node.one_of("activation", "silu", "swish", "sigmoid") == "sigmoid"
    return (y * (fn.sigmoid(gate) if is_sigmoid else swish(gate, 1))).astype(node[0].dtype)


@lowers("GatedAdd", domain=MICROSOFT)
def gated_add(node: Node) -> Tensor:
    return node[0] + node[1] * node[2]


@lowers("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(node: Node) -> tuple[Tensor, ...]:
    return embed(node, node.__getitem__, node.optional(8))


def embed(
    node: Node, table: Callable[[int], Tensor], positions: Tensor | None
) -> tuple[Tensor, ...]:
    """BERT's embedding, each sequence's length, and the sum before the norm.

    `table` gives the real values of the input at a position.
    """
    node.ignore("mask_index_type")
    tokens, segments, mask = node[0], node.optional(1), node.optional(7)

    x = table(2).take(0, tokens) + table(3).take(0, positions or fn.iota(tokens, tokens.shape[1]))
    if segments is not None:
        x = x + table(4).take(0, segments)

    y = normalise(ops.LayerNormOp, x, -1, node.real("epsilon", 1e-12), table(5), table(6))
    lengths = fn.total(mask or node.constant(0, I32).broadcast_to(tokens.shape), 1)
    return y, lengths.squeeze(1), x
