"""What a lowering sees of one op, and how lowerings are registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from jaxlib.mlir import ir

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import DType
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.stablehlo.attributes import array_of, dtype_of, shape_of
from meshc.frontends.stablehlo.meshes import Mesh
from meshc.frontends.stablehlo.structure import body_of
from meshc.ir.arrays import Array
from meshc.ir.builder import Builder

Combiner: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
"""A region on scalars, applied to each element of tensors that broadcast together."""


class Scope(Protocol):
    @property
    def builder(self) -> Builder: ...

    @property
    def mesh(self) -> Mesh | None: ...

    @property
    def module(self) -> ir.Module: ...

    @property
    def unrolling(self) -> Unrolling: ...

    def on_mesh(self, mesh: Mesh) -> "Scope": ...

    def function(self, name: str) -> ir.Block: ...

    def run(
        self, block: ir.Block, arguments: Sequence[Tensor], *, mapped: bool = False
    ) -> list[Tensor]: ...


@dataclass(frozen=True)
class Node:
    """An op with its operands. A tuple, among these or the results, is spread into its members."""

    op: ir.Operation
    operands: list[Tensor]
    scope: Scope

    def __getitem__(self, index: int) -> Tensor:
        return self.operands[index]

    @property
    def kind(self) -> str:
        return kind_of(self.op)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first result."""
        return shape_of(self.op.results[0].type)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.op.results[0].type)

    @property
    def mesh(self) -> Mesh:
        if self.scope.mesh is None:
            raise MeshcError(
                f"{self.kind} stands outside shard_map, where all chips hold the same values; "
                "wrap the function in jax.shard_map"
            )
        return self.scope.mesh

    def constant(self, array: Array) -> Tensor:
        return Tensor.of(self.scope.builder, array)

    def unsupported(self, what: str, cure: str) -> MeshcError:
        return MeshcError(f"{self.kind} with {what} is not supported; {cure}")

    # Attributes

    def has(self, name: str) -> bool:
        return name in self.op.attributes

    def attribute(self, name: str) -> Any:
        return self.op.attributes[name]

    def integer(self, name: str, default: int | None = None) -> int:
        return int(self.attribute(name).value if default is None or self.has(name) else default)

    def flag(self, name: str) -> bool:
        return bool(self.integer(name, False))

    def integers(self, name: str, default: Sequence[int] = ()) -> tuple[int, ...]:
        return tuple(map(int, self.attribute(name) if self.has(name) else default))

    def array(self, name: str) -> Array:
        return array_of(self.attribute(name))

    # Regions

    def region(self, index: int = 0) -> ir.Block:
        return body_of(self.op, index)

    def combiner(self, block: ir.Block) -> Combiner:
        def combine(operands: Sequence[Tensor]) -> list[Tensor]:
            # A region may work in a wider type than the op's operands have.
            dtypes = [dtype_of(argument.type) for argument in block.arguments]
            arguments = [x.astype(dtype) for x, dtype in zip(operands, dtypes, strict=True)]
            shape = np.broadcast_shapes(*(x.shape for x in operands))
            return [x.broadcast_to(shape) for x in self.scope.run(block, arguments, mapped=True)]

        return combine


Lowering: TypeAlias = Callable[[Node], Tensor | Sequence[Tensor]]

LOWERINGS: dict[str, Lowering] = {}

MAPPABLE: set[str] = set()
"""The ops whose lowering for scalars is right for each element of larger tensors too."""

_L = TypeVar("_L", bound=Lowering)


def lowers(*kinds: str, mappable: bool = False) -> Callable[[_L], _L]:
    """Registers a lowering. A kind is an op, by default of StableHLO, or `@` and a custom call."""
    qualified = [kind if "." in kind or "@" in kind else f"stablehlo.{kind}" for kind in kinds]

    def register(lowering: _L) -> _L:
        LOWERINGS.update(dict.fromkeys(qualified, lowering))
        MAPPABLE.update(qualified if mappable else ())
        return lowering

    return register


def kind_of(op: ir.Operation) -> str:
    if op.name == "stablehlo.custom_call":
        return f"@{ir.StringAttr(op.attributes['call_target_name']).value}"
    if op.name == "stablehlo.composite":
        # One that has no lowering of its own is its decomposition.
        name = str(ir.StringAttr(op.attributes["name"]).value)
        return name if name.startswith("tenstorrent.") and name in LOWERINGS else str(op.name)
    return str(op.name)
