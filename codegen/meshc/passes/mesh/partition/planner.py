"""Tries arrangements of chips on a program, and then splits it over the best one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation

from meshc.ir.program import Program
from meshc.passes.mesh.hints import hints_in
from meshc.passes.mesh.partition import strategies
from meshc.passes.mesh.partition.abridging import followers, leave_out, stand_ins
from meshc.passes.mesh.partition.arrangements import Arrangement
from meshc.passes.mesh.partition.costs import Costs
from meshc.passes.mesh.partition.device import Device
from meshc.passes.mesh.partition.graph import Graph, is_transfer
from meshc.passes.mesh.partition.op_shardings import OpSharding, OpShardings, allowed_by_hints
from meshc.passes.mesh.partition.rewriting import rewrite
from meshc.passes.mesh.partition.search import Choice, Search
from meshc.passes.mesh.partition.strategies import Strategy
from meshc.passes.tile.formats.expected import ExpectedPrecision
from meshc.plans import MeshDecision, Rival, function_name, match_decisions, plan_names
from meshc_dialects.meshc import Routing
from meshc_dialects.support import SpecOp, type_of

RIVALS_KEPT = 2
"""For each op and axis."""

DRAM_SHARE = 0.97
"""The rest is left for gaps between buffers, and for what the estimate misses."""


@dataclass(frozen=True)
class Trial:
    arrangement: Arrangement
    words: Mapping[str, tuple[str, ...]]
    """For each op, by its name in the plan, its sharding along each axis."""

    ns: float
    dram_bytes: float


@dataclass
class _Stage:
    """A program that is split along the axes before some axis."""

    program: Program
    names: dict[SpecOp, str]
    """The model's own ops. The others were added along earlier axes."""

    expected: ExpectedPrecision
    copies: Mapping[Operation, int] = field(default_factory=dict)
    """For the ops that stand for those of other layers, for how many in all."""

    graph: Graph = field(init=False)

    def __post_init__(self) -> None:
        self.graph = Graph(self.program, self.expected, self.copies)

    def split(self, choice: Choice, arrangement: Arrangement, axis: int) -> "_Stage":
        heirs = rewrite(self.program, self.graph, choice, arrangement.groups(axis))
        pairs = list(zip(self.graph.nodes, heirs, strict=True))
        names = {heir: self.names[node.op] for node, heir in pairs if node.op in self.names}

        # A reshard counts as often as the op ahead of it.
        copies: dict[Operation, int] = {heir: node.copies for node, heir in pairs}
        count = 1
        for op in self.program.running_ops():
            count = copies.setdefault(op, count)
        return _Stage(self.program, names, self.expected, copies)

    def copy(self, choice: Choice) -> tuple["_Stage", Choice]:
        program, sequence = self._cloned()
        pairs = list(zip(self.graph.nodes, sequence, strict=True))
        names = {op: self.names[node.op] for node, op in pairs if node.op in self.names}
        copy = _Stage(program, names, self.expected, {op: node.copies for node, op in pairs})
        edges = dict(zip(self.graph.edges.values(), copy.graph.edges.values(), strict=True))
        return copy, replace(
            choice, shared={edges[e]: sharding for e, sharding in choice.shared.items()}
        )

    def abridged(self) -> "_Abridged":
        if not (gone := stand_ins(self.graph)):
            return _Abridged(self, {}, {})

        program, sequence = self._cloned()
        leave_out(program, sequence, gone)

        named = {i: self.names[n.op] for i, n in enumerate(self.graph.nodes) if n.op in self.names}
        names = {sequence[index]: name for index, name in named.items() if index not in gone}
        copies = {sequence[index]: 1 + count for index, count in Counter(gone.values()).items()}

        def by_name(pairs: Mapping[int, int]) -> dict[str, str]:
            return {named[one]: named[other] for one, other in pairs.items() if one in named}

        stage = _Stage(program, names, self.expected, dict(copies.items()))
        return _Abridged(stage, by_name(gone), by_name(followers(self.graph, gone)))

    def _cloned(self) -> tuple[Program, list[SpecOp]]:
        program = Program(self.program.module.clone(), self.program.store)
        return program, program.running_ops()


