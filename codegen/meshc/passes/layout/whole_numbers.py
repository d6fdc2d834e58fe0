"""Finds the floats that stand in for integers, which a narrow format would make wrong.

Exporters divide integers by way of floats, quantized ops rescale their sums so, and rotary
embeddings turn positions into angles. But bf16 cannot count beyond 256.
"""

from xdsl.ir import SSAValue

from meshc.ir.chains import step_function
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.passes.layout.definitions import is_contraction
from meshc_dialects import array
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, is_float, is_integer, type_of

_PERIODIC = (ops.SinOp, ops.CosOp)


def find_whole_numbers(program: Program) -> set[SSAValue]:
    """Floats made from integers and constants alone, on their way to an integer or an angle."""
    sequence = program.running_ops()

    from_integers: set[SSAValue] = {op.result for op in sequence if isinstance(op, ops.WeightOp)}
    for op in sequence:
        if _floats(op) <= from_integers and not _is_layer(op):
            from_integers.update(op.results)

    found: set[SSAValue] = set()
    for op in reversed(sequence):
        is_needed = _needs_every_digit(op) or not found.isdisjoint(op.results)
        if is_needed and _floats(op) <= from_integers:
            found |= _floats(op)
    return found


def _floats(op: SpecOp) -> set[SSAValue]:
    return {each for each in op.operands if is_float(type_of(each).element) and not is_recipe(each)}


def _is_layer(op: SpecOp) -> bool:
    """An embedding or a product with sums in it, whose result is an activation like any other."""
    if isinstance(op, ops.MatmulOp):
        return type_of(op.a).shape[-1] > 1
    if isinstance(op, ops.GatherOp):
        return isinstance(op.input.owner, ops.WeightOp) or is_recipe(op.input)
    return is_contraction(op) or isinstance(op, array.LaunchOp)


def _needs_every_digit(op: SpecOp) -> bool:
    if isinstance(op, ops.CastOp):
        return is_integer(op.element)

    chains = [value for value in op.attribute_values().values() if isinstance(value, ops.Chain)]
    functions = {step.function for chain in chains for step in chain.steps}
    is_periodic = any(
        isinstance(op, kind) or step_function(kind) in functions for kind in _PERIODIC
    )
    return is_periodic and not _is_layer(op)
