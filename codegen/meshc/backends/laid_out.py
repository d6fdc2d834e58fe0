"""A laid-out program as the back ends read it: its target, memory plan, weights and calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from xdsl.ir import SSAValue

from meshc.backends.designs import setup_of
from meshc.custom import NO_CUSTOM_OPS, CustomOps
from meshc.errors import IRError
from meshc.ir.function import Function
from meshc.ir.placement import format_notes
from meshc.ir.program import Program
from meshc.ir.provenance import SpecialisedInput, is_hand_written, specialised_inputs
from meshc.ir.statements import is_control, is_executed
from meshc.ir.weights import WeightStore
from meshc_dialects import meshc as ops
from meshc_dialects.array import CoreArray, DesignSetup
from meshc_dialects.support import SpecOp, type_of

_NOT_LAID_OUT = "run the layout passes before a back end"


@dataclass(frozen=True)
class LaidOutProgram:
    target: str
    chip: ops.Chip
    plan: ops.MemoryPlan
    submesh: ops.Submesh
    functions: tuple[Function, ...]
    state: tuple[ops.StateOp, ...]
    kept_in_bf16: Mapping[str, str]
    store: WeightStore
    weights: tuple[ops.WeightOp, ...]
    calls: tuple[SpecOp, ...]
    """The ops of all functions that the runtime executes, each once, in order."""

    custom_ops: CustomOps
    """The custom ops that the calls need, which may be none."""

    core_array: CoreArray | None = None
    designs: tuple[DesignSetup, ...] = ()
    specialised_inputs: tuple[SpecialisedInput, ...] = ()
    has_user_code: bool = False
    """Whether it runs a custom kernel or a design that was written by hand."""

    @classmethod
    def of(cls, program: Program, custom_ops: CustomOps = NO_CUSTOM_OPS) -> Self:
        if program.target is None or program.memory_plan is None:
            raise IRError(f"the program has no target or no memory plan; {_NOT_LAID_OUT}")

        placed = program.running_ops()
        calls = tuple(op for op in placed if is_executed(op) and not is_control(op))
        needed = custom_ops.needed_by(calls)
        has_kernels = any(needed.by_name[name].kernel for name in needed.nodes)
        return cls(
            target=program.target_name,
            chip=program.target,
            plan=program.memory_plan,
            submesh=program.submesh,
            functions=tuple(program.functions),
            state=tuple(program.state),
            kept_in_bf16=format_notes(program),
            store=program.store,
            weights=tuple(op for op in placed if isinstance(op, ops.WeightOp)),
            calls=calls,
            custom_ops=needed,
            core_array=program.core_array,
            designs=tuple(map(setup_of, program.designs)),
            specialised_inputs=tuple(specialised_inputs(program)),
            has_user_code=has_kernels or is_hand_written(program),
        )


def whole_shape(state: ops.StateOp) -> tuple[int, ...]:
    """The shape of a tensor of the state before it is sharded over chips."""
    if state.whole or state.groups is None:
        return state.whole or state.shape
    counts = ops.shard_counts(len(state.shape), state.groups, state.dims)
    return tuple(size * count for size, count in zip(state.shape, counts, strict=True))


def layout_of(value: SSAValue) -> ops.TileLayout:
    layout = type_of(value).layout
    if not isinstance(layout, ops.TileLayout):
        raise IRError(f"a tensor has no layout; {_NOT_LAID_OUT}")
    return layout
