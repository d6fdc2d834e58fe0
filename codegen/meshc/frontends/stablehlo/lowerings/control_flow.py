"""Calls are inlined and loops unrolled. A choice that depends on data computes every branch."""

from collections.abc import Sequence
from itertools import count

from jaxlib.mlir import ir
from xdsl.ir import SSAValue

from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import LoopProgress
from meshc.frontends.stablehlo.attributes import members_of
from meshc.frontends.stablehlo.node import Node, lowers
from meshc_dialects import meshc as ops

# A loop's known values up to this size are computed trip by trip, not each time from the start.
_FOLDED_SIZE = 4096

# A loop that may stop early still pays for every trip up to its bound.
_MAX_UNCERTAIN_TRIPS = 128


@lowers("func.call", "composite", mappable=True)
def call(node: Node) -> list[Tensor]:
    callee = node.attribute("callee" if node.has("callee") else "decomposition")
    return node.scope.run(node.scope.function(callee.value), node.operands)


@lowers("map")
def map_elements(node: Node) -> list[Tensor]:
    return node.combiner(node.region())(node.operands)


@lowers("if")
def if_else(node: Node) -> list[Tensor]:
    return _first_that_holds(node, [node[0]])


@lowers("case")
def case(node: Node) -> list[Tensor]:
    """An index that is out of range picks the last branch."""
    return _first_that_holds(node, [node[0].equals(i) for i in range(len(node.op.regions) - 1)])


def _first_that_holds(node: Node, conditions: Sequence[Tensor]) -> list[Tensor]:
    """The results of the first region whose condition holds, or else of the last region."""
    if node[0].known() is not None:
        taken = next((i for i, holds in enumerate(conditions) if holds.known()), len(conditions))
        return node.scope.run(node.region(taken), [])

    results = node.scope.run(node.region(len(conditions)), [])
    for index, holds in enumerate(conditions):
        results = _choose(holds, node.scope.run(node.region(index), []), results)
    return results


def _choose(holds: Tensor, these: Sequence[Tensor], those: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(these, those, strict=True)
    return [x if x.value is y.value else fn.where(holds, x, y) for x, y in pairs]


@lowers("while")
def while_loop(node: Node) -> list[Tensor]:
    with node.scope.node_count.loop() as progress:
        return _unrolled(node, progress)


def _unrolled(node: Node, progress: LoopProgress) -> list[Tensor]:
    """A loop that may stop early runs to its bound, and keeps the state at which it stopped."""
    state = results = node.operands
    running: Tensor | None = None

    for trip in count(1):
        (condition,) = node.scope.run(node.region(0), state)
        may_hold = _upper_bound(node, condition.value)
        if may_hold is None or (may_hold and running is not None and trip > _MAX_UNCERTAIN_TRIPS):
            raise node.unsupported(
                "a number of trips that depends on the inputs",
                "use lax.scan or lax.fori_loop with fixed bounds, or add `& (step < limit)` to "
                f"the condition, with a limit of at most {_MAX_UNCERTAIN_TRIPS}",
            )
        if not may_hold:
            break

        check_trip_count(trip)
        progress.begin_step_while(condition)
        if condition.known() is None:
            running = condition if running is None else running & condition
        stepped = node.scope.run(node.region(1), state)
        state = [_folded(new, old) for new, old in zip(stepped, state, strict=True)]
        results = state if running is None else _choose(running, state, results)
    return results


def _upper_bound(node: Node, condition: SSAValue) -> bool | None:
    """The conjunction of the known parts of a condition, or None if it has none."""
    if (known := Tensor(node.scope.builder, condition).known()) is not None:
        return bool(known)
    if not isinstance(condition.owner, ops.LogicalAndOp):
        return None

    parts = {_upper_bound(node, part) for part in condition.owner.operands} - {None}
    return all(parts) if parts else None


def _folded(new: Tensor, old: Tensor) -> Tensor:
    if new.value is old.value or new.size > _FOLDED_SIZE or (known := new.known()) is None:
        return new
    return new.lift(known)


@lowers("get_tuple_element")
def get_tuple_element(node: Node) -> list[Tensor]:
    tuple_type, index = ir.TupleType(node.op.operands[0].type), node.integer("index")
    sizes = [len(members_of(tuple_type.get_type(i))) for i in range(index + 1)]
    return node.operands[sum(sizes[:-1]) : sum(sizes)]


@lowers("tuple", "optimization_barrier", mappable=True)
def bundle(node: Node) -> list[Tensor]:
    return node.operands
