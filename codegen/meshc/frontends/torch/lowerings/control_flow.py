"""Loops and branches, which run on the device or are unrolled."""

from collections.abc import Sequence
from functools import partial
from itertools import count
from math import inf
from typing import Any

import numpy as np

from meshc.errors import MeshcError
from meshc.frontends.common import control_flow
from meshc.frontends.common.dtypes import BOOL
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.recurrence import TimeStep, unrolled_scan
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, Scalar, lowers


def _tensors(node: Node, values: Sequence[Any]) -> list[Tensor]:
    """Loops and branches carry numbers as tensors."""
    plain = (value.tensor if isinstance(value, Scalar) else value for value in values)
    return [x if isinstance(x, Tensor) else node.constant(x, np.asarray(x).dtype) for x in plain]


def _run(node: Node, graph: Any, *arguments: Any) -> list[Tensor]:
    return _tensors(node, node.surroundings.run(graph, arguments))


@lowers("higher_order::cond")
def cond(node: Node) -> list[Tensor]:
    holds = node.operand(0, BOOL).reshape()
    otherwise, then = (partial(_run, node, node[index], *node[3]) for index in (2, 1))
    if (known := holds.known()) is not None:
        return then() if known else otherwise()

    on_device = partial(control_flow.switch, [~holds, holds], [otherwise, then], assumed=1)
    return node.on_device_or(on_device, lambda: control_flow.select(holds, then(), otherwise()))


@lowers("higher_order::while_loop")
def while_loop(node: Node) -> list[Tensor]:
    initial = _tensors(node, node[2])

    def call(graph: Any, state: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(state, node[2], strict=True)
        carried = (x if isinstance(given, Tensor) else Scalar(x) for x, given in pairs)
        return _run(node, graph, *carried, *node[3])

    def condition(state: Sequence[Tensor]) -> Tensor:
        return call(node[0], state)[0].astype(BOOL).reshape()

    def on_device() -> list[Tensor]:
        enters = condition(initial)
        if (known := enters.known()) is not None and not known:
            return initial

        loop = control_flow.Loop(node.surroundings.builder, initial)
        with loop.inside():
            loop.carry(call(node[1], loop.state))
            proceeds = condition(loop.next_state)

        trips = loop.count(proceeds)
        if trips.is_exact and known:
            node.surroundings.unrolling.give_up_if_short(int(trips.most))
            return loop.as_for(int(trips.most))
        return loop.as_while(enters, proceeds, 1 if trips.most == inf else int(trips.most))

    def unrolled() -> list[Tensor]:
        state = initial
        for trip in count(1):
            if (proceeds := condition(state).known()) is None:
                raise MeshcError(
                    "its trips depend on data, so it cannot be unrolled; use a tile target, "
                    "without --submesh, or give the loop a fixed number of trips"
                )
            if not proceeds:
                break
            check_trip_count(trip)
            state = [_folded(x) for x in call(node[1], state)]
        return state

    return node.on_device_or(on_device, unrolled)


def _folded(x: Tensor) -> Tensor:
    """Turns a counter into a plain constant, so that no trip works out all earlier ones again."""
    return x.lift(known) if x.size == 1 and (known := x.known()) is not None else x


def over_time(
    node: Node, steps: int, initial: list[Tensor], step: TimeStep, *, backwards: bool = False
) -> list[Tensor]:
    """Runs a recurrence of one step or more. Gives the final state, and the outputs by time."""
    builder, nodes = node.surroundings.builder, node.surroundings.unrolling.node_count
    on_device = partial(control_flow.scan, builder, steps, initial, step, backwards=backwards)
    unrolled = partial(unrolled_scan, nodes, steps, initial, step, backwards=backwards)
    return node.on_device_or(on_device, unrolled, steps)


@lowers("higher_order::scan", "higher_order::map_impl")
def scan(node: Node) -> list[Tensor]:
    """A map is a scan that carries nothing."""
    initial, inputs, others = (
        (node[1], node[2], node[3]) if "scan" in node.op else ([], node[1], node[2])
    )

    def step(time: int | Tensor, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _run(
            node, node[0], *state, *(control_flow.item(x, time) for x in inputs), *others
        )
        return results[: len(state)], results[len(state) :]

    return over_time(node, inputs[0].shape[0], list(initial), step)
