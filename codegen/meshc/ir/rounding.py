"""Tells a program that computes in f32 from one that rounds more."""

from meshc.ir.program import Program
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, TensorType, type_of


def rounds_coarsely(program: Program) -> bool:
    """Whether the device stores or multiplies any floats with less precision than f32 has."""
    all_ops = program.ops()
    fidelities = {op.attribute_values().get("fidelity") for op in all_ops}
    types = (type_of(result) for op in all_ops for result in op.results)
    return bool(fidelities - {None, ops.MathFidelity.Exact}) or any(map(_is_narrow, types))


def _is_narrow(type: TensorType) -> bool:
    if not isinstance(type.layout, ops.TileLayout):
        return False
    is_half = type.element in (ElementType.f16, ElementType.bf16)
    return is_half or type.layout.format != ops.DataFormat.Native
