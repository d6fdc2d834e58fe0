"""Spells the C++ functions of attributes and ops whose length depends on the spec."""

from collections.abc import Sequence

from meshc.spec import lowering, tree
from meshc.spec.emit import code
from meshc.spec.emit.cpp_code import (
    CppWriter,
    FormulaWriter,
    bracketed,
    call,
    function_text,
    parameter_type,
    type_name,
)
from meshc.spec.emit.wrapping import Break, Doc, Parts, group, joined, render
from meshc.spec.model import Attribute, Dialect, Op, Parameter, Spec, Tensor
from meshc.spec.names import words
from meshc.spec.types import BOOL, FLOAT

_CALLED_NAMES = words("execute has_all run_op tensors to_string type_of verify")


def _line(*pieces: Doc, indent: int) -> str:
    return " " * indent + render(Parts(*pieces, ";"), indent)


class CppParts:
    def __init__(self, spec: Spec, dialect: Dialect) -> None:
        self.writer = CppWriter(_CALLED_NAMES | code.function_names(spec))
        self._dialect = dialect

    # Attributes

    def member(self, parameter: Parameter) -> str:
        declared = f"{type_name(parameter.type)} {parameter.name}"

        match parameter.default:
            case None | tree.Literal(_, None) | tree.ListOf(_, ()):
                return f"{declared}{{}};"
        return render(Parts(f"{declared} =", self.writer.hanging(parameter.default), ";"), 2)

    def make_declaration(self, attribute: Attribute) -> str:
        """The declaration of an attribute's `make`.

        Only the defaults after the last required parameter can be default arguments.
        """
        parameters: list[Doc] = []
        omissible = True

        for parameter in reversed(attribute.parameters):
            declared: Doc = self.writer.parameter(parameter.variable)
            omissible &= parameter.default is not None
            if omissible and parameter.default:
                declared = Parts(declared, " = ", self.writer.expression(parameter.default))
            parameters.insert(0, declared)

        return render(Parts(call(f"static {attribute.name} make", parameters), ";"), 2)

    def make_definition(self, attribute: Attribute) -> str:
        variables = [parameter.variable for parameter in attribute.parameters]
        parameters = [self.writer.parameter(variable) for variable in variables]
        value = bracketed(f"{attribute.name} self{{", self.writer.expressions(variables), "}")

        body = [_line(value, indent=2), "  verify(self);", "  return self;"]
        return function_text(call(f"{attribute.name} {attribute.name}::make", parameters), body)

    def equality(self, attribute: Attribute) -> str:
        tests = [f"spec::identical(left.{p.name}, right.{p.name})" for p in attribute.parameters]
        sides = [f"const {attribute.name}&{side * bool(tests)}" for side in (" left", " right")]

        value = group(*joined(tests or ["true"], " &&", Break()), indent=7)
        return function_text(call("bool operator==", sides), [_line("return ", value, indent=2)])

    def printing(self, parameter: Parameter) -> str:
        arguments: list[Doc] = [f'"{parameter.name}"', f"self.{parameter.name}"]
        if parameter.default:
            arguments.append(self.writer.expression(parameter.default))
        return _line(call("members.add", arguments), indent=2).lstrip()

    # Formulas

    def formula_name(self, op: Op) -> str:
        """An op's key in the runtime's table of formulas, which all dialects share."""
        return (
            op.mnemonic if self._dialect.name == "meshc" else f"{self._dialect.name}.{op.mnemonic}"
        )

    def formula(self, op: Op) -> str:
        assert op.formula is not None
        value = op.formula.value
        called = {each.function for each in tree.walk(value) if isinstance(each, tree.BuiltinCall)}
        writer = FormulaWriter(called | {"select"})

        used = tree.names_in(value)
        parameters = [
            f"V {writer.local(each.name)}" if each.name in used else f"V /*{each.name}*/"
            for each in lowering.inputs_of(op)
        ]
        returned = tree.Return(tree.Widen(FLOAT, value) if value.type == BOOL else value)
        return function_text(call("static V apply", parameters), writer.block([returned], 4), 2)

    def term_function(self, op: Op) -> str:
        names = [each.name for each in lowering.inputs_of(op)]
        head = call(f"inline Term {op.mnemonic}", [f"Term {name}" for name in names])
        step = call(
            "meshc::record_step", [f'"{self.formula_name(op)}"', bracketed("{", names, "}")]
        )
        return function_text(head, [_line("return ", step, indent=2)])

    # Ops

    def op_declaration(self, op: Op) -> str:
        return render(Parts(self._op_head(op, launch_default=" = {}"), ";"))

    def execute_declaration(self, op: Op) -> str:
        return render(Parts(self._execute_head(op, op.mnemonic), ";"))

    def kernel_head(self, op: Op) -> str:
        """The head of the definition of an op's kernel, as written outside any namespace."""
        return render(self._execute_head(op, f"{self._dialect.name}::execute::{op.mnemonic}"))

    def _execute_head(self, op: Op, name: str) -> Doc:
        parameters = [f"OpRun& {lowering.own_name(op, 'run')}", *self._inputs(op)]
        parameters += [f"const Tensor& {self.writer.local(each.name)}" for each in op.results]
        return call(f"void {name}", parameters)

    def op_definition(self, op: Op) -> str:
        device, launch, run = (lowering.own_name(op, name) for name in ("device", "launch", "run"))
        paragraphs = [self._verification(op, run), self._execution(op, run)]

        body = [f'  return run_op({device}, {launch}, "{op.mnemonic}", [&](OpRun& {run}) {{']
        body += [_line(doc, indent=4) for doc in paragraphs[0]] + [""]
        body += [_line(doc, indent=4) for doc in paragraphs[1]] + ["  });"]
        return function_text(self._op_head(op), body)

    def _op_head(self, op: Op, launch_default: str = "") -> Doc:
        parameters = self._inputs(op)
        if self._dialect.runtime:
            parameters.insert(0, f"Device& {lowering.own_name(op, 'device')}")
            parameters.append(f"const Launch& {lowering.own_name(op, 'launch')}{launch_default}")

        returns = {0: "void", 1: "Tensor"}.get(len(op.results), f"{op.name}Result")
        return call(f"{returns} {op.mnemonic}", parameters)

    def _inputs(self, op: Op) -> list[str]:
        operands = [
            f"{parameter_type(each.variable.type).replace('TensorType', 'Tensor')} {name}"
            for each, name in zip(op.operands, self._names(op.operands), strict=True)
        ]
        return operands + [self.writer.parameter(each.variable) for each in op.attributes]

    def _names(self, members: Sequence[Parameter | Tensor]) -> list[str]:
        return [self.writer.local(member.name) for member in members]

    def _type_names(self, op: Op) -> list[str]:
        return [lowering.own_name(op, f"{result.name}_type") for result in op.results]

    def _input_types(self, op: Op) -> list[str]:
        types = [f"type_of({name})" for name in self._names(op.operands)]
        return types + self._names(op.attributes)

    def _verification(self, op: Op, run: str) -> list[Doc]:
        inputs = self._input_types(op)
        if not op.results:
            return [call(f"verify_{op.mnemonic}", inputs)]

        inferred, types = lowering.own_name(op, "inferred"), self._type_names(op)
        declared = f"const {type_name(lowering.inferred_type(op))} {inferred} = "
        statements: list[Doc] = [Parts(declared, call(f"infer_{op.mnemonic}", inputs))]

        for index, (name, result) in enumerate(zip(types, op.results, strict=True)):
            type = f"{inferred}.{result.name}" if len(types) > 1 else inferred
            placed = call(f"{run}.place", [str(index), type])
            statements.append(Parts(f"const TensorType {name} = ", placed))
        verifier = lowering.verifier_parts(op)[0]
        return [*statements, call(verifier.name, [*inputs, *types, inferred])]

    def _execution(self, op: Op, run: str) -> list[Doc]:
        operands, attributes = self._names(op.operands), self._names(op.attributes)
        results = self._names(op.results)
        is_view = "view" in op.traits
        statements: list[Doc] = []

        for index, (name, type) in enumerate(zip(results, self._type_names(op), strict=True)):
            made = f"alias({operands[0]}, {type})" if is_view else f"allocate({index}, {type})"
            statements.append(f"const Tensor {name} = {run}.{made}")
        statements.append(
            call(f"{run}.bind", [call("tensors", operands), bracketed("{", results, "}")])
        )

        if not (op.kernel or is_view):
            statements.append(call(f"{run}.declare_attributes", attributes))
        if op.kernel and op.flops:
            flops = call(f"flops_{op.mnemonic}", [*self._input_types(op), *self._type_names(op)])
            statements.append(call(f"{run}.declare_flops", [flops]))

        if op.formula:
            arguments = [run, f'"{self.formula_name(op)}"', bracketed("{", attributes, "}")]
            statements.append(call("meshc::execute_formula", arguments))
        elif not is_view:
            statements.append(
                call(f"execute::{op.mnemonic}", [run, *operands, *attributes, *results])
            )

        if len(results) > 1:
            statements.append(bracketed(f"return {op.name}Result{{", results, "}"))
        elif results:
            statements.append(f"return {results[0]}")
        return statements
