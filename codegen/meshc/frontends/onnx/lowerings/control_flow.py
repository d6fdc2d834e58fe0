"""Branches and loops. They run on the device, or else are decided and unrolled at compile time."""

from collections.abc import Sequence
from functools import partial
from math import inf

from onnx import GraphProto

from meshc.errors import MeshcError
from meshc.frontends.common import control_flow
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I64
from meshc.frontends.common.limits import MAX_TRIPS, check_trip_count
from meshc.frontends.common.recurrence import TimeStep, unrolled_scan
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.graphs import schedule, values_read
from meshc.frontends.onnx.node import Node, Value, lowers


@lowers("If")
def if_(node: Node) -> tuple[Value, ...]:
    statics = node.surroundings.statics

    def run(branch: str) -> list[Value]:
        return node.surroundings.run(node.setting(branch), [], node.name)

    def decided() -> Sequence[Value]:
        return run("then_branch" if _holds(node, node[0]) else "else_branch")

    def on_device() -> Sequence[Value]:
        branches = [lambda: _tensors(run("else_branch")), lambda: _tensors(run("then_branch"))]
        guess = statics.guess(node[0])
        assumed = 1 if guess is None else int(guess.item())
        return control_flow.switch([~node[0], node[0]], branches, assumed)

    if statics.is_settled(node[0]):
        return tuple(decided())
    return tuple(node.on_device_or(on_device, decided))


@lowers("Loop")
def loop(node: Node) -> tuple[Value, ...]:
    limit, condition = node.optional(0), node.optional(1)
    known = None if limit is None else limit.known()
    is_counted = condition is None or (condition.known() and _hands_on(node.setting("body"), 1, 0))
    trips = max(int(known.item()), 0) if known is not None and is_counted else None
    return node.on_device_or(partial(_device_loop, node), partial(_unrolled_loop, node), trips)


def _device_loop(node: Node) -> tuple[Value, ...]:
    surroundings, body, given = node.surroundings, node.setting("body"), node.inputs[2:]
    has_stacks = len(body.output) > 1 + len(given)
    limit, condition = (_loop_bound(node, index, is_static=has_stacks) for index in (0, 1))

    yes = node.constant(True, BOOL)
    enters = (condition or yes) & (yes if limit is None else limit > 0)
    if (known := enters.known()) is not None and not known:
        surroundings.unrolling.give_up_if_short(0)

    changing = [i for i in range(len(given)) if not _hands_on(body, 2 + i, 1 + i)]
    initial = [node.constant(0, I64), *_tensors([given[i] for i in changing])]
    loop = control_flow.Loop(yes.builder, initial)
    trip, *state = loop.state

    def among_given(changed: Sequence[Tensor]) -> list[Value]:
        by_position = dict(zip(changing, changed, strict=True))
        return [by_position.get(i, value) for i, value in enumerate(given)]

    with loop.inside():
        proceed, *results = surroundings.run(body, [trip, yes, *among_given(state)], node.name)
        loop.carry([trip + 1, *_tensors([results[i] for i in changing])])
        proceeds = yes if condition is None else as_tensor(proceed).reshape()
        proceeds = proceeds if limit is None else proceeds & (loop.next_state[0] < limit)

    trips = loop.count(proceeds)
    if trips.is_exact and known is not None:
        surroundings.unrolling.give_up_if_short(int(trips.most))
        loop.stack(_tensors(results[len(given) :]), trip, int(trips.most))
        _, *finals = loop.as_for(int(trips.most))
    elif has_stacks:
        raise MeshcError(
            "the length of its scan outputs depends on when it stops; to avoid that, have it write "
            "into a carried tensor of a fixed size"
        )
    else:
        _, *finals = loop.as_while(enters, proceeds, _assumed_trips(node, loop, enters, proceeds))
    return *among_given(finals[: len(changing)]), *finals[len(changing) :]


def _loop_bound(node: Node, index: int, *, is_static: bool) -> Tensor | None:
    """The most trips or the first condition, as a scalar."""
    bound = node.optional(index)
    if bound is not None and is_static:
        role = ("its number of trips", "its condition")[index]
        bound = bound.lift(node.surroundings.static(bound, role))
    return bound and bound.reshape()


def _assumed_trips(node: Node, loop: control_flow.Loop, enters: Tensor, proceeds: Tensor) -> int:
    """The loop's bound, for which the sample inputs may stand in."""
    guess = node.surroundings.statics.guess
    if (entered := guess(enters)) is not None and not entered:
        return 0
    most = loop.count(proceeds, guess).most
    return 1 if most == inf else int(most)


