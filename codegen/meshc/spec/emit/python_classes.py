"""Spells the parts of the Python classes of attributes and ops."""

from collections.abc import Iterator, Sequence

from meshc.spec import lowering, tree
from meshc.spec.emit import code
from meshc.spec.emit.python_code import (
    CALLED_NAMES,
    NumpyWriter,
    PythonWriter,
    VectorisedWriter,
    bracketed,
    call,
    keywords,
    string,
    tuple_of,
    type_name,
)
from meshc.spec.emit.wrapping import Doc, Parts, render
from meshc.spec.model import Attribute, Enum, EnumCase, Op, Operand, Parameter, Spec, Tensor
from meshc.spec.types import ELEMENTS, ListType, Named, OptionalType, Type


class PythonClasses:
    def __init__(self, spec: Spec) -> None:
        self.writer = PythonWriter(CALLED_NAMES | code.function_names(spec))
        self._vectorised = VectorisedWriter(CALLED_NAMES | code.function_names(spec))
        self._implementers = {
            interface.name: [type.name for type in interface.implementers]
            for dialect in spec.dialects
            for interface in dialect.interfaces
        }

    def function(self, procedure: tree.Procedure) -> str:
        return (self._vectorised if procedure.is_vectorised else self.writer).definition(procedure)

    def enum_member(self, enum: Enum, case: EnumCase) -> str:
        value = f"{case.value:#x}" if enum.is_flags else str(case.value)
        if enum.is_flags and case in enum.cases:
            value = f"1 << {case.value.bit_length() - 1}"
        return render(Parts(case.name, " = ", tuple_of([value, string(case.spelling)])), 4)

    # Parameters

    def kind(self, type: Type) -> Doc:
        """The support library's object that checks, prints and parses values of a type."""
        match type:
            case ListType(item):
                return call("ListOf", [self.kind(item)])
            case OptionalType(item):
                return call("OptionalOf", [self.kind(item)])
            case Named(name, "interface"):
                return call("OneOf", self._implementers[name])
            case Named(name, "attribute"):
                return f"RecordOf({name})"
            case Named(name):
                return f"EnumOf({name})"
        return type.name.upper()

    def default_constants(self, owner: str, parameters: Sequence[Parameter]) -> Iterator[str]:
        """A constant for each default that takes a call, since linters want those named."""
        for parameter in parameters:
            if parameter.default and not _is_literal(parameter.default):
                value = self.writer.standalone(parameter.default)
                yield render(Parts(_constant_name(owner, parameter), " = ", value))

    def _default(self, owner: str, parameter: Parameter) -> list[Doc]:
        if parameter.default is None:
            return []
        if not _is_literal(parameter.default):
            return [_constant_name(owner, parameter)]
        return [self.writer.expression(parameter.default)]

    def _declaration(self, owner: str, parameter: Parameter, annotation: str) -> Doc:
        default = self._default(owner, parameter)
        return Parts(f"{parameter.name}: {annotation}", " = " * len(default), *default)

    # Attributes

    def fields(self, attribute: Attribute) -> Iterator[tuple[str, str]]:
        """Each line of the dataclass, with its summary."""
        defaults = [parameter.default is not None for parameter in attribute.parameters]
        if defaults != sorted(defaults):
            yield "_: KW_ONLY", ""

        for parameter in attribute.parameters:
            declaration = self._declaration(attribute.name, parameter, type_name(parameter.type))
            yield render(declaration, 4), parameter.summary

    def kinds(self, attribute: Attribute) -> str:
        kinds = tuple_of([self.kind(parameter.type) for parameter in attribute.parameters])
        return render(Parts("_kinds = ", kinds), 4)

    def checks(self, attribute: Attribute) -> str:
        return "\n".join(self.writer.block(attribute.checks, 8))

    # Ops

    def definition(self, op: Op) -> str:
        members: dict[str, Doc] = {"mnemonic": string(op.mnemonic), "summary": string(op.summary)}
        lists: dict[str, list[Doc]] = {
            "traits": list(map(string, op.traits)),
            "effects": list(map(string, op.effects)),
            "operands": list(map(self._tensor, op.operands)),
            "attributes": [self._attribute(op, each) for each in op.attributes],
            "results": list(map(self._tensor, op.results)),
        }
        members |= {name: tuple_of(items) for name, items in lists.items() if items}

        if op.factor_roles:
            roles = [f'"{factor}": "{role}"' for factor, role in op.factor_roles.items()]
            members["factor_roles"] = bracketed("{", roles, "}")
        if op.region is not None:
            members["region"] = tuple_of(list(map(string, op.region)))
        if op.overwrites:
            members["overwrites"] = string(op.overwrites)
        if op.rule:
            members["rule"] = string(op.rule)
        if op.formula:
            members["formula"] = string(op.formula.source)
            members["operations"] = tuple_of(list(map(string, op.formula.operations)))
        if op.onnx:
            members["onnx"] = tuple_of([string(op.onnx.domain), string(op.onnx.op)])

        for role in ("infer", "verify", "flops") if op.flops else ("infer", "verify"):
            members[role] = f"verifiers.{role}_{op.mnemonic}"
        return render(Parts("definition = ", call("OpDefinition", keywords(members.items()))), 4)

    def _tensor(self, tensor: Tensor) -> Doc:
        members: dict[str, Doc] = {}

        if isinstance(tensor, Operand):
            members |= {flag: "True" for flag in ("optional", "variadic") if getattr(tensor, flag)}
            if tensor.elements != ELEMENTS:
                allowed = tree.ElementSet(tensor.variable.type, tensor.elements)
                members["elements"] = self.writer.expression(allowed)
        if tensor.layouts:
            members["layouts"] = self.writer.expression(tensor.layouts)
        if tensor.factors is not None:
            members["factors"] = tuple_of(list(map(string, tensor.factors)))

        return call("TensorDefinition", [string(tensor.name), *keywords(members.items())])

    def _attribute(self, op: Op, attribute: Parameter) -> Doc:
        default = self._default(op.name, attribute)
        return call("Parameter", [string(attribute.name), self.kind(attribute.type), *default])

    def accessors(self, op: Op) -> Iterator[str]:
        for operand in op.operands:
            annotation = type_name(operand.variable.type).replace("TensorType", "SSAValue")
            yield f"{operand.name} = OperandValue[{annotation}]()"
        for attribute in op.attributes:
            yield f"{attribute.name} = AttributeValue[{type_name(attribute.type)}]()"
        for result in op.results:
            yield f"{result.name} = ResultValue()"

    def constructor(self, op: Op) -> str:
        parameters: list[Doc] = ["self", *_operand_parameters(op.operands), "*"]
        parameters += [
            self._declaration(op.name, each, type_name(each.type, "Sequence[{}]"))
            for each in op.attributes
        ]
        parameters += ['node: str = ""', "layouts: Sequence[Record | None] | None = None"]

        groups = [tuple_of([each.name for each in group]) for group in (op.operands, op.attributes)]
        head = render(Parts(call("def __init__", parameters), " -> None:"), 4)
        return f"{head}\n        {render(call('self._build', [*groups, 'node', 'layouts']), 8)}"

    def evaluator(self, op: Op) -> str:
        assert op.formula is not None
        writer = NumpyWriter({"np", "numerics", "number", "formula"})
        operands = [writer.local(operand.name) for operand in op.operands]
        attributes = [writer.local(attribute.name) for attribute in op.attributes]

        parameters = [f"{name}: Array" for name in operands]
        parameters += [f"{name}: float" for name in attributes]
        head = Parts(call("def evaluate", parameters), " -> Array:")

        inner = ["number: numerics.Number", *(f"{name}: Array" for name in operands + attributes)]
        formula = Parts(call("def formula", inner), " -> Any:")
        value = Parts("return ", writer.standalone(op.formula.value))

        arguments = [f"{op.name}Op.definition", "formula", tuple_of(operands), tuple_of(attributes)]
        result = Parts("return ", call("numerics.evaluate", arguments))
        return (
            f"{render(head, 4)}\n"
            f"        {render(formula, 8)}\n"
            f"            {render(value, 12)}\n\n"
            f"        {render(result, 8)}"
        )

    def verifiers(self, op: Op) -> list[str]:
        procedures = [*lowering.op_procedures(op), lowering.flop_counter(op)]
        return [self.writer.definition(each) for each in procedures if each]


def _operand_parameters(operands: Sequence[Operand]) -> list[str]:
    """The operand parameters of an op's constructor.

    Only those after the last one that is required can be left out.
    """
    parameters: list[str] = []
    omissible = True

    for operand in reversed(operands):
        omissible &= operand.optional or operand.variadic
        annotation = type_name(operand.variable.type, "Sequence[{}]")
        default = (" = ()" if operand.variadic else " = None") if omissible else ""
        parameters.insert(
            0, f"{operand.name}: {annotation.replace('TensorType', 'SSAValue')}{default}"
        )
    return parameters


def _is_literal(value: tree.Expression) -> bool:
    return all(
        isinstance(each, tree.Case | tree.ListOf)
        or (isinstance(each, tree.Literal) and _is_plain(each))
        for each in tree.walk(value)
    )


def _is_plain(literal: tree.Literal) -> bool:
    is_short = len(str(literal.value)) < 30
    return (
        is_short
        and str(literal.value) not in ("inf", "-inf", "nan")
        and not isinstance(literal.type, Named)
    )


def _constant_name(owner: str, parameter: Parameter) -> str:
    return f"_{owner}_{parameter.name}"
