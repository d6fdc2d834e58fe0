"""Leaves most repeated layers out of a program, so that trying chips on it takes constant time.

One layer in the middle then stands for those that are gone. Only shardings are carried back to the
whole program, so a poor likeness could cost time, but never change a result.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.ir.repetitions import Repetition, find_repetitions
from meshc.passes.mesh.partition.graph import Graph, Node
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

KEPT_AT_ENDS = 1
"""The layers on each side of the middle one that stay, as their neighbours are of another kind."""

LEAST_SAVING = 100
"""Leaving out fewer ops than this is not worth a copy of the program."""


class _Cut(NamedTuple):
    """The nodes from `start` to `end` go, and the `period` ahead of them stand for them."""

    start: int
    end: int
    period: int

    def pairs(self) -> Iterator[tuple[int, int]]:
        for index in range(self.start, self.end):
            yield index, self.start - self.period + (index - self.start) % self.period


def stand_ins(graph: Graph) -> dict[int, int]:
    """For each node that can be left out, the one that stands for it."""
    nodes = graph.nodes
    found: dict[int, int] = {}
    stored: dict[SSAValue, SSAValue] = {}
    for repetition in reversed(_repetitions(nodes)):
        cut = next((c for c in _cuts(repetition, KEPT_AT_ENDS) if _is_clean(nodes, c)), None)

        # Functions that share weights must lose the same layers, wherever theirs start and end.
        if cut and not stored.keys().isdisjoint(_stored_in(nodes, cut)):
            cuts = (c for c in _cuts(repetition, 0) if _is_clean(nodes, c))
            cut = next((c for c in cuts if _stored_in(nodes, c).items() <= stored.items()), None)

        if cut and _is_chain(nodes, cut):
            found.update(cut.pairs())
            stored |= _stored_in(nodes, cut)

    kept = (node for index, node in enumerate(nodes) if index not in found)
    if len(found) < LEAST_SAVING or any(x in stored for node in kept for x in node.op.operands):
        return {}

    states: dict[SSAValue, int] = {
        n.op.results[0]: i for i, n in enumerate(nodes) if isinstance(n.op, ops.StateOp)
    }
    return found | {states[gone]: states[stays] for gone, stays in stored.items() if gone in states}


def followers(graph: Graph, gone: dict[int, int]) -> dict[int, int]:
    """The nodes that read from the last layer to go, each with its like in the middle layer.

    They must be split alike, since what passes to them stands for what every layer passes on.
    """
    periods: dict[int, int] = {}
    for index, stand_in in sorted(gone.items()):
        periods.setdefault(stand_in, index - stand_in)

    return {
        index: like
        for edge in graph.edges.values()
        if (source := gone.get(edge.producer.node)) is not None
        for index, _ in edge.consumers
        if index not in gone
        and (like := gone.get(index - periods[source])) is not None
        and graph.nodes[like].kind is graph.nodes[index].kind
    }


def leave_out(program: Program, sequence: Sequence[SpecOp], gone: dict[int, int]) -> None:
    """`sequence` has the program's op for each node."""
    for index in sorted(gone, reverse=True):
        program.replace(sequence[index], sequence[gone[index]].results)

    for op in reversed(program.ops()):
        if any(map(is_recipe, op.results)) and not any(result.uses for result in op.results):
            program.erase(op)


def _repetitions(nodes: Sequence[Node]) -> list[Repetition]:
    """The longest first, and none that overlaps a longer one."""
    keys = (
        index if op.regions or isinstance(op, ops.StateOp) else (nodes[index].kind, op.parent)
        for index, op in enumerate(node.op for node in nodes)
    )
    taken: set[int] = set()
    found = []
    for each in sorted(find_repetitions(keys), key=lambda each: each.start - each.end):
        span = range(each.start, each.end)
        if next(_cuts(each, KEPT_AT_ENDS), None) and taken.isdisjoint(span):
            taken.update(span)
            found.append(each)
    return found


def _cuts(repetition: Repetition, kept: int) -> Iterator[_Cut]:
    """The longest few that keep so many layers at each end, and one to stand for the others."""
    start, end, period = repetition
    first, last = start + (kept + 1) * period, end - kept * period
    for layers in range((last - first) // period, 0, -1)[: 2 * (KEPT_AT_ENDS + 1) + 1]:
        for at in range(first, last - layers * period + 1):
            yield _Cut(at, at + layers * period, period)


def _stored_in(nodes: Sequence[Node], cut: _Cut) -> dict[SSAValue, SSAValue]:
    """The weights and state that would go, each with that of the layer which stays."""
    return {
        gone: stays
        for index, stand_in in cut.pairs()
        for at, (gone, stays) in enumerate(
            zip(nodes[index].op.operands, nodes[stand_in].op.operands, strict=True)
        )
        if gone is not stays
        and (at in nodes[index].kind.weights or isinstance(gone.owner, ops.StateOp))
    }


def _is_clean(nodes: Sequence[Node], cut: _Cut) -> bool:
    """Whether it parts no ops that share a weight or state, such as a load and its store."""
    first = _stored_in(nodes, cut._replace(end=cut.start + cut.period))
    before = nodes[cut.start - cut.period : cut.start]
    return first.keys().isdisjoint(value for node in before for value in node.op.operands)


def _is_chain(nodes: Sequence[Node], cut: _Cut) -> bool:
    """Whether each layer feeds only the next. What lives longer would be missed in memory."""
    return all(
        reader.node <= index + cut.period
        for index in range(cut.start, cut.end)
        for edge in nodes[index].edges.values()
        if edge.producer.node == index
        for reader in edge.consumers
    )
