"""Writes a program's entry functions, in which each stack of layers is a loop."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from meshc.backends.cpp.calls import weight_call
from meshc.backends.cpp.constants import Constants
from meshc.backends.cpp.identifiers import Abbreviator, Scope, identifier
from meshc.backends.cpp.layers import LayerText
from meshc.backends.cpp.literals import string_literal
from meshc.backends.cpp.statements import StatementWriter, compound, parameter
from meshc.backends.cpp.variables import Variables, label_of, layer_names
from meshc.backends.cpp.weights import WeightStruct
from meshc.backends.cpp.wrapping import (
    INDENT,
    Code,
    braces,
    call,
    definition,
    lines,
    paragraphs,
    prefixed,
    wrap,
)
from meshc.backends.laid_out import LaidOutProgram
from meshc.ir.function import Function
from meshc.ir.placement import addresses_of
from meshc.ir.stacks import Stack, find_stacks
from meshc.ir.statements import is_weight, statements_of, tensor_behind, with_nested
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

_FIXED_NAMES = """
    branch chain device for_each_layer forward index loader loop nodes program weights
"""
"""The identifiers that the templates and the writers use themselves."""


class ModelText:
    """The functions of model.cpp, and the constants and weights that they refer to."""

    def __init__(self, program: LaidOutProgram) -> None:
        scope = Scope([*_FIXED_NAMES.split(), *ops.OPS])
        self.constants = Constants(scope)
        self.weights = WeightStruct(scope)
        self.layers: list[LayerText] = []

        names = ["forward"]
        if len(program.functions) > 1:
            names = [scope.claim(identifier(each.name, "function")) for each in program.functions]

        self.functions = []
        for function, name in zip(program.functions, names, strict=True):
            stacks, prefix = find_stacks(function), f"{name}_" if len(names) > 1 else ""
            wishes = zip(stacks, layer_names(stacks, function), strict=True)
            named = {stack: scope.claim(prefix + wish) for stack, wish in wishes}
            self.functions.append(FunctionText(function, name, named, program.state, self))


class FunctionText(StatementWriter):
    """An entry function. It is the `Spelling` of its own ops."""

    def __init__(
        self,
        function: Function,
        name: str,
        stacks: dict[Stack, str],
        state: Sequence[ops.StateOp],
        model: ModelText,
    ) -> None:
        """`stacks` has the name of each stack's function."""
        super().__init__(self, model.constants)
        self.name, self._function, self._model, self._layer_names = name, function, model, stacks
        self._scope = Scope(outer=model.constants.scope)
        self._stacks = {op: stack for stack in stacks for layer in stack.layers for op in layer}
        self._reads_weights = False

        statements = statements_of(function.block)
        everything = [op for each in statements for op in with_nested(each)]
        outputs = list(map(tensor_behind, function.outputs.values()))
        read = {*outputs, *(tensor_behind(value) for op in everything for value in op.operands)}
        state = [op for op in state if op.result in read]

        self._names = self._name_ports(state)
        stacked = {op for stack in stacks for ops in stack.counterparts for op in ops}
        labels = {op: label_of(op, function) for op in everything if op not in stacked}
        self._variables = Variables(labels, self._scope)
        self._names |= self._variables.of

        declarations = lines(map(self._state_declaration, state), INDENT)
        calls = self.block(statements, INDENT)
        returning = wrap(prefixed("return ", braces(*map(self._tensor, outputs))), INDENT) + ";"
        self.body = paragraphs([declarations, calls, returning], INDENT)

        parameters = [
            parameter("Device&", "device", is_used=bool(calls or state)),
            parameter("const Weights&", "weights", is_used=self._reads_weights),
            *(
                parameter("const Tensor&", self._names[value], is_used=value in read)
                for value in function.inputs.values()
            ),
        ]
        self.signature = wrap(call(f"std::vector<Tensor> {name}", *parameters), 0, trailing=2)

    def statement(self, op: SpecOp, indent: int) -> str:
        """The text of a statement. A stack's first has the loop, and its others have none."""
        stack = self._stacks.get(op)
        if stack is None:
            return super().statement(op, indent)
        return self._loop(stack, indent) if op is stack.layers[0][0] else ""

    # Spelling

    def operand(self, op: SpecOp, index: int) -> str:
        value = tensor_behind(op.operands[index])
        if is_weight(value):
            return self._weight(value, self._variables.weight_name(op, index))
        return self._names[value]

    def result(self, value: SSAValue) -> str:
        return self._names[value]

    def node(self, op: SpecOp) -> str:
        return string_literal(op.node)

    def address(self, op: SpecOp, index: int) -> str:
        return hex(addresses_of(op)[index])

    def _tensor(self, value: SSAValue) -> str:
        return self._weight(value, "constant") if is_weight(value) else self._names[value]

    def _weight(self, value: SSAValue, wish: str) -> str:
        assert isinstance(value.owner, ops.WeightOp)
        declared = weight_call(value, self.address(value.owner, 0), self._constants)
        return self._member(value, wish, "Tensor", declared)

    def _member(self, key: SSAValue | Stack, wish: str, type: str, value: Code) -> str:
        self._reads_weights = True
        return self._model.weights.member(key, wish, type, lambda _: value)

    # Inputs and state

    def _name_ports(self, state: Sequence[ops.StateOp]) -> dict[SSAValue, str]:
        ports: list[tuple[str, SSAValue]] = [(op.symbol, op.result) for op in state]
        ports += self._function.inputs.items()
        names = Abbreviator(name for name, _ in ports)
        return {
            value: self._scope.claim(stem := names.stem(name, "input"), f"{stem}_input")
            for name, value in ports
        }

    def _state_declaration(self, op: ops.StateOp) -> str:
        value = call("device.state", string_literal(op.symbol))
        return definition(f"const Tensor {self._names[op.result]}", value, INDENT)

    # Stacks

    def _loop(self, stack: Stack, indent: int) -> str:
        """Declares what the layers are handed and what they give, and then calls each."""
        name = self._layer_names[stack]
        layer = LayerText(stack, self._function, name, self._constants, self._names)
        self._model.layers.append(layer)

        arguments = ["device", *self._layer_weights(layer), "index"]
        declarations, targets = [], []
        for argument in layer.arguments:
            if argument.carried_from:
                variable = self._scope.claim(argument.name)
                first = self._tensor(argument.values[0])
                declarations.append(definition(f"Tensor {variable}", first, indent))
                self._names[argument.carried_from[-1]] = variable
                arguments.append(variable)
                targets.append(variable)
            elif len(set(argument.values)) == 1:
                arguments.append(self._tensor(argument.values[0]))
            else:
                variable = self._scope.claim(f"all_{argument.name}")
                tensors = braces(*map(self._tensor, argument.values))
                declarations.append(definition(f"const Tensor {variable}[]", tensors, indent))
                arguments.append(f"{variable}[index]")

        for column in layer.collected:
            variable = self._scope.claim(f"all_{layer.result(column[0])}")
            declarations.append(f"Tensor {variable}[{layer.count}];")
            self._names |= {value: f"{variable}[{at}]" for at, value in enumerate(column)}
            targets.append(f"{variable}[index]")

        head = f"for (Int index = 0; index < {layer.count}; ++index)"
        body = _assignment(targets, call(name, *arguments), indent + INDENT)
        return lines([*declarations, compound(head, body, indent)], indent)

    def _layer_weights(self, layer: LayerText) -> list[str]:
        """The argument that gives a layer its weights, if it has any."""
        if not layer.weights.members:
            return []
        value = call(f"for_each_layer<{layer.weights_type}, {layer.count}>", "device")
        type = f"std::array<{layer.weights_type}, {layer.count}>"
        return [
            self._member(layer.stack, layer.name.replace("layer", "layers"), type, value)
            + "[index]"
        ]


def _assignment(targets: Sequence[str], value: Code, indent: int) -> str:
    if not targets:
        return wrap(value, indent) + ";"
    target = call("std::tie", *targets) if targets[1:] else targets[0]
    return definition(wrap(target, indent, trailing=2), value, indent)
