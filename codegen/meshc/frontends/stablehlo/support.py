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
    value = op.attributes["value"] if "value" in op.attributes else None
    if kind.endswith(".constant") and not isinstance(value, ir.DenseElementsAttr):
        return "constants that are elided or kept as resources"
    return None
