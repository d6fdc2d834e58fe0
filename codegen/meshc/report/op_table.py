"""The page's table of ops, with each cell as text and as the value that it is sorted by."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from meshc.plans import OpDecision
from meshc.report.choices import Choices, Row
from meshc.report.figures import (
    BOUNDS,
    Statistics,
    counted,
    duration,
    name_of,
    place_and_format,
    size,
    time_by_bound,
    total,
)
from meshc.report.groups import Group, Path, groupings, module_of


@dataclass(frozen=True)
class _Amount:
    """A column of numbers."""

    title: str
    key: str
    spell: Callable[[float], str] = size
    subtotal: Callable[[Iterable[float]], float] = sum


_AMOUNTS = (
    _Amount("Calls", "calls", "{:,}".format, max),
    _Amount("Cores", "cores_used", "{:,}".format, max),
    _Amount("L1", "l1_peak_bytes", size, max),
    _Amount("DRAM", "dram_bytes"),
    _Amount("NoC", "noc_bytes"),
    _Amount("Ethernet", "ethernet_bytes"),
    _Amount("PCIe", "pcie_bytes"),
    _Amount("Local reads", "local_reads", "{:,}".format),
    _Amount("Re-layout", "relayout_bytes"),
)

_Cell = tuple[str, float | str]


class OpTable:
    def __init__(
        self,
        run: Statistics,
        decisions: Mapping[int, OpDecision],
        choices: Sequence[Choices],
        scopes: Mapping[str, Path],
    ) -> None:
        self._run, self._ops, self._decisions = run, run["ops"], decisions
        self._modules = [module_of(op, scopes) for op in self._ops]
        self._plan_rows: list[list[Row]] = [[] for _ in self._ops]
        for row in (row for section in choices for row in section.rows):
            for number in row.ops:
                self._plan_rows[number].append(row)

    def data(self) -> dict[str, Any]:
        """Columns that would be empty are left out."""
        rows = [self._op_cells(number) for number in range(len(self._ops))]
        titles = [title for title in next(iter(rows), ()) if any(x[title][0] for x in rows)]

        def member(each: Group | int) -> object:
            if isinstance(each, int):
                return each
            cells = self._group_cells(each)
            return {
                "cells": [cells.get(title, ("", "")) for title in titles],
                "bound": self._bound(each.ops),
                "ops": each.ops,
                "members": list(map(member, each.members)),
            }

        ways = groupings(self._run, self._modules)
        return {
            "columns": titles,
            "ops": [self._op(number, row, titles) for number, row in enumerate(rows)],
            "groupings": [(name, list(map(member, top))) for name, top in ways.items()],
        }

    def layouts(self) -> list[str]:
        return [self._layout(number) for number in range(len(self._ops))]

    def _op(self, number: int, cells: Mapping[str, _Cell], titles: Sequence[str]) -> dict[str, Any]:
        op, module = self._ops[number], ".".join(self._modules[number])
        parts = sorted(op["parts_ns"].items(), key=lambda part: -part[1])
        rows, decision = self._plan_rows[number], self._decisions.get(number)
        return {
            "name": name_of(op),
            "kind": op["op"],
            "result": cells["Result"][0],
            "module": module,
            "plan": ", ".join(row.chosen for row in rows),
            "aliases": [decision.name if decision else "", *(row.shape for row in rows)],
            "bound": op["bound"],
            "ns": op["device_ns"],
            "time": cells["Est. time"][0],
            "cells": [cells[title] for title in titles],
            "parts": [(key, BOUNDS[key], ns, duration(ns)) for key, ns in parts if ns > 0],
        }

    def _op_cells(self, number: int) -> dict[str, _Cell]:
        op = self._ops[number]
        swapped = ["swapped"] if op.get("swaps_operands") else []
        texts = {
            "Op": f"{op['op']} {op.get('topology', '')}".strip(),
            "Result": f"{'x'.join(map(str, op['shape']))} {place_and_format(op)[1]}".strip(),
            "Design" if self._is_array else "Layout": self._layout(number),
            "Intrinsic": " ".join([*op.get("intrinsics", ()), *swapped]),
        }
        cells: dict[str, _Cell] = {title: (text, text) for title, text in texts.items()}
        first: dict[str, _Cell] = {"#": (str(number), number), "Node": (name_of(op), name_of(op))}
        return {**first, **self._times([number]), **cells, **self._amounts([number])}

    def _group_cells(self, group: Group) -> dict[str, _Cell]:
        return {
            "#": ("", group.ops[0]),
            "Node": (group.label, group.label),
            "Op": (counted(len(group.ops), "op"), ""),
            **self._times(group.ops),
            **self._amounts(group.ops),
        }

    def _amounts(self, numbers: Sequence[int]) -> dict[str, _Cell]:
        ops = [self._ops[number] for number in numbers]
        cells: dict[str, _Cell] = {}
        for column in _AMOUNTS:
            amount = column.subtotal(op.get(column.key, 0) for op in ops)
            cells[column.title] = (column.spell(amount) if amount else "", amount)
        return cells

    def _times(self, numbers: Sequence[int]) -> dict[str, _Cell]:
        ops = [self._ops[number] for number in numbers]
        ns, bound = total(ops, "device_ns"), BOUNDS[self._bound(numbers)]
        mark = (
            "~" if 2 * total((op for op in ops if not op["calibrated"]), "device_ns") > ns else ""
        )
        return {
            "Est. time": (mark + duration(ns) if ns else "", ns),
            "Share": (f"{ns / self._run['device_ns']:.1%}" if ns else "", ns),
            "Bound": (bound, bound),
        }

    def _bound(self, numbers: Sequence[int]) -> str:
        """The resource that bounds most of some ops' time."""
        return next(iter(time_by_bound({"ops": [self._ops[x] for x in numbers]})), "host")

    def _layout(self, number: int) -> str:
        """Only the plan knows the size of an uneven shard."""
        op, decision = self._ops[number], self._decisions.get(number)
        if self._is_array:
            return str(op.get("design", ""))
        return decision.layouts[0] if decision else place_and_format(op)[0]

    @property
    def _is_array(self) -> bool:
        return "runs_on" in self._ops[0]
