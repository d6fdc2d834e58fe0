"""The formats that ops are likely to get, for a planner that runs before they are chosen."""

from math import prod
from typing import NamedTuple

from xdsl.dialects.func import FuncOp

from meshc.ir.program import Program
from meshc.ir.regions import enclosing
from meshc.op_rules import rule_of
from meshc.passes.tile.formats.requested import Requested, activation_format
from meshc.precision import Precision, operand_format
from meshc.targets import FORMATS, Target
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, MathFidelity
from meshc_dialects.support import SpecOp, type_of


class OpPrecision(NamedTuple):
    activations: DataFormat
    stored: DataFormat
    """The format of the op's largest weight or state."""

    fidelity: MathFidelity


class ExpectedPrecision:
    """Goes by names, and so also knows the ops of a copy of the program, and their pieces."""

    def __init__(self, program: Program, precision: Precision, target: Target) -> None:
        usual, fidelity = activation_format(precision.default), precision.default.fidelity
        self.default = OpPrecision(usual, usual, fidelity or MathFidelity.Exact)

        widest = FORMATS[operand_format(target)]
        self._by_name: dict[tuple[str, str, str], OpPrecision] = {}
        if precision.narrows or precision.nodes or widest != DataFormat.Native:
            requested = Requested(program, precision, target.chip, widest)
            self._by_name = {_key(op): self._of(op, requested) for op in program.running_ops()}

    def of(self, op: SpecOp) -> OpPrecision:
        return self._by_name.get(_key(op), self.default) if self._by_name else self.default

    def _of(self, op: SpecOp, requested: Requested) -> OpPrecision:
        roles, is_product = requested.roles, rule_of(op).mma_operands > 0
        fidelity = requested.fidelity(op) if is_product else self.default.fidelity
        if is_product and not requested.mixes_formats:
            common = requested.common(op)
            return OpPrecision(common, common, fidelity)

        usual = activation_format(requested.rules.of(op))
        values = op.results if isinstance(op, ops.StateOp) else op.operands
        stored = (x for x in values if x in roles.state_of or roles.constants_in(x))
        if (largest := max(stored, key=lambda x: prod(type_of(x).shape), default=None)) is None:
            return OpPrecision(usual, usual, fidelity)

        source = (*roles.constants_in(largest), largest)[0]
        format = requested.stored([source])
        if source in roles.tables and ops.is_block_format(format):
            format = DataFormat.Bf16
        return OpPrecision(usual, format, fidelity)


def _key(op: SpecOp) -> tuple[str, str, str]:
    function = (op, *enclosing(op))[-1].parent_op()
    return function.sym_name.data if isinstance(function, FuncOp) else "", op.node, op.name
