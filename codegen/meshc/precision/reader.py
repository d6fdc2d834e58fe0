"""Reads precision rules from a file, or from a dict of the same form."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from meshc.errors import MeshcError
from meshc.precision.model import CHOICES, Precision, PrecisionRule, Settings
from meshc.spec import yaml_nodes
from meshc.spec.faults import Fault, Position
from meshc.targets import values
from meshc.targets.entries import Entry, read_entries

VERSION = 1
MOST_PATTERNS = 16_384

_EXAMPLE = "a file has `version: 1`, and `default` or `nodes`, as in `default: {weights: bfp8}`"
_RULE_EXAMPLE = "write a rule such as {weights: bfp8, fidelity: hifi2}"
_DICT = Position("precision", 1, 1)
_DEPTH = 3


def read_precision(path: Path) -> Precision:
    try:
        root = read_entries(path)
    except Fault as fault:
        if "alias" not in fault.message:
            raise
        cure = 'put a pattern that starts with * in quotes, as in "*.gate_proj"'
        raise Fault(fault.position, f"{fault.message}; {cure}") from None
    return _precision(root, str(path), lambda node: f"{path}:{node.position.line}")


def precision_from(rules: Mapping[str, Any]) -> Precision:
    """A dict needs no `version`."""
    root = Entry(_node_of({"version": VERSION, **rules}, _DEPTH))
    try:
        return _precision(root, _DICT.file, lambda _: _DICT.file)
    except Fault as fault:
        raise MeshcError(f"{_DICT.file}: {fault.message}") from None


def _node_of(value: object, depth: int) -> yaml_nodes.Node:
    if not (isinstance(value, Mapping) and depth):
        return yaml_nodes.Scalar(_DICT, "" if value is None else str(value))
    pairs = [(yaml_nodes.Scalar(_DICT, str(k)), _node_of(v, depth - 1)) for k, v in value.items()]
    return yaml_nodes.Mapping(_DICT, pairs)


def _precision(root: Entry, name: str, origin_of: Callable[[yaml_nodes.Node], str]) -> Precision:
    root = replace(root, example=_EXAMPLE)

    # The version is checked first, so that a newer file's keys are not called unknown.
    if version := root.get("version"):
        values.check_version(version, VERSION)
    fields = root.fields(("version",), optional=("default", "nodes", "match"))
    fields = {key: entry for key, entry in fields.items() if _is_given(entry)}

    defaults = []
    if default := fields.get("default"):
        defaults.append(PrecisionRule("", _settings(default), origin_of(default.node)))

    nodes = []
    example = 'write PATTERN: RULE on each line, such as "*.gate_proj": {weights: bfp4}'
    pairs = replace(fields["nodes"], example=example).pairs() if "nodes" in fields else []
    if len(pairs) > MOST_PATTERNS:
        fields["nodes"].refuse(
            f"there are {len(pairs):,} patterns, and the limit is {MOST_PATTERNS:,}; "
            "let a * stand for many nodes"
        )
    for key, entry in pairs:
        pattern = key.value.strip()
        settings = _settings(replace(entry, key=pattern))
        if not pattern or not settings.given():
            missing = "rule" if pattern else "pattern"
            replace(entry, key=pattern).refuse(f"the {missing} is empty; {example}", at=key)
        nodes.append(PrecisionRule(pattern, settings, origin_of(key)))

    matches_all = "match" not in fields or values.word(fields["match"], ("all", "any")) == "all"
    return Precision(tuple(defaults), tuple(nodes), matches_all, name)


def _settings(entry: Entry) -> Settings:
    if not _is_given(entry):
        return Settings()

    fields = replace(entry, example=_RULE_EXAMPLE).fields((), CHOICES)
    return Settings(**{k: CHOICES[k][values.word(each, CHOICES[k])] for k, each in fields.items()})


def _is_given(entry: Entry) -> bool:
    return entry.is_list or entry.is_mapping or bool(entry.text)