class _Abridged(NamedTuple):
    """A program with few of its repeated layers."""

    stage: _Stage
    stand_ins: Mapping[str, str]
    followers: Mapping[str, str]

    def alike(self, stage: _Stage) -> list[tuple[int, int]]:
        """The pairs of a later stage's nodes that must have the same sharding."""
        at = {stage.names.get(node.op): index for index, node in enumerate(stage.graph.nodes)}
        return [(at[one], at[other]) for one, other in self.followers.items()]


class Planner:
    def __init__(
        self, program: Program, device: Device, routing: Routing, strategy: Strategy
    ) -> None:
        self.device = device
        self.routing = routing
        self.strategy = strategy
        self.is_annotated = bool(hints_in(program))
        self.capacity = DRAM_SHARE * device.banks * device.chip.dram_bank_bytes

        names = plan_names(op for op in program.running_ops() if op.results and not is_transfer(op))
        self.start = _Stage(program, names, device.expected)
        self._first_op_shardings = cache(OpShardings)

        given = program.planning.given.mesh
        matched = match_decisions(given.ops, names, program.functions[0].node_of) if given else {}
        self.given = {names[op]: decision for op, decision in matched.items()}

        self._abridged = _Abridged(self.start, {}, {}) if self.given else self.start.abridged()

        self.is_fixed = strategy == Strategy.TENSOR and strategies.has_caches(self.start.graph)
        """Whether the split ignores memory, and so stays the same for caches of any capacity."""

    @property
    def batch(self) -> int:
        inputs = list(self.start.program.inputs.values())
        edges = strategies.batched_inputs(self.start.graph, inputs)
        return edges[0].type.shape[0] if edges else 1

    def attempt(self, arrangement: Arrangement) -> Trial:
        """Settles one axis after another. Each splits what the ones before it left on a chip."""
        stage = self._abridged.stage
        words: dict[str, tuple[str, ...]] = dict.fromkeys(stage.names.values(), ())

        for axis in range(len(arrangement.shape)):
            _, allowed = self._op_shardings(stage, arrangement, axis, self.given)
            allowed = self._by_strategy(stage, allowed, arrangement, axis)
            costs = self._costs(arrangement, axis)
            search = Search(stage.graph, allowed, costs, self._abridged.alike(stage))

            later = arrangement.shape[axis + 1 :]
            room = self.capacity * prod(later)
            choice = search.fastest() if self.is_fixed else search.fastest_within(room)
            for node, op_sharding in zip(stage.graph.nodes, choice.op_shardings, strict=True):
                if node.op in stage.names:
                    words[stage.names[node.op]] += (op_sharding.word,)

            if later:
                stage, choice = stage.copy(choice) if axis == 0 else (stage, choice)
                stage = stage.split(choice, arrangement, axis)

        words |= {name: words[like] for name, like in self._abridged.stand_ins.items()}
        return Trial(arrangement, words, choice.ns, choice.dram_bytes)

    def carry_out(self, trial: Trial) -> dict[str, MeshDecision]:
        """Goes by the trial's words alone, as it would for a plan that is fed back."""
        stage, arrangement = self.start, trial.arrangement
        explains = stage.program.planning.explains
        decisions = {
            name: MeshDecision(
                name=name,
                op=op.definition.mnemonic,
                shape=type_of(op.results[0]).shape,
                function=function_name(op),
                split=trial.words[name],
            )
            for op, name in stage.names.items()
        }

        for axis in range(len(arrangement.shape)):
            op_shardings, allowed = self._op_shardings(stage, arrangement, axis, decisions)
            search = Search(stage.graph, allowed, self._costs(arrangement, axis))
            choice = search.fastest()
            room = self.capacity * prod(arrangement.shape[axis + 1 :]) - choice.dram_bytes

            for index, node in enumerate(stage.graph.nodes):
                if explains and (name := stage.names.get(node.op)):
                    own = decisions[name]
                    rivals = _rivals(
                        search, choice, index, op_shardings[index], room, own.split, axis
                    )
                    ns = node.trips * search.costs.of_op_sharding(
                        node.kind, choice.op_shardings[index]
                    )
                    best = sorted(rivals, key=_by_merit)[:RIVALS_KEPT]
                    decisions[name] = replace(own, estimate_ns=ns, rivals=(*own.rivals, *best))

            # One chip has nothing to rewrite, and the groups of its stamps stay as they are.
            if arrangement.chips > 1:
                stage = stage.split(choice, arrangement, axis)

        return {
            name: replace(decision, rivals=tuple(sorted(decision.rivals, key=_by_merit)))
            for name, decision in decisions.items()
        }

    def estimate(self, program: Program, arrangement: Arrangement) -> float:
        """The time of a program that is split already, and has its transfers."""
        costs, graph = self._costs(arrangement, 0), Graph(program, self.device.expected)
        op_shardings = OpShardings(graph, 1).of_node
        return sum(
            n.trips * costs.of_op_sharding(n.kind, whole)
            for n, (whole,) in zip(graph.nodes, op_shardings, strict=True)
        )

    def _costs(self, arrangement: Arrangement, axis: int) -> Costs:
        return Costs(self.device, self.routing, arrangement, axis)

    def _op_shardings(
        self,
        stage: _Stage,
        arrangement: Arrangement,
        axis: int,
        decisions: Mapping[str, MeshDecision],
    ) -> tuple[list[list[OpSharding]], list[list[OpSharding]]]:
        """Those of each node, and those of them that the decisions leave."""
        chips = arrangement.shape[axis]
        op_shardings = (
            self._first_op_shardings(stage.graph, chips)
            if axis == 0
            else OpShardings(stage.graph, chips)
        )
        every = (
            allowed_by_hints(stage.graph, op_shardings, axis)
            if self.is_annotated
            else op_shardings.of_node
        )

        planned = {op: decisions[name] for op, name in stage.names.items() if name in decisions}
        return every, strategies.as_planned(stage.graph, op_shardings, every, planned, axis)

    def _by_strategy(
        self, stage: _Stage, allowed: list[list[OpSharding]], arrangement: Arrangement, axis: int
    ) -> list[list[OpSharding]]:
        if self.is_annotated:
            return strategies.by_propagation(stage.graph, allowed, {}, stage.names)
        if self.strategy == Strategy.DATA:
            inputs = strategies.batched_inputs(stage.graph, list(stage.program.inputs.values()))
            seeds = strategies.batch_splits(inputs, arrangement.shape[axis])
            return strategies.by_propagation(stage.graph, allowed, seeds, stage.names)
        if self.strategy == Strategy.TENSOR:
            allowed = strategies.tensor_parallel(stage.graph, allowed)
            if self.is_fixed and axis == 0:
                return strategies.by_columns_then_rows(stage.graph, allowed)
        return allowed


def _rivals(
    search: Search,
    choice: Choice,
    index: int,
    op_shardings: Sequence[OpSharding],
    room: float,
    words: tuple[str, ...],
    axis: int,
) -> Iterator[Rival]:
    """What each other sharding of a node would add, all else equal. `room` is the free DRAM."""
    kind, chosen = search.graph.nodes[index].kind, choice.op_shardings[index]
    ns = search.ns_around(index, chosen, choice)
    for op_sharding in op_shardings:
        if op_sharding is not chosen:
            growth = search.costs.weight_bytes(kind, op_sharding) - search.costs.weight_bytes(
                kind, chosen
            )
            extra = (
                search.ns_around(index, op_sharding, choice) - ns
                if growth <= max(0, room)
                else None
            )
            yield Rival(
                f"[{', '.join((*words[:axis], op_sharding.word, *words[axis + 1 :]))}]", extra
            )


def _by_merit(rival: Rival) -> float:
    return float("inf") if rival.extra_ns is None else rival.extra_ns
