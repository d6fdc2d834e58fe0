"""Makes the device agree with the compiler on the decisions from which a size was worked out.

A decision turns floats into whole numbers, truth values or indices, so a last bit can tip it. If
the device rounded a duration down and the compiler up, the frames would not fill their tensor.
"""

from collections.abc import Hashable, Iterable, Mapping

from xdsl.ir import SSAValue

from meshc.ir.arrays import Array
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc.ir.provenance import set_deciding_nodes
from meshc.ir.recipes import evaluate_all, is_recipe
from meshc.ir.traits import is_pure
from meshc.op_rules import rule_of
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, is_float, type_of

_ROUNDINGS = (ops.FloorOp, ops.CeilOp, ops.RoundOp, ops.SignOp)


def hold_decisions(
    program: Program, statics: Iterable[SSAValue], inputs: Mapping[SSAValue, Array]
) -> None:
    """The device still does the work, and then takes the compiler's decision for its own."""
    running = [op for op in program.ops() if op.results and not is_recipe(op.results[0])]
    decisions = _decisions_behind(statics, running)
    if not decisions:
        return

    numbers = _value_numbers(program)
    arrays = evaluate_all(decisions, program.store, inputs)
    known = {numbers[value]: array for value, array in zip(decisions, arrays, strict=True)}

    # A model may take the same decision twice, and use only one of the two for a size.
    held = [(op, value) for op in running for value in op.results if numbers[value] in known]
    for op, value in held:
        _hold(Builder(program, None, op.node), value, known[numbers[value]])
    set_deciding_nodes(program, dict.fromkeys(op.node for op, _ in held))


def _hold(builder: Builder, value: SSAValue, array: Array) -> None:
    op, uses = value.owner, list(value.uses)
    assert isinstance(op, SpecOp) and op.parent is not None
    is_bool = type_of(value).element == ElementType.bool
    with builder.ahead_of(op.next_op or op.parent):
        known = builder.constant(array)
        at_least = builder.emit((ops.LogicalOrOp if is_bool else ops.MaximumOp)(value, known))
        held = builder.emit((ops.LogicalAndOp if is_bool else ops.MinimumOp)(at_least, known))
    for use in uses:
        use.operation.operands[use.index] = held


def _decisions_behind(statics: Iterable[SSAValue], running: list[SpecOp]) -> list[SSAValue]:
    """Those from which the values follow, and those that choose what stands at which position.

    Any other, such as a quantiser's between two layers, only adds to the rounding of floats.
    """
    activations, needed = _activations(running), set(statics)
    exact = needed - activations
    for op in reversed(running):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            exact |= (
                set(_indices(op) if exact.isdisjoint(op.results) else op.operands) - activations
            )
    return [value for op in running for value in op.results if value in exact and _decides(value)]


def _activations(running: list[SpecOp]) -> set[SSAValue]:
    """What layers give, and all that is computed from those floats before the next decision."""
    found: set[SSAValue] = set()
    for op in running:
        if rule_of(op).is_layer or any(_is_float(x) and x in found for x in op.operands):
            found.update(value for value in op.results if not _decides(value))
    return found


def _decides(value: SSAValue) -> bool:
    op = value.owner
    assert isinstance(op, SpecOp)
    return isinstance(op, _ROUNDINGS) or (not _is_float(value) and any(map(_is_float, op.operands)))


def _indices(op: SpecOp) -> list[SSAValue]:
    return [op.indices] if isinstance(op, ops.GatherOp | ops.ScatterOp) else []


def _is_float(value: SSAValue) -> bool:
    return is_float(type_of(value).element)


def _value_numbers(program: Program) -> dict[SSAValue, int]:
    """Values that are computed alike get the same number."""
    numbers: dict[SSAValue, int] = {}
    by_key: dict[Hashable, int] = {}
    for op in program.ops():
        operands = tuple(numbers.get(value, value) for value in op.operands)
        key = (type(op), operands, *op.attribute_values().values()) if is_pure(op) else op
        for position, value in enumerate(op.results):
            numbers[value] = by_key.setdefault((key, position), len(by_key))
    return numbers
