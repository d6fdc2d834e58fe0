"""What `--parallel` and annotations leave open to the search along one axis."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache

from meshc.errors import choice_among, did_you_mean
from meshc.ir.regions import VARIABLE_OPS
from meshc.ir.traits import overwritten_operand
from meshc.op_rules import rule_of
from meshc.passes.mesh.partition.graph import Edge, Graph, Kind, Node, is_transfer
from meshc.passes.mesh.partition.op_shardings import OpSharding, OpShardings
from meshc.passes.mesh.partition.propagation import propagate
from meshc.passes.mesh.partition.tensor_shardings import Split, plain_split
from meshc.plans import MeshDecision
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of

LEAST_VOCABULARY = 1024
"""A table with fewer rows, or a search among fewer values, is split only where that is faster."""


class Strategy(StrEnum):
    DATA = "data"
    TENSOR = "tensor"
    AUTO = "auto"


def parse_strategy(text: str | None) -> Strategy:
    return Strategy.AUTO if text is None else choice_among(Strategy, "--parallel", text)


def batched_inputs(graph: Graph, inputs: Sequence[object]) -> list[Edge]:
    """The first input that has a dimension, and the others that start with one of that size."""
    uploads = {
        node.op.operands[0]: node.edges[1]
        for node in graph.nodes
        if is_transfer(node.op) and 1 in node.edges and type_of(node.op.results[0]).rank > 0
    }
    edges = [edge for value in inputs for source, edge in uploads.items() if source is value]
    return [edge for edge in edges if edge.type.shape[0] == edges[0].type.shape[0]]


def batch_splits(edges: Sequence[Edge], chips: int) -> dict[Edge, Split]:
    return {edge: plain_split(edge.type.shape, 0, chips) for edge in edges}


def by_propagation(
    graph: Graph,
    allowed: Sequence[list[OpSharding]],
    seeds: Mapping[Edge, Split],
    names: Mapping[SpecOp, str],
) -> list[list[OpSharding]]:
    """The model's own ops follow the splits that reach them. Mesh ops are left to the search."""
    reached = propagate(graph, allowed, seeds)
    # Loads and stores follow their variable, whatever reaches them.
    return [
        _with_any_result(op_sharding, op_shardings)
        if node.op in names and not isinstance(node.op, ops.LoadOp | ops.StoreOp)
        else op_shardings
        for node, op_sharding, op_shardings in zip(graph.nodes, reached, allowed, strict=True)
    ]


def _with_any_result(chosen: OpSharding, allowed: Sequence[OpSharding]) -> list[OpSharding]:
    """A sum across chips need not be gathered if its readers turn out to want only a shard."""
    if not chosen.reduces or chosen.shardings[-1]:
        return [chosen]
    cut = chosen.factor, chosen.outer, chosen.block
    return [each for each in allowed if (each.factor, each.outer, each.block) == cut]


def tensor_parallel(graph: Graph, allowed: Sequence[list[OpSharding]]) -> list[list[OpSharding]]:
    """Leaves each op the shardings that split what `--parallel tensor` must, if it has any."""
    splits_enough = cache(_splits_enough)
    return [
        [each for each in op_shardings if splits_enough(node.kind, each)] or op_shardings
        for node, op_shardings in zip(graph.nodes, allowed, strict=True)
    ]


def _splits_enough(kind: Kind, op_sharding: OpSharding) -> bool:
    rule, stored = rule_of(kind.op), kind.stored.union(kind.weights)
    if rule.takes_weight:
        # Without a weight, it splits a right operand that all its matrices share.
        weights = [at for at in (1, 0) if at in stored] or [1] * (len(kind.shapes[1]) == 2)
        return not weights or op_sharding.shardings[weights[0]] is not None

    if _updates_cache(kind) or _reads_cache(kind):
        return all(op_sharding.shardings[at] is not None for at in kind.stored)

    searched = [factor for factor in kind.factors if factor.needs_position]
    if not searched or searched[0].size < LEAST_VOCABULARY:
        return True
    if rule.table is not None:
        return 0 not in stored or op_sharding.shardings[0] is not None
    return op_sharding.factor == searched[0]


def has_caches(graph: Graph) -> bool:
    """Whether a layer other than a product reads state, as attention reads its keys and values."""
    return any(map(_reads_cache, {node.kind for node in graph.nodes}))


def _reads_cache(kind: Kind) -> bool:
    rule = rule_of(kind.op)
    return bool(kind.stored) and rule.mma_operands > 0 and not rule.takes_weight


def _updates_cache(kind: Kind) -> bool:
    return not isinstance(kind.op, VARIABLE_OPS) and overwritten_operand(kind.op) in kind.stored


def by_columns_then_rows(
    graph: Graph, allowed: Sequence[list[OpSharding]]
) -> list[list[OpSharding]]:
    """Megatron's plan: a product splits its weight's columns, and the next one its rows."""
    in_columns: set[Edge] = set()
    narrowed = []
    for node, op_shardings in zip(graph.nodes, allowed, strict=True):
        rule, operands = rule_of(node.op), len(node.op.operands)
        if not rule.takes_weight:
            follows = not (in_columns.isdisjoint(node.edges.values()) or rule.needs_whole_rows)
            gives_columns, own = follows or _reads_cache(node.kind), op_shardings
        elif gives_columns := node.edges.get(0) not in in_columns:
            own = [each for each in op_shardings if each.shardings[0] is None]
        else:
            own = [each for each in op_shardings if each.reduces]

        narrowed.append(own or op_shardings)
        in_columns.update(e for at, e in node.edges.items() if gives_columns and at >= operands)
    return narrowed


def as_planned(
    graph: Graph,
    op_shardings: OpShardings,
    allowed: Sequence[list[OpSharding]],
    planned: Mapping[SpecOp, MeshDecision],
    axis: int,
) -> list[list[OpSharding]]:
    def narrowed(index: int, node: Node) -> list[OpSharding]:
        decision = planned.get(node.op)
        if decision is None or not decision.split:
            return allowed[index]

        word, words = decision.split[axis], [op_sharding.word for op_sharding in allowed[index]]
        if (op_sharding := op_shardings.named(index, word)) is None:
            cause = f"this {node.op.definition.mnemonic} has no split '{word}'"
        elif isinstance(node.op, ops.ShardingHintOp) and op_sharding not in allowed[index]:
            cause = f"the split '{word}' contradicts the model's annotation"
        else:
            return [op_sharding]
        return decision.refuse(
            f"{cause}; along mesh axis {axis}, use {', '.join(words)}{did_you_mean(word, words)}"
        )

    return [narrowed(index, node) for index, node in enumerate(graph.nodes)]
