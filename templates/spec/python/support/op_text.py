"""Prints and parses the parts of an op's text."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from .definitions import OpDefinition, TensorDefinition
from .kinds import parse_string
from .properties import OperandGroup


def print_group(printer: Printer, definition: TensorDefinition, group: OperandGroup) -> None:
    if definition.optional or definition.variadic:
        printer.print_string(f"{definition.name} = ")

    if isinstance(group, tuple):
        with printer.in_square_brackets():
            printer.print_list(group, printer.print_operand)
    elif group is not None:
        printer.print_operand(group)


def parse_groups(
    parser: Parser, definitions: Sequence[TensorDefinition]
) -> list[list[UnresolvedOperand]]:
    groups: list[list[UnresolvedOperand]] = []
    operand = parser.parse_unresolved_operand

    for definition in definitions:
        is_named = definition.optional or definition.variadic
        if is_named and not parser.parse_optional_keyword(definition.name):
            groups.append([])
            continue

        if is_named:
            parser.parse_punctuation("=")
        if definition.variadic:
            groups.append(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, operand))
        else:
            groups.append([operand(f"expected the operand {definition.name}")])
        parser.parse_optional_punctuation(",")
    return groups


def parse_types(
    parser: Parser, definition: OpDefinition, operands: Sequence[UnresolvedOperand], start: int
) -> tuple[Sequence[SSAValue], Sequence[Attribute]]:
    """Gives the operands' values and the results' types."""
    if "short_text" not in definition.traits:
        parser.parse_punctuation(":")
        types = parser.parse_function_type()
        return parser.resolve_operands(operands, types.inputs.data, start), types.outputs.data

    values = []
    for operand in operands:
        known = parser.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(known):
            parser.raise_error("this value is not defined yet", operand.span)
        values.append(known[operand.index])

    if not parser.parse_optional_punctuation(":"):
        return values, ()
    return values, parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_node(parser: Parser) -> str:
    """Reads `loc("name")` itself, because xDSL refuses names beyond ASCII."""
    start = parser.pos
    opened = parser.parse_optional_keyword("loc") and parser.parse_optional_punctuation("(")

    if opened and parser.lexer.input.at(parser.pos) == '"':
        name = parse_string(parser)
        if parser.parse_optional_punctuation(")"):
            return name

    # Any other form of location is left to xDSL.
    parser._resume_from(start)
    return ""
