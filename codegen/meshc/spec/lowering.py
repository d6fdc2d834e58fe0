"""Turns the model's rules into procedures.

Python and C++ both render these, which is why their verdicts and messages agree.
"""

from collections.abc import Iterable, Iterator, Mapping

from meshc.spec import tree
from meshc.spec.model import (
    BATCH,
    Attribute,
    Dialect,
    Interface,
    LayoutRule,
    Op,
    Operand,
    Result,
    Signature,
    Table,
    Tensor,
)
from meshc.spec.names import unused_name
from meshc.spec.tree import Expression, Message, Name, Paragraph, Procedure, Statement
from meshc.spec.types import (
    BOOL,
    ELEMENT_TYPE,
    ELEMENTS,
    FLOAT,
    INT,
    INTS,
    LABEL,
    STRING,
    TENSOR,
    VOID,
    Builtin,
    ListType,
    Named,
    OptionalType,
    Type,
    innermost,
)

SIGNATURE = Builtin("signature")
"""The support library's helper that ties operands together by factors and type variables."""


def free_functions(dialect: Dialect) -> list[Procedure]:
    """The dialect's functions, its interfaces' queries, and the checks of its tensor type."""
    attributes = {attribute.name: attribute for attribute in dialect.attributes}

    procedures = [
        _procedure(function.signature, (), [*function.lets, tree.Return(function.value)])
        for function in dialect.functions
    ]
    procedures += map(_lookup, dialect.tables)
    procedures += [
        _query(interface, query, attributes)
        for interface in dialect.interfaces
        for query in interface.queries
    ]

    if dialect.defines_tensor_type:
        procedures.append(_check_type(dialect.layout, attributes))
        if dialect.layout and dialect.layout.allowed:
            procedures.append(_check_layout(dialect.layout, dialect.layout.allowed))
    return procedures


def attribute_verifier(attribute: Attribute) -> Procedure:
    holder = Name(attribute.type, "self")
    members = [tree.Member(each.type, holder, each.name) for each in attribute.parameters]
    return Procedure("verify", "", (holder,), (_validations(members), *attribute.checks))


def op_procedures(op: Op) -> list[Procedure]:
    return [_inference(op), _verifier(op)]


def flop_counter(op: Op) -> Procedure | None:
    if op.flops is None:
        return None

    return Procedure(
        f"flops_{op.mnemonic}", "", _inputs_and_results(op), (tree.Return(op.flops),), INT
    )


def inputs_of(op: Op) -> tuple[Name, ...]:
    """Operands and then attributes: the one order that the IR and all signatures share."""
    return (*(each.variable for each in op.operands), *(each.variable for each in op.attributes))


def inferred_type(op: Op) -> Type:
    if len(op.results) > 1:
        return Named(f"{op.name}Types", "results")
    return TENSOR if op.results else VOID


def own_name(op: Op, name: str) -> str:
    """A name for a variable of generated code that none of the op's own has."""
    return unused_name(name, {each.name for each in _inputs_and_results(op)})


def _inputs_and_results(op: Op) -> tuple[Name, ...]:
    return (*inputs_of(op), *(result.variable for result in op.results))


def _procedure(
    signature: Signature, leading: tuple[Name, ...], body: Iterable[Statement]
) -> Procedure:
    parameters = (*leading, *(parameter.variable for parameter in signature.parameters))
    return Procedure(
        name=signature.name,
        summary=signature.summary,
        parameters=parameters,
        body=tuple(body),
        returns=signature.returns,
        is_vectorised=signature.is_vectorised,
    )


def _text(text: str) -> Expression:
    return tree.Literal(LABEL, text)


def _validations(values: Iterable[Expression]) -> Paragraph:
    checked = (each for each in values if innermost(each.type) not in (INT, FLOAT, BOOL, STRING))
    return Paragraph(tuple(map(tree.Validate, checked)))


def _lookup(table: Table) -> Procedure:
    case = table.signature.parameters[0].variable

    body: list[Statement] = [
        tree.If(tree.Binary(BOOL, "==", case, tree.Case(case.type, name)), (tree.Return(row),))
        for name, row in table.rows.items()
    ]
    body.append(tree.Fail(Message(f"this value is no {case.type}")))
    return _procedure(table.signature, (), body)


