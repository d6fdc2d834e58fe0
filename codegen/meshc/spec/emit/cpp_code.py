"""Spells types, expressions and procedures in C++."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from meshc.spec import tree
from meshc.spec.emit import code
from meshc.spec.emit.code import ATOM, COMPARISON, CONDITIONAL, PRECEDENCE, UNARY, CodeWriter
from meshc.spec.emit.wrapping import WIDTH, Break, Doc, Parts, group, joined, render
from meshc.spec.tree import Expression, Statement
from meshc.spec.types import (
    BOOL,
    ELEMENT_CLASSES,
    ELEMENT_TYPE,
    FLOAT,
    INT,
    LABEL,
    STRING,
    ListType,
    OptionalType,
    Type,
    is_a,
)

_TYPES = {
    "int": "Int",
    "float": "double",
    "string": "std::string",
    "element_type": "ElementType",
    "tensor": "TensorType",
    "signature": "spec::Signature",
    "label": "std::string_view",
    "nothing": "void",
}
_ELEMENT_SETS = {
    ELEMENT_CLASSES["number"]: "spec::kNumbers",
    ELEMENT_CLASSES["float"]: "spec::kFloats",
    ELEMENT_CLASSES["integer"]: "spec::kIntegers",
}
_OPERATORS = {"and": "&&", "or": "||", "not": "!"}
_DIVISIONS = {"//": "spec::floor_div", "%": "spec::floor_mod", "/": "spec::divide"}
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}


def bracketed(opening: str, items: Sequence[Doc], closing: str) -> Doc:
    """A list in brackets: on this line, or all on the next, or else one item on each."""
    if not items:
        return opening + closing
    return group(opening, Parts(Break(""), group(*joined(items, ",", Break())), indent=4), closing)


def call(function: str, arguments: Sequence[Doc]) -> Doc:
    return bracketed(f"{function}(", arguments, ")")


def function_text(head: Doc, body: Sequence[str], indent: int = 0) -> str:
    if not body:
        return render(Parts(head, " {}"), indent)
    return "\n".join([render(Parts(head, " {"), indent), *body, " " * indent + "}"])


def quoted(text: str) -> str:
    """A C++ string literal.

    Beyond ASCII it is UTF-8 in octal, so that the compiler's character set does not matter.
    """

    def escaped(character: str) -> str:
        if " " <= character <= "~" or character in _ESCAPES:
            return _ESCAPES.get(character, character)
        return "".join(f"\\{byte:03o}" for byte in character.encode())

    return '"' + "".join(map(escaped, text)).replace("??", "?\\?").replace("??", "?\\?") + '"'


def string(text: str) -> Doc:
    return group(*joined(map(quoted, code.string_chunks(text)), Break()))


def comment(text: str, indent: int = 0) -> str:
    """Prose as `///` lines.

    None ends in a backslash or its trigraph, which would swallow the next line.
    """
    lines = code.wrap_prose(text, WIDTH - indent - 7)
    lines = [f"{line} //" if line.endswith(("\\", "??/")) else line for line in lines]
    return "".join(f"{' ' * indent}/// {line}".rstrip() + "\n" for line in lines)


def type_name(type: Type) -> str:
    match type:
        case ListType(item):
            return "Ints" if item == INT else f"std::vector<{type_name(item)}>"
        case OptionalType(item):
            return f"std::optional<{type_name(item)}>"
    return _TYPES.get(type.name, type.name)


def qualified(dialect: str, name: str) -> str:
    return f"::{dialect}::{name}"


def parameter_type(type: Type) -> str:
    is_small = type in (INT, FLOAT, BOOL, ELEMENT_TYPE, LABEL) or is_a(type, "enum", "flags")
    return type_name(type) if is_small else f"const {type_name(type)}&"


def _parenthesised(doc: Doc) -> Doc:
    return Parts("(", Parts(doc, indent=1), ")")


def _element_case(element: str) -> str:
    return f"ElementType::{'Bool' if element == 'bool' else element.upper()}"


class CppWriter(CodeWriter):
    def declaration(self, procedure: tree.Procedure) -> str:
        return render(
            Parts(self._head(procedure, {each.name for each in procedure.parameters}), ";")
        )

    def definition(self, procedure: tree.Procedure) -> str:
        head = self._head(procedure, tree.names_in(procedure.body))
        return function_text(head, self.block(procedure.body, 2))

    def _head(self, procedure: tree.Procedure, used: set[str]) -> Doc:
        parameters = [self.parameter(each, each.name in used) for each in procedure.parameters]
        return call(f"{type_name(procedure.returns)} {procedure.name}", parameters)

    def parameter(self, variable: tree.Name, is_used: bool = True) -> str:
        name = self.local(variable.name)
        return f"{parameter_type(variable.type)} {name if is_used else f'/*{name}*/'}"

    # Statements

    def statement(self, statement: Statement, indent: int) -> Iterator[str]:
        def line(*pieces: Doc) -> str:
            return " " * indent + render(Parts(*pieces), indent)

        def block(head: str, doc: Doc, body: Sequence[Statement]) -> list[str]:
            opening = line(f"{head} (", Parts(doc, indent=len(head) + 2), ") {")
            return [opening, *self.block(body, indent + 2), line("}")]

        match statement:
            case tree.Require(condition, message):
                failed = self.expression(code.negated(condition))
                yield from block("if", failed, [tree.Fail(message)])
            case tree.Fail(message):
                arguments = [string(message.pattern), *self.expressions(message.arguments)]
                yield line("throw ", call("spec::failure", arguments), ";")
            case tree.Let(variable, tree.Record(type, ())):
                yield line(f"{type_name(type)} {self.local(variable.name)};")
            case tree.Let(variable, value):
                declared = type_name(variable.type) + "&" * isinstance(value, tree.Narrow)
                yield line(
                    f"const {declared} {self.local(variable.name)} =", self.hanging(value), ";"
                )
            case tree.Do(action):
                yield line(self.expression(action), ";")
            case tree.Validate(value):
                yield line(call("verify", [self.expression(value)]), ";")
            case tree.Return(value):
                yield line(self._returning(value))
            case tree.If(condition, body):
                yield from block("if", self.expression(condition), body)
            case tree.ForEach(variable, source, body):
                loop = Parts(self.parameter(variable), " : ", self.expression(source))
                yield from block("for", loop, body)

    def _returning(self, value: Expression) -> Doc:
        doc, precedence = self.ranked(value)
        return Parts("return ", Parts(doc, indent=0 if precedence == ATOM else len("return ")), ";")

    def hanging(self, value: Expression) -> Doc:
        """The value after an `=`, which moves to the next line if it is long."""
        return group(Break(), self.expression(value), indent=4)

    # Expressions

    def ranked(self, expression: Expression) -> tuple[Doc, int]:
        match expression:
            case _ if code.can_overflow(expression):
                return call("spec::fit", [self._exact(expression)[0]]), ATOM
            case tree.Literal(_, int(number) | float(number)) if str(number).startswith("-"):
                return self._literal(expression), UNARY
            case tree.Unary(_, operator, operand):
                return Parts(
                    _OPERATORS.get(operator, operator), self.at_least(operand, ATOM)
                ), UNARY
            case tree.Binary():
                return self.binary(expression)
            case tree.Conditional():
                return group(*self._branches(expression)), CONDITIONAL
            case tree.IsPresent(_, optional, expected):
                test = Parts("" if expected else "!", self.at_least(optional, ATOM), ".has_value()")
                return test, ATOM if expected else UNARY
            case tree.Unwrap(_, optional, proven=True):
                return Parts("*", self.at_least(optional, ATOM)), UNARY
        return self._atom(expression), ATOM

    def at_least(self, expression: Expression, precedence: int) -> Doc:
        doc, own = self.ranked(expression)
        return doc if own >= precedence else _parenthesised(doc)

    def binary(self, expression: tree.Binary) -> tuple[Doc, int]:
        operator, left, right = expression.operator, expression.left, expression.right

        if operator in _DIVISIONS:
            return call(_DIVISIONS[operator], self.expressions([left, right])), ATOM
        if isinstance(expression.type, ListType):
            return call("spec::concat", self.expressions(code.operands_of(expression))), ATOM
        if operator in ("in", "not in"):
            test = self._membership(left, right)
            return (test, ATOM) if operator == "in" else (Parts("!", test), UNARY)
        return self.infix(expression)

    def _membership(self, item: Expression, items: Expression) -> Doc:
        if not isinstance(items, tree.ListOf):
            function = "has_all" if is_a(items.type, "flags") else "spec::contains"
            return call(function, self.expressions([items, item]))

        def viewed(each: Expression) -> Expression:
            is_text = isinstance(each, tree.Literal) and each.type == STRING
            return replace(each, type=LABEL) if is_text else each

        assert isinstance(items.type, ListType)
        type = LABEL if items.type.item == STRING else items.type.item
        listed = bracketed("{", self.expressions([viewed(each) for each in items.items]), "}")
        return call(f"spec::is_among<{type_name(type)}>", [self.expression(viewed(item)), listed])

    def infix(self, expression: tree.Binary) -> tuple[Doc, int]:
        return _infix(expression.operator, list(map(self.ranked, code.operands_of(expression))))

    def _exact(self, expression: Expression) -> tuple[Doc, int]:
        """Arithmetic in a type that is wider than Int, which its first operand brings in."""
        match expression:
            case tree.Unary(_, operator, operand):
                return Parts(operator, call("spec::Wide", [self.expression(operand)])), UNARY
            case tree.Binary(_, operator) if code.is_arithmetic(expression):
                first, *others = code.operands_of(expression)
                rest = [
                    self._exact(each) if code.is_arithmetic(each) else self.ranked(each)
                    for each in others
                ]
                return _infix(operator, [self._exact(first), *rest])
        return call("spec::Wide", [self.expression(expression)]), ATOM

    def _branches(self, expression: Expression) -> list[Doc]:
        if not isinstance(expression, tree.Conditional):
            return [Parts(self.expression(expression), indent=2)]

        condition, then = (
            self.at_least(each, 1) for each in (expression.condition, expression.then)
        )
        branch = group(condition, Break(), "? ", Parts(then, indent=2), indent=4)
        return [branch, Break(), ": ", *self._branches(expression.otherwise)]

    def _atom(self, expression: Expression) -> Doc:
        match expression:
            case tree.Literal():
                return self._literal(expression)
            case tree.Name(_, name):
                return self.local(name)
            case tree.Case(type, name):
                return _element_case(name) if type == ELEMENT_TYPE else f"{type}::{name}"
            case tree.ElementSet(_, elements):
                listed = bracketed("{", list(map(_element_case, elements)), "}")
                return _ELEMENT_SETS.get(elements, listed)
            case tree.ListOf(type, items):
                prefix = "" if type == ListType(LABEL) else type_name(type)
                return bracketed(f"{prefix}{{", self.expressions(items), "}")
            case tree.Record(type, names, values):
                pairs = zip(names, self.expressions(values), strict=True)
                members = [Parts(f".{name} = ", value) for name, value in pairs]
                return bracketed(f"{type_name(type)}{{", members, "}")
            case tree.Member(_, tree.Unwrap(_, optional, proven=True), name):
                return Parts(self.at_least(optional, ATOM), f"->{name}")
            case tree.Member(_, base, name):
                return Parts(self.at_least(base, ATOM), f".{name}")
            case tree.MethodCall(_, base, method, arguments):
                return Parts(self.expression(base), call(f".{method}", self.expressions(arguments)))
            case tree.Comprehension():
                return self._comprehension(expression)
            case tree.BuiltinCall(type, "min" | "max", (tree.ListOf(_, items),)) if items:
                listed = bracketed("{", self.expressions(items), "}")
                return call(f"std::{expression.function}<{type_name(type)}>", [listed])

        function, operands = _as_call(expression)
        return call(function, self.expressions(operands))

    def _literal(self, literal: tree.Literal) -> Doc:
        match literal.value:
            case None:
                return f"{type_name(literal.type)}{{}}"
            case bool(truth):
                return str(truth).lower()
            case str(text):
                return (
                    call("std::string", [string(text)]) if literal.type == STRING else string(text)
                )
            case float(number) if not math.isfinite(number):
                member = "quiet_NaN" if math.isnan(number) else "infinity"
                return f"{'-' * (number < 0)}std::numeric_limits<double>::{member}()"
            case int(number) if number == -(2**63):
                return "std::numeric_limits<Int>::min()"
        return repr(literal.value)

    def _comprehension(self, loop: tree.Comprehension) -> Doc:
        source, body = self.expression(loop.source), loop.body

        # A list that is only looked through needs no allocation.
        if loop.reduction in ("all", "any") and isinstance(loop.source, tree.ListOf):
            opening = f"std::initializer_list<{type_name(loop.variable.type)}>{{"
            source = bracketed(opening, self.expressions(loop.source.items), "}")

        # A filter of `all` or `any` joins the body, so that they stop where Python's do.
        if loop.condition and loop.reduction == "all":
            body = tree.Binary(BOOL, "or", code.negated(loop.condition), body)
        elif loop.condition and loop.reduction == "any":
            body = tree.Binary(BOOL, "and", loop.condition, body)
        elif loop.condition:
            source = call("spec::filter", [source, self._lambda(loop.variable, loop.condition)])

        return call(f"spec::{loop.reduction or 'map'}", [source, self._lambda(loop.variable, body)])

    def _lambda(self, variable: tree.Name, body: Expression) -> Doc:
        parameter = self.parameter(variable, variable.name in tree.names_in(body))
        returns = "" if body.type == BOOL else f" -> {type_name(body.type)}"
        value = self._returning(body)
        return group(f"[&]({parameter}){returns} {{", Parts(Break(), value, indent=2), Break(), "}")


def _infix(operator: str, operands: Sequence[tuple[Doc, int]]) -> tuple[Doc, int]:
    docs = []

    for index, (doc, precedence) in enumerate(operands):
        # Compilers warn of `!a == b`.
        is_negation = PRECEDENCE[operator] == COMPARISON and render(doc).startswith("!")
        needs = code.needs_parentheses(operator, precedence, index == 0) or is_negation
        docs.append(_parenthesised(doc) if needs else doc)

    spelled = _OPERATORS.get(operator, operator)
    return group(*joined(docs, f" {spelled}", Break())), PRECEDENCE[operator]


def _as_call(expression: Expression) -> tuple[str, Sequence[Expression]]:
    match expression:
        case tree.Call(_, function, arguments):
            return function, arguments
        case tree.BuiltinCall(type, "min" | "max" as function, (_, _) as arguments):
            return f"std::{function}<{type_name(type)}>", arguments
        case tree.BuiltinCall(_, "prod", (tree.Slice() as part,)):
            return "spec::slice_prod", _as_call(part)[1]
        case tree.BuiltinCall(type, function, arguments):
            return f"{'std' if type == FLOAT else 'spec'}::{function}", arguments
        case tree.Index(_, base, index):
            return "spec::at", [base, index]
        case tree.Slice(_, base, start, stop):
            return "spec::slice", [base, start or tree.Literal(INT, 0), *filter(None, [stop])]
        case tree.Unwrap(_, optional):
            return "spec::present", [optional]
        case tree.Holds(_, value, attribute):
            return f"std::holds_alternative<{attribute}>", [value]
        case tree.Narrow(type, value):
            return f"spec::narrow<{type}>", [value]
        case tree.Widen(type, value):
            return f"static_cast<{type_name(type)}>", [value]
    raise TypeError(f"not an expression: {expression}")


class FormulaWriter(CppWriter):
    """Spells a formula over a type V, whose primitives are found by argument-dependent lookup."""

    def ranked(self, expression: Expression) -> tuple[Doc, int]:
        match expression:
            case tree.Literal(_, number):
                return f"V({number!r})", ATOM
            case tree.Widen(_, mask):
                return call("V", [self.expression(mask)]), ATOM
            case tree.BuiltinCall(_, primitive, arguments):
                return call(primitive, self.expressions(arguments)), ATOM
            case tree.Conditional(_, condition, then, otherwise):
                return call("select", self.expressions([condition, then, otherwise])), ATOM
            case tree.Binary():
                return self.infix(expression)
        return super().ranked(expression)
