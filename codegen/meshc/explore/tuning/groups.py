"""Finds the nodes that are alike in every layer, and a short pattern for each such group."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from meshc.ir.function import walk
from meshc.ir.program import Program
from meshc.op_rules import rule_of
from meshc.passes.tile.formats.node_names import scoped_name, subjects_by_path
from meshc.passes.tile.formats.patterns import Pattern, path_of
from meshc.passes.tile.formats.roles import Roles
from meshc_dialects.support import SpecOp

_NUMBER = re.compile(r"(\d+)")
_OUTER_SPACES = re.compile(r"(?<![^.]) | (?![^.])")
"""Those at either end of a path's part. The reader strips them from the ends of a pattern."""


@dataclass(frozen=True)
class Group:
    pattern: str
    keys: tuple[str, ...]
    """The keys of a rule that can change its ops."""

    ns: float
    members: tuple["Group", ...] = ()
    """Its nodes one by one, if there are several."""


def find_groups(program: Program, ns_by_node: Mapping[str, float]) -> list[Group]:
    """The groups that take any time, the slowest first."""
    roles = Roles(program)
    subjects = subjects_by_path(program, roles)[None]

    def reach(pattern: str) -> set[str]:
        """The nodes on whose time a pattern has an effect."""
        found = (x for path in Pattern(None, pattern).among(subjects) for x in subjects[path])
        ops = (op for x in found for op in ([x] if isinstance(x, SpecOp) else roles.readers[x]))
        return {op.node for op in ops}

    def group_of(names: Sequence[str], members: Iterable[Group] = ()) -> Group:
        whole = _common_pattern(names)
        nodes = reach(whole)
        ops = [op for name in names for op in named[name]]
        return Group(
            pattern=next(each for each in _abbreviations(whole) if reach(each) == nodes),
            keys=tuple(dict.fromkeys(key for op in ops for key in _keys_of(op, roles))),
            ns=sum(ns_by_node[node] for node in {op.node for op in ops}),
            members=tuple(members),
        )

    named: dict[str, list[SpecOp]] = defaultdict(list)
    for function in program.functions:
        for op in walk(function.block):
            if op.node and ns_by_node.get(op.node):
                named[path_of(scoped_name(op.node, function)).strip(".")].append(op)

    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in named:
        alike[tuple(_NUMBER.split(name)[::2])].append(name)

    groups = (
        group_of(names, (group_of([each]) for each in names if names[1:]))
        for names in alike.values()
    )
    return sorted(groups, key=lambda group: -group.ns)


def _keys_of(op: SpecOp, roles: Roles) -> Iterator[str]:
    if op in roles.weight_operand:
        yield "weights"
    if rule_of(op).mma_operands:
        yield from ("fidelity", "accumulator")
    yield "activations"


def _common_pattern(names: Sequence[str]) -> str:
    """Has a `*` for each number in which the names differ, and for what a file cannot hold."""
    columns = zip(*map(_NUMBER.split, names), strict=True)
    pattern = "".join(pieces[0] if len(set(pieces)) == 1 else "*" for pieces in columns)
    return _OUTER_SPACES.sub("*", "".join(x if x.isprintable() else "*" for x in pattern))


def _abbreviations(pattern: str) -> Iterator[str]:
    """From the shortest to the pattern itself: its module or it, without the leading parts."""
    parts = pattern.split(".")
    for length in range(1, len(parts) + 1):
        for end in (len(parts) - 1, len(parts)):
            if end >= length:
                yield ".".join(["*"] * (end > length) + parts[end - length : end])