# Interfaces and layouts


def _when_holding(value: Expression, attribute: Attribute, body: tuple[Statement, ...]) -> tree.If:
    holder = Name(attribute.type, f"{attribute.mnemonic}_")
    if holder.name in tree.names_in(body):
        body = (tree.Let(holder, tree.Narrow(attribute.type, value)), *body)
    return tree.If(tree.Holds(BOOL, value, attribute.type), body)


def _query(
    interface: Interface, query: Signature, attributes: Mapping[str, Attribute]
) -> Procedure:
    value = Name(interface.type, "self")
    implementers = [attributes[type.name] for type in interface.implementers]

    body: list[Statement] = [
        _when_holding(value, attribute, (tree.Return(attribute.answers[query.name]),))
        for attribute in implementers
    ]
    body.append(tree.Fail(Message(f"this value does not implement {interface.name}")))
    return _procedure(query, (value,), body)


def _layout_of(tensor: Expression, rule: LayoutRule) -> tuple[Expression, Expression]:
    """Whether a tensor has a layout, and that layout."""
    optional = tree.Member(OptionalType(rule.interface.type), tensor, "layout")
    return tree.IsPresent(BOOL, optional, True), tree.Unwrap(rule.interface.type, optional, True)


def _check_type(rule: LayoutRule | None, attributes: Mapping[str, Attribute]) -> Procedure:
    tensor = Name(TENSOR, "tensor_")
    shape = tree.Member(INTS, tensor, "shape")
    body: list[Statement] = [
        tree.Validate(tree.Member(ELEMENT_TYPE, tensor, "element")),
        tree.Do(tree.BuiltinCall(INTS, "checked_shape", (shape,))),
    ]

    if rule:
        has_layout, layout = _layout_of(tensor, rule)
        implementers = [attributes[type.name] for type in rule.interface.implementers]
        checks = [
            _when_holding(layout, attribute, attribute.tensor_checks)
            for attribute in implementers
            if attribute.tensor_checks
        ]
        body.append(tree.If(has_layout, (tree.Validate(layout), *checks)))

    return Procedure("check_type", "Fails unless the tensor type is valid.", (tensor,), tuple(body))


def _check_layout(rule: LayoutRule, query: Signature) -> Procedure:
    name, tensor = Name(LABEL, "name"), Name(TENSOR, "tensor")
    allowed, needed = Name(query.returns, "allowed"), Name(query.returns, "needed")
    has_layout, layout = _layout_of(tensor, rule)

    comparison = (
        tree.Let(needed, tree.Call(query.returns, query.name, (layout,))),
        tree.Require(
            tree.Binary(BOOL, "in", needed, allowed),
            Message("the layout of {} is {}, but the op allows only {}", (name, needed, allowed)),
        ),
    )
    return Procedure(
        "check_layout",
        "Fails unless the tensor type is valid, and its layout is absent or allowed.",
        (name, tensor, allowed),
        (tree.Do(tree.Call(VOID, "check_type", (tensor,))), tree.If(has_layout, comparison)),
    )


# Ops


def _names_a_result(op: Op, check: tree.Require) -> bool:
    return not tree.names_in(check).isdisjoint(result.name for result in op.results)


def _inference(op: Op) -> Procedure:
    signature = Name(SIGNATURE, own_name(op, "signature"))

    body: list[Statement] = [_validations(attribute.variable for attribute in op.attributes)]
    body += [_operand_checks(op, operand, signature) for operand in op.operands]
    if signature.name in tree.names_in(tuple(body)):
        body.insert(1, Paragraph((tree.Let(signature, tree.Record(SIGNATURE, (), ())),)))

    body += [check for check in op.checks if not _names_a_result(op, check)]

    types = tuple(_result_type(op, result, signature) for result in op.results)
    if len(types) > 1:
        members = tuple(result.name for result in op.results)
        body.append(tree.Return(tree.Record(inferred_type(op), members, types)))
    elif types:
        body.append(tree.Return(types[0]))

    return Procedure(f"infer_{op.mnemonic}", "", inputs_of(op), tuple(body), inferred_type(op))


