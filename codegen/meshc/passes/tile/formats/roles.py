"""Tells a program's weights, tables and state from its activations.

It goes by values and not by buffers, so it also works on a graph that has no layouts yet.
"""

from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import SSAValue

from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.ir.regions import stores_to
from meshc.ir.result_state import result_state
from meshc.ir.traits import is_view, only_moves_values, overwritten_operand
from meshc.op_rules import rule_of
from meshc.passes.tile.formats.dataflow import holds_floats
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of


class Roles:
    """A constant is a weight, a recipe, or a resident input: state that nothing stores to."""

    def __init__(self, program: Program) -> None:
        self.weight_operand: dict[SpecOp, int] = {}
        """For each product that multiplies by constants, the position of that operand."""

        self.readers: dict[SSAValue, list[SpecOp]] = defaultdict(list)
        """For each constant and each state, the ops that use it or a copy of it."""

        self.tables: set[SSAValue] = set()
        """The constants of which rows are looked up."""

        self.others: set[SSAValue] = set()
        """The constants that some op uses neither as its weights nor as a table."""

        self.state_of: dict[SSAValue, SSAValue] = {}
        """The state that a value is, or is about to become."""

        self._sources: dict[SSAValue, tuple[SSAValue, ...]] = {}
        sequence = program.running_ops()
        self._find_state(sequence, result_state(program))
        for op in sequence:
            self._follow_constants(op)
        for output in program.outputs.values():
            self.others.update(self.constants_in(output))

    def constants_in(self, value: SSAValue) -> tuple[SSAValue, ...]:
        """A constant itself, or those of which a value is only a copy. Otherwise none."""
        if value not in self._sources:
            is_constant = holds_floats(value) and (is_recipe(value) or _is_stored_constant(value))
            self._sources[value] = (value,) * is_constant
        return self._sources[value]

    def products_of_cache(self, state: SSAValue) -> list[SpecOp]:
        """The products that read a state, if nothing else computes with its values."""
        products = []
        for op in self.readers[state]:
            positions = [at for at, x in enumerate(op.operands) if self.state_of.get(x) is state]
            if max(positions) < rule_of(op).mma_operands:
                products.append(op)
            elif not (
                only_moves_values(op)
                and not any(isinstance(x, ops.ReduceKind) for x in op.attribute_values().values())
                and all(self.state_of.get(result) is state for result in op.results)
            ):
                return []
        return products

    def _follow_constants(self, op: SpecOp) -> None:
        if isinstance(op, ops.WeightOp):
            return
        sources = [self.constants_in(operand) for operand in op.operands]
        if not any(sources):
            return

        floats = [found for found, x in zip(sources, op.operands, strict=True) if holds_floats(x)]
        if _copies(op) and all(floats):
            self._sources[op.results[0]] = tuple(dict.fromkeys(x for each in floats for x in each))
            return

        rule = rule_of(op)
        if rule.takes_weight and rule.mma_operands and (sources[0] or sources[1]):
            self.weight_operand[op] = 1 if sources[1] else 0
        for position, constants in enumerate(sources):
            for constant in constants:
                self.readers[constant].append(op)
            if op.operands[position] is rule.table and type_of(rule.table).rank >= 2:
                self.tables.update(constants)
            elif position != self.weight_operand.get(op):
                self.others.update(constants)

    def _find_state(self, sequence: Sequence[SpecOp], results: set[str]) -> None:
        """State keeps one format on its way back to its store, and so is updated in place."""
        copies: dict[SSAValue, SSAValue] = {}
        for op in sequence:
            if isinstance(op, ops.StateOp):
                if stores_to(op.result) and op.symbol not in results:
                    self.state_of[op.result] = op.result
                continue

            position = 0 if is_view(op) else overwritten_operand(op)
            if position is not None and op.operands[position] in self.state_of:
                self.state_of[op.results[0]] = self.state_of[op.operands[position]]
            elif self.state_of and op.results and only_moves_values(op):
                found = (self.state_of.get(each) or copies.get(each) for each in op.operands)
                if state := next(filter(None, found), None):
                    copies[op.results[0]] = state

        for op in reversed(sequence if self.state_of else ()):
            state = self.state_of.get(op.results[0]) if op.results else None
            if state and isinstance(op, ops.StoreOp):
                self.state_of.setdefault(op.value, state)
            elif state:
                self.state_of |= {each: state for each in op.operands if copies.get(each) is state}

        for value, state in self.state_of.items():
            users = (use.operation for use in value.uses)
            self.readers[state] += [op for op in users if isinstance(op, SpecOp)]


def _is_stored_constant(value: SSAValue) -> bool:
    is_resident = isinstance(value.owner, ops.StateOp) and not stores_to(value)
    return is_resident or isinstance(value.owner, ops.WeightOp)


def _copies(op: SpecOp) -> bool:
    """Whether an op only rearranges or converts its floats, or picks whole matrices of them."""
    if len(op.results) != 1 or not holds_floats(op.results[0]):
        return False
    if isinstance(op, ops.GatherOp):
        return type_of(op.input).rank - op.axis > 2
    is_variable = isinstance(op, ops.VariableOp | ops.StoreOp)
    return isinstance(op, ops.CastOp) or (only_moves_values(op) and not is_variable)
