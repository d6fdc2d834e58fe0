"""The values of a target or plan file, each of which knows its key and line. Case is ignored."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from meshc.spec.faults import Fault, Faults
from meshc.spec.yaml_nodes import List, Mapping, Node, Scalar, suggest
from meshc.spec.yaml_reader import read_yaml


class Clash(Fault):
    """A value that is well formed, but does not go with another."""


@dataclass(frozen=True)
class Entry:
    node: Node
    key: str = ""
    """The keys that lead here, such as `chip.grid`."""

    example: str = "`meshc targets n150` prints a complete file"

    def refuse(self, message: str, at: Node | None = None) -> NoReturn:
        raise Fault((at or self.node).position, f"{self.key}: {message}" if self.key else message)

    def clash(self, message: str) -> NoReturn:
        raise Clash(self.node.position, f"{self.key}: {message}")

    @property
    def line(self) -> int:
        return self.node.position.line

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, List)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, Mapping)

    @property
    def text(self) -> str:
        if not isinstance(self.node, Scalar):
            self.refuse(f"expected a single value, but found {self.node.describe()}")
        return " ".join(self.node.value.split())

    @property
    def items(self) -> list["Entry"]:
        """The items of a list. A single value counts as one item, and no value as none."""
        if isinstance(self.node, List):
            return [replace(self, node=item) for item in self.node.values]
        if self.is_mapping:
            self.refuse("expected a list such as [a, b], but found keys with values")
        return [self] if self.text else []

    def get(self, name: str) -> "Entry | None":
        return next((entry for key, entry in self.pairs() if folded(key.value) == name), None)

    def fields(
        self, required: Collection[str], optional: Collection[str] = ()
    ) -> dict[str, "Entry"]:
        """The values under fixed keys. Unknown, repeated and missing keys are refused."""
        known = [*required, *optional]
        found: dict[str, Entry] = {}

        for key, entry in self.pairs():
            name = folded(key.value)
            if name not in known:
                self.refuse(f"unknown key '{key.value}'{suggest(name, known)}", at=key)
            if name in found:
                self.refuse(f"'{key.value}' is also on line {found[name].line}; keep one", at=key)
            found[name] = entry

        if missing := [name for name in required if name not in found]:
            self.refuse(f"add {', '.join(missing)}; {self.example}")
        return found

    def pairs(self) -> list[tuple[Scalar, "Entry"]]:
        if not isinstance(self.node, Mapping):
            self.refuse(
                f"expected keys with values, but found {self.node.describe()[:80]}; " + self.example
            )
        return [
            (key, replace(self, node=value, key=f"{self.key}.{folded(key.value)}".lstrip(".")))
            for key, value in self.node.pairs
        ]


def read_entries(path: Path) -> Entry:
    faults = Faults()
    root = read_yaml(path, faults)
    faults.raise_if_any()
    return Entry(root)


def folded(key: str) -> str:
    return key.strip().casefold().replace("-", "_").replace(" ", "_")
