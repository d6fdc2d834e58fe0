"""The host's side of an array target: its ops, and the DRAM that it shares with the array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from xdsl.ir import SSAValue

from meshc.errors import MeshcError
from meshc.ir.chains import op_of_step
from meshc.ir.designs import all_of
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.passes.array.assign_depths import memory_use
from meshc.passes.graph.movement import MOVEMENT_OPS
from meshc.passes.layout.buffers import Buffer, find_buffers
from meshc.passes.layout.conversions import conversion, legalise
from meshc.passes.layout.layouts import layout_of, paged
from meshc.passes.layout.plan_memory import PlanMemory
from meshc.targets import Target, load_target
from meshc.targets.array import FIRST_CORE_ROW
from meshc_dialects import array
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, DataFormat, Grid, NocNode, PageLayout
from meshc_dialects.support import ElementType, SpecOp, VerifyError, is_float, type_of

_EQUALITIES = (ops.EqualOp, ops.NotEqualOp)
_HOST_GRID = Grid(rows=4, columns=4)
_HOST_CACHE_BYTES = 2**22


@dataclass(frozen=True)
class AttachArray(Pass):
    """Records the array in the module, and as its chip one that stands for the host."""

    name: ClassVar[str] = "attach-array"

    target: Target | str = "npu1"

    def run(self, program: Program) -> None:
        target = load_target(self.target)
        if target.core_array is None:
            raise MeshcError(f"{target.name} is not an array; use attach-target for it")

        program.core_array = target.core_array
        program.target = _host_of(target.core_array.chip)
        program.target_name = target.name


def _host_of(chip: Chip) -> Chip:
    """Its cores only share out work among the emulator's threads. Nothing of it is counted."""
    corner = NocNode(x=0, y=0)
    return replace(
        chip,
        grid=_HOST_GRID,
        l1_bytes=_HOST_CACHE_BYTES,
        noc=_HOST_GRID,
        core_xs=tuple(range(_HOST_GRID.columns)),
        core_ys=tuple(range(_HOST_GRID.rows)),
        dram_banks=(corner,),
        pcie=corner,
        timing=ops.Timing(),
        intrinsics=(),
    )


@dataclass(frozen=True)
class ShareTensors(Pass):
    """Stores tensors as the shim tiles' DMAs need them: in rows, and in their designs' types."""

    name: ClassVar[str] = "share-tensors"

    def run(self, program: Program) -> None:
        for buffer in find_buffers(program):
            # The copies that place-on-device made for the array's sake become needless.
            if buffer.may_move_to(rows := paged(buffer.layout, PageLayout.RowMajor)):
                buffer.move_to(rows)
        legalise(program)

        formats = _Formats(program)
        formats.keep_nans()
        for op in program.ops():
            if isinstance(op, array.LaunchOp):
                formats.match_design(op)
            elif isinstance(op, array.WindowsOp):
                formats.store(op.result, layout_of(op.input).format)
        legalise(program)


class _Formats:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.designs = {design.symbol: design for design in program.designs}
        self.buffers: dict[SSAValue, Buffer] = {
            value: buffer for buffer in find_buffers(program) for value in buffer.values
        }

    def keep_nans(self) -> None:
        """Ops store NaN in bf16 as infinity, so what leads up to a test for it stays wide."""
        pending = [self.buffers.get(v) for op in self.program.ops() for v in _tested_for_nan(op)]
        seen: set[Buffer] = set()

        while pending:
            buffer = pending.pop()
            if (
                not buffer
                or buffer in seen
                or isinstance(buffer.producer, array.LaunchOp | ops.WeightOp)
            ):
                continue
            seen.add(buffer)
            self.store(buffer.values[0], DataFormat.Native)
            pending += map(self.buffers.get, buffer.producer.operands)

    def match_design(self, launch: array.LaunchOp) -> None:
        for buffer in all_of(array.BufferOp, self.designs[launch.design]):
            if buffer.argument is None or not is_float(buffer.element):
                continue

            format = DataFormat.Bf16 if buffer.element == ElementType.bf16 else DataFormat.Native
            if buffer.argument == len(launch.inputs):
                self._carry_out(launch.result, format)
            elif format == DataFormat.Native:
                self.store(launch.operands[buffer.argument], format)
            else:
                self._narrow(launch, buffer.argument)

    def store(self, value: SSAValue, format: DataFormat) -> None:
        buffer = self.buffers[value]
        buffer.move_to(replace(buffer.layout, format=format))
        self.buffers |= dict.fromkeys(buffer.values, buffer)

    def _carry_out(self, value: SSAValue, format: DataFormat) -> None:
        """Sums in f32 stay so while the host trims and rearranges them."""
        buffer = self.buffers[value]
        self.store(value, format)
        for user in [use.operation for each in buffer.values for use in each.uses]:
            if format == DataFormat.Native and isinstance(user, (*MOVEMENT_OPS, array.WindowsOp)):
                self._carry_out(user.result, format)

    def _narrow(self, launch: array.LaunchOp, position: int) -> None:
        """The host may need more digits of an operand than the array takes."""
        value = launch.operands[position]
        if type_of(value).layout.format != DataFormat.Bf16:
            copy = conversion(value, replace(layout_of(value), format=DataFormat.Bf16), launch.node)
            self.program.block.insert_op_before(copy, launch)
            launch.operands[position] = copy.result


def _tested_for_nan(op: SpecOp) -> Sequence[SSAValue]:
    """The operands of an op that compares a value with itself."""
    if isinstance(op, ops.FusedOp):
        steps = (step for step in op.chain.steps if issubclass(op_of_step(step), _EQUALITIES))
        return op.inputs if any(len(set(step.arguments)) == 1 for step in steps) else ()
    return op.operands[:1] if isinstance(op, _EQUALITIES) and op.x is op.y else ()


@dataclass(frozen=True)
class PlanSharedMemory(Pass):
    """Fixes the tensors' addresses. The L1 that the plan reports is that of the array's cores."""

    name: ClassVar[str] = "plan-shared-memory"

    def run(self, program: Program) -> None:
        PlanMemory().run(program)
        assert program.memory_plan is not None

        try:
            uses = [use for design in program.designs for use in memory_use(design).items()]
        except VerifyError as error:
            raise MeshcError(f"a design is not finished: {error}") from error

        in_cores = (sum(sizes.values()) for tile, sizes in uses if tile.row >= FIRST_CORE_ROW)
        program.memory_plan = replace(program.memory_plan, l1_peak_bytes=max(in_cores, default=0))
