"""Runs a compiled model on one set of arrays, as its executable does, with state among them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from meshc.errors import MeshcError
from meshc.execution import CompiledModel
from meshc.frontends.modules import given_to
from meshc.ir.arrays import Array


@dataclass(frozen=True)
class StepResult:
    outputs: dict[str, Array]
    """Those of the last call, and then the state under the names of its outputs."""

    statistics: dict[str, Any]
    """Those of the last call, with the host's time for each."""


def entry_of(program: CompiledModel, entry: str | None) -> str:
    names = list(program.functions)
    if entry in names or (entry is None and len(names) == 1):
        return entry or names[0]
    cause = f"there is no function '{entry}'" if entry else "the program has several functions"
    raise MeshcError(f"{cause}; give --entry one of {', '.join(names)}")


def output_names(program: CompiledModel, function: str) -> list[str]:
    return [*program.functions[function].outputs, *dict.fromkeys(program.state.outputs.values())]


def upload_resident(program: CompiledModel, arrays: Mapping[str, Array]) -> None:
    """Uploads the resident inputs that are among the arrays."""
    for name, array in _state_among(program, arrays).items():
        if name not in program.state.outputs:
            program.state[name] = array


def step(
    program: CompiledModel, function: str, arrays: Mapping[str, Array], repeat: int = 1
) -> StepResult:
    """Arrays named like state start it. Each call works on the state that the last one left."""
    state, initial = program.state, _state_among(program, arrays)
    for name in state:
        if name not in initial and name not in state.outputs:
            raise MeshcError(f"the resident input '{name}' is missing; give it with --inputs")
    state.update(initial)

    # An input that only other functions take is here to bind their dimensions.
    own = program.functions[function].inputs
    others = {name for each in program.functions.values() for name in each.inputs} - own.keys()
    inputs = {
        name: array
        for name, array in given_to(function, program.functions, arrays).items()
        if name in own or not (name in others or name in state or f"{function}/{name}" in state)
    }

    host_ms = []
    for _ in range(repeat):
        outputs = dict(program.run(function, inputs))
        host_ms += (statistics := program.stats)["host_ms"]
    outputs |= {output: state[name] for name, output in state.outputs.items()}
    return StepResult(outputs, statistics | {"host_ms": host_ms})


def _state_among(program: CompiledModel, arrays: Mapping[str, Array]) -> dict[str, Array]:
    views = (arrays, *(given_to(each, program.functions, arrays) for each in program.functions))
    state = program.state
    return {state.name_of(k): array for view in views for k, array in view.items() if k in state}
