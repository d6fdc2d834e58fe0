"""Counts a model's nodes as it is unrolled, and sees early that it will pass the limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from meshc.frontends.common.limits import MAX_NODES, check_node_count
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops

# Importing so many takes about two seconds, and shows well enough what a loop's steps cost.
_NODES_BEFORE_FORECAST = MAX_NODES // 10


@dataclass
class LoopProgress:
    nodes_before: int
    steps_begun: int = 0
    steps_to_come: float = 0
    _gap: float | None = None

    def begin_step(self, of: int) -> None:
        self.steps_begun += 1
        self.steps_to_come = of - self.steps_begun

    def begin_step_while(self, condition: Tensor, at_most: float = float("inf")) -> None:
        """A counter that closes in on its bound tells how many steps are left."""
        before, self._gap = self._gap, _gap_in(condition)
        self.steps_begun += 1
        self.steps_to_come = 0

        if before is not None and self._gap is not None and self._gap < before:
            left = self._gap / (before - self._gap) - 1
            self.steps_to_come = max(0, min(left, at_most - self.steps_begun))


@dataclass
class NodeCount:
    _seen: int = 0
    _loops: list[LoopProgress] = field(default_factory=list)

    def add(self, nodes: int) -> None:
        self._seen += nodes
        if self._seen > _NODES_BEFORE_FORECAST:
            check_node_count(self._forecast())

    @contextmanager
    def loop(self) -> Iterator[LoopProgress]:
        self._loops.append(LoopProgress(self._seen))
        try:
            yield self._loops[-1]
        finally:
            self._loops.pop()

    def _forecast(self) -> float:
        """The count once the open loops have ended, if their later steps are like the earlier."""
        total = float(self._seen)
        for loop in reversed(self._loops):
            per_step = (total - loop.nodes_before) / max(loop.steps_begun, 1)
            total += per_step * loop.steps_to_come
        return total


def _gap_in(condition: Tensor) -> float | None:
    """How far apart the two sides of a comparison of known numbers are."""
    comparison = condition.value.owner
    if not isinstance(comparison, ops.LessOp | ops.LessEqualOp) or condition.size != 1:
        return None

    left, right = (Tensor(condition.builder, side).known() for side in comparison.operands)
    return None if left is None or right is None else float(abs(left.item() - right.item()))
