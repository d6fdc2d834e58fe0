"""The ops that a program runs, as the partitioner sees them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from meshc.ir.meshes import joins_shards
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.ir.regions import enclosing, is_variable, trips_of
from meshc.ir.traits import overwritten_operand
from meshc.ir.views import Shape
from meshc.op_rules import rule_of
from meshc.op_rules.factors import Factor
from meshc.passes.tile.formats.expected import ExpectedPrecision, OpPrecision
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, TensorType, type_of


def is_on_host(value: SSAValue) -> bool:
    return isinstance(value, BlockArgument) or joins_shards(value.owner)


def is_transfer(op: SpecOp) -> bool:
    """Whether the op brings a tensor from the host, or takes one there."""
    return isinstance(op, ops.MeshShardOp) and (joins_shards(op) or is_on_host(op.input))


@dataclass(frozen=True, eq=False)
class Kind:
    """What is the same in the ops of repeated layers, and so is worked out only once."""

    op: SpecOp
    shapes: list[Shape]
    factors: list[Factor]
    weights: dict[int, int]
    """The positions of the operands that are weights, each with the number of ops that share it."""

    is_absorbed: bool
    """Whether it only splits or joins heads, which an attention will read or write in place."""

    precision: OpPrecision

    stored: frozenset[int] = frozenset()
    """The positions of the operands that are state, and so lie in DRAM as weights do."""


class Port(NamedTuple):
    """A node, and a position among its operands and then its results."""

    node: int
    position: int


@dataclass(eq=False)
class Edge:
    """A tensor that is computed on the device."""

    type: TensorType
    producer: Port
    is_virtual: bool
    """Whether it holds heads apart for an attention, and exists only if it has to be resharded."""

    consumers: list[Port] = field(default_factory=list)

    is_variable: bool = False
    """Whether it has only one sharding, in which all its loads and stores must work."""

    is_in_variable: bool = False
    """Whether it lies in the memory of a variable that is counted elsewhere."""

    trips: int = 1


@dataclass(eq=False)
class Node:
    op: SpecOp
    kind: Kind
    edges: dict[int, Edge]
    """By position. Weights and tensors on the host have none."""

    trips: int = 1

    copies: int = 1
    """For how many ops of repeated layers it stands. `trips` includes them."""


class Graph:
    def __init__(
        self, program: Program, expected: ExpectedPrecision, copies: Mapping[Operation, int] = {}
    ) -> None:
        self.nodes: list[Node] = []
        self.edges: dict[SSAValue, Edge] = {}
        self._state: set[SSAValue] = set()
        kinds: dict[Hashable, Kind] = {}
        count_uses = cache(lambda value: sum(copies.get(use.operation, 1) for use in value.uses))

        for index, op in enumerate(program.running_ops()):
            weights = {
                position: count_uses(operand)
                for position, operand in enumerate(op.operands)
                if is_recipe(operand)
            }
            weights |= {0: 1} if isinstance(op, ops.StateOp) else {}
            stored = frozenset(at for at, value in enumerate(op.operands) if value in self._state)
            self._state.update(op.results if _gives_state(op, stored) else ())
            is_absorbed, precision = _moves_heads(op), expected.of(op)
            key = (op.name, *op.properties.values(), *op.operand_types, *weights.items(), stored)
            if (kind := kinds.get(key := (*key, is_transfer(op), is_absorbed, precision))) is None:
                rule = rule_of(op)
                kind = kinds[key] = Kind(
                    op, rule.shapes, rule.factors(), weights, is_absorbed, precision, stored
                )
            count = copies.get(op, 1)
            trips = count * trips_of(op)
            self.nodes.append(Node(op, kind, self._connect(index, op, kind, trips), trips, count))

        later = {function.block for function in program.functions[1:]}
        self.leading_nodes = sum(_outermost_block(node.op) not in later for node in self.nodes)
        """How many nodes the state and the first function have."""

    def twin_readers(self) -> Iterator[tuple[Port, Port]]:
        """Pairs of operands by which two functions read one weight."""
        readers: dict[SSAValue, dict[Block | None, list[Port]]] = defaultdict(dict)
        for index, node in enumerate(self.nodes):
            function = _outermost_block(node.op)
            for at, operand in enumerate(node.op.operands):
                if at in node.kind.weights:
                    readers[operand].setdefault(function, []).append(Port(index, at))

        for by_function in readers.values():
            for first, second in pairwise(by_function.values()):
                yield from zip(first, second, strict=False)

    def _connect(self, index: int, op: SpecOp, kind: Kind, trips: int) -> dict[int, Edge]:
        edges = {}
        for position, operand in enumerate(op.operands):
            if edge := self.edges.get(operand):
                edge.consumers.append(Port(index, position))
                edges[position] = edge

        is_virtual = rule_of(op).gives_heads or (kind.is_absorbed and not _joins_heads(op))
        for position, result in enumerate(op.results, len(op.operands)):
            if not is_on_host(result):
                edge = Edge(
                    type_of(result),
                    Port(index, position),
                    is_virtual,
                    is_variable=is_variable(result),
                    is_in_variable=isinstance(op, ops.LoadOp | ops.StoreOp)
                    or result in self._state,
                    trips=trips,
                )
                edges[position] = self.edges[result] = edge
        return edges


def _outermost_block(op: SpecOp) -> Block | None:
    return (op, *enclosing(op))[-1].parent


def _gives_state(op: SpecOp, stored: frozenset[int]) -> bool:
    """Whether the result is state, perhaps updated in place. `stored` are the operands that are."""
    if isinstance(op, ops.LoadOp | ops.ShardingHintOp):
        return 0 in stored
    if isinstance(op, ops.StateOp | ops.VariableOp):
        return isinstance(op, ops.StateOp)
    return bool(stored) and overwritten_operand(op) in stored


def _joins_heads(op: SpecOp) -> bool:
    source = op.operands[0].owner
    return isinstance(source, SpecOp) and rule_of(source).head_operands > 0


def _moves_heads(op: SpecOp) -> bool:
    def is_read_by_heads(value: SSAValue, depth: int) -> bool:
        """Perhaps through `depth` ops that keep the heads, such as a rotary embedding."""
        return all(
            isinstance(user := use.operation, SpecOp)
            and (
                use.index < rule_of(user).head_operands
                or (
                    rule_of(user).keeps_heads and depth > 0 and is_read_by_heads(user.results[0], 0)
                )
            )
            for use in value.uses
        )

    view = rule_of(op).view
    if view is None or any(stride < 0 for _, stride in view.loops):
        return False
    return _joins_heads(op) or is_read_by_heads(op.results[0], 1)
