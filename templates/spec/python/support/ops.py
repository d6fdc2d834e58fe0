"""The base of every op."""

from abc import ABCMeta
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import UNKNOWN_LOC, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Block, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    Commutative,
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoTerminator,
    OpTrait,
)

from .definitions import OpDefinition, TensorDefinition
from .elements import ElementType
from .kinds import Parameter, format_parameters, parse_parameters, quote
from .messages import failure
from .op_text import parse_groups, parse_node, parse_types, print_group
from .properties import OperandGroup, Properties, PropertiesAttr, grouped
from .records import Record
from .tensors import TensorType, to_xdsl, type_of

_PROPERTY = "spec"
_INDEX = to_xdsl(TensorType((), ElementType.i64))


class _Effects(MemoryEffect):
    """A pure op is free of effects until its results lie in memory, which can be freed."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance] | None:
        assert isinstance(op, SpecOp)
        effects = op.definition.effects

        if "pure" in op.definition.traits:
            in_memory = any(type_of(result).layout is not None for result in op.results)
            only_names = {"view", "compile_time"} <= set(op.definition.traits)
            effects = ("read", "allocate") if in_memory and not only_names else ()
        elif not effects:
            return None

        return {
            EffectInstance(_EFFECT_KINDS[effect], value)
            for effect in effects
            for value in (op.results if effect == "allocate" else op.operands) or [None]
        }


_EFFECT_KINDS = {
    "read": MemoryEffectKind.READ,
    "write": MemoryEffectKind.WRITE,
    "allocate": MemoryEffectKind.ALLOC,
    "free": MemoryEffectKind.FREE,
}


class _WithoutVirtualSubclasses(ABCMeta):
    """Passes ask what an op is a million times, and an ABC takes five times as long to answer."""

    __instancecheck__ = type.__instancecheck__


class SpecOp(Operation, metaclass=_WithoutVirtualSubclasses):
    """An op that a spec defines. Its text is

    %y = dialect.op(%a, optional = %b, variadic = [%c]) <size = 1> : (types) -> type loc("node")
    """

    definition: ClassVar[OpDefinition]
    _properties_attr: ClassVar[type[PropertiesAttr]]

    def __init_subclass__(cls, properties: type[PropertiesAttr]) -> None:
        super().__init_subclass__()
        traits: tuple[OpTrait, ...] = (_Effects(),)
        if "commutative" in cls.definition.traits:
            traits += (Commutative(),)
        if cls.definition.region is not None:
            traits += (NoTerminator(),)

        cls.traits = OpTraits(lambda: traits)
        cls._properties_attr = properties
        properties.definitions[cls.definition.mnemonic] = cls.definition

    # Construction

    def _build(
        self,
        groups: Sequence[SSAValue | Sequence[SSAValue] | None],
        attributes: Sequence[Any],
        node: str,
        layouts: Sequence[Record | None] | None,
    ) -> None:
        definition = self.definition
        members = list(map(_members, definition.operands, groups))
        values = tuple(map(Parameter.coerce, definition.attributes, attributes))

        operands = [value for group in members for value in group]
        properties = Properties(definition, tuple(map(len, members)), values)
        inputs = _inputs(properties, operands)

        types = _with_layouts(definition.result_types(*inputs), layouts)
        definition.verify(*inputs, *types)

        Operation.__init__(
            self,
            operands=operands,
            result_types=[to_xdsl(type) for type in types],
            properties={_PROPERTY: self._properties_attr(properties)},
            regions=[] if definition.region is None else [_empty_region(definition.region)],
        )
        self.node = node

    def rebuild(
        self, operands: Sequence[SSAValue], *, layouts: Sequence[Record | None] | None = None
    ) -> Self:
        """The same op on other operands. If their number differs, the variadic operand adjusts."""
        counts = list(self._properties.counts)
        variadic = [index for index, each in enumerate(self.definition.operands) if each.variadic]
        if len(variadic) == 1:
            counts[variadic[0]] += len(operands) - sum(counts)

        groups = grouped(self.definition, counts, operands)
        op = type(self).__new__(type(self))
        op._build(groups, self._properties.values, self.node, layouts)
        return op

    # Queries

    @property
    def node(self) -> str:
        """The name of the model node that the op came from."""
        return self.location.desc.data if isinstance(self.location, NameLoc) else ""

    @node.setter
    def node(self, name: str) -> None:
        self.location = NameLoc(StringAttr(name), NoneAttr()) if name else UNKNOWN_LOC

    @property
    def body(self) -> Block:
        """The block of an op that has a region. A new op's is empty."""
        return self.regions[0].block

    @property
    def _properties(self) -> Properties:
        held = self.properties.get(_PROPERTY)
        if not isinstance(held, PropertiesAttr) or held.data.definition is not self.definition:
            raise failure("{} lacks its properties; write it in its own syntax", self.name)
        return held.data

    def operand_groups(self) -> dict[str, OperandGroup]:
        groups = grouped(self.definition, self._properties.counts, self._operands)
        return {
            each.name: group for each, group in zip(self.definition.operands, groups, strict=True)
        }

    def operand_definitions(self) -> list[TensorDefinition]:
        """One for each of `operands`, so that of a variadic operand repeats."""
        pairs = zip(self.definition.operands, self._properties.counts, strict=True)
        return [definition for definition, count in pairs for _ in range(count)]

    def attribute_values(self) -> dict[str, Any]:
        names = (attribute.name for attribute in self.definition.attributes)
        return dict(zip(names, self._properties.values, strict=True))

    def flops(self) -> int:
        return self.definition.flops(*self._types_and_values()) if self.definition.flops else 0

    def verify_(self) -> None:
        if len(self.results) != len(self.definition.results):
            expected = len(self.definition.results)
            raise failure("{} has {} results, not {}", self.name, expected, len(self.results))

        indices = self.definition.region
        blocks = [block.arg_types for region in self.regions for block in region.blocks]
        if blocks != ([] if indices is None else [(_INDEX,) * len(indices)]):
            wanted = "no region" if indices is None else f"one block of {len(indices)} {_INDEX}"
            raise failure("{} takes {}", self.name, wanted)
        self.definition.verify(*self._types_and_values())

    def _types_and_values(self) -> list[Any]:
        return [*_inputs(self._properties, self._operands), *map(type_of, self.results)]

    # Text

    def print(self, printer: Printer) -> None:
        present = [
            (definition, group)
            for definition, group in zip(
                self.definition.operands, self.operand_groups().values(), strict=True
            )
            if group not in (None, ())
        ]
        with printer.in_parens():
            printer.print_list(present, lambda pair: print_group(printer, *pair))

        attributes = format_parameters(self.definition.attributes, self._properties.values)
        if attributes != "<>":
            printer.print_string(f" {attributes}")

        # A bare brace would be taken for the start of the region.
        printer.print_op_attributes(self.attributes, print_keyword=bool(self.regions))
        if "short_text" not in self.definition.traits:
            printer.print_string(" : ")
            printer.print_function_type(self.operand_types, self.result_types)
        elif self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)

        # With debug information the printer adds the location itself.
        if self.node and not printer.print_debuginfo:
            printer.print_string(f" loc({quote(self.node)})")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        with parser.in_parens():
            groups = parse_groups(parser, cls.definition.operands)

        values = parse_parameters(parser, cls.definition.attributes)
        has_keyword = parser.parse_optional_keyword("attributes")
        may_follow = has_keyword or cls.definition.region is None
        discardable = parser.parse_optional_attr_dict() if may_follow else {}
        operands, types = parse_types(parser, cls.definition, list(chain(*groups)), start)

        properties = Properties(cls.definition, tuple(map(len, groups)), tuple(values.values()))
        op = cls.create(
            operands=operands,
            result_types=types,
            properties={_PROPERTY: cls._properties_attr(properties)},
            attributes=discardable,
            regions=[] if cls.definition.region is None else [parser.parse_region()],
        )
        op.node = parse_node(parser)
        return op


def _empty_region(indices: Sequence[str]) -> Region:
    block = Block(arg_types=[_INDEX] * len(indices))
    for argument, name in zip(block.args, indices, strict=True):
        argument.name_hint = name
    return Region(block)


def _members(
    definition: TensorDefinition, group: SSAValue | Sequence[SSAValue] | None
) -> tuple[SSAValue, ...]:
    if group is None and definition.optional:
        return ()
    if group is None or isinstance(group, SSAValue) == definition.variadic:
        wanted = "a sequence of values" if definition.variadic else "one value"
        raise failure("{} must be {}", definition.name, wanted)
    return (group,) if isinstance(group, SSAValue) else tuple(group)


def _inputs(properties: Properties, operands: Sequence[SSAValue]) -> list[Any]:
    types = [type_of(operand) for operand in operands]
    return [*grouped(properties.definition, properties.counts, types), *properties.values]


def _with_layouts(
    types: Sequence[TensorType], layouts: Sequence[Record | None] | None
) -> Sequence[TensorType]:
    if layouts is None:
        return types
    if len(layouts) != len(types):
        raise failure("{} layouts were given for {} results", len(layouts), len(types))
    return [replace(type, layout=layout) for type, layout in zip(types, layouts, strict=True)]
