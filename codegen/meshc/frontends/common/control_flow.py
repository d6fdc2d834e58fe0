"""Builds loops and branches that run on the device, as functions of the tensors that they carry."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import inf, prod

import numpy as np
from xdsl.ir import SSAValue

from meshc.errors import MeshcError
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I32
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.trip_counts import Carried, LoopBody, TripCount
from meshc.ir.arrays import Array
from meshc.ir.builder import Builder
from meshc.ir.recipes import is_recipe
from meshc.ir.regions import ancestor_in, block_of, branch_name, detached, entry_name, move_body
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

Step = Callable[[Tensor, list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]
"""From a trip's number and the carried tensors, gives their next values and the trip's outputs."""

# Exporters write the largest integer where a loop has no bound.
_NO_BOUND = 2**31 - 1


class Variable:
    """A tensor that loops and branches can change."""

    def __init__(self, initial: Tensor) -> None:
        self._builder, self._dtype = initial.builder, initial.dtype
        self._value = self._builder.emit(ops.VariableOp(initial.value))

    def load(self) -> Tensor:
        return Tensor(self._builder, self._builder.emit(ops.LoadOp(self._value)), self._dtype)

    def store(self, value: Tensor) -> None:
        self._builder.insert(ops.StoreOp(self._value, value.value))


class Loop:
    """A loop under construction. Its body is built first, and then tells its kind."""

    def __init__(
        self, builder: Builder, initial: Sequence[Tensor], invariant: Collection[int] = ()
    ) -> None:
        """The tensors at the `invariant` positions get no variable, so constants stay constants."""
        self._builder, self._initial = builder, list(initial)
        self._variables = {
            i: Variable(x) for i, x in enumerate(initial) if x.size and i not in invariant
        }
        self._stacks: list[tuple[Variable, tuple[int, ...]]] = []

        self._draft = ops.ForOp(trips=1)
        with builder.inside(self._draft):
            self.state = self._loaded()
        self.next_state = self.state

    def inside(self) -> AbstractContextManager[None]:
        return self._builder.ahead_of(self._draft.body)

    def carry(self, results: Sequence[Tensor]) -> None:
        """Takes the values with which the next trip starts."""
        if _types(results) != _types(self.state):
            raise MeshcError(f"a trip turns ({_types(self.state)}) into ({_types(results)})")
        self.next_state = list(results)

    def count(
        self, proceeds: Tensor, value_of: Callable[[Tensor], Array | None] = Tensor.known
    ) -> TripCount:
        """The trips of a loop that is entered, and that goes on while `proceeds` holds."""
        body = LoopBody(
            self._draft.body, self._carried(), lambda v: value_of(Tensor(self._builder, v))
        )
        count = body.trips(proceeds.value)
        return count if count.most < _NO_BOUND else TripCount(inf, is_exact=False)

    def differs_by_chip(self, condition: Tensor) -> bool:
        return differs_by_chip(condition, self._carried())

    def stack(self, pieces: Sequence[Tensor], index: Tensor, trips: int) -> None:
        """Writes each piece in place, as one slice of a further result."""
        for piece in pieces:
            row = _without_ones(piece.shape)
            with self._builder.ahead_of(self._draft):
                stack = Variable(piece.full((trips, *row), 0))
            with self.inside():
                if piece.size:
                    starts = index * [1, *[0] * len(row)]
                    stack.store(
                        stack.load().apply(ops.UpdateSliceOp, piece.reshape(1, *row), starts)
                    )
            self._stacks.append((stack, (trips, *piece.shape)))

    def mask(self, enters: Tensor, proceeds: Tensor, chips: ops.ChipGroups) -> list[Tensor]:
        """Freezes the state of each chip whose own condition has failed, while the others go on.

        Gives the two conditions as they are for all chips together.
        """
        with self._builder.ahead_of(self._draft):
            running, any_enters = Variable(_truth(enters)), _on_any_chip(enters, chips)

        with self.inside():
            runs = running.load()
            self.carry(select(runs, self.next_state, self.state))
            running.store(runs := runs & _truth(proceeds))
            return [any_enters, _on_any_chip(runs, chips)]

    def as_for(self, trips: int) -> list[Tensor]:
        """Gives the final state, and then the stacks."""
        return self._finish(ops.ForOp(trips=trips))

    def as_while(self, enters: Tensor, proceeds: Tensor, assumed_trips: int) -> list[Tensor]:
        with self.inside():
            self._builder.insert(ops.ConditionOp(_truth(proceeds).value))
        loop = ops.WhileOp(assumed_trips=max(assumed_trips, 1))
        if enters.known():
            return self._finish(loop)

        entry = ops.IfOp(_truth(enters).value, assumed=assumed_trips > 0)
        entry.node = entry_name(self._builder.node)
        return self._finish(loop, entry)

    def _finish(self, loop: SpecOp, entry: ops.IfOp | None = None) -> list[Tensor]:
        builder = self._builder
        with self.inside():
            for position, variable in self._variables.items():
                variable.store(self.next_state[position])

        with nullcontext() if entry is None else builder.inside(entry):
            builder.insert(loop)
        move_body(self._draft, loop)
        builder.program.erase(self._draft)
        return self._loaded() + [stack.load().reshape(*shape) for stack, shape in self._stacks]

    def _loaded(self) -> list[Tensor]:
        variables = self._variables
        return [variables[i].load() if i in variables else x for i, x in enumerate(self._initial)]

    def _carried(self) -> dict[SSAValue, Carried]:
        return {
            self.state[i].value: Carried(self._initial[i].value, self.next_state[i].value)
            for i in self._variables
        }


def scan(
    builder: Builder,
    trips: int,
    initial: Sequence[Tensor],
    step: Step,
    *,
    invariant: Collection[int] = (),
    backwards: bool = False,
) -> list[Tensor]:
    """The final state, and then each output of the step, stacked by the numbers of the trips."""
    first = Tensor.of(builder, np.array(trips - 1 if backwards else 0, I32))
    loop = Loop(builder, [*initial, first], invariant)
    *state, index = loop.state

    with loop.inside():
        results, pieces = step(index, state)
        loop.stack(pieces, index, trips)
        loop.carry([*results, index + (-1 if backwards else 1)])

    results = loop.as_for(trips)
    return results[: len(state)] + results[len(state) + 1 :]


def item(x: Tensor, index: int | Tensor) -> Tensor:
    """One slice of the first dimension, for a trip that is unrolled or on the device."""
    if isinstance(index, int):
        return x.at(0, index)
    rows = x.reshape(x.shape[0], *_without_ones(x.shape[1:]))
    return rows.take(0, index.reshape(1)).reshape(*x.shape[1:])


def switch(
    conditions: Sequence[Tensor],
    branches: Sequence[Callable[[], Sequence[Tensor]]],
    assumed: int = 0,
) -> list[Tensor]:
    """The results of the branch whose condition holds, which exactly one must.

    A dry run takes the branch at the position `assumed`.
    """
    builder = conditions[0].builder
    regions, results = [], []
    for position, (condition, branch) in enumerate(zip(conditions, branches, strict=True)):
        regions.append(ops.IfOp(_truth(condition).value, assumed=position == assumed))
        regions[-1].node = branch_name(builder.node, position, of=len(branches))
        with builder.inside(regions[-1]):
            results.append(branch())

        if _types(results[-1]) != _types(results[0]):
            raise MeshcError(
                f"its branches give ({_types(results[0])}) and ({_types(results[-1])})"
            )

    # The branches' constants now stand between them, and the variables may start from those.
    for region in regions:
        detached(region)
        builder.insert(region)
    return [_merged(regions, choices) for choices in zip(*results, strict=True)]


def select(holds: Tensor, these: Sequence[Tensor], those: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(these, those, strict=True)
    return [x if x.value is y.value else fn.where(holds, x, y) for x, y in pairs]


def differs_by_chip(x: Tensor, carried: Mapping[SSAValue, Carried] = {}) -> bool:
    """Whether chips may hold different values, as they can inside `shard_map`."""
    seen, pending = {x.value}, [x.value]
    while pending:
        value = pending.pop()
        op = value.owner
        if value in carried:
            sources = set(carried[value])
        elif not isinstance(op, SpecOp) or _joins_all_chips(op):
            continue
        elif isinstance(op, ops.LoadOp) or _names_chips(op):
            return True
        else:
            sources = set(op.operands)
        pending += sources - seen
        seen |= sources
    return False


def _names_chips(op: SpecOp) -> bool:
    return any(isinstance(value, ops.ChipGroups) for value in op.attribute_values().values())


def _joins_all_chips(op: SpecOp) -> bool:
    if not isinstance(op, ops.AllReduceOp | ops.AllGatherOp):
        return False
    return prod(op.groups.mesh[axis] for axis in op.groups.axes) == prod(op.groups.mesh)


def _on_any_chip(condition: Tensor, chips: ops.ChipGroups) -> Tensor:
    votes = condition.astype(I32).reshape(1)
    return votes.emit(ops.AllReduceOp(votes.value, kind=ops.ReduceKind.Max, groups=chips)) > 0


def _merged(regions: Sequence[ops.IfOp], choices: Sequence[Tensor]) -> Tensor:
    """A branch that hands on a tensor from outside has nothing to store."""
    builder, pairs = choices[0].builder, list(zip(regions, choices, strict=True))
    outer = next((x for region, x in pairs if block_of(x.value) is not region.body), None)
    if outer is not None and all(x.value is outer.value for x in choices):
        return outer

    with builder.ahead_of(regions[0]):
        initial = outer or choices[0].full(choices[0].shape, 0)
        if initial.size == 0:
            return initial
        variable = Variable(initial)

    for region, choice in pairs:
        if choice.value is not initial.value:
            _read_through(variable, initial, region)
            with builder.ahead_of(region.body):
                variable.store(choice)
    return variable.load()


def _read_through(variable: Variable, initial: Tensor, region: ops.IfOp) -> None:
    """A branch that loads the old value from the variable can update it in place."""
    uses = [use for use in initial.value.uses if ancestor_in(region.body, use.operation)]
    if not uses or is_recipe(initial.value):
        return

    assert region.body.first_op is not None
    with initial.builder.ahead_of(region.body.first_op):
        old = variable.load()
    for use in uses:
        use.operation.operands[use.index] = old.value


def _without_ones(shape: Sequence[int]) -> list[int]:
    """A dimension of size 1 among the last two would be padded to a whole tile, on every trip."""
    return [size for size in shape if size != 1] or [1]


def _types(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{x.dtype.name}{list(x.shape)}" for x in tensors)


def _truth(condition: Tensor) -> Tensor:
    return condition.astype(BOOL).reshape()
