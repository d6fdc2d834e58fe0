"""What kind of op something is, going by its entry in the spec, whoever wrote that spec."""

from meshc_dialects.meshc import MathFidelity, takes_formats
from meshc_dialects.support import SpecOp, type_of


def is_view(op: SpecOp) -> bool:
    return "view" in op.definition.traits


def is_pure(op: SpecOp) -> bool:
    return "pure" in op.definition.traits


def overwritten_operand(op: SpecOp) -> int | None:
    """The position of the operand whose buffer the op's result may take over."""
    if op.definition.overwrites is None:
        return None
    return [each.name for each in op.operand_definitions()].index(op.definition.overwrites)


def has_fidelity(op: SpecOp) -> bool:
    """Whether it multiplies floats in phases, of which its `fidelity` gives the number."""
    takes_one = isinstance(op.attribute_values().get("fidelity"), MathFidelity)
    return takes_one and takes_formats(type_of(op.results[0]).element)


def has_formula(op: SpecOp) -> bool:
    return "elementwise" in op.definition.traits


def is_pointwise(op: SpecOp) -> bool:
    """Whether each element of the result comes from the same place in the operands."""
    tensors = (*op.definition.operands, *op.definition.results)
    return all(tensor.factors == ("...",) for tensor in tensors)


def only_moves_values(op: SpecOp) -> bool:
    return op.definition.flops is None
