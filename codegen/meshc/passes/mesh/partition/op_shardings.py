"""Op shardings: along which factor, and in which blocks, one mesh axis splits each op."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from meshc.ir.meshes import joins_shards
from meshc.ir.views import Shape
from meshc.op_rules import rule_of
from meshc.op_rules.factors import Factor, Place, broadcast_place
from meshc.passes.graph.movement import view_of
from meshc.passes.mesh.partition.graph import Edge, Graph, Kind, Node, Port, is_transfer
from meshc.passes.mesh.partition.tensor_shardings import (
    Split,
    TensorSharding,
    piece_shape,
    plain_split,
)
from meshc_dialects import meshc as ops
from meshc_dialects.support import TensorType, VerifyError, ceil_div, type_of

WHOLE = "none"
"""The word for an op that each chip computes in full."""

MOST_SHARDINGS = 10
"""How many shardings of a tensor its neighbours are offered. Every op has its plain splits too."""

_BLOCKS = "(?:-([1-9][0-9]{0,17})-of-([1-9][0-9]{0,17}))?"
_WORD = re.compile(rf"(\w+){_BLOCKS}(?:-to-d([0-9]{{1,2}}){_BLOCKS})?")


@dataclass(frozen=True, eq=False)
class OpSharding:
    """Of a factor's `outer` equal spans, each chip takes one block."""

    word: str
    shardings: tuple[TensorSharding, ...]
    """Of each operand and result. A reduced result has its own once the chips have combined it."""

    factor: Factor | None = None
    outer: int = 1
    block: int = 1

    @property
    def reduces(self) -> bool:
        return self.factor is not None and self.factor.combine is not None

    def is_even(self, chips: int) -> bool:
        return self.factor is None or self.outer * self.block * chips == self.factor.size

    def needs_masks(self, chips: int) -> bool:
        """Whether a sum would count copies. An op that knows its position leaves them out."""
        return not (self.is_even(chips) or (self.factor and self.factor.needs_position))


