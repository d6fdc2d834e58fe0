"""Applies `--set KEY=VALUE` to a target file's values, before they are read as usual."""

from collections import abc
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from meshc.errors import MeshcError, did_you_mean, printable
from meshc.spec.faults import Fault, Faults, Position
from meshc.spec.yaml_nodes import Mapping, Node, Scalar
from meshc.spec.yaml_reader import parse_yaml
from meshc.targets import values
from meshc.targets.entries import Clash, Entry, folded
from meshc.targets.mesh import LONGEST_SIDE
from meshc.targets.target import Target
from meshc_dialects.meshc import ChipPosition

Overrides: TypeAlias = str | Sequence[str] | abc.Mapping[str, object]
"""KEY=VALUE once or several times, or the values by their keys."""

_FLAG = "--set "


def parse_overrides(given: Overrides) -> dict[str, str]:
    if isinstance(given, abc.Mapping):
        given = [f"{key}={spelt(value)}" for key, value in given.items()]

    found: dict[str, str] = {}
    for request in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        key, _, value = (part.strip() for part in str(request).partition("="))
        if not (key and value):
            raise MeshcError(
                f"--set {printable(str(request))}: give a key of the target's file and its value, "
                "such as chip.dram_bank_gb_per_s=48"
            )
        if found.setdefault(folded(key), value) != value:
            raise MeshcError(f"--set {key} is both {found[folded(key)]} and {value}; give only one")
    return found


def spelt(value: object) -> str:
    """A Python value as a target file would have it."""
    if isinstance(value, abc.Mapping):
        return "{" + ", ".join(f"{key}: {spelt(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    return str(value)


def hint_for(key: str, known: Collection[str]) -> str:
    """The closest key. People often leave out the section, or name the wrong one."""
    last = key.rpartition(".")[2]
    if ends := [each for each in known if each.endswith(f".{last}") or key.startswith(f"{each}.")]:
        return did_you_mean(key, ends) or f"; did you mean '{ends[0]}'?"

    by_end = {each.rpartition(".")[2]: each for each in reversed(list(known))}
    close = did_you_mean(last, by_end)
    whole = (f"; did you mean '{each}'?" for end, each in by_end.items() if f"'{end}'" in close)
    return next(whole, "") or did_you_mean(key, known)


def overridden(root: Entry, overrides: abc.Mapping[str, str], known: Collection[str]) -> Entry:
    node = root.node
    for key, text in overrides.items():
        label, faults = printable(f"{_FLAG}{key}={text}"), Faults()
        if key not in known:
            hint = hint_for(key, known) or "; `meshc targets NAME` prints a file with its keys"
            raise MeshcError(f"{label}: the target has no key '{printable(key)}'{hint}")
        value = parse_yaml(text, label, faults)
        faults.raise_if_any()
        node = _with_value(node, key.split("."), value)
    return replace(root, node=node)


def chips_within_shape(target: Target, overrides: abc.Mapping[str, str]) -> dict[str, str]:
    """The overrides that drop the chips which a new `mesh.shape` lacks from the lists for PCIe."""
    if (text := overrides.get("mesh.shape")) is None or target.core_array:
        return {}
    node = parse_yaml(text, printable(f"{_FLAG}mesh.shape={text}"), Faults())
    shape = values.grid(Entry(node, "mesh.shape"), LONGEST_SIDE)

    def kept(*chips: ChipPosition) -> list[list[int]]:
        return [[x.row, x.column] for x in chips if x.row < shape.rows and x.column < shape.columns]

    rates = [{"chips": kept(chip), "gb_per_s": rate} for chip, rate in target.pcie_rates]
    edits = {"mesh.pcie_rates": spelt(rates)} if rates else {}
    if target.mesh.pcie:
        edits["mesh.pcie"] = spelt(kept(*target.mesh.pcie) or [[0, 0]])
    return edits


def blamed_on(overrides: abc.Mapping[str, str], fault: Fault) -> MeshcError:
    """A fault that arose from overrides, in a file that is sound without them."""
    if fault.position.file.startswith(_FLAG) and not isinstance(fault, Clash):
        return MeshcError(f"{fault.position.file}: {fault.message}")
    label = printable(" ".join(f"{_FLAG}{key}={text}" for key, text in overrides.items()))
    return ClashingOverrides(label, fault.message)


class ClashingOverrides(MeshcError):
    """Values that are well formed, but do not go with the target's others."""

    def __init__(self, label: str, reason: str) -> None:
        super().__init__(f"{label}: {reason}")
        self.reason = reason


def _with_value(node: Node, path: Sequence[str], value: Node) -> Node:
    if not path:
        return value

    others = [pair for pair in node.entries() if folded(pair[0].value) != path[0]]
    # A section that the file lacks is missing its other keys, which is no fault of this value.
    absent = Mapping(Position("", 1, 1), ())
    inner = next((each for key, each in node.entries() if folded(key.value) == path[0]), absent)
    pair = Scalar(value.position, path[0]), _with_value(inner, path[1:], value)
    return Mapping(node.position, [*others, pair])