def _operand_checks(op: Op, operand: Operand, signature: Name) -> Statement:
    variable = operand.variable

    if operand.variadic:
        each = Name(TENSOR, own_name(op, "tensor"))
        checks = _tensor_checks(operand, f"one of {operand.name}", each, signature)
        return tree.ForEach(each, variable, tuple(checks))

    if operand.optional:
        checks = _tensor_checks(
            operand, operand.name, tree.Unwrap(TENSOR, variable, True), signature
        )
        return tree.If(tree.IsPresent(BOOL, variable, True), tuple(checks))

    return Paragraph(tuple(_tensor_checks(operand, operand.name, variable, signature)))


def _tensor_checks(
    operand: Operand, label: str, tensor: Expression, signature: Name
) -> Iterator[Statement]:
    def call(method: str, member: Expression, *arguments: Expression) -> Statement:
        return tree.Do(tree.MethodCall(VOID, signature, method, (_text(label), member, *arguments)))

    shape, element = (
        tree.Member(INTS, tensor, "shape"),
        tree.Member(ELEMENT_TYPE, tensor, "element"),
    )
    yield _layout_check(operand, label, tensor)

    if operand.elements != ELEMENTS:
        yield call("allow_elements", element, tree.ElementSet(VOID, operand.elements))
    if operand.type_variable:
        yield call("bind_element", element, _text(operand.type_variable))
    if operand.rank is not None:
        yield call("require_rank", shape, tree.Literal(INT, operand.rank))
    if operand.factors is not None:
        factors = tree.ListOf(ListType(LABEL), tuple(map(_text, operand.factors)))
        yield call("bind_shape", shape, factors)


def _layout_check(definition: Tensor, label: str, tensor: Expression) -> Statement:
    if definition.layouts is None:
        return tree.Do(tree.Call(VOID, "check_type", (tensor,)))
    return tree.Do(tree.Call(VOID, "check_layout", (_text(label), tensor, definition.layouts)))


def _result_type(op: Op, result: Result, signature: Name) -> Expression:
    shape = result.shape

    if result.factors and result.factors[0] == BATCH:
        batch = tree.MethodCall(INTS, signature, "batch", ())
        shape = tree.Binary(INTS, "+", batch, shape) if len(result.factors) > 1 else batch

    # Sizes that operands give are checked already.
    if result.factors is None or any(each.name in result.factors for each in op.attributes):
        shape = tree.BuiltinCall(INTS, "checked_shape", (shape,))
    return tree.Record(TENSOR, ("shape", "element"), (shape, result.element))


def _verifier(op: Op) -> Procedure:
    inference, inferred = _inferring(op)
    first = tree.Let(inferred, inference) if op.results else tree.Do(inference)
    body = (first, *_result_checks(op, inferred))
    return Procedure(f"verify_{op.mnemonic}", "", _inputs_and_results(op), body)


def verifier_parts(op: Op) -> list[Procedure]:
    """The verifier in two parts. The first takes the inferred types, which a caller may have."""
    if not op.results:
        return [_verifier(op)]

    inference, inferred = _inferring(op)
    name, given = f"verify_results_of_{op.mnemonic}", _inputs_and_results(op)
    whole = tree.Do(tree.Call(VOID, name, (*given, inference)))
    return [
        Procedure(name, "", (*given, inferred), tuple(_result_checks(op, inferred))),
        Procedure(f"verify_{op.mnemonic}", "", given, (whole,)),
    ]


def _inferring(op: Op) -> tuple[tree.Call, Name]:
    inference = tree.Call(inferred_type(op), f"infer_{op.mnemonic}", inputs_of(op))
    return inference, Name(inference.type, own_name(op, "inferred"))


def _result_checks(op: Op, inferred: Name) -> Iterator[Statement]:
    for result in op.results:
        expected = tree.Member(TENSOR, inferred, result.name) if len(op.results) > 1 else inferred
        arguments = (_text(result.name), result.variable, expected)
        yield tree.Do(tree.BuiltinCall(VOID, "expect_type", arguments))
        yield _layout_check(result, result.name, result.variable)

    yield from (check for check in op.checks if _names_a_result(op, check))
