"""What a report knows beside the statistics: the model's title, the options and the modules."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from meshc.emitting import name_of
from meshc.frontends import Model
from meshc.frontends.hub import PREFIX
from meshc.ir.function import walk
from meshc.ir.program import Program
from meshc.ir.scopes import scope_of
from meshc.options import Options
from meshc.pipeline import Module
from meshc.report.figures import Statistics

_GENERIC = re.compile(r"((decoder|encoder)_(with_past_)?)?model([-_.].*)?", re.IGNORECASE)
"""The names that exporters give to every model's file."""


@dataclass(frozen=True)
class Invocation:
    title: str = ""
    command: str = ""

    options: Options | None = None
    """A flatbuffer does not tell them."""

    scopes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The path of the module that each node came from, where the model gives it."""

    def titled(self, run: Statistics) -> Statistics:
        return {**run, "model": self.title or run["model"]}


UNKNOWN = Invocation()


class ScopeSurvey:
    """Notes each node's module when a program has been imported, and then calls `inspect_more`."""

    def __init__(self, inspect_more: Callable[[Program], Sequence[str]]) -> None:
        self._inspect_more = inspect_more
        self.found: dict[str, tuple[str, ...]] = {}

    def inspect(self, program: Program) -> Sequence[str]:
        for function in program.functions:
            self.found |= {op.node: scope_of(op.node, function) for op in walk(function.block)}
        return self._inspect_more(program)


def title_of(model: Model | Module, name: str = "") -> str:
    """A model's name, with its folder or repository if the name alone could be any model's."""
    if isinstance(model, Mapping):
        return ", ".join(dict.fromkeys(map(title_of, model.values())))

    name = name or name_of(model)
    if not isinstance(model, str | Path):
        return name
    if str(model).startswith(PREFIX):
        return str(model).removeprefix(PREFIX)
    if not _GENERIC.fullmatch(name):
        return name

    path = Path(model).absolute()
    folders = 2 if path.parent.name == "onnx" else 1
    return PurePath(*path.parts[1:][-1 - folders :]).as_posix()
