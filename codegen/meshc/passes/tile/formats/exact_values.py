"""Finds the floats that a narrow format would do more to than round.

bf16 cannot count beyond 256. So a float keeps all its digits where it stands for a whole number,
or is on its way to an integer, an index, a coordinate, an angle or a comparison of positions.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.ir import SSAValue

from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.op_rules import rule_of
from meshc.passes.tile.formats.dataflow import Flow, Value, flows_of, holds_floats, holds_integers
from meshc_dialects import array
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, TensorType, type_of

_EXTREMES = (ops.ReduceKind.Max, ops.ReduceKind.Min)


@dataclass(frozen=True)
class ExactValues:
    """The tensors that keep the model's own type, and the products that must be exact too."""

    tensors: set[SSAValue]
    products: set[SpecOp]


def find_exact_values(program: Program) -> ExactValues:
    """Goes back from each use that needs every digit, as far as the result of a layer."""
    flows = flows_of(program)
    activations, whole = _activations(flows), _whole_numbers(flows)
    needed: set[Value] = set()
    compared: set[Value] = set()
    copies: set[Value] = set()
    products: set[SpecOp] = set()

    for flow in _backwards(flows, needed):
        is_needed = not needed.isdisjoint(flow.outputs) and not _is_layer(flow)
        if is_needed or _is_ill_conditioned(flow):
            needed.update(flow.inputs)
            multiplies = flow.kind is type(flow.op) and rule_of(flow.op).is_contraction
            if multiplies and holds_floats(flow.inputs[0]):
                products.add(flow.op)
        elif _compares(flow) or (_adds(flow) and not whole.isdisjoint(flow.inputs)):
            # An activation has been rounded already, and anything else may be a position.
            needed.update(value for value in flow.inputs if value not in activations)

        # A value must still equal its own copy or maximum, which a block format would round anew.
        if _compares(flow) and len(set(filter(holds_floats, flow.inputs))) > 1:
            compared.update(flow.inputs)
        elif _selects(flow) and not compared.isdisjoint(flow.outputs):
            compared.update(flow.inputs)
            copies.update(flow.outputs)

    tensors = {value for value in needed | whole | copies if isinstance(value, SSAValue)}
    return ExactValues(set(filter(holds_floats, tensors)), products)


def _backwards(flows: Sequence[Flow], found: set[Value]) -> Iterator[Flow]:
    """The flows from last to first, repeated while stores carry new finds to earlier ops."""
    has_stores, known = any(isinstance(flow.op, ops.StoreOp) for flow in flows), -1
    while known < len(found):
        known = len(found) if has_stores else sys.maxsize
        yield from reversed(flows)


def _activations(flows: Iterable[Flow]) -> set[Value]:
    """The floats that layers and embeddings give, and all that is computed from them."""
    found: set[Value] = set()
    for flow in flows:
        if _is_layer(flow) or _is_embedding(flow) or not found.isdisjoint(flow.inputs):
            found.update(filter(holds_floats, flow.outputs))
    return found


def _whole_numbers(flows: Iterable[Flow]) -> set[Value]:
    """Integers that were cast to floats, and their copies, sums and differences."""
    found: set[Value] = set()
    constants: set[Value] = set()
    for flow in flows:
        constants.update(filter(_is_weight, flow.inputs))
        if flow.inputs and constants.issuperset(flow.inputs):
            constants.update(flow.outputs)

        if flow.kind in (ops.CastOp, ops.BitcastOp) and holds_integers(flow.inputs[0]):
            found.update(filter(holds_floats, flow.outputs))
        elif (_selects(flow) or _adds(flow)) and not found.isdisjoint(flow.inputs):
            floats = filter(holds_floats, flow.inputs)
            if all(value in found or value in constants for value in floats):
                found.update(filter(holds_floats, flow.outputs))
    return found


def _is_layer(flow: Flow) -> bool:
    """Whether an op sums or normalises many values, so that rounding them is all that happens."""
    return flow.kind is array.LaunchOp or (flow.kind is type(flow.op) and rule_of(flow.op).is_layer)


def _is_embedding(flow: Flow) -> bool:
    table = rule_of(flow.op).table
    return table is not None and _is_weight(table) and type_of(table).rank >= 2


def _is_ill_conditioned(flow: Flow) -> bool:
    if flow.kind is ops.CastOp:
        return holds_integers(flow.outputs[0]) and not holds_integers(flow.inputs[0])
    return "ill_conditioned" in flow.kind.definition.traits


def _compares(flow: Flow) -> bool:
    """Whether a function turns floats into truth values or indices."""
    if not any(map(holds_floats, flow.inputs)):
        return False
    if flow.kind is type(flow.op) and all(isinstance(each, SSAValue) for each in flow.outputs):
        return not all(map(holds_floats, flow.outputs))
    return _is_comparison(flow.kind)


@cache
def _is_comparison(kind: type[SpecOp]) -> bool:
    definition, number = kind.definition, TensorType((), ElementType.f32)
    takes_floats = all(ElementType.f32 in operand.elements for operand in definition.operands)
    if "elementwise" not in definition.traits or definition.attributes or not takes_floats:
        return False
    (result,) = definition.result_types(*(number for _ in definition.operands))
    return result.element == ElementType.bool


def _adds(flow: Flow) -> bool:
    return flow.kind in (ops.AddOp, ops.SubOp) or _kind_of(flow) == ops.ReduceKind.Sum


def _selects(flow: Flow) -> bool:
    """Whether every element of the result is one of the operands' elements."""
    if flow.kind is not type(flow.op):
        return flow.kind is ops.ViewOp
    moves = flow.op.definition.flops is None and not _is_layer(flow)
    return (moves and _kind_of(flow) is None) or _kind_of(flow) in _EXTREMES


def _kind_of(flow: Flow) -> object:
    return flow.op.attribute_values().get("kind")


def _is_weight(value: Value) -> bool:
    return isinstance(value, SSAValue) and (
        isinstance(value.owner, ops.WeightOp) or is_recipe(value)
    )
