"""ONNX Runtime's mixtures of experts."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32
from meshc.frontends.common.experts import expert_product
from meshc.frontends.common.packing import decode, unpack
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.activations import swish
from meshc.frontends.onnx.lowerings.block_quantization import E2M1, dequantize_blocks
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers
from meshc_dialects import meshc as ops

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": fn.relu,
    "relu2": lambda x: fn.relu(x) * fn.relu(x),
    "gelu": lambda x: x.apply(ops.GeluTanhOp),
    "geglu": lambda x: x.apply(ops.GeluTanhOp),
    "silu": lambda x: x.apply(ops.SiluOp),
    "identity": lambda x: x,
}

# SparseMixer weighs an expert against those whose scores lie within this share of its own.
_MIXER_RANGE = 0.02


class Projection(NamedTuple):
    """One linear layer of every expert: [experts, outputs, inputs] and [experts, outputs]."""

    weight: Tensor
    bias: Tensor | None


@lowers("MoE", domain=MICROSOFT)
def mixture_of_experts(node: Node) -> Tensor:
    inputs = (2, 4) if node.optional(6) is None else (2, 4, 6)
    projections = [Projection(node[index], node.optional(index + 1)) for index in inputs]
    return _mix(node, projections, *_route(node, normalise=node.flag("normalize_routing_weights")))


@lowers("QMoE", domain=MICROSOFT)
def quantized_mixture_of_experts(node: Node) -> Tensor:
    node.ignore("accuracy_level")
    node.refuse_flags("weights_prepacked")
    projections = [
        Projection(_dequantized(node, layer).astype(node[0].dtype), node.optional(4 + 3 * layer))
        for layer in range(2 if node.optional(8) is None else 3)
    ]

    # The CPU kernel normalises a softmax whatever the attribute says, but not given shares.
    normalise, given = node.flag("normalize_routing_weights"), node.optional(14)
    shares, chosen = _route(node, normalise=True)
    if given is not None:
        rows = fn.iota(given, given.shape[0]).unsqueeze(1) * given.shape[1]
        shares = fn.widened(given).flatten().take(0, rows + chosen)
        shares = shares / fn.total(shares, 1) if normalise else shares
    return _mix(node, projections, shares, chosen)


def _dequantized(node: Node, layer: int) -> Tensor:
    packed, scales = node[2 + 3 * layer], node[3 + 3 * layer]
    bits = node.integer(f"fc{layer + 1}_expert_weight_bits", node.integer("expert_weight_bits", 4))
    block = node.integer("block_size", 0)

    if node.one_of("quant_type", "int", "fp4", "nvfp4") != "int":
        # Float4 weights lie transposed, and each expert has a further scale.
        values = decode(unpack(packed, 4), E2M1).mT
        weight = dequantize_blocks(values, scales, 0, values.shape[2] // scales.shape[2])
        return weight * node[15 + layer].astype(F32).along(0, 3)

    codes, given = unpack(packed, bits), node.optional(11 + layer)
    zero_points = 2 ** (bits - 1) if given is None else unpack(given, bits)
    if scales.rank == 2:
        scales = scales.unsqueeze(2)
        if isinstance(zero_points, Tensor):
            zero_points = zero_points.slice(1, 0, codes.shape[1]).unsqueeze(2)
    return dequantize_blocks(codes, scales, zero_points, block or codes.shape[2] // scales.shape[2])


def _route(node: Node, *, normalise: bool) -> tuple[Tensor, Tensor]:
    """The shares and numbers of each token's experts, as [tokens, k]."""
    logits, k = fn.widened(node[1]), node.integer("k", 1)
    best, chosen = fn.top_k(logits, 1, k)
    if node.flag("use_sparse_mixer"):
        return _sparse_mixer_shares(logits, best, chosen), chosen
    if normalise:
        return fn.softmax(best), chosen

    peak = best.slice(1, 0, 1)
    return fn.exp(best - peak) / fn.total(fn.exp(logits - peak), 1), chosen


def _sparse_mixer_shares(logits: Tensor, best: Tensor, chosen: Tensor) -> Tensor:
    """Each choice's softmax among the experts that are near it and not chosen before it."""
    shares = []
    for score, expert in zip(*(x.chunks(1, x.shape[1]) for x in (best, chosen)), strict=True):
        far = (score - logits) / fn.maximum(abs(logits), score) > _MIXER_RANGE
        shares.append(logits.lift(1) / fn.total(fn.where(far, 0, fn.exp(logits - score)), 1))
        logits = fn.where(fn.iota(logits, logits.shape[1]).equals(expert), -inf, logits)
    return fn.concat(shares, 1)


def _mix(node: Node, projections: list[Projection], shares: Tensor, chosen: Tensor) -> Tensor:
    """The output of each token's experts, weighted by their shares."""
    x, down = node[0].flatten(0, -1), projections[1]
    gate, *linear = (
        fn.plus(expert_product(x, weight.mT, chosen), bias and bias.take(0, chosen.flatten()))
        for weight, bias in _split_gates(node, projections)
    )

    shares = shares.astype(x.dtype)
    y = expert_product(_activate(node, gate, linear), down.weight.mT, chosen, shares)
    if down.bias is not None:
        y += (shares.unsqueeze(1) @ down.bias.take(0, chosen)).squeeze(1)
    return y.reshape(*node[0].shape)


def _split_gates(node: Node, projections: list[Projection]) -> list[Projection]:
    """The projection that feeds the activation, and the one that it gates, if any."""
    (weight, bias), down, *separate = projections
    fusion, width = node.integer("swiglu_fusion", 0), down.weight.shape[2]
    if separate or weight.shape[1] != 2 * width:
        return [projections[0], *separate]

    halves = [(0, width, 1), (width, None, 1)] if fusion == 2 else [(0, None, 2), (1, None, 2)]
    return [Projection(weight.slice(1, *half), bias and bias.slice(1, *half)) for half in halves]


def _activate(node: Node, gate: Tensor, gated: list[Tensor]) -> Tensor:
    kind = node.one_of("activation_type", *_ACTIVATIONS, "swiglu")
    alpha, beta = node.real("activation_alpha", 1), node.real("activation_beta", 0)
    limit = node.real("swiglu_limit", inf)
    node.refuse_flags("swiglu_limit_after_activation")

    if kind != "swiglu":
        return _ACTIVATIONS[kind](gate) * gated[0] if gated else _ACTIVATIONS[kind](gate)
    if not gated:
        raise ValueError("SwiGLU needs twice as many outputs from the first layer")

    (linear,) = gated
    if limit < inf:
        gate, linear = fn.minimum(gate, limit), fn.clip(linear, -limit, limit)
    return swish(gate, alpha) * (linear + beta if beta else linear)
