"""How each ATen op becomes meshc's few general ones. Importing a family registers it."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import torch

from meshc.frontends.torch.lowerings.complex_numbers import on_each_part
from meshc.frontends.torch.node import COMPLEX_LOWERINGS, LOWERINGS, Lowering, Registry

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")


def name_of(op: Any) -> str:
    """`add` for ATen's, `lib::op` for another library's, and `python::add` for a function."""
    if isinstance(op, torch._ops.OpOverload):
        return str(op._schema.name).removeprefix("aten::")
    is_control = isinstance(op, torch._ops.HigherOrderOperator)
    return f"{'higher_order' if is_control else 'python'}::{getattr(op, '__name__', op)}"


def lowering_of(op: Any, registry: Registry = LOWERINGS) -> Lowering | None:
    name, overload = name_of(op), getattr(op, "_overloadname", "")
    if isinstance(op, torch._ops.OpOverload) and op._schema.is_mutable:
        return None
    return registry.get(f"{name}.{overload}") or registry.get(name)


def complex_lowering_of(op: Any) -> Lowering | None:
    if own := lowering_of(op, COMPLEX_LOWERINGS):
        return own
    real = lowering_of(op)
    return Lowering(on_each_part(real.function)) if real and real.moves else None
