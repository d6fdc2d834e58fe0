"""tt-xla's custom calls for mixtures of experts. TTIR has the same operands and attributes."""

from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent import experts
from meshc.frontends.common.tenstorrent.experts import Experts
from meshc.frontends.stablehlo.attributes import shape_of
from meshc.frontends.stablehlo.lowerings.tenstorrent import lowers_with_settings
from meshc.frontends.stablehlo.node import Node
from meshc.frontends.stablehlo.settings import Settings


@lowers_with_settings("@tt.sparse_matmul")
def sparse_matmul(node: Node, settings: Settings) -> Tensor:
    a, b, sparsity = node.operands
    return experts.sparse_matmul(a, b.astype(a.dtype), sparsity, settings.flag("is_input_a_sparse"))


@lowers_with_settings("@tt.all_to_all_dispatch")
def dispatch(node: Node, settings: Settings) -> list[Tensor]:
    x, chosen, mapping = node.operands
    own, axis = _experts(node, mapping), settings.integer("cluster_axis")
    return _as_declared(node, [own.dispatch(x, axis), own.dispatch(chosen, axis)])


@lowers_with_settings("@tt.moe_expert_token_remap")
def remap(node: Node, settings: Settings) -> list[Tensor]:
    scores, mapping, chosen = node.operands
    block = settings.integer("reduction_size")
    return _as_declared(node, _experts(node, mapping).remap(scores, chosen, node.shape[-1], block))


@lowers_with_settings("@tt.all_to_all_combine")
def combine(node: Node, settings: Settings) -> list[Tensor]:
    x, chosen, mapping = node.operands
    axis = settings.integer("cluster_axis")
    return _as_declared(node, [_experts(node, mapping).combine(x, chosen, axis)])


def _experts(node: Node, mapping: Tensor) -> Experts:
    return Experts(node.mesh or (1,), mapping)


def _as_declared(node: Node, results: list[Tensor]) -> list[Tensor]:
    """Front ends spread the tokens over the middle dimensions in several ways."""
    pairs = zip(results, node.op.results, strict=True)
    return [x.reshape(*shape_of(result.type)) for x, result in pairs]
