"""Searches for the fastest mix of precisions within a bound on the error.

It first finds the best uniform setting. From there it tries single changes on the slowest groups of
nodes, ranks them by the time that they save for their error, and takes as many as the bound allows.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from meshc.errors import MeshcError
from meshc.explore.refusals import is_refusal
from meshc.explore.tuning.groups import Group, find_groups
from meshc.explore.tuning.workloads import Outcome, Workload
from meshc.precision import Precision, PrecisionRule, Settings

LEAST_SHARE = 0.015
"""A group that takes less of the time is not worth a trial."""

TRIALS_TO_COMBINE = 8
"""So many are kept back from trying changes one by one."""

STRIKES = 3
"""A value is given up once it has saved nothing, or far exceeded the bound, on so many in a row."""

_Point = tuple[int, ...]


class _OutOfTrials(Exception):
    pass


class _Change(NamedTuple):
    """One step down a ladder. The group of the whole model has an empty pattern."""

    group: Group
    key: str
    value: Any


@dataclass
class Search:
    workload: Workload
    ladders: Mapping[str, Sequence[Any]]
    """For each key of a rule, its values from the most exact to the cheapest."""

    fixed: Settings
    max_error: float
    trials: int
    on_trial: Callable[["Search"], None]

    def __post_init__(self) -> None:
        self.outcomes: dict[Precision, Outcome] = {}
        self.uniform: list[Outcome] = []
        self._strikes: Counter[tuple[str, Any]] = Counter()

    @property
    def best(self) -> Outcome | None:
        """It must hold on all inputs, though only the searched ones guided the way to it."""
        holding = (
            x for x in self.outcomes.values() if self._holds(x) and x.error <= self.max_error
        )
        return min(holding, key=lambda each: each.device_ns, default=None)

    def run(self) -> None:
        with suppress(_OutOfTrials):
            self._find_uniform()
            holding = filter(self._holds, self.uniform)
            if start := min(holding, key=lambda each: each.device_ns, default=None):
                self._refine(self._descend(start))

    def _holds(self, outcome: Outcome) -> bool:
        return outcome.searched_error <= self.max_error

    def _attempt(self, precision: Precision) -> Outcome:
        if precision not in self.outcomes:
            if len(self.outcomes) >= self.trials:
                raise _OutOfTrials
            try:
                self.outcomes[precision] = self.workload.attempt(precision)
            except MeshcError as error:
                if not is_refusal(error):
                    raise
                self.outcomes[precision] = Outcome.refused(precision, str(error))
            self.on_trial(self)
        return self.outcomes[precision]

    # Uniform settings

    def _find_uniform(self) -> None:
        """A setting that holds rules out the finer ones, and one that fails the coarser ones."""
        keys = [key for key in self.ladders if key != "state"]
        undecided = list(product(*(range(len(self.ladders[key])) for key in keys)))

        while undecided:
            point = max(undecided, key=lambda each: _decides(each, undecided))
            chosen = {key: self.ladders[key][at] for key, at in zip(keys, point, strict=True)}
            chosen |= {"state": chosen["activations"]} if "state" in self.ladders else {}
            outcome = self._attempt(Precision((PrecisionRule("", replace(self.fixed, **chosen)),)))
            self.uniform.append(outcome)
            # Where it does not fit, nothing finer does.
            holds = self._holds(outcome) or bool(outcome.refusal)
            undecided = [
                x for x in undecided if not (_finer(x, point) if holds else _finer(point, x))
            ]

    def _descend(self, best: Outcome) -> Outcome:
        """Tries the coarser neighbours all the same, since they can be more exact.

        HiFi2 truncates its left operand, for example, and rounding that first lessens the bias.
        """
        whole = Group("", tuple(self.ladders), 0)
        changes = (change for key in whole.keys for change in self._step_down(best, whole, key))
        for change in changes:
            self.uniform.append(outcome := self._changed(best, [change]))
            if self._improves(outcome, best):
                return self._descend(outcome)
        return best

    # Changes to groups of nodes

    def _refine(self, base: Outcome) -> None:
        groups = find_groups(self.workload.lower(base.precision), base.ns_by_node)
        groups = [group for group in groups if group.ns >= LEAST_SHARE * base.device_ns]
        changes = [x for g in groups for key in g.keys for x in self._step_down(base, g, key)]

        left_over: list[_Change] = []
        while changes:
            ranked = self._ranked(base, changes)
            base, count = self._longest_prefix(base, ranked)
            left_over += ranked[count:]
            changes = [x for g, key, _ in ranked[:count] for x in self._step_down(base, g, key)]

        for group, key, value in left_over:
            if self._improves(whole := self._changed(base, [_Change(group, key, value)]), base):
                base = whole
            else:
                # The last layers have the fewest after them to amplify their error.
                members = [_Change(each, key, value) for each in reversed(group.members[1:])]
                base, _ = self._longest_prefix(base, members)

    def _step_down(self, base: Outcome, group: Group, key: str) -> Iterator[_Change]:
        settings = base.precision.default
        for rule in base.precision.nodes:
            settings = settings.then(rule.settings) if rule.pattern == group.pattern else settings
        if ladder := self.ladders.get(key):
            for value in ladder[ladder.index(getattr(settings, key)) + 1 :][:1]:
                yield _Change(group, key, value)

    def _ranked(self, base: Outcome, changes: Sequence[_Change]) -> list[_Change]:
        """Those that save time, by the square of the error that they add for it."""
        prices: dict[_Change, float] = {}
        for change in changes:
            if prices and len(self.outcomes) >= self.trials - TRIALS_TO_COMBINE:
                break
            if self._strikes[change.key, change.value] >= STRIKES:
                continue

            outcome = self._changed(base, [change])
            saved = base.device_ns - outcome.device_ns
            if saved > 0:
                prices[change] = max(0, outcome.noise**2 - base.noise**2) / saved
            if saved > 0 and outcome.searched_error <= 2 * self.max_error:
                self._strikes[change.key, change.value] = 0
            else:
                self._strikes[change.key, change.value] += 1
        return sorted(prices, key=prices.__getitem__)

    def _longest_prefix(self, base: Outcome, changes: Sequence[_Change]) -> tuple[Outcome, int]:
        """Bisects for how many of the changes hold together. Gives the best, and its count."""
        best, count, low, high = base, 0, 0, len(changes)
        while low < high:
            middle = (low + high + 1) // 2
            if self._holds(outcome := self._changed(base, changes[:middle])):
                low = middle
                if outcome.device_ns < best.device_ns:
                    best, count = outcome, middle
            else:
                high = middle - 1
        return best, count

    def _improves(self, outcome: Outcome, other: Outcome) -> bool:
        return self._holds(outcome) and outcome.device_ns < other.device_ns

    def _changed(self, base: Outcome, changes: Sequence[_Change]) -> Outcome:
        rules = {"": base.precision.default} | {x.pattern: x.settings for x in base.precision.nodes}
        for group, key, value in changes:
            rules[group.pattern] = replace(rules.get(group.pattern, Settings()), **{key: value})
        default, *nodes = (PrecisionRule(*each) for each in rules.items())
        return self._attempt(Precision((default,), tuple(nodes)))


def _finer(a: _Point, b: _Point) -> bool:
    """Whether a setting is nowhere coarser than another."""
    return all(map(int.__le__, a, b))


def _decides(point: _Point, undecided: Sequence[_Point]) -> int:
    """The more, the more settings its trial rules out, whichever way it goes."""
    return sum(_finer(x, point) for x in undecided) * sum(_finer(point, x) for x in undecided)
