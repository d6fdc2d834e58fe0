"""A compiled model on its emulated device, which Python calls like a function."""

import ctypes
import json
import os
import warnings
import weakref
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from ctypes import byref, c_char_p, c_void_p
from math import prod
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from meshc.custom import NO_CUSTOM_OPS, CustomOps
from meshc.errors import MeshcError, Note
from meshc.execution.library import CArray, Mode, Side, knows_caches, knows_modules, library_for
from meshc.execution.ports import Port, Signature, described, read_port, row_major
from meshc.execution.signals import stop_check
from meshc.execution.state import State
from meshc.ir.arrays import Array, element_type_of
from meshc.locks import ForkSafeLock

if TYPE_CHECKING:
    from meshc.execution.trees import Trees

_MOST_THREADS = 1024

Result = TypeVar("Result")


class CompiledModel:
    """What `meshc.compile` gives. Call it with NumPy arrays to get a dict of NumPy arrays.

    A function from JAX that is called with pytrees gives its own pytree instead.

    Calls from several threads take turns. Its memory and threads are freed by `close`, at the end
    of a `with` block, or once nothing refers to it; its outputs stay valid.
    """

    functions: Mapping[str, Signature]

    def __init__(
        self,
        path: Path,
        *,
        threads: int | None = None,
        mode: Mode = Mode.NORMAL,
        custom_ops: CustomOps = NO_CUSTOM_OPS,
        trees: Mapping[str, "Trees"] = {},
    ) -> None:
        check_threads(threads)
        self._library = library_for(path, custom_ops)
        self._lock = ForkSafeLock()
        self._is_busy = False
        self._is_closing = False
        self._mode = mode
        self._has_run = False
        self._trees = trees

        self._session = c_void_p()
        self._library.meshc_open(os.fsencode(path), threads or 0, mode, byref(self._session))
        self._close = weakref.finalize(self, _close, self._library, self._session, os.getpid())
        self._close.atexit = False  # A daemon thread may still be running it.

        self._is_module = knows_modules(self._library)
        self.functions = MappingProxyType(self._signatures())
        self._state_ports = self._ports(Side.STATE)
        pairs = zip(self._state_ports, self._port_list(Side.STATE_OUTPUTS), strict=True)
        self._state_outputs = {name: output for name, (output, _) in pairs if output}

    def __call__(self, /, *ordered: Any, **named: Any) -> Any:
        """Runs the model. Inputs go by keyword, in one mapping, or in the model's order."""
        return self._call(None, ordered, named)

    def run(self, function: str, /, *ordered: Any, **named: Any) -> Any:
        """The same for a model with several functions, which share its weights and its state."""
        return self._call(function, ordered, named)

    @property
    def inputs(self) -> Mapping[str, Port]:
        return self._signature(None).inputs

    @property
    def outputs(self) -> Mapping[str, Port]:
        return self._signature(None).outputs

    @property
    def state(self) -> State:
        """The tensors that stay on the device between calls."""
        trees = [(each, self._state_leaves(name)) for name, each in self._trees.items()]
        return State(
            self._state_ports, self._state_outputs, self._read_state, self._write_state, trees
        )

    @property
    def stats(self) -> dict[str, Any]:
        """What the device counted in the last call, as `--stats` writes it."""
        statistics: dict[str, Any] = json.loads(self._json_from(self._library.meshc_statistics))
        return statistics

    def assume_position(self, position: int) -> None:
        """Makes later dry runs take each sequence to have so many tokens in its cache already."""
        if not 0 <= position < 2**31:
            raise MeshcError(f"cannot assume the position {position}; give one from 0 to 2^31 - 1")
        if knows_caches(self._library):
            self._with_session(lambda at: self._library.meshc_assume_position(at, position))

    def trace(self) -> str:
        """The estimated timeline of the last call, as the JSON that `--trace` writes."""
        return self._json_from(self._library.meshc_trace)

    def close(self) -> None:
        """In a signal handler that has interrupted a call, it takes effect when the call ends."""
        with self._lock.held():
            self._is_closing = True
            if not self._is_busy:
                self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a compiled model cannot be copied or pickled; compile it where it is used")

    def __repr__(self) -> str:
        return f"<meshc.CompiledModel {'; '.join(map(str, self.functions.values()))}>"

    def _call(
        self, function: str | None, ordered: tuple[Any, ...], named: Mapping[str, Any]
    ) -> Any:
        signature, name = self._signature(function), function or next(iter(self.functions))
        if (trees := self._trees.get(name)) is None:
            return self._run(function, ordered, named)

        ordered, arrays, has_trees = trees.flatten_call(ordered, named, signature.inputs)
        kept = self._state_leaves(name)
        arrays = {kept.get(port, port): array for port, array in arrays.items()}
        with trees.errors_by_path() if has_trees else nullcontext():
            outputs = trees.outputs(self._run(function, ordered, arrays))
        return outputs.tree if has_trees else outputs

    def _state_leaves(self, function: str) -> dict[str, str]:
        """The state's name for each leaf that has left a function's inputs."""
        leaves, trees = {}, self._trees[function]
        for port in trees.input_ports - self.functions[function].inputs.keys():
            label = trees.labels.get(port, port)
            spellings = (f"{function}/{label}", f"{function}/{port}", label, port)
            leaves[port] = next((each for each in spellings if each in self._state_ports), port)
        return leaves

    def _run(
        self, function: str | None, ordered: tuple[Any, ...], named: Mapping[str, ArrayLike]
    ) -> dict[str, Array]:
        signature, has_data = self._signature(function), self._mode != Mode.DRY_RUN
        given = signature.bind(ordered, named, self._state_ports) if has_data else {}
        arrays = [row_major(name, value) for name, value in given.items()]
        inputs = (CArray * len(arrays))(*map(described, arrays))
        buffers = (c_void_p * len(signature.outputs))()

        def run(session: c_void_p) -> None:
            with stop_check() as should_stop:
                self._has_run = False
                if function is not None:
                    self._select(list(self.functions).index(function))
                self._library.meshc_run_until(session, inputs, buffers, should_stop)
                self._has_run = True

        self._with_session(run)

        results = zip(signature.outputs.items(), buffers, strict=True) if has_data else ()
        outputs = {name: self._adopt(buffer, port) for (name, port), buffer in results}
        for (name, value), array in zip(given.items(), arrays, strict=True):
            _note_conversion(name, value, array, signature.inputs[name], depth=5)
        return outputs

    def _with_session(self, action: Callable[[c_void_p], Result]) -> Result:
        """Waits for other threads. It cannot wait for its own, or for one that a fork left out."""
        with self._lock.held():
            if self._lock.is_orphaned:
                raise MeshcError(
                    "this process was forked during a call of the model, which cannot end here; "
                    "compile the model again in this process, or fork between calls"
                )
            if self._is_busy:
                raise MeshcError(
                    "a signal handler cannot use a model whose call it has interrupted; "
                    "use it once the call has returned"
                )
            try:
                self._is_busy = True
                if self._is_closing:
                    raise MeshcError("the model has been closed; compile it again")
                return action(self._session)
            finally:
                self._is_busy = False
                if self._is_closing:
                    self._close()

    def _json_from(self, function: Callable[..., None]) -> str:
        def read(session: c_void_p) -> str:
            if not self._has_run:
                raise MeshcError("there are no statistics until a call has succeeded")
            text = c_char_p()
            function(session, byref(text))
            return (text.value or b"").decode(errors="replace")

        return self._with_session(read)

    def _signatures(self) -> dict[str, Signature]:
        count = self._library.meshc_function_count(self._session) if self._is_module else 1
        return {
            self._select(index): Signature(self._ports(Side.INPUTS), self._ports(Side.OUTPUTS))
            for index in range(count)
        }

    def _select(self, function: int) -> str:
        name = c_char_p(b"main")
        if self._is_module:
            self._library.meshc_select_function(self._session, function, byref(name))
        return (name.value or b"").decode(errors="surrogateescape")

    def _port_list(self, side: Side) -> list[tuple[str, Port]]:
        exists = self._is_module or side in (Side.INPUTS, Side.OUTPUTS)
        count = self._library.meshc_port_count(self._session, side) if exists else 0
        return [
            read_port(self._library.meshc_port_at(self._session, side, at)) for at in range(count)
        ]

    def _ports(self, side: Side) -> Mapping[str, Port]:
        ports = {}
        for name, port in self._port_list(side):
            if name in ports:
                raise MeshcError(f"the program has two tensors called '{name}'; compile it again")
            ports[name] = port
        return MappingProxyType(ports)

    def _signature(self, function: str | None) -> Signature:
        if function in self.functions or (function is None and len(self.functions) == 1):
            return self.functions[function or next(iter(self.functions))]

        cause = (
            "it has several functions" if function is None else f"there is no function '{function}'"
        )
        raise MeshcError(f"{cause}; name one of {', '.join(self.functions)} as the entry")

    def _read_state(self, position: int, port: Port) -> Array:
        buffer = c_void_p()
        self._with_session(lambda at: self._library.meshc_read_state(at, position, byref(buffer)))
        return self._adopt(buffer.value or 0, port)

    def _write_state(self, position: int, name: str, port: Port, value: ArrayLike) -> None:
        array = row_major(name, value)
        self._with_session(
            lambda at: self._library.meshc_write_state(at, position, byref(described(array)))
        )
        _note_conversion(name, value, array, port, depth=4)

    def _adopt(self, buffer: int, port: Port) -> Array:
        """An array over the runtime's own bytes, which are freed with its last view."""
        size = prod(port.shape) * port.dtype.itemsize
        memory = (ctypes.c_char * size).from_address(self._library.meshc_buffer_data(buffer) or 0)
        weakref.finalize(memory, self._library.meshc_buffer_free, buffer).atexit = False
        return np.frombuffer(memoryview(memory), port.dtype).reshape(port.shape)


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MOST_THREADS):
        raise MeshcError(f"threads must be a number from 1 to {_MOST_THREADS}, not {threads!r}")


def _close(library: ctypes.CDLL, session: c_void_p, owner: int) -> None:
    # A forked child has none of the session's threads, so it would wait for them for ever.
    if os.getpid() == owner:
        library.meshc_close(session)


def _note_conversion(name: str, value: object, array: Array, port: Port, depth: int) -> None:
    # Python's own numbers and lists have no element type that could have changed.
    if hasattr(value, "dtype") and array.dtype != port.dtype:
        old, new = map(element_type_of, (array.dtype, port.dtype))
        warnings.warn(Note(f"input '{name}' was converted from {old} to {new}"), stacklevel=depth)
