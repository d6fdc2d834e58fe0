"""A plan in words: what was chosen for the chips and for each op of a run, and what it beat."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from meshc.plans import Decision, MeshDecision, OpDecision, Plan, Rival, name_in_plan
from meshc.report.figures import Statistics, duration, name_of, place_and_format

Kind = TypeVar("Kind", bound=Decision)

NAMED_RIVALS = 3


@dataclass(frozen=True)
class Row:
    """One decision, for all the ops that it was made for alike."""

    names: list[str]
    op: str
    shape: str
    chosen: str
    rivals: str

    ops: list[int]
    """The numbers of the run's ops that carry it out."""

    ns: float
    """Their time in the run."""


@dataclass(frozen=True)
class Choices:
    title: str
    outcome: str
    rows: list[Row]
    """The costliest first."""


def choices_in(plan: Plan | None, run: Statistics) -> Iterator[Choices]:
    """Those that concern the function which was run."""
    if plan is None:
        return
    several = len({each.function for each in plan.ops.values()} - {""}) > 1

    def outcome(chosen: str, rivals: Sequence[Rival]) -> str:
        scope = ", for all functions together" if several else ""
        return f"{chosen}, against {_priced(rivals)}{scope}" if rivals else chosen

    if (mesh := plan.mesh) and mesh.shape:
        chips = "One chip" if set(mesh.shape) == {1} else f"{_by(mesh.shape)} chips"
        splits = _of_function(mesh.ops, run)
        rows = _rows(splits, MeshDecision.describe, _ops_of_splits(splits, run), run)
        yield Choices("Split over the mesh", outcome(chips, mesh.rivals), rows)

    if plan.ops and plan.estimate_ns is not None:
        chosen = f"This plan, following {plan.origin}" if plan.origin else "This plan"
        numbers = {each.name: [number] for number, each in decisions_by_op(plan, run).items()}
        rows = _rows(_of_function(plan.ops, run), _describe, numbers, run)
        yield Choices("Layouts and blocks", outcome(chosen, plan.rivals), rows)


def decisions_by_op(plan: Plan | None, run: Statistics) -> dict[int, OpDecision]:
    """The decision behind each of the run's ops, by its number. A reshard has none of its own."""
    nodes = _nodes(run)
    known = set(nodes)
    waiting: dict[tuple[object, ...], deque[OpDecision]] = defaultdict(deque)
    for each in _of_function(plan.ops, run) if plan else ():
        place = each.layouts[0].partition(":shard_")[0] if each.layouts else ""
        waiting[_node_of(each, known), each.op, each.shape, place].append(each)

    found = {}
    for number, (node, op) in enumerate(zip(nodes, run["ops"], strict=True)):
        if queue := waiting[node, op["op"], tuple(op["shape"]), place_and_format(op)[0]]:
            found[number] = queue.popleft()
    return found


def _ops_of_splits(splits: Sequence[MeshDecision], run: Statistics) -> dict[str, list[int]]:
    """A node's further ops, such as its collectives, count with the split of its own work."""
    nodes = _nodes(run)
    known = set(nodes)
    waiting: dict[tuple[str, str | None], deque[str]] = defaultdict(deque)
    chief: dict[str, str] = {}
    for each in splits:
        waiting[_node_of(each, known), each.op].append(each.name)
    for each in sorted(splits, key=lambda each: len(each.name)):
        chief.setdefault(_node_of(each, known), each.name)

    numbers = defaultdict(list)
    for number, (node, op) in enumerate(zip(nodes, run["ops"], strict=True)):
        if node in chief:
            queue = waiting[node, op["op"]]
            numbers[queue.popleft() if queue else chief[node]].append(number)
    return numbers


def _of_function(decisions: Mapping[str, Kind], run: Statistics) -> list[Kind]:
    return [each for each in decisions.values() if each.function in ("", run.get("function"))]


def _nodes(run: Statistics) -> list[str]:
    return [name_in_plan(name_of(op)) for op in run["ops"]]


def _node_of(decision: Decision, nodes: Container[str]) -> str:
    """Without the `#2` that tells a node's ops apart."""
    return decision.name if decision.name in nodes else decision.name.rpartition("#")[0]


def _rows(
    decisions: Iterable[Kind],
    describe: Callable[[Kind], str],
    numbers: Mapping[str, Sequence[int]],
    run: Statistics,
) -> list[Row]:
    alike = defaultdict(list)
    for each in decisions:
        alike[each.op or "", _by(each.shape or ()), describe(each), _priced(each.rivals)].append(
            each.name
        )

    rows = []
    for (op, shape, chosen, rivals), names in alike.items():
        ops = sorted(number for name in names for number in numbers.get(name, ()))
        ns = sum(run["ops"][number]["device_ns"] for number in ops)
        rows.append(
            Row(names=names, op=op, shape=shape, chosen=chosen, rivals=rivals, ops=ops, ns=ns)
        )
    return sorted(rows, key=lambda row: -row.ns)


def _describe(decision: OpDecision) -> str:
    parts = [f"operand {number} copied to {spec}" for number, spec in decision.reshards.items()]
    parts += decision.layouts
    if decision.weight:
        near = ", read near its banks" if decision.near_banks else ""
        parts.append(f"weight in {decision.weight}{near}")
    for name, sizes in (("block", decision.block), ("step", decision.step)):
        if sizes:
            parts.append(f"{name} {_by(sizes)}")
    return ", ".join(parts)


def _by(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _priced(rivals: Sequence[Rival]) -> str:
    def price(ns: float | None) -> str:
        return "does not fit" if ns is None else "+-"[round(ns) < 0] + duration(abs(ns))

    return ", ".join(f"{each.choice} ({price(each.extra_ns)})" for each in rivals[:NAMED_RIVALS])
