"""What a lowering sees of its node, and the registry of lowerings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, GraphProto, NodeProto, helper
from onnx.defs import OpSchema

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import DType
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Result, Unrolling
from meshc.frontends.onnx.dtypes import dtype_of
from meshc.frontends.onnx.initializers import TensorReader
from meshc.ir.arrays import Array

# A sequence is a list whose length is known at compile time. None is an absent optional.
Value: TypeAlias = Tensor | list[Tensor] | None
Outputs: TypeAlias = Value | tuple[Value, ...]
Lowering: TypeAlias = Callable[["Node"], Outputs]

# Lowerings by domain and op type.
Lowerings: TypeAlias = Mapping[tuple[str, str], Lowering]
LOWERINGS: dict[tuple[str, str], Lowering] = {}

MICROSOFT = "com.microsoft"

AnyLowering = TypeVar("AnyLowering", bound=Lowering)
Choice = TypeVar("Choice")


def lowers(*op_types: str, domain: str = "") -> Callable[[AnyLowering], AnyLowering]:
    """Registers a function that turns a node into ops. It gives several outputs as a tuple."""

    def register(lowering: AnyLowering) -> AnyLowering:
        LOWERINGS.update({(domain, op_type): lowering for op_type in op_types})
        return lowering

    return register


class Surroundings(Protocol):
    """What a node needs from the graph that it stands in."""

    @property
    def reader(self) -> TensorReader: ...

    @property
    def unrolling(self) -> Unrolling: ...

    @property
    def statics(self) -> Statics: ...

    def static(self, tensor: Tensor, role: str) -> Array: ...

    def sample(self, tensor: Tensor) -> Array | None: ...

    def is_overwritten(self, name: str) -> bool: ...

    def declared_size(self, name: str, axis: int) -> int | None: ...

    def run(self, graph: GraphProto, arguments: Sequence[Value], name: str) -> list[Value]: ...


@dataclass(frozen=True)
class Node:
    name: str
    proto: NodeProto
    opset: int
    schema: OpSchema | None
    inputs: list[Value]
    attributes: dict[str, AttributeProto]
    surroundings: Surroundings

    # The attributes and input positions that the lowering has asked for.
    _consulted: set[str | int] = field(default_factory=set)

    @property
    def op_type(self) -> str:
        return self.proto.op_type

    def wants(self, output: int) -> bool:
        return output < len(self.proto.output) and self.proto.output[output] != ""

    # Inputs

    def __getitem__(self, index: int) -> Tensor:
        tensor = self.optional(index)
        if tensor is None:
            raise ValueError(f"input {index} is missing")
        return tensor

    def optional(self, index: int) -> Tensor | None:
        self._consulted.add(index)
        value = self.inputs[index] if index < len(self.inputs) else None
        if isinstance(value, list):
            raise ValueError(f"input {index} is a sequence, not a tensor")
        return value

    def tensors(self, start: int = 0) -> list[Tensor]:
        return [self[index] for index in range(start, len(self.inputs))]

    def sequence(self, index: int) -> list[Tensor]:
        value = self.inputs[index]
        if not isinstance(value, list):
            raise ValueError(f"input {index} is not a sequence")
        return value

    def constant(self, values: ArrayLike, dtype: DType) -> Tensor:
        return Tensor.of(self.surroundings.reader.builder, np.asarray(values).astype(dtype))

    # Settings. ONNX has turned many attributes into inputs of the same name, and these read either.

    def setting(self, name: str) -> Any:
        """An attribute, the value of an input, or the schema's default. Failing those, None."""
        self._consulted.add(name)
        if name in self.attributes:
            return helper.get_attribute_value(self.attributes[name])
        if self.schema is None:
            return None

        if name in self.schema.attributes:
            default = self.schema.attributes[name].default_value
            return helper.get_attribute_value(default) if default.type else None

        for index, formal in enumerate(self.schema.inputs):
            if formal.name.lower() == name and (tensor := self.optional(index)) is not None:
                return self.surroundings.static(tensor, f"its input '{formal.name}'")
        return None

    def _required(self, name: str, default: object) -> Any:
        value = self.setting(name)
        if value is None and default is None:
            raise ValueError(f"'{name}' is missing")
        return default if value is None else value

    def integer(self, name: str, default: int | None = None) -> int:
        return int(np.asarray(self._required(name, default)).item())

    def real(self, name: str, default: float | None = None) -> float:
        return float(np.asarray(self._required(name, default)).item())

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.integer(name, default))

    def integers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        return [int(value) for value in np.ravel(self._required(name, default))]

    def reals(self, name: str, default: Sequence[float] | None = None) -> list[float]:
        return [float(value) for value in np.ravel(self._required(name, default))]

    def text(self, name: str, default: str = "") -> str:
        return bytes(self._required(name, default.encode())).decode(errors="replace")

    def dtype(self, name: str, default: DType) -> DType:
        code = self.integer(name, 0)
        return dtype_of(code) if code else default

    def choice(self, name: str, choices: Mapping[str, Choice], default: str = "") -> Choice:
        chosen = self.text(name, default)
        if chosen not in choices:
            raise MeshcError(f"{name} is '{chosen}', but meshc supports only {', '.join(choices)}")
        return choices[chosen]

    def one_of(self, name: str, *choices: str) -> str:
        """A text setting that must be among the choices, of which the first is the default."""
        return self.choice(name, {choice: choice for choice in choices}, choices[0])

    # Loops and branches

    def on_device_or(
        self,
        on_device: Callable[[], Result],
        unrolled: Callable[[], Result],
        trips: int | None = None,
    ) -> Result:
        """Builds the node on the device, unless its trips are few or that proves impossible."""
        tentative = self.surroundings.statics.tentatively()(on_device)
        return self.surroundings.unrolling.choose(tentative, unrolled, trips)

    # Refusals

    def ignore(self, *parts: str | int) -> None:
        """Declares that these attributes and input positions have no bearing on the result."""
        self._consulted.update(parts)

    def refuse_flags(self, *names: str) -> None:
        for name in names:
            if self.integer(name, 0) > 0:
                raise self.unsupported(name)

    def check_all_consulted(self) -> None:
        """Refuses a node with a setting that the lowering never read.

        Without a schema, such a setting might have changed the result.
        """
        for name in self.attributes.keys() - self._consulted:
            raise self.unsupported(f"the attribute '{name}'")
        for index, value in enumerate(self.inputs):
            if value is not None and index not in self._consulted:
                raise self.unsupported(f"input {index} ('{self.proto.input[index]}')")

    def unsupported(self, feature: str) -> MeshcError:
        return MeshcError(
            f"{self.op_type} with {feature} is not supported; export the model without it"
        )
