"""Dry-runs the small program that stands for one published measurement."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from xdsl.ir import SSAValue

from meshc.api import load_lowered
from meshc.cost.model import CostModel, OpCosts
from meshc.cost.work import Functions
from meshc.execution import Mode
from meshc.ir.builder import Builder
from meshc.ir.placement import pin, schedule_of
from meshc.ir.program import Program
from meshc.op_rules import rule_of
from meshc.passes.tile import AttachTarget, InsertDeallocations, PlanMemory
from meshc.targets import Target, load_target, submeshes
from meshc.targets.estimates import Exchange, Load, collective_ns, op_ns
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, Grid
from meshc_dialects.support import SpecOp

MEASURED = "measured"
"""The name of the node whose time a row gives. The others only put its operands in place."""

FORMATS = {"bf16": DataFormat.Bf16, "bfp8_b": DataFormat.Bfp8, "bfp4_b": DataFormat.Bfp4}
FIDELITIES = {str(case): case for case in ops.MathFidelity}
TOPOLOGIES = {str(case): case for case in ops.Topology}


@dataclass(frozen=True)
class Counted:
    """What the emulator counted for one op. Only its functions' cycles depend on the constants."""

    kind: str
    load: Load
    functions: Functions = ()
    exchange: Exchange | None = None

    def estimate_ns(self, target: Target) -> float:
        if self.exchange:
            return float(collective_ns(target.chip, target.mesh, self.load, self.exchange))
        return float(op_ns(target.chip, self.load))


def dry_run(target: Target, write: Callable[[Program], None]) -> list[Counted]:
    """The counts of the ops that the row's time covers. `write` also schedules them."""
    program = Program.empty()
    program.submesh = submeshes.whole(target.mesh)
    AttachTarget(target).run(program)
    write(program)
    InsertDeallocations().run(program)
    PlanMemory().run(program)

    with load_lowered(program, "row", mode=Mode.DRY_RUN) as model:
        model()
        entries = [entry for entry in model.stats["ops"] if entry["name"] == MEASURED]
    measured = [op for op in program.running_ops() if op.node == MEASURED and op.results]
    return [_counted(program, *pair) for pair in zip(measured, entries, strict=True)]


def costs_of(program: Program, op: SpecOp) -> OpCosts:
    tensors = (*op.operands, *op.results)
    are_weights = [isinstance(tensor.owner, ops.WeightOp) for tensor in tensors]
    assert program.target
    return CostModel(program.target, program.submesh).of(rule_of(op), tensors, are_weights)


def emit(program: Program, op: SpecOp, node: str) -> SSAValue:
    pin(op)
    return Builder(program, node=node).emit(op)


@cache
def with_grid(card: str, grid: Grid) -> Target:
    """A row may use more cores than today's firmware leaves."""
    return load_target(card, {"chip.grid": f"{grid.rows}x{grid.columns}"})


def _counted(program: Program, op: SpecOp, entry: dict[str, Any]) -> Counted:
    kind, load = ops.op_kind(entry["op"], bool(op.definition.formula)), Load(**entry["load"])
    if "topology" not in entry:
        return Counted(kind, load, costs_of(program, op).work(schedule_of(op)).functions)
    exchange = Exchange(
        op=entry["op"],
        topology=TOPOLOGIES[entry["topology"]],
        links=entry["ethernet_links"],
        steps=len(entry["ethernet_steps"]),
        busiest_bytes=entry["busiest_ethernet_bytes"],
    )
    return Counted(kind, load, exchange=exchange)
