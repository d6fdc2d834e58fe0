"""Turns a Python function of ops into one that runs on the emulator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, update_wrapper
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from meshc.api import load_lowered, options_of
from meshc.errors import MeshcError
from meshc.execution import CompiledModel, Mode, check_threads
from meshc.ir.arrays import Array, element_type_of
from meshc.pipeline import Options, lower
from meshc.precision import PrecisionSource
from meshc.targets import Overrides
from meshc.tracer.arguments import array_of
from meshc.tracer.meshes import Mesh, MeshArray, open_mesh
from meshc.tracer.state import JitState
from meshc.tracer.tracing import Tensor, Trace
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import MeshShardDirection
from meshc_dialects.support import TensorType, type_of

_KEPT_PROGRAMS = 8
"""Each holds its threads and its chips' memory."""


def jit(
    function: Callable[..., Any] | None = None,
    *,
    target: str | Path | None = None,
    set: Overrides = (),
    parallel: str | None = None,
    dtype: str | None = None,
    weights: str | None = None,
    fidelity: str | None = None,
    arithmetic: str | None = None,
    accumulator: str | None = None,
    precision: PrecisionSource | None = None,
    level: int | None = None,
    state: str | Sequence[str] | Mapping[str, str] = (),
    resident: str | Sequence[str] = (),
    checked: bool = False,
    threads: int | None = None,
) -> Any:
    """Compiles a function of `meshc.ops`, once for each mesh and kind of arguments.

    The function says what one chip does. It runs on the mesh of its `MeshArray` arguments and gives
    one for each tensor that it returns; NumPy arrays beside them are replicated. With NumPy arrays
    alone, it is a whole model, which is split over `target` like any other and gives NumPy arrays.
    Other arguments are fixed when it is compiled.

    The options are those of `meshc.compile`. `stats` has the counters of the last call, and
    `dry_run` gives those of a call without making it.

    `state` and `resident` name parameters, and `state` pairs them with out0, out1 and so on. Set
    each in the function's own `state` first. A call then takes and gives only the rest.
    """
    check_threads(threads)
    options = options_of(
        target=target,
        set=set,
        parallel=parallel,
        dtype=dtype,
        weights=weights,
        fidelity=fidelity,
        arithmetic=arithmetic,
        accumulator=accumulator,
        precision=precision,
        level=level,
        state=state,
        resident=resident,
    )
    mode = Mode.CHECKED if checked else Mode.NORMAL
    decorate = partial(_Jitted, options=options, mode=mode, threads=threads)
    return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class _Input:
    """A sharded one arrives as a stack with one array for each chip."""

    type: TensorType
    is_sharded: bool


@dataclass(frozen=True)
class _Fixed:
    value: Any
    spelling: str
    """Tells apart values that are equal, such as 1 and 1.0, or 0.0 and -0.0."""


_Signature = tuple[tuple[int | str, _Input | _Fixed], ...]


@dataclass(frozen=True)
class _Compiled:
    model: CompiledModel
    returns_one: bool
    state_ports: Mapping[int | str, str]


