"""What a lowering sees of its node, and the registry of lowerings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import DType
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Result, Unrolling
from meshc.frontends.torch.tensors import dtype_of
from meshc.ir.arrays import Array
from meshc.ir.builder import Builder


@dataclass(frozen=True)
class Scalar:
    """A Python number that depends on data, as from `x.item()`. It lives on the device."""

    tensor: Tensor


@dataclass(frozen=True)
class Complex:
    real: Tensor
    imag: Tensor


AnyFunction = TypeVar("AnyFunction", bound=Callable[["Node"], Any])


class Lowering(NamedTuple):
    function: Callable[["Node"], Any]

    moves: bool = False
    """Whether it only moves or adds up the values of its first argument, real or complex."""

    needs_axis: bool = False
    """Whether tensors without dimensions get one, as PyTorch lets `dim=0` name it."""


Registry: TypeAlias = dict[str, Lowering]

LOWERINGS: Registry = {}
COMPLEX_LOWERINGS: Registry = {}


def lowers(
    *ops: str, moves: bool = False, needs_axis: bool = False, registry: Registry = LOWERINGS
) -> Callable[[AnyFunction], AnyFunction]:
    """Registers a function for ops such as `add`, one overload such as `max.dim`, or `lib::op`.

    Its results are converted to the types that PyTorch has inferred. One that no node reads may be
    None, or be left out at the end.
    """

    def register(function: AnyFunction) -> AnyFunction:
        registry.update(dict.fromkeys(ops, Lowering(function, moves, needs_axis)))
        return function

    return register


class Surroundings(Protocol):
    """What a node needs from the program that it stands in."""

    @property
    def builder(self) -> Builder: ...

    @property
    def statics(self) -> Statics: ...

    @property
    def unrolling(self) -> Unrolling: ...

    def number(self, size: Any) -> Any: ...

    def run(self, graph: Any, arguments: Sequence[Any]) -> list[Any]: ...


@dataclass(frozen=True)
class Node:
    op: str
    """The name without the overload, such as `add`."""

    arguments: dict[str, Any]
    """By the names in the op's schema and in its order, defaults included."""

    source: Any
    """The `torch.fx.Node`."""

    surroundings: Surroundings

    def __getitem__(self, key: int | str) -> Any:
        return list(self.arguments.values())[key] if isinstance(key, int) else self.arguments[key]

    def get(self, name: str, default: Any = None) -> Any:
        """An argument that may be None, or that only some overloads have."""
        value = self.arguments.get(name)
        return default if value is None else value

    @property
    def x(self) -> Tensor:
        """The first argument."""
        x: Tensor = self[0]
        return x

    @property
    def dtype(self) -> DType:
        """That of the first result."""
        result = self.source.meta["val"]
        return dtype_of((result[0] if isinstance(result, tuple | list) else result).dtype)

    def wants(self, output: int) -> bool:
        return any(user.args[1] == output and user.users for user in self.source.users)

    def operand(self, key: int | str, dtype: DType | None = None) -> Tensor:
        """A tensor or a number, as a tensor of this type or else of the result's."""
        return self.convert(self[key], dtype)

    def convert(self, value: Any, dtype: DType | None = None) -> Tensor:
        dtype = self.dtype if dtype is None else dtype
        value = value.tensor if isinstance(value, Scalar) else value
        return value.astype(dtype) if isinstance(value, Tensor) else self.constant(value, dtype)

    def constant(self, values: ArrayLike, dtype: DType) -> Tensor:
        return Tensor.of(self.surroundings.builder, np.asarray(values).astype(dtype))

    def static(self, tensor: Tensor, role: str) -> Array:
        return self.surroundings.statics.value_of(tensor, role)

    def number(self, key: int | str) -> Any:
        """A number that must be known at compile time."""
        return self.surroundings.number(self[key])

    def each(self, name: str, rank: int, default: Sequence[int] = ()) -> tuple[int, ...]:
        """A setting for each spatial dimension, where one number may stand for all."""
        values = np.ravel(self.get(name, ())).tolist() or default
        return tuple(values) * (rank if len(values) == 1 else 1)

    def on_device_or(
        self,
        on_device: Callable[[], Result],
        unrolled: Callable[[], Result],
        trips: int | None = None,
    ) -> Result:
        """Builds the node on the device, unless its trips are few or that proves impossible."""
        tentative = self.surroundings.statics.tentatively()(on_device)
        return self.surroundings.unrolling.choose(tentative, unrolled, trips)

    def unsupported(self, feature: str) -> MeshcError:
        return MeshcError(f"{self.op} with {feature} is not supported; export the model without it")
