"""The inputs and outputs of a compiled model, and the arrays that go through them."""

import ctypes
from collections.abc import Mapping
from ctypes import c_int64
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from meshc.errors import MeshcError, did_you_mean
from meshc.execution.library import CArray, CPort
from meshc.frontends.torch import as_array
from meshc.ir.arrays import Array, element_type_of, numpy_dtype
from meshc_dialects.support import ElementType

if TYPE_CHECKING:
    from meshc.frontends.torch.arguments import Arguments


@dataclass(frozen=True)
class Port:
    """The shape and type of an input or an output."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Signature:
    """What one function of a compiled model takes and gives, besides its state."""

    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]

    arguments: "Arguments | None" = field(default=None, compare=False, repr=False)
    """For a model from PyTorch, how its `forward` takes the inputs."""

    def __str__(self) -> str:
        return f"{listed(self.inputs)} -> {listed(self.outputs)}"

    def bind(
        self, ordered: tuple[Any, ...], named: Mapping[str, ArrayLike], state: Mapping[str, Port]
    ) -> dict[str, Any]:
        """A call's arguments by name, in the order of the inputs."""
        takes = f"the model takes {listed(self.inputs)}"
        if self.arguments is not None:
            ordered, named = (), self.arguments.flatten(ordered, named, state)

        if len(ordered) == 1 and isinstance(ordered[0], Mapping):
            given = dict(ordered[0])
        elif len(ordered) <= len(self.inputs):
            given = dict(zip(self.inputs, ordered, strict=False))
        else:
            raise MeshcError(f"{len(ordered)} inputs are too many; {takes}")

        for name in given.keys() & named:
            raise MeshcError(f"input '{name}' is given twice; give it only once")
        given |= named

        for name in given.keys() & state:
            raise MeshcError(
                f"'{name}' stays on the device; leave it out, and set state['{name}'] instead"
            )
        for name in given.keys() - self.inputs:
            hint = did_you_mean(str(name), self.inputs)
            raise MeshcError(f"there is no input '{name}'; {takes}{hint}")
        if missing := [name for name in self.inputs if name not in given]:
            raise MeshcError(f"input '{missing[0]}' is missing; {takes}")

        return {name: given[name] for name in self.inputs}


def read_port(port: CPort) -> tuple[str, Port]:
    name = ctypes.string_at(port.name, port.name_bytes).decode(errors="surrogateescape")
    dtype = numpy_dtype(ElementType(port.type.element.decode()))
    return name, Port(tuple(port.type.shape[: port.type.rank]), dtype)


def row_major(name: str, value: ArrayLike) -> Array:
    """Copies only what is strided, misaligned or in the other byte order."""
    try:
        array = as_array(value)
        dtype = numpy_dtype(element_type_of(array.dtype))
    except (MeshcError, TypeError, ValueError) as error:
        raise MeshcError(f"input '{name}' is not an array of numbers: {error}") from error
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def described(array: Array) -> CArray:
    element = str(element_type_of(array.dtype)).encode()
    return CArray(element, (c_int64 * array.ndim)(*array.shape), array.ndim, array.ctypes.data)


def listed(ports: Mapping[str, Port]) -> str:
    each = (f"{name}: {port.dtype}{list(port.shape)}" for name, port in ports.items())
    return f"({', '.join(each)})"
