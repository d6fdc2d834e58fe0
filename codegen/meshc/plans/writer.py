"""Writes a plan as YAML for people to read and edit, with the explanations as comments."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from meshc.plans.model import (
    NEAR_BANKS,
    VERSION,
    Decision,
    Explained,
    MeshPlan,
    OpDecision,
    Plan,
    Rival,
    this_release,
)
from meshc.writing import replacing
from meshc_dialects.meshc import ShardOrientation

_HEADER = """\
# A meshc plan. Edit it and pass it to --plan. Whatever you delete is planned afresh.
# Times are estimates, and a rival's is what it would add to the whole program."""

_PLAIN = re.compile(r"[A-Za-z_/][\w./#-]*", re.ASCII)
_YAML_WORDS = frozenset(("y", "n", "yes", "no", "on", "off", "true", "false", "null"))


def write_plan(plan: Plan, path: str | os.PathLike[str]) -> None:
    with replacing(Path(path)) as file:
        file.write(plan_text(plan).encode())


def plan_text(plan: Plan) -> str:
    lines = [_HEADER, *_explanation(plan), f"version: {VERSION}", f"written_by: {this_release()}"]
    if plan.mesh:
        lines += ["", "mesh:", *_indented(_mesh(plan.mesh))]
    if plan.ops:
        lines += ["", "ops:"]
        for decision in plan.ops.values():
            lines += _indented(_entry(decision, _op_fields(decision)))
    return "\n".join(lines) + "\n"


def _mesh(mesh: MeshPlan) -> Iterator[str]:
    yield from _explanation(mesh)
    if mesh.shape is not None:
        yield f"shape: {_sizes(mesh.shape)}"
    if mesh.ops:
        yield "ops:"
    for decision in mesh.ops.values():
        split = [f"split: [{', '.join(map(_factor, decision.split))}]"] if decision.split else []
        yield from _indented(_entry(decision, split))


def _op_fields(decision: OpDecision) -> Iterator[str]:
    if decision.reshards:
        yield "reshard:"
        yield from _indented(f"{index}: {spec}" for index, spec in decision.reshards.items())
    if len(decision.layouts) == 1:
        yield f"layout: {decision.layouts[0]}"
    elif decision.layouts:
        yield f"layout: {json.dumps(decision.layouts)}"
    if decision.weight:
        yield f"weight: {decision.weight}"

    if decision.block:
        yield f"block: {_sizes(decision.block)}"
    if decision.grid:
        yield f"grid: {_sizes((decision.grid.rows, decision.grid.columns))}"
    if decision.orientation == ShardOrientation.ColMajor:
        yield f"orientation: {decision.orientation}"
    if decision.near_banks:
        yield f"cores: {NEAR_BANKS}"
    if decision.step:
        yield f"step: {_sizes(decision.step)}"


def _entry(decision: Decision, fields: Iterable[str]) -> Iterator[str]:
    yield f"{_name(decision.name)}:"
    yield from _indented(_explanation(decision))
    if decision.op is not None:
        yield f"  op: {decision.op}"
    if decision.shape is not None:
        yield f"  shape: {list(decision.shape)}"
    yield from _indented(fields)


def _explanation(explained: Explained) -> Iterator[str]:
    if explained.estimate_ns is not None:
        yield f"# {explained.estimate_ns / 1000:,.1f} us"
    yield from (f"# rival: {rival.choice} ({_price(rival)})" for rival in explained.rivals)


def _price(rival: Rival) -> str:
    return "does not fit" if rival.extra_ns is None else f"{rival.extra_ns / 1000:+,.1f} us"


def _name(name: str) -> str:
    """A name as YAML, quoted unless every reader takes it for text."""
    is_plain = _PLAIN.fullmatch(name) and name.casefold() not in _YAML_WORDS
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def _factor(word: str) -> str:
    return word if _PLAIN.fullmatch(word) else json.dumps(word, ensure_ascii=False)


def _sizes(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
