"""Products of bytes. They are a matmul and a conv without a bias, whose sums are i32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import Array
from meshc.op_rules import conv, matmul
from meshc.op_rules.contraction import Contraction
from meshc.op_rules.rule import Emit
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp


class _Quantised(Contraction[Any]):
    @property
    def bias(self) -> SSAValue | None:
        return None

    def evaluate(self, left: Array, right: Array, extras: list[Array]) -> Array:
        """The sums are exact in f64, in which NumPy multiplies far faster than in integers."""
        wide = left.astype(np.float64), right.astype(np.float64)
        return np.asarray(super().evaluate(*wide, None, extras))

    def partial(self, operands: Sequence[SSAValue]) -> SpecOp:
        bare = self.op.attribute_values() | {"epilogue": ops.Chain(), "element": ElementType.i32}
        partial: SpecOp = type(self.op)(operands[0], operands[1], **bare)
        return partial

    def finished(self, total: SSAValue, operands: Sequence[SSAValue], emit: Emit) -> SSAValue:
        op = self.op
        if not op.epilogue.steps:
            return total
        return emit(ops.FusedOp([total, *operands[2:]], chain=op.epilogue, element=op.element))


class Matmul(_Quantised, matmul.Matmul):  # type: ignore[misc]
    """`quantised_matmul`."""


class Conv(_Quantised, conv.Conv):  # type: ignore[misc]
    """`quantised_conv`."""
