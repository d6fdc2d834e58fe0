"""Name scopes: the path of the source's module that a node belongs to, as in `layers.3.mlp`."""

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile

from meshc.ir.function import Function
from meshc.ir.string_attributes import set_string_table, string_in_table

_KEY = "meshc.name_scopes"


def set_name_scopes(function: Function, scopes: Mapping[str, str]) -> None:
    """Records the scopes of nodes whose names do not hold them."""
    set_string_table(function.op, _KEY, scopes)


def scope_of(node: str, function: Function) -> tuple[str, ...]:
    """The parts of the recorded path, or else of what precedes the last slash in a node's name."""
    scope = string_in_table(function.op, _KEY, node)
    path = node.rpartition("/")[0] if scope is None else scope
    return tuple(re.findall(r"[^./]+", path))


def common_scope(scopes: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The innermost scope that holds all of some."""
    levels = takewhile(lambda parts: len(set(parts)) == 1, zip(*scopes, strict=False))
    return tuple(parts[0] for parts in levels)
