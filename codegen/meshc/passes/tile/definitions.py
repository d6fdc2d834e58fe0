"""What the layout passes read from an op's entry in the spec, whoever wrote that spec."""

from functools import lru_cache

from meshc_dialects import meshc as ops
from meshc_dialects.meshc import OperandConstraint, TileLayout
from meshc_dialects.support import SpecOp, TensorDefinition


@lru_cache(maxsize=4096)
def accepts(allowed: OperandConstraint, layout: TileLayout) -> bool:
    return ops.requirements(layout) in allowed


def operand_constraints(op: SpecOp) -> list[OperandConstraint]:
    """The layouts that each operand may have, in the order of `op.operands`."""
    return [_constraint(definition) for definition in op.operand_definitions()]


def result_constraints(op: SpecOp) -> list[OperandConstraint]:
    return [_constraint(definition) for definition in op.definition.results]


def _constraint(definition: TensorDefinition) -> OperandConstraint:
    allowed = definition.layouts
    return allowed if isinstance(allowed, OperandConstraint) else OperandConstraint.Anywhere
