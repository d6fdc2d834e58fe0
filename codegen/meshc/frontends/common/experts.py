"""Mixtures of experts, in which each row goes through only the experts that it chose."""

from collections.abc import Callable

from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops


def expert_product(
    x: Tensor, weights: Tensor, chosen: Tensor, shares: Tensor | None = None, name: str = ""
) -> Tensor:
    """A row for each element of `chosen`, or with `shares` their weighted sum for each row."""
    op = ops.ExpertMatmulOp(x.value, weights.value, chosen.value, shares.value if shares else None)
    op.node = name
    return x.emit(op)


def mixture_of_experts(
    x: Tensor,
    chosen: Tensor,
    shares: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    activation: Callable[[Tensor], Tensor],
    names: tuple[str, str, str],
) -> Tensor:
    """The sum of the chosen experts' gated MLPs, each weighted by its share.

    `x` is [rows, hidden], and `chosen` and `shares` are [rows, top_k]. The weights are
    [experts, inputs, outputs], and `names` are those of their three products.
    """
    gates = activation(expert_product(x, gate, chosen, name=names[0]))
    inner = gates * expert_product(x, up, chosen, name=names[1])
    return expert_product(inner, down, chosen, shares, names[2])
