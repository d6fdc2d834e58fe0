"""Finds the precision rules that apply to each op and each tensor of a program."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NoReturn

from xdsl.ir import SSAValue

from meshc.errors import MeshcError, Note, did_you_mean, printable
from meshc.ir.function import Function, walk
from meshc.ir.program import Program
from meshc.ir.recipes import dependencies, is_recipe
from meshc.ir.scopes import scope_of
from meshc.passes.tile.formats.patterns import Pattern, path_of
from meshc.passes.tile.formats.roles import Roles
from meshc.precision import Precision, Settings
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

_Subject = SpecOp | SSAValue
"""An op, or a constant or state."""

_Names = dict[str, list[_Subject]]


class NodeRules:
    """An op answers to its node's name, and to those of the nodes that were fused into it.

    A constant or a state answers to its own name and to those of all its readers, in whichever
    function. So it has one format, which the last matching pattern decides.
    """

    def __init__(self, program: Program, precision: Precision, roles: Roles) -> None:
        self._precision, self._roles = precision, roles
        self._matched: dict[_Subject, set[int]] = defaultdict(set)
        self._combined = cache(self._combine)
        if precision.nodes:
            self._match(program)

    def of(self, *subjects: _Subject) -> Settings:
        """The settings of an op. Of several, the one with the later pattern wins."""
        return self._combined(frozenset(self._rules(subjects)))

    def of_stored(self, value: SSAValue) -> Settings:
        """The settings of a constant or a state."""
        return self.of(value, *self._roles.readers.get(value, ()))

    def of_product(self, op: SpecOp) -> Settings:
        """A product also answers to its weights' names, since JAX gives it none of its own."""
        return self.of(op, *self._weights_of(op))

    def note_idle_rules(self, sequence: Iterable[SpecOp]) -> None:
        """Tells of the user's rules that match only nodes which have nothing for them to set."""
        roles, precision = self._roles, self._precision
        if not precision.matches_all:
            return

        products = [op for op in sequence if "fidelity" in op.attribute_values()]
        multiplying = self._rules(x for op in products for x in (op, *self._weights_of(op)))
        states = set(roles.state_of.values())
        constants = roles.readers.keys() - states
        effective = {
            "activations": set(range(len(precision.nodes))),
            "weights": self._rules(x for each in constants for x in (each, *roles.readers[each])),
            "state": self._rules(x for each in states for x in (each, *roles.readers[each])),
        }
        for index, rule in enumerate(precision.nodes):
            if not any(index in effective.get(key, multiplying) for key in rule.settings.given()):
                keys = " or ".join(rule.settings.given())
                _note(f"{rule.origin}: '{rule.pattern}' changes nothing: its nodes have no {keys}")

        asking = [r for r in precision.defaults if r.settings.given().keys() == {"weights"}]
        if asking and not (roles.weight_operand or roles.tables):
            _note(
                f"{asking[-1].origin}: no product multiplies by a weight that stays on the device; "
                "if the model takes its weights as inputs, name them with --resident"
            )

    def _weights_of(self, op: SpecOp) -> tuple[SSAValue, ...]:
        position = self._roles.weight_operand.get(op)
        return () if position is None else self._roles.constants_in(op.operands[position])

    def _rules(self, subjects: Iterable[_Subject]) -> set[int]:
        return {index for subject in subjects for index in self._matched.get(subject, ())}

    def _combine(self, indices: frozenset[int]) -> Settings:
        settings = self._precision.default
        for index in sorted(indices):
            settings = settings.then(self._precision.nodes[index].settings)
        return settings

    def _match(self, program: Program) -> None:
        fused: dict[str, list[str]] = defaultdict(list)
        for node, heir in program.merged_nodes.items():
            fused[heir].append(node)

        names: dict[str | None, _Names] = defaultdict(lambda: defaultdict(list))
        for function in program.functions:
            for name, subject in self._names_in(function, fused):
                for scope in (function.name, None):
                    names[scope][path_of(name)].append(subject)

        functions = [function.name for function in program.functions]
        for index, rule in enumerate(self._precision.nodes):
            pattern = Pattern.read(rule.pattern, functions)
            paths = names[pattern.function]
            found = pattern.among(paths)
            if not found and self._precision.matches_all:
                _refuse(f"{rule.origin}: '{rule.pattern}'", pattern, paths, functions)
            for path in found:
                for subject in paths[path]:
                    self._matched[subject].add(index)

        if not self._matched:
            example = self._precision.nodes[-1].pattern
            raise MeshcError(
                f"{self._precision.origin}: none of its patterns, such as '{example}', matches a "
                "node of this model; write a file for the names that `meshc report` lists, or use "
                "--dtype, --weights and --fidelity"
            )

    def _names_in(
        self, function: Function, fused: dict[str, list[str]]
    ) -> Iterator[tuple[str, _Subject]]:
        stored: dict[SSAValue, None] = {}
        for op in walk(function.block):
            if isinstance(op, ops.WeightOp | ops.StateOp) or any(map(is_recipe, op.results)):
                continue
            for node in (op.node, *fused.get(op.node, ())):
                yield node, op
                if not path_of(node).startswith(
                    scope := path_of(".".join(scope_of(node, function)))
                ):
                    yield scope + node, op
            operands = (self._roles.state_of.get(each, each) for each in op.operands)
            stored |= dict.fromkeys(x for x in operands if _is_stored(x))

        for value in stored:
            if isinstance(value.owner, ops.StateOp):
                yield value.owner.symbol, value
            yield from ((op.node, value) for op in dependencies(value) if op.node)

        for port, value in function.inputs.items():
            users = [op for use in value.uses if _is_transfer(op := use.operation)]
            yield from (
                (n, each) for n in (port, function.node_of(port)) for each in [value, *users]
            )
        for port, value in function.outputs.items():
            while isinstance(value.owner, SpecOp) and _is_transfer(value.owner):
                value = value.owner.operands[0]
            subject = value.owner if isinstance(value.owner, SpecOp) else value
            yield from ((name, subject) for name in (port, function.node_of(port)))


def _is_stored(value: SSAValue) -> bool:
    return isinstance(value.owner, ops.WeightOp | ops.StateOp) or is_recipe(value)


def _is_transfer(op: object) -> bool:
    return isinstance(op, ops.ToLayoutOp | ops.MeshShardOp)


def _refuse(subject: str, pattern: Pattern, paths: Iterable[str], functions: list[str]) -> NoReturn:
    function, has_slash, _ = pattern.text.partition("/")
    misspelt = has_slash and len(functions) > 1 and did_you_mean(function, functions)
    cure = misspelt or pattern.suggestion(paths) or "; `meshc report` lists their names"
    where = f" of {pattern.function}" if pattern.function else ""
    raise MeshcError(printable(f"{subject} matches no node, weight, state or input{where}{cure}"))


def _note(message: str) -> None:
    warnings.warn(Note(printable(message)), stacklevel=2)
