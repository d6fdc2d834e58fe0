"""Branches and loops, decided and unrolled at compile time."""

from collections.abc import Sequence

from onnx import GraphProto

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I64
from meshc.frontends.common.limits import MAX_TRIPS, check_trip_count
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.graphs import schedule, values_read
from meshc.frontends.onnx.node import Node, Value, lowers


@lowers("If")
def if_(node: Node) -> tuple[Value, ...]:
    branch = "then_branch" if _holds(node, node[0]) else "else_branch"
    return tuple(node.surroundings.run(node.setting(branch), [], node.name))


@lowers("Loop")
def loop(node: Node) -> tuple[Value, ...]:
    limit = MAX_TRIPS + 1 if node.optional(0) is None else node.integer("m")
    condition, state = node.optional(1), node.inputs[2:]
    may_stop_early = _decides_when_to_stop(node.setting("body"))

    def run_body(trip: int) -> list[Value]:
        counters = [node.constant(trip, I64), node.constant(True, BOOL)]
        return node.surroundings.run(node.setting("body"), counters + state, f"{node.name}/{trip}")

    trips: list[list[Value]] = []
    with node.surroundings.node_count.loop() as progress:
        for trip in range(limit):
            if condition and not _holds(node, condition):
                break

            check_trip_count(trip + 1)
            if condition and may_stop_early:
                progress.begin_step_while(condition, at_most=limit)
            else:
                progress.begin_step(of=limit)

            proceed, *results = run_body(trip)
            condition = condition and as_tensor(proceed)
            state = [_folded(value) for value in results[: len(state)]]
            trips.append(results[len(state) :])

    if not trips and len(node.proto.output) > len(state):
        # A trip that is thrown away gives the shapes of the empty results.
        pieces = run_body(0)[1 + len(state) :]
        return *state, *(as_tensor(piece).unsqueeze(0).slice(0, 0, 0) for piece in pieces)
    return *state, *(_stacked(pieces, 0) for pieces in zip(*trips, strict=True))


def _decides_when_to_stop(body: GraphProto) -> bool:
    """Whether the condition that a loop's body gives depends on the trip or on the state."""
    proceed = [value.name for value in body.output[:1]]
    read = {name for _, inner in schedule(body.node, proceed) for name in values_read(inner)}
    varying = {value.name for value in (*body.input[:1], *body.input[2:])}
    return not varying.isdisjoint([*proceed, *read])


@lowers("Scan")
def scan(node: Node) -> tuple[Value, ...]:
    if node.opset >= 9:
        return tuple(_scan(node, node.tensors(), node.integers("scan_input_directions", [])))

    # The first form of the op has a batch dimension in front of everything.
    if node.optional(0) is not None:
        raise node.unsupported("sequence_lens")
    inputs, directions = node.tensors(1), node.integers("directions", [])
    batch = [[x.at(0, i) for x in inputs] for i in range(inputs[0].shape[0])]
    runs = [_scan(node, item, directions) for item in batch]
    return tuple(fn.stack(results, 0) for results in zip(*runs, strict=True))


def _scan(node: Node, inputs: list[Tensor], directions: list[int]) -> list[Tensor]:
    kept = len(inputs) - node.integer("num_scan_inputs")
    state, scanned = inputs[:kept], inputs[kept:]
    axes = node.integers("scan_input_axes", [0] * len(scanned))
    scanned = [
        x.moveaxis(axis, 0).slice(0, None, None, -1 if backwards else 1)
        for x, axis, backwards in zip(scanned, axes, directions or [0] * len(axes), strict=True)
    ]

    steps = scanned[0].shape[0]
    check_trip_count(steps)
    if any(x.shape[0] != steps for x in scanned):
        raise ValueError("the scanned inputs differ in length")

    def run_body(trip: int, items: list[Tensor]) -> list[Tensor]:
        results = node.surroundings.run(node.setting("body"), state + items, f"{node.name}/{trip}")
        return [as_tensor(result) for result in results]

    trips = []
    with node.surroundings.node_count.loop() as progress:
        for trip in range(steps):
            progress.begin_step(of=steps)
            results = run_body(trip, [x.at(0, trip) for x in scanned])
            state = results[:kept]
            trips.append(results[kept:])

    # Without any trip, one that is thrown away gives the shapes of the empty results.
    trips = trips or [run_body(0, [x.full(x.shape[1:], 0) for x in scanned])[kept:]]
    zeros = [0] * len(trips[0])
    return state + [
        _stacked(pieces[:: -1 if backwards else 1], axis).slice(axis, 0, steps)
        for pieces, axis, backwards in zip(
            zip(*trips, strict=True),
            node.integers("scan_output_axes", zeros),
            node.integers("scan_output_directions", zeros),
            strict=True,
        )
    ]


def _holds(node: Node, condition: Tensor) -> bool:
    return bool(node.surroundings.static(condition, "its condition").item())


def as_tensor(value: Value) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError("its body gives a sequence where a tensor is needed")
    return value


def _stacked(pieces: Sequence[Value], axis: int) -> Tensor:
    return fn.stack([as_tensor(piece) for piece in pieces], axis)


def _folded(value: Value) -> Value:
    """Turns a counter into a plain constant, so that no trip works out all earlier ones again."""
    if isinstance(value, Tensor) and value.size == 1 and (known := value.known()) is not None:
        return value.lift(known)
    return value
