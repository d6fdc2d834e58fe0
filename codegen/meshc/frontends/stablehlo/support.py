"""Finds all that cannot be imported, to report it at once."""

from collections.abc import Container

from jaxlib.mlir import ir

from meshc.frontends.common.reporting import unsupported_ops
from meshc.frontends.stablehlo.attributes import unsupported_part
from meshc.frontends.stablehlo.locations import Names
from meshc.frontends.stablehlo.node import kind_of
from meshc.frontends.stablehlo.structure import reachable_ops

_TERMINATORS = ("func.return", "stablehlo.return", "sdy.return")

_CURE = "Compute these parts outside the function, and pass in their results."


def require_support(module: ir.Module, names: Names, lowerings: Container[str]) -> None:
    obstacles = [
        (names.with_position(op), obstacle)
        for op in reachable_ops(module)
        if (obstacle := _obstacle(op, lowerings))
    ]
    if obstacles:
        raise unsupported_ops(obstacles, _CURE)


def _obstacle(op: ir.Operation, lowerings: Container[str]) -> str | None:
    """How to list an op among the unsupported ones, if it is one."""
    kind = kind_of(op)
    if kind in _TERMINATORS:
        return None
    if kind not in lowerings:
        return f"custom call {kind}" if kind.startswith("@") else kind

    if part := next(filter(None, (unsupported_part(result.type) for result in op.results)), None):
        return part
    is_constant = kind.endswith(".constant") and "value" in op.attributes
    if is_constant and not isinstance(op.attributes["value"], ir.DenseElementsAttr):
        return "constants that are elided or kept as resources"
    return None
