"""Decides which loops are unrolled, and sees early when that will pass the limit on nodes."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from meshc.errors import InternalError, MeshcError
from meshc.frontends.common.limits import MAX_NODES, MAX_REGIONS, check_node_count
from meshc.frontends.common.reporting import NodeError
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc_dialects import meshc as ops

SHORT_LOOP = 16
"""The most trips that are unrolled by choice. Those of loops inside each other multiply."""

# Importing so many takes about two seconds, and shows well enough what a loop's steps cost.
_NODES_BEFORE_FORECAST = MAX_NODES // 10

Result = TypeVar("Result")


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
    seen: int = 0
    _loops: list[LoopProgress] = field(default_factory=list)

    def add(self, nodes: int) -> None:
        self.seen += nodes
        if self.seen > _NODES_BEFORE_FORECAST:
            check_node_count(self._forecast())

    @contextmanager
    def loop(self) -> Iterator[LoopProgress]:
        self._loops.append(LoopProgress(self.seen))
        try:
            yield self._loops[-1]
        finally:
            self._loops.pop()

    def _forecast(self) -> float:
        """The count once the open loops have ended, if their later steps are like the earlier."""
        total = float(self.seen)
        for loop in reversed(self._loops):
            per_step = (total - loop.nodes_before) / max(loop.steps_begun, 1)
            total += per_step * loop.steps_to_come
        return total


class NeedsUnrolling(NodeError):
    """A value must be known at compile time, but these nodes compute it on the device."""

    def __init__(self, nodes: Collection[str], reason: str) -> None:
        super().__init__(reason)
        self.obstacles = {_without_trips(node): reason for node in nodes}


def unrolling_as_needed(import_graph: Callable[[dict[str, str]], Program]) -> Program:
    """Imports again whenever a later node needs a loop's or a branch's result at compile time."""
    obstacles: dict[str, str] = {}
    while True:
        try:
            return import_graph(obstacles)
        except NeedsUnrolling as need:
            assert not need.obstacles.keys() <= obstacles.keys()
            obstacles |= need.obstacles


class _TurnsOutShort(NodeError):
    def __init__(self, trips: int) -> None:
        super().__init__(f"the loop has only {trips} trips")
        self.trips = trips


@dataclass
class Unrolling:
    """Chooses whether each loop or branch runs on the device or is resolved at compile time."""

    builder: Builder
    always: bool = False

    obstacles: dict[str, str] = field(default_factory=dict)
    """Why a node cannot run on the device, for those that have been tried."""

    node_count: NodeCount = field(default_factory=NodeCount)
    _copies: int = 1
    _open_regions: int = 0

    def choose(
        self,
        on_device: Callable[[], Result],
        unrolled: Callable[[], Result],
        trips: int | None = None,
    ) -> Result:
        """`on_device` may fail at any point, and then leaves nothing behind."""
        node = _without_trips(self.builder.node)
        if not (self.always or node in self.obstacles or self._is_short(trips)):
            seen = self.node_count.seen
            try:
                return self._attempt(on_device)
            except _TurnsOutShort as short:
                trips = short.trips
            except NeedsUnrolling as need:
                if node not in need.obstacles:
                    raise
                self.obstacles[node] = need.obstacles[node]
            except InternalError:
                raise
            except MeshcError as error:
                self.obstacles[node] = str(error)
            self.node_count.seen = seen
        return self._unroll(node, unrolled, trips or 1)

    def obstacle(self) -> str | None:
        """Why the node at hand cannot run on the device, if that has been tried."""
        return self.obstacles.get(_without_trips(self.builder.node))

    def give_up_if_short(self, trips: int) -> None:
        """For an `on_device` that learns its trips from its body.

        One inside another is kept, since each level would double the work.
        """
        if trips == 0 or (self._open_regions == 1 and self._is_short(trips)):
            raise _TurnsOutShort(trips)

    def _is_short(self, trips: int | None) -> bool:
        return trips is not None and trips * self._copies <= SHORT_LOOP

    def _attempt(self, on_device: Callable[[], Result]) -> Result:
        if self._open_regions == MAX_REGIONS:
            raise NodeError(
                f"{self.builder.node}: loops and branches are nested over {MAX_REGIONS} deep, "
                "which is the limit; merge some of them"
            )

        self._open_regions += 1
        try:
            with self.builder.tentatively():
                return on_device()
        finally:
            self._open_regions -= 1

    def _unroll(self, node: str, unrolled: Callable[[], Result], trips: int) -> Result:
        self._copies *= trips
        try:
            return unrolled()
        except (NodeError, InternalError):
            raise
        except MeshcError as error:
            if node not in self.obstacles:
                raise
            raise MeshcError(
                f"{error}\nIt cannot be left to the device, because {self.obstacles[node]}"
            ) from error
        finally:
            self._copies //= trips


def _without_trips(node: str) -> str:
    """A node's name without the numbers of the unrolled trips that it stands in."""
    return re.sub(r"/\d+(?=/)", "", node)


def _gap_in(condition: Tensor) -> float | None:
    """How far apart the two sides of a comparison of known numbers are."""
    comparison = condition.value.owner
    if not isinstance(comparison, ops.LessOp | ops.LessEqualOp) or condition.size != 1:
        return None

    left, right = (Tensor(condition.builder, side).known() for side in comparison.operands)
    return None if left is None or right is None else float(abs(left.item() - right.item()))
