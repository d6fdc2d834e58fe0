"""Finds the precision rules that apply to each op and each tensor of a program."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NoReturn

from xdsl.ir import SSAValue

from meshc.errors import MeshcError, Note, did_you_mean, printable
from meshc.ir.program import Program
from meshc.passes.tile.formats.node_names import Subject, subjects_by_path
from meshc.passes.tile.formats.patterns import Pattern
from meshc.passes.tile.formats.roles import Roles
from meshc.precision import Precision, Settings
from meshc_dialects.support import SpecOp


class NodeRules:
    """An op answers to its node's name, and to those of the nodes that were fused into it.

    A constant or a state answers to its own name and to those of all its readers, in whichever
    function. So it has one format, which the last matching pattern decides.
    """

    def __init__(self, program: Program, precision: Precision, roles: Roles) -> None:
        self._precision, self._roles = precision, roles
        self._matched: dict[Subject, set[int]] = defaultdict(set)
        self._combined = cache(self._combine)
        if precision.nodes:
            self._match(program)

    def of(self, *subjects: Subject) -> Settings:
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
        multiplying = self._rules(
            [*products, *(x for op in products for x in self._weights_of(op))]
        )
        states = set(roles.state_of.values())
        effective = {"activations": set(range(len(precision.nodes)))}
        for key, values in (("weights", roles.readers.keys() - states), ("state", states)):
            effective[key] = self._rules([*values, *(x for v in values for x in roles.readers[v])])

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

    def _rules(self, subjects: Iterable[Subject]) -> set[int]:
        return {index for subject in subjects for index in self._matched.get(subject, ())}

    def _combine(self, indices: frozenset[int]) -> Settings:
        settings = self._precision.default
        for index in sorted(indices):
            settings = settings.then(self._precision.nodes[index].settings)
        return settings

    def _match(self, program: Program) -> None:
        names = subjects_by_path(program, self._roles)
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


def _refuse(subject: str, pattern: Pattern, paths: Iterable[str], functions: list[str]) -> NoReturn:
    function, has_slash, _ = pattern.text.partition("/")
    misspelt = has_slash and len(functions) > 1 and did_you_mean(function, functions)
    cure = misspelt or pattern.suggestion(paths) or "; `meshc report` lists their names"
    where = f" of {pattern.function}" if pattern.function else ""
    raise MeshcError(printable(f"{subject} matches no node, weight, state or input{where}{cure}"))


def _note(message: str) -> None:
    warnings.warn(Note(printable(message)), stacklevel=2)
