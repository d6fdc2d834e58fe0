"""What a lowering sees of one TTIR op, and how lowerings are registered."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import TypeVar

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import DType
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.attributes import dtype_of
from meshc.frontends.stablehlo.lowerings.control_flow import call
from meshc.frontends.stablehlo.meshes import Mesh
from meshc.frontends.stablehlo.node import Lowering, Node
from meshc.frontends.stablehlo.settings import Settings
from meshc.frontends.ttir import REVISION

_SEGMENTS = "operandSegmentSizes"


class Op(Settings):
    """An op's attributes, with the type of its first result."""

    def __init__(self, node: Node) -> None:
        super().__init__(node.op.attributes)
        self.node = node
        self.kind = node.kind.removeprefix("ttir.")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def mesh(self) -> Mesh:
        if not self.node.scope.mesh:
            raise MeshcError(
                f"{self.node.kind} needs a mesh, but the module names none; give it the attribute "
                'ttcore.meshes = #ttcore.meshes<[<"mesh" = ROWSxCOLUMNS>]>'
            )
        return self.node.scope.mesh


LOWERINGS: dict[str, Lowering] = {"func.call": call}

_L = TypeVar("_L", bound=Callable[..., Tensor | Sequence[Tensor]])


def lowers(*kinds: str) -> Callable[[_L], _L]:
    """Registers a function that takes the op and then its operands, with None for an absent one.

    Its results are converted to the types that the op declares.
    """

    def register(lowering: _L) -> _L:
        parameters = signature(lowering)

        def lower(node: Node) -> list[Tensor]:
            op = Op(node)
            operands = _operands(op)
            try:
                bound = parameters.bind(op, *operands).arguments
            except TypeError:
                raise ValueError(f"it has other operands in tt-mlir {REVISION}") from None
            for name, operand in bound.items():
                if operand is None and parameters.parameters[name].annotation is Tensor:
                    raise ValueError(f"it lacks the operand {name}")

            lowered = lowering(op, *operands)
            results = [lowered] if isinstance(lowered, Tensor) else lowered
            if len(results) != len(node.op.results):
                raise ValueError(f"it has {len(results)} results in tt-mlir {REVISION}")

            # Each result is a new object, so that a write in place changes no other value.
            pairs = zip(results, node.op.results, strict=True)
            return [x.astype(dtype_of(result.type)) for x, result in pairs]

        LOWERINGS.update({f"ttir.{kind}": lower for kind in kinds})
        return lowering

    return register


def overwrite(cache: Tensor, written: Tensor) -> list[Tensor]:
    """Makes all later uses of a value see what was written to it, also in a function's caller."""
    cache.value = written.value
    return []


def _operands(op: Op) -> list[Tensor | None]:
    given = op.node.operands
    counts = op.integers(_SEGMENTS, [1] * len(given))
    if sum(counts) != len(given) or not set(counts) <= {0, 1}:
        raise ValueError(f"its {_SEGMENTS} do not match its operands")
    remaining = iter(given)
    return [next(remaining) if count else None for count in counts]