class _Jitted:
    def __init__(
        self, function: Callable[..., Any], options: Options, mode: Mode, threads: int | None
    ) -> None:
        update_wrapper(self, function)
        self._function = function
        self._name = getattr(function, "__name__", "function")
        self._options, self._mode, self._threads = options, mode, threads
        self._compiled = lru_cache(_KEPT_PROGRAMS)(self._compile)
        self._latest: CompiledModel | None = None
        self.state = JitState(function, options.state, options.resident)

    def __call__(self, *ordered: Any, **named: Any) -> Any:
        if any(isinstance(value, Tensor) for value in (*ordered, *named.values())):
            return self._function(*ordered, **named)

        arguments = self.state.completed(ordered, named)
        mesh = self._mesh_of(arguments)
        signature = self._signature_of(arguments)
        compiled = self._compiled(mesh, signature, self._mode)

        self._latest = compiled.model
        self.state.move_to(compiled.model, compiled.state_ports)
        inputs = (key for key, kind in signature if isinstance(kind, _Input))
        arrays = [_array_in(arguments[key]) for key in inputs if key not in compiled.state_ports]
        outputs = compiled.model(*arrays).values()
        results = tuple(MeshArray(mesh, output) if mesh else output for output in outputs)
        return results[0] if compiled.returns_one else results or None

    def dry_run(self, /, *ordered: Any, **named: Any) -> dict[str, Any]:
        """The statistics that a call would have, without computing. Weights may be placeholders."""
        arguments = self.state.completed(ordered, named)
        mesh, signature = self._mesh_of(arguments), self._signature_of(arguments)
        with self._compile(mesh, signature, Mode.DRY_RUN).model as model:
            model()
            return model.stats

    @property
    def stats(self) -> dict[str, Any]:
        if self._latest is None:
            raise MeshcError("there are no statistics until a call has succeeded")
        return self._latest.stats

    def _mesh_of(self, arguments: Mapping[int | str, Any]) -> Mesh | None:
        meshes = {value.mesh: None for value in arguments.values() if isinstance(value, MeshArray)}
        if len(meshes) > 1:
            first, second, *_ = meshes
            raise MeshcError(
                f"{self._name}: its arguments lie on {first} and on {second}; put all on one mesh"
            )
        options = self._options
        if meshes and (options.target != Options.target or options.set or options.parallel):
            raise MeshcError(
                f"{self._name}: its arguments lie on a mesh already, so it says what one chip "
                "does; leave out `target`, `set` and `parallel`, or pass NumPy arrays"
            )
        return next(iter(meshes), None)

    def _signature_of(self, arguments: Mapping[int | str, Any]) -> _Signature:
        return tuple((key, self._kind_of(key, value)) for key, value in arguments.items())

    def _kind_of(self, key: int | str, value: Any) -> _Input | _Fixed:
        if isinstance(value, MeshArray) and self.state.is_overwritten(key):
            stack = value._stack  # A stack like its output, even on one chip.
            return _Input(TensorType(stack.shape, element_type_of(stack.dtype)), is_sharded=True)
        if isinstance(value, MeshArray) or hasattr(type(value), "__array__"):
            array = _array_in(value)
            type_ = TensorType(array.shape, element_type_of(array.dtype))
            return _Input(type_, isinstance(value, MeshArray) and len(value._stack) > 1)
        try:
            hash(value)
        except TypeError:
            raise MeshcError(
                f"{self._name}: argument {key} is a {type(value).__name__}; pass each array by "
                "itself, and other values in a form that cannot change, such as a tuple"
            ) from None
        return _Fixed(value, repr(value))

    def _compile(self, mesh: Mesh | None, signature: _Signature, mode: Mode) -> _Compiled:
        trace = Trace(mesh or open_mesh())
        arguments = {
            key: self._add_input(trace, key, kind) if isinstance(kind, _Input) else kind.value
            for key, kind in signature
        }
        ordered = [value for key, value in arguments.items() if isinstance(key, int)]
        named = {key: value for key, value in arguments.items() if isinstance(key, str)}
        with trace.recording():
            returned = self._function(*ordered, **named)

        results = returned if isinstance(returned, tuple | list) else (returned,)
        if not results or not all(isinstance(result, Tensor | np.ndarray) for result in results):
            raise MeshcError(f"{self._name} must return a tensor or a tuple of them: {returned!r}")
        if trace.placeholders and mode != Mode.DRY_RUN:
            raise MeshcError(
                f"{self._name} uses a placeholder, which has no values; "
                f"give it arrays, or call {self._name}.dry_run"
            )

        program = trace.builder.program
        outputs = {f"out{index}": result for index, result in enumerate(results)}
        program.set_outputs(
            {name: _output(trace, name, each, stacks=bool(mesh)) for name, each in outputs.items()}
        )

        ports = {key: self._port(key) for key, _ in signature if self.state.holds(key)}
        program.functions[0].paths = {port: self.state.spellings(k)[0] for k, port in ports.items()}

        options = self._options
        if mesh:
            options = replace(options, target=mesh._target, mesh=mesh._submesh)
        model = load_lowered(lower(program, options), self._name, threads=self._threads, mode=mode)
        is_bare = results is not returned or bool(options.state)
        return _Compiled(model, is_bare and len(model.outputs) == 1, ports)

    def _port(self, key: int | str) -> str:
        if self.state.holds(key):
            return self.state.spellings(key)[-1]
        return f"arg{key}" if isinstance(key, int) else f"{key}="

    def _add_input(self, trace: Trace, key: int | str, input: _Input) -> Tensor:
        trace.builder.node = self._port(key)
        value = trace.builder.program.add_input(trace.builder.node, input.type)
        if input.is_sharded:
            value = _mesh_shard(trace, value, MeshShardDirection.FullToShard)
            value = trace.builder.reshape(value, input.type.shape[1:])
        return Tensor(trace, value)


def _array_in(argument: Any) -> Array:
    if not isinstance(argument, MeshArray):
        return array_of(argument)
    return argument._stack if len(argument._stack) > 1 else argument._stack[0, ...]


def _output(trace: Trace, name: str, result: Tensor | Array, *, stacks: bool) -> SSAValue:
    trace.builder.node = name
    value = trace.value_of(result)
    if not stacks:
        return value

    value = trace.builder.reshape(value, (1, *type_of(value).shape))
    return _mesh_shard(trace, value, MeshShardDirection.ShardToFull)


def _mesh_shard(trace: Trace, value: SSAValue, direction: MeshShardDirection) -> SSAValue:
    groups = trace.mesh._groups(None)
    return trace.builder.emit(ops.MeshShardOp(value, direction=direction, groups=groups, dims=(0,)))
