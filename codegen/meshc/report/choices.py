"""A plan in words: what was chosen for the chips and for each op, and what it beat."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from meshc.plans import Decision, MeshDecision, OpDecision, Plan, Rival
from meshc.report.figures import duration

Kind = TypeVar("Kind", bound=Decision)

NAMED_RIVALS = 3


@dataclass(frozen=True)
class Row:
    """One decision, for all the ops that it was made for alike."""

    names: list[str]
    op: str
    chosen: str
    rivals: str
    ns: float


@dataclass(frozen=True)
class Choices:
    title: str
    outcome: str
    rows: list[Row]
    """The costliest first."""


def choices_in(plan: Plan | None) -> Iterator[Choices]:
    if plan and (mesh := plan.mesh) and mesh.shape:
        shape = "x".join(map(str, mesh.shape))
        chips = "one chip" if set(mesh.shape) == {1} else f"{shape} chips"
        rows = _rows(mesh.ops.values(), MeshDecision.describe)
        yield Choices("Split over the mesh", _outcome(chips, mesh.rivals), rows)

    if plan and plan.ops and plan.estimate_ns is not None:
        chosen = f"{duration(plan.estimate_ns)} by the planner's estimate"
        chosen += f", following {plan.origin}" if plan.origin else ""
        rows = _rows(plan.ops.values(), _describe)
        yield Choices("Layouts and blocks", _outcome(chosen, plan.rivals), rows)


def _outcome(chosen: str, rivals: Sequence[Rival]) -> str:
    return f"{chosen}, against {_priced(rivals)}" if rivals else chosen


def _rows(decisions: Iterable[Kind], describe: Callable[[Kind], str]) -> list[Row]:
    alike: dict[tuple[str, str, str], list[Kind]] = {}
    for each in decisions:
        key = f"{each.op} {list(each.shape or ())}", describe(each), _priced(each.rivals)
        alike.setdefault(key, []).append(each)

    rows = [
        Row([each.name for each in group], *key, sum(each.estimate_ns or 0.0 for each in group))
        for key, group in alike.items()
    ]
    return sorted(rows, key=lambda row: -row.ns)


def _describe(decision: OpDecision) -> str:
    parts = [f"operand {number} copied to {spec}" for number, spec in decision.reshards.items()]
    parts += decision.layouts
    if decision.weight:
        near = ", read near its banks" if decision.near_banks else ""
        parts.append(f"weight in {decision.weight}{near}")
    for name, sizes in (("block", decision.block), ("step", decision.step)):
        if sizes:
            parts.append(f"{name} {'x'.join(map(str, sizes))}")
    return ", ".join(parts)


def _priced(rivals: Sequence[Rival]) -> str:
    def price(ns: float | None) -> str:
        return "does not fit" if ns is None else "+-"[round(ns) < 0] + duration(abs(ns))

    return ", ".join(f"{each.choice} ({price(each.extra_ns)})" for each in rivals[:NAMED_RIVALS])
