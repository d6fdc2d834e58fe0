"""Reads `--state` and `--resident`: which inputs stay on the device, and what overwrites them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from meshc.errors import MeshcError, did_you_mean
from meshc.ir.declared_state import declared_state, shares_state
from meshc.ir.function import Function
from meshc.ir.paths import dotted
from meshc.ir.program import Program

_MOST_LISTED = 8


@dataclass
class StateTensor:
    """One tensor on the device, with its input and its output in each function."""

    name: str
    inputs: dict[Function, str] = field(default_factory=dict)
    outputs: dict[Function, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Port:
    function: Function
    name: str


def state_tensors(
    program: Program, state: Sequence[str], resident: Sequence[str]
) -> list[StateTensor]:
    """Those that the options name and those that the model declares, in the order of the inputs."""
    tensors = _requested(program, state, resident)
    for function in program.functions:
        inputs = function.inputs
        for name, output in declared_state(function).items():
            if name in inputs:
                tensors.add_declared(_Port(function, name), output)
    return tensors.in_order()


def requested_tensors(
    program: Program, state: Sequence[str], resident: Sequence[str]
) -> list[StateTensor]:
    """Only those that the options name."""
    return _requested(program, state, resident).in_order()


def inputs_named(
    program: Program, spellings: Iterable[str], option: str
) -> Iterator[tuple[str, Function, str]]:
    """Each name or path with the input that it stands for, in each function that has it."""
    inputs = _Spellings(program, {each: each.inputs for each in program.functions})
    for spelling in spellings:
        if not (ports := inputs.ports.get(spelling) or inputs.ports.get(dotted(spelling))):
            hint = inputs.hint(spelling, "inputs")
            raise MeshcError(f"{option}: there is no input '{spelling}'{hint}")
        yield from ((spelling, port.function, port.name) for port in ports)


def _requested(program: Program, state: Sequence[str], resident: Sequence[str]) -> "_Tensors":
    """A pattern that starts with FUNCTION/ is for that one alone."""
    inputs = _Spellings(program, {each: each.inputs for each in program.functions})
    outputs = _Spellings(program, {each: each.outputs for each in program.functions})
    tensors = _Tensors(program)

    for pattern in resident:
        for spelling, _ in inputs.matching(inputs.for_leaves(pattern), f"--resident {pattern}"):
            tensors.of(spelling, inputs.ports[spelling])

    for text in state:
        source, target = _sides(text)
        source = inputs.for_leaves(source)
        target += ".*" * (source.count("*") - target.count("*"))
        for spelling, texts in inputs.matching(source, f"--state {text}"):
            parts = zip(target.split("*"), (*texts, ""), strict=True)
            wanted = "".join(fixed + matched for fixed, matched in parts)
            if wanted not in outputs.ports and dotted(wanted) in outputs.ports:
                wanted = dotted(wanted)
            if wanted not in outputs.ports:
                raise MeshcError(
                    f"--state {text}: there is no output '{wanted}' for '{spelling}'"
                    + outputs.hint(wanted, "outputs")
                )

            tensor = tensors.of(spelling, inputs.ports[spelling])
            for port in outputs.ports[wanted]:
                if (other := tensor.outputs.setdefault(port.function, port.name)) != port.name:
                    raise MeshcError(
                        f"--state {text}: '{spelling}' is overwritten by '{other}' already; "
                        "give each input one output"
                    )
    return tensors


def match(pattern: str, name: str) -> tuple[str, ...] | None:
    """The text for each `*`, if the pattern matches. No other character is special."""
    found = re.fullmatch("(.*)".join(map(re.escape, pattern.split("*"))), name, re.DOTALL)
    return found.groups() if found else None


def _sides(text: str) -> tuple[str, str]:
    source, has_both, target = text.partition("=")
    if not has_both or source.count("*") != target.count("*"):
        raise MeshcError(
            f"--state {text}: write INPUT=OUTPUT, with as many * on each side, "
            "as in 'past.*=present.*'"
        )
    return source, target


class _Spellings:
    """The ports that each name or alias stands for, with and without its function's name."""

    def __init__(self, program: Program, names: dict[Function, Iterable[str]]) -> None:
        self.ports: dict[str, list[_Port]] = {}
        self._prefixes: dict[str, str] = {}

        aliases = program.aliases
        self._has_paths = bool(aliases)
        for function, own in names.items():
            prefix = program.qualified(function, "")
            known = {prefix + name: name for name in own}
            known |= {alias: known[name] for alias, name in aliases.items() if name in known}
            for qualified, name in known.items():
                for spelling in {qualified.removeprefix(prefix), qualified}:
                    self.ports.setdefault(spelling, []).append(_Port(function, name))
                self._prefixes[qualified] = prefix

    def for_leaves(self, pattern: str) -> str:
        """A path may be in JAX's spelling, and that of a subtree stands for all its leaves."""
        forms = (pattern, dotted(pattern), f"{dotted(pattern)}.*") if self._has_paths else ()
        found = (form for form in forms for name in self.ports if match(form, name) is not None)
        return next(found, pattern)

    def matching(self, pattern: str, request: str) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each port comes once, under the first of its spellings that the pattern matches."""
        seen: set[_Port] = set()
        for spelling, ports in self.ports.items():
            is_meant = pattern.startswith(self._prefixes.get(spelling, ""))
            texts = match(pattern, spelling) if is_meant else None
            if texts is not None and not seen.issuperset(ports):
                seen.update(ports)
                yield spelling, texts
        if not seen:
            raise MeshcError(f"{request}: no input matches{self.hint(pattern, 'inputs')}")

    def hint(self, wanted: str, kind: str) -> str:
        ports = (port for each in self.ports.values() for port in each)
        names = list(dict.fromkeys(port.function.node_of(port.name) for port in ports))
        listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
        return did_you_mean(wanted, self.ports) or f"; the {kind} are {listed or 'none'}"


class _Tensors:
    """Inputs of several functions are one tensor if one spelling names them all."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._by_port: dict[_Port, StateTensor] = {}

    def of(self, spelling: str, ports: Sequence[_Port]) -> StateTensor:
        name = spelling if len(self._program.functions) > 1 else ports[0].name
        known = (self._by_port[port] for port in ports if port in self._by_port)
        tensor = next(known, StateTensor(name))

        for port in ports:
            other = self._by_port.setdefault(port, tensor)
            if (
                other is not tensor
                or tensor.inputs.setdefault(port.function, port.name) != port.name
            ):
                raise MeshcError(
                    f"'{spelling}' names inputs that other patterns of --state and --resident keep "
                    "apart; call each tensor by one name in all of them"
                )
        return tensor

    def add_declared(self, port: _Port, output: str) -> None:
        """Adds state of the model's own, apart from that of other functions unless shared."""
        function = port.function
        if shares_state(function) and port not in self._by_port:
            sharing = filter(shares_state, self._program.functions)
            ports = [
                _Port(each, port.name) for each in sharing if port.name in declared_state(each)
            ]
            self.of(port.name, ports)
        tensor = self._by_port.get(port) or self.of(
            self._program.qualified(function, port.name), [port]
        )
        if output and all(each.outputs.get(function) != output for each in self._by_port.values()):
            tensor.outputs.setdefault(function, output)

    def in_order(self) -> list[StateTensor]:
        ports = (_Port(each, name) for each in self._program.functions for name in each.inputs)
        tensors = (self._by_port[port] for port in ports if port in self._by_port)
        return list({tensor.name: tensor for tensor in tensors}.values())
