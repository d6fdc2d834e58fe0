"""The steps and buffers that are worth trying for one split."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from meshc.cost.model import OpCosts
from meshc.cost.tiles import Split
from meshc.cost.work import Work, step_of
from meshc.op_rules import rule_of
from meshc.op_rules.buffers import Steps
from meshc.passes.tile.schedules.schedule_ops import (
    schedule_within,
    schedules_in_steps,
    working_bytes,
)
from meshc_dialects.meshc import Schedule
from meshc_dialects.support import SpecOp

Step = tuple[int, int, int]

SMALL_SHARE = 1 / 8
"""Working buffers of up to this share of L1 are seldom in the way, so no smaller ones are tried."""

WORTHWHILE_SHRINKING = 0.75


def roomiest(op: SpecOp, split: Split, step: Step, room: int) -> Schedule:
    """The schedule with these steps and the largest buffers that fit, or else the smallest."""
    for schedule in schedules_in_steps(op, split, step):
        if working_bytes(op, schedule) <= room:
            break
    return schedule


class Schedules:
    """The schedules of one kind of op, within `capacity` bytes if that can be helped."""

    def __init__(self, costs: OpCosts, capacity: int) -> None:
        self._costs, self._op, self._capacity = costs, costs.op, capacity
        self._rule = rule_of(costs.op)
        self._known: dict[tuple[int, int, Step | None], tuple[Schedule, int]] = {}
        self.typical, self.worth_trying = cache(self._typical), cache(self._worth_trying)

    def _typical(self, split: Split) -> Schedule:
        """One schedule that shows what a split is good for."""
        tried = (self._sized(split, step) for step in self._larger_steps(split))
        fitting = (schedule for schedule, size in tried if size <= self._capacity * 3 // 4)
        return _dealt(next(fitting, self._sized(split)[0]), split)

    def _worth_trying(self, split: Split) -> tuple[Schedule, ...]:
        """The schedules to try for a split.

        Of those that make the same transfers, it keeps the best for the host, and smaller ones.
        """
        usual, usual_size = self._sized(split)
        sizes = dict(
            [(usual, usual_size), *(self._sized(split, s) for s in self._larger_steps(split))]
        )
        for share in (2 * SMALL_SHARE, SMALL_SHARE):
            if usual_size > share * self._capacity:
                smaller = schedule_within(self._op, Split.of(usual), int(share * self._capacity))
                sizes[smaller] = working_bytes(self._op, smaller)

        alike: dict[Work, list[Schedule]] = {}
        for schedule, size in sizes.items():
            if size <= self._capacity:
                alike.setdefault(self._costs.work(schedule), []).append(schedule)

        kept = []
        for group in alike.values():
            limit = float(self._capacity)
            for schedule in sorted(group, key=self._rule.host_burden):
                if sizes[schedule] <= limit:
                    kept.append(schedule)
                    is_small = sizes[schedule] <= SMALL_SHARE * self._capacity
                    limit = 0 if is_small else WORTHWHILE_SHRINKING * sizes[schedule]
        return tuple(_dealt(schedule, split) for schedule in kept)

    def _sized(self, split: Split, step: Step | None = None) -> tuple[Schedule, int]:
        """A schedule and its bytes. Neither depends on which cores get the blocks."""
        key = split.rows, split.columns, step
        if key not in self._known:
            if step is None:
                schedule = schedule_within(self._op, split, self._capacity // 2)
            else:
                schedule = next(schedules_in_steps(self._op, split, step))
            self._known[key] = schedule, working_bytes(self._op, schedule)
        return self._known[key]

    def _larger_steps(self, split: Split) -> Iterator[Step]:
        for ever_shallower in self._rule.larger_steps(
            split, Steps(*step_of(self._sized(split)[0]))
        ):
            for step in ever_shallower:
                yield step
                if self._sized(split, step)[1] <= SMALL_SHARE * self._capacity:
                    break


def _dealt(schedule: Schedule, split: Split) -> Schedule:
    if Split.of(schedule) == split:
        return schedule
    return replace(schedule, grid=split.grid, orientation=split.orientation, cores=split.cores)
