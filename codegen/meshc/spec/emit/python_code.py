"""Spells types, expressions and procedures in Python."""

import math
from collections.abc import Iterable, Iterator, Sequence

from meshc.spec import tree
from meshc.spec.emit import code
from meshc.spec.emit.code import ATOM, COMPARISON, CONDITIONAL, PRECEDENCE, UNARY, CodeWriter
from meshc.spec.emit.wrapping import WIDTH, Break, Doc, IfBroken, Parts, group, joined, render
from meshc.spec.names import words
from meshc.spec.tree import Expression, Statement
from meshc.spec.types import ELEMENT_CLASSES, FLOAT, ListType, OptionalType, Type, is_a

CALLED_NAMES = words("""
    abs all any byte_size ceil_div expect_type failure float is_float is_integer is_signed
    isinstance max_of len max min narrow np numerics present prod range_of min_of sorted sum_of
    checked_shape fit
""")

_TYPES = {
    "string": "str",
    "label": "str",
    "element_type": "ElementType",
    "tensor": "TensorType",
    "signature": "Signature",
    "nothing": "None",
}
_ELEMENT_SETS = {
    ELEMENT_CLASSES["number"]: "NUMBERS",
    ELEMENT_CLASSES["float"]: "FLOATS",
    ELEMENT_CLASSES["integer"]: "INTEGERS",
}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def bracketed(opening: str, items: Sequence[Doc], closing: str) -> Doc:
    """A list in brackets: on this line, or all on the next, or else one item on each."""
    if not items:
        return opening + closing

    inner = group(*joined(items, ",", Break()), IfBroken("," if len(items) > 1 else ""))
    return group(opening, Parts(Break(""), inner, indent=4), Break(""), closing)


def call(function: str, arguments: Sequence[Doc]) -> Doc:
    return bracketed(f"{function}(", arguments, ")")


def keywords(values: Iterable[tuple[str, Doc]]) -> list[Doc]:
    return [Parts(name, "=", value) for name, value in values]


def tuple_of(items: Sequence[Doc]) -> Doc:
    return bracketed("(", [Parts(items[0], ",")] if len(items) == 1 else items, ")")


def string(text: str) -> Doc:
    quoted = ['"' + _escape(chunk).replace('"', '\\"') + '"' for chunk in code.string_chunks(text)]
    return group(*joined(quoted, Break()))


def docstring(text: str, indent: int) -> str:
    """Prose as a docstring, with its quotes and backslashes escaped."""
    lines = code.wrap_prose(text, WIDTH - indent - 8)
    lines = [line.replace("\\", "\\\\").replace('"', '\\"') for line in lines]

    if len(lines) > 1:
        lines = [lines[0], *(line and " " * indent + line for line in lines[1:]), " " * indent]
    return '"""' + "\n".join(lines) + '"""'


def type_name(type: Type, sequence: str = "tuple[{}, ...]") -> str:
    match type:
        case ListType(item):
            return sequence.format(type_name(item, sequence))
        case OptionalType(item):
            return f"{type_name(item, sequence)} | None"
    return _TYPES.get(type.name, type.name)


