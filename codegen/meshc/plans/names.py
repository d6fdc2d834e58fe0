"""The names by which a plan refers to ops, and the check that it still fits them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from xdsl.dialects.func import FuncOp

from meshc.errors import did_you_mean, printable
from meshc.plans.migration import without_lapsed
from meshc.plans.model import Decision
from meshc_dialects.meshc import ToLayoutOp, ToMemoryConfigOp
from meshc_dialects.support import SpecOp, type_of

Kind = TypeVar("Kind", bound=Decision)

LONGEST_NAME = 240
"""The most characters of an op's name in a plan, since YAML limits the length of a key."""

_CURE = "delete the entry to have the op planned afresh, or save a new plan with --save-plan"


def plan_names(sequence: Iterable[SpecOp]) -> dict[SpecOp, str]:
    """Each op's name in a plan: its node's, and `NODE#2`, `NODE#3` for a node's further ops."""
    names = dict.fromkeys(sequence, "")
    taken: set[str] = set()
    seen: Counter[str] = Counter()

    for op in sorted(names, key=_is_incidental):
        name = stem = name_in_plan(op.node or op.definition.mnemonic)
        while name in taken:
            seen[stem] += 1
            name = f"{stem}#{seen[stem] + 1}"
        taken.add(name)
        names[op] = name
    return names


def name_in_plan(node: str) -> str:
    return printable(node)[-LONGEST_NAME:]


def function_name(op: SpecOp) -> str:
    """Of the function that holds an op, if any does."""
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, FuncOp):
        parent = parent.parent_op()
    return parent.sym_name.data if parent else ""


def match_decisions(
    decisions: Mapping[str, Kind], names: Mapping[SpecOp, str], node_of: Callable[[str], str] = str
) -> dict[SpecOp, Kind]:
    """Finds the op of each decision, and refuses one that was made for another program.

    `node_of` gives the node for a second name, as when a plan calls an input by its number.
    """
    by_name = {name: op for op, name in names.items()}
    spellings = Counter(name.casefold() for name in by_name)
    by_folded_name = {
        name.casefold(): op for name, op in by_name.items() if spellings[name.casefold()] == 1
    }

    def find(name: str) -> SpecOp | None:
        stem, mark, number = name.partition("#")
        op = by_name.get(name) or by_name.get(node_of(stem) + mark + number)
        return op or by_folded_name.get(name.casefold())

    def fits(decision: Decision) -> bool:
        op = find(decision.name)
        return op is not None and _difference(decision, op) is None

    matched: dict[SpecOp, Kind] = {}
    for name, decision in without_lapsed(decisions, fits).items():
        if (op := find(name)) is None:
            decision.refuse(
                "the program has no op of this name, so the plan is for another model or other "
                "options; delete the entry, or save a new plan with --save-plan"
                + did_you_mean(name, by_name)
            )
        if op in matched:
            decision.refuse(f"the op is also planned at {matched[op].origin}; keep one")
        if difference := _difference(decision, op):
            decision.refuse(f"{difference}; {_CURE}")
        matched[op] = decision
    return matched


def _is_incidental(op: SpecOp) -> tuple[bool, bool]:
    """A sort key that puts first the op which does a node's own work, to get the plain name."""
    return isinstance(op, ToLayoutOp | ToMemoryConfigOp), op.definition.flops is None


def _difference(decision: Decision, op: SpecOp) -> str | None:
    """How an op differs from the one that a decision was made for, if it does."""
    kind = op.definition.mnemonic
    if decision.op is not None and decision.op.casefold() != kind.casefold():
        return f"the plan is for the op {decision.op}, but this is now {kind}"

    shape = type_of(op.results[0]).shape if op.results else ()
    if decision.shape is not None and decision.shape != tuple(shape):
        return f"the plan is for a result of {list(decision.shape)}, but it is now {list(shape)}"
    return None
