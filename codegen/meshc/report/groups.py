"""The ways in which the table of ops is grouped: by layer, by module and by kind of op."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from meshc.report.figures import Statistics

Path: TypeAlias = tuple[str, ...]

DEEPEST = 16


@dataclass(frozen=True)
class Group:
    label: str
    members: list["Group | int"]
    """Smaller groups, and the numbers of ops."""

    ops: list[int]
    """All that are in it at any depth."""


def module_of(op: Statistics, scopes: Mapping[str, Path]) -> Path:
    """The path of an op's module, in which a layer's number stays with its list: `layers.3`.

    Where the model gives none, it comes from the node's name, which may be all of it.
    """
    name: str = op["name"]
    scope = scopes.get(name) or re.findall(r"[^./]+", name.rpartition("/")[0] or name)
    path: list[str] = []
    for part in scope:
        if part.isdecimal() and path:
            path[-1] += f".{part}"
        else:
            path.append(part)
    return tuple(path[:DEEPEST])


def groupings(run: Statistics, modules: Sequence[Path]) -> dict[str, list[Group | int]]:
    """The top rows of the table under each grouping that makes any groups.

    By module, all layers count together, and a module's own ops are grouped by their kind.
    """
    kinds = [op["op"] for op in run["ops"]]
    merged = [tuple(re.sub(r"(?<=[._])\d+$", "*", part) for part in path) for path in modules]
    ways = {
        "module": [(*path, f"({kind})") for path, kind in zip(merged, kinds, strict=True)],
        "layer": modules,
        "op": [(kind,) for kind in kinds],
        "nothing": [()] * len(kinds),
    }
    trees = {name: _members(range(len(kinds)), paths, 0) for name, paths in ways.items()}
    return {name: x for name, x in trees.items() if name == "nothing" or x != trees["nothing"]}


def _members(numbers: Iterable[int], paths: Sequence[Path], depth: int) -> list[Group | int]:
    parts: dict[str | int, list[int]] = defaultdict(list)
    for number in numbers:
        parts[paths[number][depth] if paths[number][depth:] else number].append(number)
    return [_member(str(label), ops, paths, depth) for label, ops in parts.items()]


def _member(label: str, ops: list[int], paths: Sequence[Path], depth: int) -> Group | int:
    """A group of one op is that op, and one that holds only another group merges with it."""
    if len(ops) == 1:
        return ops[0]
    match _members(ops, paths, depth + 1):
        case [Group() as only]:
            joint = " " if only.label.startswith("(") else "."
            return Group(label=label + joint + only.label, members=only.members, ops=ops)
        case members:
            return Group(label=label, members=members, ops=ops)
