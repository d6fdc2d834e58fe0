"""Reads a plan file, as leniently and as strictly as a target file is read."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from meshc.plans.model import NEAR_BANKS, VERSION, MeshDecision, MeshPlan, OpDecision, Plan
from meshc.targets import values
from meshc.targets.entries import Entry, read_entries
from meshc_dialects.meshc import ShardOrientation

_EXAMPLE = "`meshc report MODEL --save-plan FILE` writes a complete file"
_IDENTITY = ("op", "shape")
_OP_KEYS = ("layout", "reshard", "weight", "block", "grid", "orientation", "cores", "step")
_SIZES = re.compile(r"\s*[x\u00d7*,]\s*")
_ORIENTATIONS = {str(case): case for case in ShardOrientation}
_LARGEST = 2**62


def read_plan(path: str | os.PathLike[str]) -> Plan:
    root = replace(read_entries(Path(path)), example=_EXAMPLE)

    # The version is checked first, so that a newer file's keys are not called unknown.
    if version := root.get("version"):
        values.check_version(version, VERSION)
    fields = root.fields(("version",), optional=("written_by", "mesh", "ops"))

    return Plan(
        mesh=_mesh(fields["mesh"]) if _is_given(fields.get("mesh")) else None,
        ops={name: _op(name, entry, origin) for name, entry, origin in _by_name(fields.get("ops"))},
        written_by=fields["written_by"].text.casefold() if "written_by" in fields else "",
        origin=root.node.position.file,
    )


def _mesh(entry: Entry) -> MeshPlan:
    fields = _fields(entry, ("shape", "ops"))
    return MeshPlan(
        shape=_sizes(fields["shape"], "2x4") if "shape" in fields else None,
        ops={each[0]: _mesh_op(*each) for each in _by_name(fields.get("ops"))},
        origin=_origin(fields.get("shape", entry)),
    )


def _mesh_op(name: str, entry: Entry, origin: str) -> MeshDecision:
    fields = _fields(entry, (*_IDENTITY, "split"))
    factors = fields["split"].items if "split" in fields else []
    return MeshDecision(
        name=name,
        origin=origin,
        split=tuple(factor.text.casefold() for factor in factors),
        **_identity(fields),
    )


def _op(name: str, entry: Entry, origin: str) -> OpDecision:
    fields = _fields(entry, (*_IDENTITY, *_OP_KEYS))
    chosen = _identity(fields)

    if "layout" in fields:
        chosen["layouts"] = tuple(layout.text for layout in fields["layout"].items)
    if "reshard" in fields:
        chosen["reshards"] = _reshards(fields["reshard"])
    if "weight" in fields:
        chosen["weight"] = fields["weight"].text
    if "cores" in fields:
        chosen["near_banks"] = values.word(fields["cores"], [NEAR_BANKS]) == NEAR_BANKS
    if "block" in fields:
        chosen["block"] = _sizes(fields["block"], "2x4", count=2)
    if "grid" in fields:
        chosen["grid"] = values.grid(fields["grid"])
    if "orientation" in fields:
        chosen["orientation"] = _ORIENTATIONS[values.word(fields["orientation"], _ORIENTATIONS)]
    if "step" in fields:
        chosen["step"] = _sizes(fields["step"], "2x4x12", count=3)
    return OpDecision(name=name, origin=origin, **chosen)


def _identity(fields: dict[str, Entry]) -> dict[str, Any]:
    identity: dict[str, Any] = {}
    if "op" in fields:
        identity["op"] = fields["op"].text
    if "shape" in fields:
        identity["shape"] = tuple(values.integer(n, 0, _LARGEST) for n in _parts(fields["shape"]))
    return identity


def _reshards(entry: Entry) -> dict[int, str]:
    return {
        values.integer(replace(entry, node=key), 0, 10**6): layout.text
        for key, layout in entry.pairs()
    }


def _sizes(entry: Entry, example: str, count: int | None = None) -> tuple[int, ...]:
    parts = _parts(entry)
    if not parts or count not in (None, len(parts)):
        entry.refuse(f"expected {count or 'some'} sizes, such as {example}")
    return tuple(values.integer(part, 1, 10**9) for part in parts)


def _parts(entry: Entry) -> list[Entry]:
    """Numbers that are written as `1x2` or as `[1, 2]`."""
    if entry.is_list:
        return entry.items
    texts = _SIZES.split(entry.text.casefold())
    return [replace(entry, node=replace(entry.node.scalar(), value=text)) for text in texts]


def _by_name(entry: Entry | None) -> list[tuple[str, Entry, str]]:
    """The entries of a mapping by name, with the letter case and spaces that keys lose."""
    if entry is None or not _is_given(entry):
        return []
    return [
        (key.value, replace(value, key=key.value), _origin(replace(value, node=key)))
        for key, value in entry.pairs()
    ]


def _fields(entry: Entry, keys: tuple[str, ...]) -> dict[str, Entry]:
    """The values under some optional keys. A key without a value counts as left out."""
    fields = entry.fields(required=(), optional=keys) if _is_given(entry) else {}
    return {key: value for key, value in fields.items() if _is_given(value)}


def _is_given(entry: Entry | None) -> bool:
    return entry is not None and (entry.is_list or entry.is_mapping or bool(entry.text))


def _origin(entry: Entry) -> str:
    return f"{entry.node.position.file}:{entry.line}"
