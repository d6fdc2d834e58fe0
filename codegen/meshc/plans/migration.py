"""Opens plans that another release saved, which may have made other ops of the same nodes."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from math import prod
from typing import TypeVar

from meshc.errors import Note, printable
from meshc.plans.model import Decision, MeshDecision, Plan, this_release

Kind = TypeVar("Kind", bound=Decision)
Shape = tuple[int, ...]

NODES_NAMED = 5
"""A note lists at most so many."""


def inherited(
    plan: Plan, inputs: Mapping[str, Shape], kinds: Mapping[str, Collection[str]], chips: int
) -> Plan:
    """Lets the entries lapse, if another release saved the plan for a model with these inputs.

    `kinds` has every node of the model, each with the kinds of the ops that it now runs.
    """
    if plan.written_by == this_release() or not _is_saved_for(plan, inputs, chips):
        return plan

    known = {printable(node): own for node, own in kinds.items()}

    def marked(decisions: Mapping[str, Kind]) -> dict[str, Kind]:
        unplanned = known.keys() - set(map(_stem, decisions))

        def is_misspelt(decision: Decision) -> bool:
            node = _stem(decision.name)
            if _owner(node, known) or node in inputs:
                return False
            return bool(get_close_matches(node, [n for n in unplanned if decision.op in known[n]]))

        return {
            name: replace(each, may_lapse=_is_saved(each) and not is_misspelt(each))
            for name, each in decisions.items()
        }

    mesh = plan.mesh and replace(plan.mesh, ops=marked(plan.mesh.ops))
    return replace(plan, mesh=mesh, ops=marked(plan.ops))


def may_lapse(plan: Plan) -> bool:
    decisions: list[Decision] = [*plan.ops.values(), *(plan.mesh.ops.values() if plan.mesh else ())]
    return any(each.may_lapse for each in decisions)


def without_lapsed(
    decisions: Mapping[str, Kind], fits: Callable[[Kind], bool]
) -> Mapping[str, Kind]:
    """Leaves a node to the planner if an inherited entry describes an op that it no longer has."""
    stale = {_stem(name) for name, each in decisions.items() if each.may_lapse and not fits(each)}
    if stale:
        names = sorted(stale)
        more = f" and {len(names) - NODES_NAMED} more" * (len(names) > NODES_NAMED)
        _note(f"describes other ops for {', '.join(names[:NODES_NAMED])}{more}", "those nodes")
    return _kept(decisions, stale.__contains__)


def without_node(plan: Plan, refused: Decision, cause: str) -> Plan:
    node = _stem(refused.name)
    _note(f"cannot be followed for {node} ({cause})", "that node")
    return _without(plan, node.__eq__, on_mesh=isinstance(refused, MeshDecision))


def without_all(plan: Plan, refused: Decision | None, cause: str) -> Plan:
    """Keeps the split over the chips, unless that is at fault or is all that is left."""
    _note(f"cannot be followed ({cause})", "the ops")
    on_mesh = isinstance(refused, MeshDecision) or not may_lapse(replace(plan, mesh=None))
    return _without(plan, lambda _: True, on_mesh=on_mesh)


def _without(plan: Plan, lapses: Callable[[str], bool], *, on_mesh: bool) -> Plan:
    if on_mesh and plan.mesh:
        plan = replace(plan, mesh=replace(plan.mesh, ops=_kept(plan.mesh.ops, lapses)))
    return replace(plan, ops=_kept(plan.ops, lapses))


def _kept(decisions: Mapping[str, Kind], lapses: Callable[[str], bool]) -> dict[str, Kind]:
    return {
        name: each
        for name, each in decisions.items()
        if not (each.may_lapse and lapses(_stem(name)))
    }


def _note(fault: str, left_out: str) -> None:
    message = f"the plan is from another release and {fault}; {left_out} will be planned afresh"
    warnings.warn(Note(message), stacklevel=2)


def _is_saved(decision: Decision) -> bool:
    return decision.op is not None and decision.shape is not None


def _is_saved_for(plan: Plan, inputs: Mapping[str, Shape], chips: int) -> bool:
    """A saved plan has an entry for each input that an op reads, with one chip's part of it."""

    def is_part(part: Shape, whole: Shape) -> bool:
        pairs = zip(part, whole, strict=False)
        divides = len(part) == len(whole) and all(size % own == 0 for own, size in pairs if own)
        return divides and prod(whole) <= chips * prod(part)

    uploads = [(each, inputs[name]) for name, each in plan.ops.items() if name in inputs]
    fitting = [
        is_part(each.shape or (), whole) if each.op == "mesh_shard" else each.shape == whole
        for each, whole in uploads
        if each.op in ("to_layout", "mesh_shard")
    ]
    return all(fitting) and bool(fitting or not inputs)


def _owner(name: str, nodes: Collection[str]) -> str:
    """The node that a name belongs to, as `loop/3/add` does to `loop`."""
    while name and name not in nodes:
        name = name.rpartition("/")[0]
    return name


def _stem(name: str) -> str:
    return name.partition("#")[0]