def _hands_on(body: GraphProto, input: int, output: int) -> bool:
    """Whether one of a body's outputs is one of its inputs, unchanged."""
    if input >= len(body.input) or output >= len(body.output):
        raise ValueError("its body has too few inputs or outputs")

    wanted = body.output[output].name
    steps = [inner for _, inner in schedule(body.node, [wanted])]
    if any(inner.op_type != "Identity" or inner.domain for inner in steps):
        return False
    return body.input[input].name in (steps[0].input if steps else [wanted])


def _unrolled_loop(node: Node) -> tuple[Value, ...]:
    limit = MAX_TRIPS + 1 if node.optional(0) is None else node.integer("m")
    condition, state = node.optional(1), node.inputs[2:]
    may_stop_early = _decides_when_to_stop(node.setting("body"))

    def run_body(trip: int) -> list[Value]:
        counters = [node.constant(trip, I64), node.constant(True, BOOL)]
        return node.surroundings.run(node.setting("body"), counters + state, f"{node.name}/{trip}")

    trips: list[list[Value]] = []
    with node.surroundings.unrolling.node_count.loop() as progress:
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
    return *state, *(_stacked(pieces) for pieces in zip(*trips, strict=True))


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
    if any(x.shape[0] != steps for x in scanned):
        raise ValueError("the scanned inputs differ in length")

    on_device = partial(_device_scan, node, state, scanned)
    results = node.on_device_or(on_device, partial(_unrolled_scan, node, state, scanned), steps)
    zeros = [0] * (len(results) - kept)
    return results[:kept] + [
        (stack.flip(0) if backwards else stack).moveaxis(0, axis)
        for stack, axis, backwards in zip(
            results[kept:],
            node.integers("scan_output_axes", zeros),
            node.integers("scan_output_directions", zeros),
            strict=True,
        )
    ]


def _device_scan(node: Node, initial: list[Tensor], scanned: list[Tensor]) -> list[Tensor]:
    body, kept = node.setting("body"), len(initial)

    def step(trip: Tensor, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        items = [control_flow.item(x, trip) for x in scanned]
        results = _tensors(node.surroundings.run(body, [*state, *items], node.name))
        return results[:kept], results[kept:]

    invariant = [i for i in range(kept) if _hands_on(body, i, i)]
    builder, steps = scanned[0].builder, scanned[0].shape[0]
    return control_flow.scan(builder, steps, initial, step, invariant=invariant)


def _unrolled_scan(node: Node, state: list[Tensor], scanned: list[Tensor]) -> list[Tensor]:
    """The final state, and then the stacked outputs."""
    kept, steps = len(state), scanned[0].shape[0]
    check_trip_count(steps)

    def run_body(trip: int, items: list[Tensor]) -> list[Tensor]:
        arguments: list[Value] = [*state, *items]
        results = node.surroundings.run(node.setting("body"), arguments, f"{node.name}/{trip}")
        return [as_tensor(result) for result in results]

    trips = []
    with node.surroundings.unrolling.node_count.loop() as progress:
        for trip in range(steps):
            progress.begin_step(of=steps)
            results = run_body(trip, [x.at(0, trip) for x in scanned])
            state = results[:kept]
            trips.append(results[kept:])

    # Without any trip, one that is thrown away gives the shapes of the empty results.
    trips = trips or [run_body(0, [x.full(x.shape[1:], 0) for x in scanned])[kept:]]
    return state + [_stacked(pieces).slice(0, 0, steps) for pieces in zip(*trips, strict=True)]


def _holds(node: Node, condition: Tensor) -> bool:
    return bool(node.surroundings.static(condition, "its condition").item())


def as_tensor(value: Value) -> Tensor:
    if not isinstance(value, Tensor):
        raise ValueError("its body gives a sequence where a tensor is needed")
    return value


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    """For the device, which has neither sequences nor optionals."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        raise MeshcError("it hands on a sequence or an empty optional")
    return tensors


def _stacked(pieces: Sequence[Value]) -> Tensor:
    return fn.stack([as_tensor(piece) for piece in pieces], 0)


def _folded(value: Value) -> Value:
    """Turns a counter into a plain constant, so that no trip works out all earlier ones again."""
    if isinstance(value, Tensor) and value.size == 1 and (known := value.known()) is not None:
        return value.lift(known)
    return value


def over_time(
    node: Node, steps: int, initial: list[Tensor], step: TimeStep, *, backwards: bool = False
) -> list[Tensor]:
    """Runs a recurrence of one step or more. Gives the final state, and the outputs by time."""
    nodes = node.surroundings.unrolling.node_count
    unrolled = partial(unrolled_scan, nodes, steps, initial, step, backwards=backwards)
    builder = initial[0].builder
    on_device = partial(control_flow.scan, builder, steps, initial, step, backwards=backwards)
    return node.on_device_or(on_device, unrolled, steps)
