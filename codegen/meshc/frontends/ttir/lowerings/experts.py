"""Mixtures of experts, whose ops are tt-xla's custom calls under other names."""

from collections.abc import Sequence

from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.lowerings import tenstorrent_experts as calls
from meshc.frontends.ttir.op import Op, lowers

_CALLS = {
    "sparse_matmul": calls.sparse_matmul,
    "all_to_all_dispatch": calls.dispatch,
    "moe_expert_token_remap": calls.remap,
    "all_to_all_combine": calls.combine,
}


@lowers(*_CALLS)
def custom_call(op: Op, *_: Tensor) -> Tensor | Sequence[Tensor]:
    return _CALLS[op.kind](op.node, op)
