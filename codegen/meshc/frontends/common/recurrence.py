"""A recurrence over time, unrolled. `control_flow.scan` runs the same steps on the device."""

from collections.abc import Callable

from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import NodeCount

TimeStep = Callable[[int | Tensor, list[Tensor]], tuple[list[Tensor], list[Tensor]]]
"""From the time and the state, gives the next state and the step's outputs."""

# What an unrolled step counts as, towards the limit on a model's nodes.
_NODES_PER_STEP = 8


def unrolled_scan(
    nodes: NodeCount, steps: int, initial: list[Tensor], step: TimeStep, *, backwards: bool = False
) -> list[Tensor]:
    """The final state, and then each output of the step, stacked by time."""
    check_trip_count(steps)
    nodes.add(steps * _NODES_PER_STEP)
    state, outputs = initial, {}
    for time in range(steps)[:: -1 if backwards else 1]:
        state, outputs[time] = step(time, state)
    by_time = (outputs[time] for time in range(steps))
    return state + [fn.stack(pieces, 0) for pieces in zip(*by_time, strict=True)]
