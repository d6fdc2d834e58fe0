"""Words the `--state` and `--resident` options that name some inputs of a function."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from math import prod

from xdsl.ir import SSAValue

from meshc.ir.arrays import numpy_dtype
from meshc.ir.function import Function
from meshc.ir.program import Program
from meshc.passes.graph.state_patterns import match
from meshc.report.figures import counted, size
from meshc_dialects.support import type_of

_POSITION = re.compile(r"(arg|out)\d+")


class Ports:
    """One function's inputs and outputs, and the shortest options that name just some of them."""

    def __init__(self, program: Program, function: Function) -> None:
        self.inputs, self.outputs = function.inputs, function.outputs
        self._prefix = program.qualified(function, "")
        self._aliases: dict[str, list[str]] = defaultdict(list)
        for alias, name in program.aliases.items():
            if name.startswith(self._prefix):
                own = self._aliases[name.removeprefix(self._prefix)]
                own.append(alias.removeprefix(self._prefix))

    def shown(self, name: str) -> str:
        """A pytree's path says more than a position."""
        return next(iter(self._aliases[name]), name)

    def amount(self, names: Collection[str]) -> str:
        return amount_of([self.inputs[name] for name in names])

    def state_options(self, pairs: Mapping[str, str], *, is_shared: bool = True) -> str:
        """Outputs that have only a position mean something else in each function."""
        own = "" if is_shared else self._prefix
        writer = self._prefix if any(map(_POSITION.fullmatch, pairs.values())) else own
        shown = {self.shown(name): self.shown(output) for name, output in pairs.items()}
        requests, left = [], dict(shown)
        while left:
            name, output = next(iter(left.items()))
            for source, target in (*_wildcards(name, output), (name, output)):
                found = self._matching(source)
                expanded = {
                    each: target.replace("*", "".join(text)) for each, text in found.items()
                }
                if len(found) > 1 and expanded.items() <= shown.items():
                    break
            requests.append(f"{own}{source}={writer}{target}")
            left = {each: left[each] for each in left if each != name and each not in found}
        return " ".join(f"--state {shlex.quote(each)}" for each in requests)

    def resident_options(self, names: Collection[str]) -> str:
        shown = list(map(self.shown, names))
        patterns, left = [], shown
        while left:
            ends = (*(each.end() for each in re.finditer(r"[\W_]", left[0])), 1)
            for pattern in (*(left[0][:end] + "*" for end in ends), left[0]):
                if len(found := self._matching(pattern)) > 1 and found.keys() <= set(shown):
                    break
            patterns.append(pattern)
            left = [each for each in left[1:] if each not in found]
        return " ".join(f"--resident {shlex.quote(each)}" for each in patterns)

    def _matching(self, pattern: str) -> dict[str, tuple[str, ...]]:
        spellings = (each for name in self.inputs for each in (name, *self._aliases[name]))
        return {each: texts for each in spellings if (texts := match(pattern, each)) is not None}


def amount_of(values: Collection[SSAValue]) -> str:
    types = map(type_of, values)
    total = sum(prod(each.shape) * numpy_dtype(each.element).itemsize for each in types)
    return f"{counted(len(values), 'tensor')}, {size(total)}"


def _wildcards(name: str, output: str) -> Iterator[tuple[str, str]]:
    """Patterns whose `*` stands for the end that both names share, or for the start."""
    cuts = [each.end() for each in re.finditer(r"[\W_]", name)]
    for cut in (0, *cuts):
        if name[cut:] and output.endswith(name[cut:]):
            yield name[:cut] + "*", output.removesuffix(name[cut:]) + "*"
    for cut in reversed(cuts):
        if output.startswith(name[:cut]):
            yield "*" + name[cut - 1 :], "*" + output[cut - 1 :]
