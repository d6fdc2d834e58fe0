"""Decides every layout and schedule: by search at -O2, and wherever a plan file says, by that."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import ClassVar

from meshc.cost.model import CostModel
from meshc.cost.tiles import Split, Tiles
from meshc.cost.work import step_of
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.tile_layouts import HOST, layout_of
from meshc.ir.traits import overwritten_operand
from meshc.passes.tile.attach_target import chip_of
from meshc.passes.tile.layouts.search.bands import winning_bands
from meshc.passes.tile.layouts.search.explanation import decisions_of
from meshc.passes.tile.layouts.search.given import Given
from meshc.passes.tile.layouts.search.problem import Choice, Problem
from meshc.passes.tile.layouts.search.reshards import (
    Operand,
    copy_schedule,
    insert_copy,
    promising_operands,
    with_vanished_copies,
)
from meshc.passes.tile.layouts.search.rounds import Search
from meshc.passes.tile.layouts.search.schedules import roomiest
from meshc.passes.tile.layouts.shard_in_l1 import ShardInL1
from meshc.passes.tile.memory.refusals import OutOfMemory
from meshc.passes.tile.schedules.schedule_ops import ScheduleOps, runs_on_cores
from meshc.plans import OpDecision, Rival, match_decisions, plan_names
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import SpecOp

SEARCHING_LEVEL = 2
STAGE = "Planning layouts"


@dataclass(frozen=True)
class PlanLayouts(Pass):
    """Shards and schedules for the least estimated time, or below level 2 by fixed rules."""

    name: ClassVar[str] = "plan-layouts"

    level: int = SEARCHING_LEVEL
    reshards: int = 1
    """Whether to try reshards, which a target that changes layouts in single steps cannot."""

    def run(self, program: Program) -> None:
        planning = program.planning
        searches = self.level >= SEARCHING_LEVEL and _has_choices(program)

        if searches or planning.given.ops or planning.explains:
            _Planner(program, self.level, searches, bool(self.reshards)).run()
            return

        if self.level >= 1:
            ShardInL1().run(program)
        ScheduleOps().run(program)


def _has_choices(program: Program) -> bool:
    """Whether any result has several tiles. For single ones, the fixed rules are best."""
    return any(
        Tiles.of(value).count > 1
        for op in filter(runs_on_cores, program.ops())
        for value in op.results
    )


class _Planner:
    def __init__(self, program: Program, level: int, searches: bool, may_reshard: bool) -> None:
        self.program, self.planning = program, program.planning
        self.level, self.searches, self.may_reshard = level, searches, may_reshard
        self.model = CostModel(chip_of(program), program.submesh)

        self.names = plan_names(op for op in program.ops() if runs_on_cores(op) and op.results)
        node_of = program.functions[0].node_of
        self.decisions = match_decisions(self.planning.given.ops, self.names, node_of)
        self.copies: dict[SpecOp, Operand] = {}
        for op, decision in self.decisions.items():
            for position in sorted(decision.reshards):
                self._check_reshard(op, position, decision)
                self._insert_copy(Operand(op, position))

        self._pose_problem()
        self.search: Search | None = None

    def run(self) -> None:
        if self.searches:
            start = self.given.start_with(winning_bands(self.problem, self.given.fixed))
            choice = self._best(start, start)
            choice = self._with_reshards(start, choice) if self.may_reshard else choice
        else:
            choice = self.given.start(min(self.level, 1))
        choice = self._completed(choice)

        if self.planning.explains:
            self._explain(choice)
        self.problem.apply(choice)
        self.planning.progress(STAGE, 1, 1)

    def _pose_problem(self) -> None:
        self.problem = Problem(self.program, self.model)
        self.given = Given(self.problem, self.decisions, self.copies)

    def _check_reshard(self, op: SpecOp, position: int, decision: OpDecision) -> None:
        if not self.may_reshard:
            decision.refuse("the target changes layouts only step by step; delete the reshard")
        if position >= len(op.operands):
            decision.refuse(
                f"there is no operand {position} to reshard; "
                f"the op has {len(op.operands)}, counted from 0"
            )
        if position == overwritten_operand(op):
            decision.refuse(f"the op may overwrite operand {position}; delete the reshard")
        if layout_of(op.operands[position]) == HOST:
            decision.refuse(f"operand {position} is on the host; delete the reshard")

    def _insert_copy(self, operand: Operand) -> None:
        self.copies[insert_copy(self.program, operand)] = operand

    def _best(self, start: Choice, so_far: Choice) -> Choice:
        """The best choice of a search. Only one that is sure to be faster replaces the start."""
        self.search = Search(self.problem, start, self.given.fixed, self._progress(), self.search)
        choices = [so_far, self.search.rescheduled(start), *self.search.choices()]
        choices = [
            self._with_plain_copies(each) for each in choices if self.given.is_followed(each)
        ]
        return min(choices, key=self.search.worst_case_ns)

    def _with_reshards(self, start: Choice, choice: Choice) -> Choice:
        assert self.search
        operands = [
            operand
            for operand in promising_operands(self.search, choice)
            if operand.reader not in self.decisions and operand.reader not in self.copies
        ]
        if not operands:
            return choice

        for operand in operands:
            self._insert_copy(operand)
        self._pose_problem()
        return self._best(*(with_vanished_copies(each, self.problem) for each in (start, choice)))

    def _with_plain_copies(self, choice: Choice) -> Choice:
        sites = (site for site in self.problem.sites if site.op in self.copies)
        schedules = {site.op: copy_schedule(site, choice) for site in sites}
        return replace(choice, schedules=choice.schedules | schedules)

    def _completed(self, choice: Choice) -> Choice:
        """Gives each op the largest buffers that it can use and has room for. Plans list none."""
        schedules = self._with_plain_copies(choice).schedules
        known: dict[object, Schedule] = {}

        for site in self.problem.sites:
            op, schedule = site.op, schedules[site.op]
            if (self.searches or op in self.given.fixed.steps) and not choice.leaves_out(site):
                key = site.costs, schedule, choice.room[op]
                if key not in known:
                    known[key] = roomiest(
                        op, Split.of(schedule), step_of(schedule), choice.room[op]
                    )
                schedules[op] = known[key]
        return replace(choice, schedules=schedules)

    def _explain(self, choice: Choice) -> None:
        ns = self.problem.ns(choice)
        rivals = []
        for level in (1, 0):
            if level < self.level or self.decisions:
                rivals.append(Rival(f"-O{level}", self._greedy_extra_ns(level, ns)))

        self.planning.chosen = replace(
            self.planning.chosen,
            ops=decisions_of(self.problem, choice, self.names, self.copies, self.search),
            estimate_ns=ns,
            rivals=tuple(rivals),
            origin=self.planning.given.origin,
        )

    def _greedy_extra_ns(self, level: int, ns: float) -> float | None:
        with suppress(OutOfMemory):
            wish = self.problem.greedy(level, {}, vanishing=self.copies)
            return self.problem.ns(self.problem.fitted(wish, {})) - ns
        return None

    def _progress(self) -> Callable[[], None]:
        done, total = count(1), 2 * len(self.problem.sites) + 1
        return lambda: self.planning.progress(STAGE, next(done), total)
