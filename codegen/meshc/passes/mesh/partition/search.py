"""Chooses a sharding for every op along one mesh axis, for the least time in ops and reshards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from meshc.cost.blocks import Floats
from meshc.passes.mesh.partition.costs import Costs
from meshc.passes.mesh.partition.graph import Edge, Graph, Port
from meshc.passes.mesh.partition.op_shardings import OpSharding
from meshc.passes.mesh.partition.solving import minimise_in_turn
from meshc.passes.mesh.partition.tensor_shardings import TensorSharding, piece_shape
from meshc.passes.tile.layouts.search.elimination import Table, minimise
from meshc_dialects.support import TensorType

PRICES_OF_DRAM = tuple(0.002 * 8.0**power for power in range(6))
"""In nanoseconds for each byte. The first is about what reading the byte costs."""

_FORBIDDEN_NS = 1e18

_SECOND_COPY_NS = 1e12
"""Functions split a weight alike wherever they may, so that it is stored once."""


@dataclass(frozen=True)
class Choice:
    op_shardings: list[OpSharding]
    """One for each node."""

    shared: dict[Edge, TensorSharding]
    """A tensor with several readers is brought into one sharding, from which all of them start."""

    ns: float
    dram_bytes: float


class Search:
    def __init__(
        self,
        graph: Graph,
        allowed: Sequence[Sequence[OpSharding]],
        costs: Costs,
        alike: Iterable[tuple[int, int]] = (),
    ) -> None:
        self.graph = graph
        self.allowed = allowed
        self.costs = costs

        # There is a variable for each node, and then one for each tensor with several readers.
        self._shared: dict[Edge, tuple[TensorSharding, ...]] = {}
        self._pairs: list[Table] = []
        self._table = cache(self._reshard_table)
        for edge in graph.edges.values():
            self._connect(edge)
        self._ties = [self._tie(*ports) for ports in graph.twin_readers()]
        self._ties += [self._same_word(*nodes) for nodes in alike]

        nodes = list(zip(graph.nodes, allowed, strict=True))
        self._times = [
            n.trips
            * np.array([costs.of_op_sharding(n.kind, op_sharding) for op_sharding in op_shardings])
            for n, op_shardings in nodes
        ]
        self._bytes = [
            n.copies * np.array([costs.weight_bytes(n.kind, w) for w in op_shardings])
            for n, op_shardings in nodes
        ]

    def fastest_within(self, dram_bytes: float) -> Choice:
        """Puts a rising price on weights until they fit. If they never do, gives the smallest."""
        is_hopeless = sum(sizes.min() for sizes in self._bytes) > dram_bytes
        too_low = 0.0
        for price in PRICES_OF_DRAM[-1:] if is_hopeless else (0.0, *PRICES_OF_DRAM):
            choice = self.fastest(price)
            if choice.dram_bytes <= dram_bytes:
                break
            too_low = price

        for _ in range(3 if price > too_low else 0):
            middle = (too_low + price) / 2
            if (cheaper := self.fastest(middle)).dram_bytes <= dram_bytes:
                choice, price = cheaper, middle
            else:
                too_low = middle
        return choice

    def fastest(self, price_of_dram: float = 0.0) -> Choice:
        own = [ns + price_of_dram * size for ns, size in zip(self._times, self._bytes, strict=True)]
        tables = [Table((index,), costs) for index, costs in enumerate(own)]
        tables += self._pairs + self._ties
        values = self._minimise([*map(len, (*own, *self._shared.values()))], tables)

        op_shardings = [
            op_shardings[value] for op_shardings, value in zip(self.allowed, values, strict=False)
        ]
        shared = zip(self._shared.items(), values[len(op_shardings) :], strict=True)
        ns = sum(times[value] for times, value in zip(self._times, values, strict=False))
        ns += sum(pair.costs[*(values[each] for each in pair.variables)] for pair in self._pairs)
        weights = sum(sizes[value] for sizes, value in zip(self._bytes, values, strict=False))
        return Choice(
            op_shardings,
            {edge: shardings[value] for (edge, shardings), value in shared},
            float(ns),
            float(weights) + self._activation_bytes(op_shardings),
        )

    def _minimise(self, sizes: Sequence[int], tables: Sequence[Table]) -> list[int]:
        nodes, leading = len(self.allowed), self.graph.leading_nodes
        pairs = zip(self.graph.nodes, self.allowed, strict=True)
        if leading == nodes or not any(node.kind.weights and own[1:] for node, own in pairs):
            return minimise(sizes, tables)

        shared = (at for at, edge in enumerate(self._shared, nodes) if edge.producer.node < leading)
        return minimise_in_turn(sizes, tables, {*range(leading), *shared})

    def ns_around(self, index: int, op_sharding: OpSharding, choice: Choice) -> float:
        """The time of one node and its reshards under a sharding, if all others keep theirs."""
        node = self.graph.nodes[index]
        ns = self.costs.of_op_sharding(node.kind, op_sharding)
        for position, edge in node.edges.items():
            cost = partial(self.costs.of_reshard, edge.type, edge.is_virtual)
            if edge.producer == (index, position):
                wanted = [
                    choice.op_shardings[reader].shardings[at] for reader, at in edge.consumers
                ]
                for sharding in [choice.shared[edge]] if edge in choice.shared else wanted:
                    ns += cost(op_sharding.shardings[position], sharding)
            else:
                made = choice.op_shardings[edge.producer.node].shardings[edge.producer.position]
                ns += cost(choice.shared.get(edge, made), op_sharding.shardings[position])
        return node.trips * ns

    def _connect(self, edge: Edge) -> None:
        def shardings_at(node: int, position: int) -> tuple[TensorSharding, ...]:
            return tuple(op_sharding.shardings[position] for op_sharding in self.allowed[node])

        def table_to(new: tuple[TensorSharding, ...]) -> Floats:
            if edge.is_variable:
                return np.array(
                    [[_FORBIDDEN_NS * (old != each) for each in new] for old in shardings]
                )
            return edge.trips * self._table(edge.type, edge.is_virtual, shardings, new)

        source, shardings = edge.producer.node, shardings_at(*edge.producer)
        wanted = [(node, shardings_at(node, position)) for node, position in edge.consumers]

        if len(wanted) > 1:
            every = (None, *shardings, *(sharding for _, each in wanted for sharding in each))
            variable = len(self.allowed) + len(self._shared)
            shared = self._shared[edge] = tuple(dict.fromkeys(every))
            self._pairs.append(Table((source, variable), table_to(shared)))
            source, shardings = variable, shared

        for node, new in wanted:
            self._pairs.append(Table((source, node), table_to(new)))

    def _tie(self, first: Port, second: Port) -> Table:
        ones, others = ([x.shardings[at] for x in self.allowed[n]] for n, at in (first, second))
        costs = [[_SECOND_COPY_NS * (one != other) for other in others] for one in ones]
        return Table((first.node, second.node), np.array(costs))

    def _same_word(self, first: int, second: int) -> Table:
        ones, others = ([each.word for each in self.allowed[node]] for node in (first, second))
        return Table((first, second), _SECOND_COPY_NS * np.not_equal.outer(ones, others))

    def _reshard_table(
        self,
        type: TensorType,
        is_virtual: bool,
        olds: tuple[TensorSharding, ...],
        news: tuple[TensorSharding, ...],
    ) -> Floats:
        cost = partial(self.costs.of_reshard, type, is_virtual)
        return np.array([[cost(old, new) for new in news] for old in olds])

    def _activation_bytes(self, op_shardings: Sequence[OpSharding]) -> float:
        """The most that is live at once, beyond what L1 holds."""
        changes = np.zeros(len(op_shardings) + 1)
        for first, last, size in self._lives(op_shardings):
            changes[first] += size
            changes[last + 1] -= size
        return max(0.0, float(changes.cumsum().max()) - self.costs.device.l1_room)

    def _lives(self, op_shardings: Sequence[OpSharding]) -> Iterator[tuple[int, int, int]]:
        @cache
        def size(type: TensorType, sharding: TensorSharding) -> int:
            return self.costs.device.bytes_of(piece_shape(type.shape, sharding), type.element)

        for edge in self.graph.edges.values():
            if edge.is_in_variable:
                continue

            born, position = edge.producer
            made = op_shardings[born].shardings[position]
            yield born, max((born, *(node for node, _ in edge.consumers))), size(edge.type, made)

            if op_shardings[born].reduces:
                yield born, born, size(edge.type, None)
            for node, at in edge.consumers:
                if (sharding := op_shardings[node].shardings[at]) != made:
                    yield node, node, size(edge.type, sharding)
