"""Decides how each core works through its block: in which steps, and with which buffers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from meshc.cost.tiles import Split
from meshc.ir.passes import Pass
from meshc.ir.placement import is_in_place, set_schedule, silicon_of
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.ir.tile_layouts import layout_of, usable_l1
from meshc.ir.traits import is_view
from meshc.op_rules import Rule, rule_of
from meshc.op_rules.buffers import Steps
from meshc.passes.tile.attach_target import chip_of
from meshc.passes.tile.schedules.splits import work_split_for
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import SpecOp, type_of

SCRATCH_ALIGNMENT = 256

_tile_bytes = cache(ops.tile_bytes)


@dataclass(frozen=True)
class ScheduleOps(Pass):
    """Gives each op a schedule that follows its layouts and takes at most half of L1."""

    name: ClassVar[str] = "schedule-ops"

    def run(self, program: Program) -> None:
        chip = chip_of(program)
        for op in filter(runs_on_cores, program.ops()):
            set_schedule(op, schedule_within(op, work_split_for(op, chip), usable_l1(chip) // 2))


def runs_on_cores(op: SpecOp) -> bool:
    """Whether an op has work to do when the program runs."""
    if is_view(op) or "compile_time" in op.definition.traits or isinstance(op, ops.DeallocateOp):
        return False
    if isinstance(op, ops.StoreOp) and is_in_place(op):
        return False
    return not any(map(is_recipe, op.results))


def working_bytes(op: SpecOp, schedule: Schedule) -> int:
    """The L1 that each core needs while the op runs, beside the tensors."""
    return schedule.scratch_bytes + sum(
        tiles * _tile_bytes(type_of(value).element, layout_of(value).format)
        for tiles, value in zip(schedule.buffers, (*op.operands, *op.results), strict=True)
    )


def schedule_within(op: SpecOp, split: Split, budget: int) -> Schedule:
    """The roomiest schedule whose working buffers fit the budget, or else the smallest of all."""
    rule = rule_of(op)
    for schedule in _schedules(rule, split, rule.best_steps(split).ever_smaller()):
        if working_bytes(op, schedule) <= budget:
            break
    return schedule


class Sizing:
    """`working_bytes` and `schedule_within`, worked out once for all ops that are alike.

    `models` gives, for any op, the one that stands for it.
    """

    def __init__(self, models: Mapping[SpecOp, SpecOp]) -> None:
        self._models = models
        self._bytes, self._within = cache(working_bytes), cache(schedule_within)

    def working_bytes(self, op: SpecOp, schedule: Schedule) -> int:
        return self._bytes(self._models.get(op, op), schedule)

    def schedule_within(self, op: SpecOp, split: Split, budget: int) -> Schedule:
        return self._within(self._models.get(op, op), split, budget)


def schedules_in_steps(op: SpecOp, split: Split, step: tuple[int, int, int]) -> Iterator[Schedule]:
    """Schedules with these step rows, columns and depth, and with ever smaller buffers."""
    return _schedules(rule_of(op), split, [Steps(*step)])


def _schedules(rule: Rule[Any], split: Split, choices: Iterable[Steps]) -> Iterator[Schedule]:
    demands = ((steps, demand) for steps in choices for demand in rule.demands(steps))
    for steps, demand in demands:
        # Large steps are of no use once the buffers that feed them thrash.
        for buffers in demand.ever_smaller_buffers(least_cap=steps.rows * steps.depth):
            yield Schedule(
                grid=split.grid,
                block_rows=split.rows,
                block_columns=split.columns,
                buffers=buffers,
                scratch_bytes=ops.round_up(demand.scratch_bytes, SCRATCH_ALIGNMENT),
                step_rows=steps.rows,
                step_columns=steps.columns,
                step_depth=steps.depth,
                orientation=split.orientation,
                cores=split.cores,
                silicon=silicon_of(rule.op),
            )
