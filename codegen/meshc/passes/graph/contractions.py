"""Treats matmul and conv alike: both take an input, a weight, a bias and an epilogue."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from xdsl.ir import SSAValue

from meshc_dialects import meshc as ops

Contraction: TypeAlias = ops.MatmulOp | ops.ConvOp
QuantisedProduct: TypeAlias = ops.QuantisedMatmulOp | ops.QuantisedConvOp


def altered(
    op: Contraction,
    *,
    input: SSAValue | None = None,
    bias: SSAValue | None = None,
    extras: Sequence[SSAValue] | None = None,
    **attributes: Any,
) -> Contraction:
    """A copy of an op with some operands or attributes replaced."""
    return type(op)(
        input or op.operands[0],
        op.operands[1],
        bias or op.bias,
        op.extras if extras is None else extras,
        node=op.node,
        **(op.attribute_values() | attributes),
    )