def _escape(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _parenthesised(doc: Doc) -> Doc:
    return bracketed("(", [doc], ")")


def _can_divide_by_minus_one(expression: Expression) -> bool:
    """The least integer over -1 is the one quotient that does not fit 64 bits."""
    match expression:
        case tree.Binary(_, "//", _, divisor):
            return not isinstance(divisor, tree.Literal) or divisor.value == -1
    return False


class PythonWriter(CodeWriter):
    def definition(self, procedure: tree.Procedure, indent: int = 0) -> str:
        parameters = [
            f"{self.local(each.name)}: {self.annotation(each.type)}"
            for each in procedure.parameters
        ]
        head = Parts(
            call(f"def {procedure.name}", parameters), " -> ", self.annotation(procedure.returns)
        )

        lines = [render(Parts(head, ":"), indent)]
        if procedure.summary:
            lines.append(" " * (indent + 4) + docstring(procedure.summary, indent + 4))
        body = self.block(procedure.body, indent + 4)
        return "\n".join(lines + (body or [" " * (indent + 4) + "pass"]))

    def annotation(self, type: Type) -> str:
        return type_name(type)

    def builtin(self, name: str) -> str:
        """The spelling of `float`, `fit`, `min` and the like."""
        return name

    # Statements

    def statement(self, statement: Statement, indent: int) -> Iterator[str]:
        def line(*pieces: Doc) -> str:
            return " " * indent + render(Parts(*pieces), indent)

        match statement:
            case tree.Require(condition, message):
                yield line("if ", self.standalone(code.negated(condition)), ":")
                yield from self.statement(tree.Fail(message), indent + 4)
            case tree.Fail(message):
                arguments = [string(message.pattern), *self.expressions(message.arguments)]
                yield line("raise ", call("failure", arguments))
            case tree.Let(variable, value):
                yield line(self.local(variable.name), " = ", self.standalone(value))
            case tree.Do(action):
                yield line(self.expression(action))
            case tree.Return(value):
                yield line("return ", self.standalone(value))
            case tree.If(condition, body):
                yield from self._if(condition, body, indent)
            case tree.ForEach(variable, source, body):
                yield line(f"for {self.local(variable.name)} in ", self.expression(source), ":")
                yield from self.block(body, indent + 4)

    def _if(self, condition: Expression, body: Sequence[Statement], indent: int) -> Iterator[str]:
        match [each for each in body if not isinstance(each, tree.Validate)]:
            case []:
                return
            case [tree.If(inner, inner_body)]:
                both = tree.Binary(condition.type, "and", condition, inner)
                yield from self._if(both, inner_body, indent)
            case _:
                yield " " * indent + render(Parts("if ", self.standalone(condition), ":"), indent)
                yield from self.block(body, indent + 4)

    def standalone(self, expression: Expression) -> Doc:
        """An expression outside any brackets, which gets some if it needs several lines."""
        doc, precedence = self.ranked(expression)
        if precedence == ATOM or isinstance(expression, tree.Unary):
            return doc
        return group(IfBroken("("), Parts(Break(""), doc, indent=4), Break(""), IfBroken(")"))

    # Expressions

    def ranked(self, expression: Expression) -> tuple[Doc, int]:
        if code.can_overflow(expression) or _can_divide_by_minus_one(expression):
            return call(self.builtin("fit"), [self._exact(expression)[0]]), ATOM
        return self._exact(expression)

    def _exact(self, expression: Expression) -> tuple[Doc, int]:
        match expression:
            case tree.Literal(_, int(number) | float(number)) if str(number).startswith("-"):
                return self._atom(expression), UNARY
            case tree.Unary(_, "not", operand):
                return Parts("not ", self.at_least(operand, UNARY)), PRECEDENCE["not"]
            case tree.Unary(_, operator, operand):
                return Parts(operator, self.at_least(operand, ATOM)), UNARY
            case tree.Binary() if not isinstance(expression.type, ListType):
                return self._binary(expression)
            case tree.Conditional():
                return group(*self._branches(expression)), CONDITIONAL
            case tree.IsPresent(_, optional, expected):
                test = " is not None" if expected else " is None"
                return Parts(self.at_least(optional, ATOM), test), COMPARISON
            case tree.Unwrap(_, value, proven=True):
                return self.ranked(value)
            case tree.Widen(type, value) if type != FLOAT:
                return self.ranked(value)
        return self._atom(expression), ATOM

    def at_least(self, expression: Expression, precedence: int) -> Doc:
        doc, own = self.ranked(expression)
        return doc if own >= precedence else _parenthesised(doc)

    def _binary(self, expression: tree.Binary) -> tuple[Doc, int]:
        operator, operands = expression.operator, code.operands_of(expression)
        if operator == "//":  # Each quotient of a run needs its own check.
            operands = [expression.left, expression.right]

        if operator in _MIRRORED and isinstance(operands[0], tree.Literal):
            operator, operands = _MIRRORED[operator], operands[::-1]

        spell = self._exact if code.is_arithmetic(expression) else self.ranked
        docs = [
            _parenthesised(doc) if code.needs_parentheses(operator, precedence, index == 0) else doc
            for index, (doc, precedence) in enumerate(map(spell, operands))
        ]
        return group(*joined(docs, Break(), f"{operator} ")), PRECEDENCE[operator]

    def _branches(self, expression: Expression) -> list[Doc]:
        if not isinstance(expression, tree.Conditional):
            return [self.expression(expression)]

        then, condition = (
            self.at_least(each, 1) for each in (expression.then, expression.condition)
        )
        branch = group(then, Break(), "if ", condition)
        return [branch, Break(), "else ", *self._branches(expression.otherwise)]

    def _atom(self, expression: Expression) -> Doc:
        match expression:
            case tree.Literal():
                return self._literal(expression)
            case tree.Name(_, name):
                return self.local(name)
            case tree.Case(type, name):
                return f"{type_name(type)}.{name}"
            case tree.ElementSet(_, elements):
                listed = tuple_of([f"ElementType.{element}" for element in elements])
                return _ELEMENT_SETS.get(elements, listed)
            case tree.ListOf() | tree.Binary():
                return tuple_of(self._items(expression))
            case tree.Record(type, names, values):
                members = zip(names, self.expressions(values), strict=True)
                return call(type_name(type), keywords(members))
            case tree.Member(_, base, name):
                return Parts(self.at_least(base, ATOM), f".{name}")
            case tree.Index(_, base, index):
                return Parts(
                    self.at_least(base, ATOM), bracketed("[", [self.expression(index)], "]")
                )
            case tree.Slice(_, base, start, stop):
                first, last = (self.at_least(end, 1) if end else "" for end in (start, stop))
                return Parts(self.at_least(base, ATOM), "[", first, ":", last, "]")
        return self._call(expression)

    def _call(self, expression: Expression) -> Doc:
        match expression:
            case tree.Call(_, function, arguments):
                return call(function, self.expressions(arguments))
            case tree.BuiltinCall():
                return self._builtin_call(expression)
            case tree.MethodCall(_, base, method, arguments):
                return Parts(self.expression(base), call(f".{method}", self.expressions(arguments)))
            case tree.Comprehension(_, reduction):
                return call(reduction or "tuple", [self._generator(expression)])
            case tree.Unwrap(_, optional):
                return call("present", [self.expression(optional)])
            case tree.Holds(_, value, attribute):
                return call("isinstance", [self.expression(value), attribute.name])
            case tree.Narrow(type, value):
                return call("narrow", [self.expression(value), type_name(type)])
            case tree.Widen(_, value):
                return call(self.builtin("float"), [self.expression(value)])
        raise TypeError(f"not an expression: {expression}")

    def _literal(self, literal: tree.Literal) -> Doc:
        match literal.value:
            case None if is_a(literal.type, "flags"):
                return f"{literal.type}(0)"
            case str(text):
                return string(text)
            case float(number) if not math.isfinite(number):
                return f'float("{number}")'
        return repr(literal.value)

    def _items(self, expression: Expression) -> list[Doc]:
        match expression:
            case tree.ListOf(_, items):
                return self.expressions(items)
            case tree.Binary(_, "+", left, right):
                return self._items(left) + self._items(right)
        return [Parts("*", self.at_least(expression, ATOM))]

    def _builtin_call(self, expression: tree.BuiltinCall) -> Doc:
        function, arguments = expression.function, self.expressions(expression.arguments)

        if function == "sorted" and isinstance(loop := expression.arguments[0], tree.Comprehension):
            arguments = [self._generator(loop)]
        if function in ("range", "sorted"):
            return call("tuple", [call(function.replace("range", "range_of"), arguments)])
        if function in ("sum", "min", "max") and len(arguments) == 1:
            function = {"sum": "sum_of", "min": "min_of", "max": "max_of"}[function]
        return call(self.builtin(function), arguments)

    def _generator(self, loop: tree.Comprehension) -> Doc:
        match loop.source:
            case tree.BuiltinCall(_, "range", bounds):
                source = call("range_of", self.expressions(bounds))
            case _:
                source = self.at_least(loop.source, 1)

        pieces = [self.expression(loop.body), Break(), f"for {self.local(loop.variable.name)} in "]
        pieces.append(source)
        if loop.condition:
            pieces += [Break(), "if ", self.at_least(loop.condition, 1)]
        return group(*pieces)


class VectorisedWriter(PythonWriter):
    """Spells a function whose floats and counters may be NumPy arrays."""

    def annotation(self, type: Type) -> str:
        return "Any" if type == FLOAT else type_name(type)

    def builtin(self, name: str) -> str:
        return f"numerics.{name}_each" if name in ("fit", "float", "max", "min") else name


class NumpyWriter(PythonWriter):
    """Spells a formula over NumPy arrays, where `numerics` settles the awkward cases."""

    def ranked(self, expression: Expression) -> tuple[Doc, int]:
        function: str
        arguments: Sequence[Expression]

        match expression:
            case tree.Literal(_, number):
                return call("number", [repr(number)]), ATOM
            case tree.Widen(_, mask):
                return call("number", [self.expression(mask)]), ATOM
            case tree.BuiltinCall(_, primitive, arguments):
                function = _NUMPY_FUNCTIONS.get(primitive, f"np.{primitive}")
            case tree.Unary(_, "not", operand):
                function, arguments = "np.logical_not", [operand]
            case tree.Binary(_, operator, left, right) if operator in _NUMPY_FUNCTIONS:
                function, arguments = _NUMPY_FUNCTIONS[operator], [left, right]
            case tree.Conditional(_, condition, then, otherwise):
                function, arguments = "np.where", [condition, then, otherwise]
            case _:
                return super().ranked(expression)

        return call(function, self.expressions(arguments)), ATOM


_NUMPY_FUNCTIONS = {
    "and": "np.logical_and",
    "or": "np.logical_or",
    "min": "numerics.minimum",
    "max": "numerics.maximum",
    "round": "np.rint",
    "/": "numerics.divide",
    "pow": "numerics.power",
    "erf": "numerics.erf",
}
