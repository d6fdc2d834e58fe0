"""Writes each weight as a declaration and each op as a call, going by the op's definition alone."""

import enum
from dataclasses import MISSING, fields, is_dataclass

from xdsl.ir import SSAValue

from meshc.backends.cpp.constants import Constants
from meshc.backends.cpp.identifiers import Scope
from meshc.backends.cpp.literals import literal, qualified, string_literal, type_name
from meshc.backends.cpp.variables import name_tensors
from meshc.backends.cpp.wrapping import Code, braces, call, definition, prefixed, wrap
from meshc.backends.laid_out import LaidOutProgram, layout_of
from meshc.ir.placement import addresses_of, schedule_of
from meshc.ir.traits import is_view
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of

_INDENT = 2
_TEMPLATE_NAMES = ("chain", "device", "forward", "loader", "program", "weights")


class Statements:
    """The pieces of model.cpp. Asking for them gathers the constants that they need."""

    def __init__(self, program: LaidOutProgram) -> None:
        scope = Scope([*_TEMPLATE_NAMES, *ops.OPS])
        self._program = program
        self._variables = name_tensors(program, scope)
        self.constants = Constants(scope)

    def signature(self) -> str:
        program = self._program
        uses_weights = any(weight.result.uses for weight in program.weights)
        parameters = [
            _parameter("Device&", "device", bool(program.calls)),
            _parameter("const Weights&", "weights", uses_weights),
            *(
                _parameter("const Tensor&", self._variables[value], bool(value.uses))
                for value in program.inputs.values()
            ),
        ]
        return wrap(call("std::vector<Tensor> forward", *parameters), 0, trailing=2)

    def weight(self, op: ops.WeightOp) -> str:
        type = type_of(op.result)
        (placement,) = self._placements(op)
        value = call("device.weight", literal(type.shape), literal(type.element), placement)
        return definition(f"Tensor {self._variables[op.result]}", value, _INDENT)

    def call(self, op: SpecOp) -> str:
        value = call(
            qualified(op.name),
            "device",
            *(self._operand(name, group) for name, group in op.operand_groups().items()),
            *(self._attribute(op, name, value) for name, value in op.attribute_values().items()),
            *([self._launch(op)] if op.results else []),
        )

        match [self._variables[result] for result in op.results]:
            case []:
                return wrap(value, _INDENT) + ";"
            case [variable]:
                return definition(f"const Tensor {variable}", value, _INDENT)
            case variables:
                return definition(f"const auto [{', '.join(variables)}]", value, _INDENT)

    def returning(self) -> str:
        outputs = braces(*map(self._tensor, self._program.outputs.values()))
        return wrap(prefixed("return ", outputs), _INDENT) + ";"

    def _tensor(self, value: SSAValue) -> str:
        is_weight = isinstance(value.owner, ops.WeightOp)
        return ("weights." if is_weight else "") + self._variables[value]

    def _operand(self, name: str, group: SSAValue | tuple[SSAValue, ...] | None) -> Code:
        if isinstance(group, SSAValue):
            return self._tensor(group)
        if group:
            return braces(*map(self._tensor, group))
        holder = "std::optional" if group is None else "std::vector"
        return self.constants.absent(name, f"{holder}<Tensor>")

    def _attribute(self, op: SpecOp, name: str, value: object) -> Code:
        if isinstance(value, enum.Enum):
            return literal(value)
        if _is_default_struct(value):
            return self.constants.absent(name, type_name(value))
        if is_dataclass(value):
            return self.constants.name(value, op.definition.mnemonic)
        return prefixed(f"/*{name}=*/", literal(value))

    def _launch(self, op: SpecOp) -> Code:
        placements = self._placements(op)
        parts = [string_literal(op.node), braces(*placements) if placements[1:] else placements[0]]
        if not is_view(op):
            parts.append(self.constants.name(schedule_of(op), op.definition.mnemonic))
        return braces(*parts)

    def _placements(self, op: SpecOp) -> list[Code]:
        """A view, and a tensor on the host, have no address of their own."""
        placements: list[Code] = []
        for index, layout in enumerate(map(layout_of, op.results)):
            parts = [self.constants.name(layout, op.definition.mnemonic)]
            if not is_view(op) and layout.space != ops.MemorySpace.Host:
                parts.append(hex(addresses_of(op)[index]))
            placements.append(braces(*parts))
        return placements


def _parameter(type: str, name: str, is_used: bool) -> str:
    return f"{type} {name}" if is_used else f"{type} /*{name}*/"


def _is_default_struct(value: object) -> bool:
    return is_dataclass(value) and all(
        field.default is not MISSING and getattr(value, field.name) == field.default
        for field in fields(value)
    )