class OpShardings:
    """Finds the shardings of all ops, by offering each tensor's to the ops on both of its sides.

    That is how a projection learns to split its columns by heads, which only a later reshape shows.
    """

    def __init__(self, graph: Graph, chips: int) -> None:
        self.chips = chips
        self._graph = graph
        self._made: dict[tuple[Kind, int, int, int, TensorSharding], OpSharding | None] = {}
        self._wholes: dict[Kind, OpSharding] = {}
        self._matches: dict[tuple[Kind, int, Split], list[OpSharding]] = {}

        self._found: list[dict[OpSharding, None]] = [{} for _ in graph.nodes]
        self._offered: dict[Edge, set[Split]] = {edge: set() for edge in graph.edges.values()}
        self._pending: deque[tuple[Port, Split]] = deque()
        self._spread()

        self.of_node = [self._complete(index) for index in range(len(graph.nodes))]
        """The first of each is the whole op."""

    def named(self, index: int, word: str) -> OpSharding | None:
        """The sharding that a plan spells out, even if no neighbour has offered it."""
        if found := [
            op_sharding for op_sharding in self.of_node[index] if op_sharding.word == word
        ]:
            return found[0]

        kind, match = self._graph.nodes[index].kind, _WORD.fullmatch(word)
        names = [factor.name for factor in kind.factors]
        if match is None or match[1] not in names or self.chips == 1:
            return None

        factor, whole = names.index(match[1]), kind.shapes[-1]
        blocks = self._read_blocks(kind.factors[factor].size, match[2], match[3])
        if blocks is None or match[4] is None:
            return blocks and self._op_sharding(kind, factor, *blocks)

        if kind.factors[factor].combine is None or (dim := int(match[4])) >= len(whole):
            return None
        scattered = self._read_blocks(whole[dim], match[5], match[6])
        return scattered and self._op_sharding(kind, factor, *blocks, Split(dim, *scattered))

    def _read_blocks(
        self, size: int, block_text: str | None, span_text: str | None
    ) -> tuple[int, int] | None:
        block, span = int(block_text or ceil_div(size, self.chips)), int(span_text or size)
        is_valid = size % span == 0 and block < span <= block * self.chips
        return (size // span, block) if is_valid else None

    def _spread(self) -> None:
        plain: dict[Kind, list[OpSharding]] = {}
        for index, node in enumerate(self._graph.nodes):
            if node.kind not in plain:
                plain[node.kind] = list(self._plain_op_shardings(node.kind))
            self._add(index, plain[node.kind])

        while self._pending and self.chips > 1:
            (index, position), split = self._pending.popleft()
            key = (self._graph.nodes[index].kind, position, split)
            if key not in self._matches:
                self._matches[key] = list(self._op_shardings_with(*key))
            self._add(index, self._matches[key])

    def _add(self, index: int, op_shardings: Sequence[OpSharding]) -> None:
        for op_sharding in op_shardings:
            if op_sharding in self._found[index]:
                continue
            self._found[index][op_sharding] = None

            for position, edge in self._graph.nodes[index].edges.items():
                split, offered = op_sharding.shardings[position], self._offered[edge]
                if split and split not in offered and len(offered) < MOST_SHARDINGS:
                    offered.add(split)
                    self._pending += [(port, split) for port in (edge.producer, *edge.consumers)]

    def _complete(self, index: int) -> list[OpSharding]:
        """A reduced result can be scattered into any sharding that it was offered."""
        node = self._graph.nodes[index]
        if node.kind not in self._wholes:
            self._wholes[node.kind] = OpSharding(WHOLE, (None,) * len(node.kind.shapes))

        op_shardings = [self._wholes[node.kind], *self._found[index]]
        for op_sharding in self._found[index]:
            if op_sharding.factor and op_sharding.reduces:
                factor = node.kind.factors.index(op_sharding.factor)
                for result in sorted(self._offered[node.edges[len(op_sharding.shardings) - 1]]):
                    scattered = self._op_sharding(
                        node.kind, factor, op_sharding.outer, op_sharding.block, result
                    )
                    op_shardings += [scattered] if scattered else []
        return op_shardings

    def _plain_op_shardings(self, kind: Kind) -> Iterator[OpSharding]:
        for index, factor in enumerate(kind.factors if self.chips > 1 else ()):
            if op_sharding := self._op_sharding(kind, index, 1, ceil_div(factor.size, self.chips)):
                yield op_sharding

    def _op_shardings_with(self, kind: Kind, position: int, split: Split) -> Iterator[OpSharding]:
        for index, factor in enumerate(kind.factors):
            place = factor.places[position]
            if place is None or place.dim != split.dim or split.outer % place.outer:
                continue

            outer, unit = split.outer // place.outer, _unit(factor, place, kind.shapes[position])
            fits = factor.size % outer == 0 and split.block % unit == 0
            if fits and (op_sharding := self._op_sharding(kind, index, outer, split.block // unit)):
                yield op_sharding

    def _op_sharding(
        self, kind: Kind, factor: int, outer: int, block: int, result: TensorSharding = None
    ) -> OpSharding | None:
        key = (kind, factor, outer, block, result)
        if key not in self._made:
            op_sharding = _make(kind, kind.factors[factor], outer, block, result, self.chips)
            self._made[key] = op_sharding if _is_possible(kind, op_sharding, self.chips) else None
        return self._made[key]


def _unit(factor: Factor, place: Place, shape: Shape) -> int:
    """The positions of a dimension that one step of the factor covers."""
    return shape[place.dim] // (place.outer * factor.size)


def _make(
    kind: Kind, factor: Factor, outer: int, block: int, result: TensorSharding, chips: int
) -> OpSharding:
    shardings = [
        place and Split(place.dim, place.outer * outer, block * _unit(factor, place, shape))
        for place, shape in zip(factor.places, kind.shapes, strict=True)
    ]
    word = factor.name + _blocks(outer, block, factor.size, chips)

    if result:
        whole = kind.shapes[-1]
        shardings[-1] = result
        for position in rule_of(kind.op).tail:
            place = broadcast_place(Place(result.dim), kind.shapes[position], whole)
            shardings[position] = place and result._replace(dim=place.dim)
        word += f"-to-d{result.dim}{_blocks(result.outer, result.block, whole[result.dim], chips)}"

    if is_transfer(kind.op):
        shardings[joins_shards(kind.op)] = None
    return OpSharding(word, tuple(shardings), factor, outer, block)


def _blocks(outer: int, block: int, size: int, chips: int) -> str:
    return "" if (outer, block) == (1, ceil_div(size, chips)) else f"-{block}-of-{size // outer}"


def _is_possible(kind: Kind, op_sharding: OpSharding, chips: int) -> bool:
    op, factor = kind.op, op_sharding.factor
    assert factor is not None
    if (is_transfer(op) or factor.must_divide) and not op_sharding.is_even(chips):
        return False

    # The host cuts and joins only single blocks, and works the size of the state's out by itself.
    if isinstance(op, ops.StateOp):
        return (op_sharding.outer, op_sharding.block) == (1, ceil_div(factor.size, chips))
    if is_transfer(op) or factor.needs_position:
        return op_sharding.outer == 1
    if op_sharding.reduces or view_of(op) or factor.is_in_attributes:
        return True

    # An op's own checks may rule out smaller tensors, as when an attribute names a size.
    pieces = (
        TensorType(piece_shape(shape, sharding), type_of(value).element)
        for value, shape, sharding in zip(
            (*op.operands, *op.results), kind.shapes, op_sharding.shardings, strict=True
        )
    )
    operands = [
        tuple(next(pieces) for _ in group) if isinstance(group, tuple) else group and next(pieces)
        for group in op.operand_groups().values()
    ]
    try:
        op.definition.verify(*operands, *op.attribute_values().values(), *pieces)
    except VerifyError:
        return False
    return True


def allowed_by_hints(graph: Graph, op_shardings: OpShardings, axis: int) -> list[list[OpSharding]]:
    """A hint has only the shardings that it names, and inputs and outputs travel as theirs says."""

    def shardings_of(node: Node) -> set[TensorSharding] | None:
        if not isinstance(node.op, ops.ShardingHintOp):
            return None
        shape, dim = node.kind.shapes[0], node.op.dims[axis]
        if dim >= 0 and shape[dim] > 1:
            return {plain_split(shape, dim, op_shardings.chips)}
        return {
            None,
            *(plain_split(shape, dim, op_shardings.chips) for dim in node.op.open if dim >= 0),
        }

    allowed = []
    for node, own in zip(graph.nodes, op_shardings.of_node, strict=True):
        if (shardings := shardings_of(node)) is not None:
            own = [
                op_sharding for op_sharding in own if op_sharding.shardings[0] in shardings
            ] or own[:1]
        elif is_transfer(node.op):
            for position, edge in node.edges.items():
                for port in (edge.producer, *edge.consumers):
                    if (shardings := shardings_of(graph.nodes[port.node])) is not None:
                        own = [
                            op_sharding
                            for op_sharding in own
                            if op_sharding.shardings[position] in {None, *shardings}
                        ]
        allowed.append(own)
    return allowed
