"""Prices op shardings and reshards, by the ops that one chip would run for them."""

from collections.abc import Collection, Sequence
from functools import cache
from math import prod

from xdsl.ir import SSAValue

from meshc.cost.exchanges import collective_timer, transfer_timer
from meshc.ir.meshes import groups_of, joins_shards, routing_of
from meshc.ir.recipes import is_recipe
from meshc.ir.regions import VARIABLE_OPS
from meshc.ir.views import Shape
from meshc.op_rules import rule_of
from meshc.op_rules.stretches import Staged
from meshc.passes.graph.padding import is_free_reshape
from meshc.passes.mesh.lower_all_reduce import scatter_axis
from meshc.passes.mesh.partition.arrangements import Arrangement
from meshc.passes.mesh.partition.device import Device, placeholders, tile_count
from meshc.passes.mesh.partition.graph import Kind, is_transfer
from meshc.passes.mesh.partition.op_shardings import OpSharding
from meshc.passes.mesh.partition.pieces import on_pieces, partial_result, take_step
from meshc.passes.mesh.partition.tensor_shardings import (
    Move,
    Step,
    TensorSharding,
    piece_shape,
    plain_split,
    reducing,
    resharding,
    resized,
)
from meshc.passes.tile.formats.expected import OpPrecision
from meshc.targets.estimates import Load, op_ns
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, Routing
from meshc_dialects.support import ElementType, SpecOp, TensorType, ceil_div, type_of

_COLLECTIVES = {
    Move.GATHER: "all_gather",
    Move.EXCHANGE: "all_to_all",
    Move.REDUCE_SCATTER: "reduce_scatter",
}

TILE_COUNT_BITS = 3
"""The leading bits of a count of tiles by which the steps of reshards are told apart."""


class _Recording(list[SpecOp]):
    """Stands in for a builder."""

    def emit(self, op: SpecOp) -> SSAValue:
        self.append(op)
        return op.results[0]

    @property
    def running(self) -> list[SpecOp]:
        return [op for op in self if not is_recipe(op.results[0])]


class Costs:
    """For one axis of an arrangement. Times are in nanoseconds."""

    def __init__(self, device: Device, routing: Routing, arrangement: Arrangement, axis: int):
        self.device = device
        self.routing = routing
        self.arrangement, self.axis = arrangement, axis
        self.submesh = arrangement.submesh
        self.groups = arrangement.groups(axis)
        self.chips = arrangement.shape[axis]

        # Layers repeat, so nearly every question has been asked before.
        self._at = cache(self._with_precision)
        self.of_op_sharding = cache(self._of_op_sharding)
        self.of_reshard = cache(self._of_reshard)
        self.weight_bytes = cache(self._weight_bytes)
        self._of_step = cache(self._price_step)
        self._of_plain_copy = cache(self._price_plain_copy)
        self._collective_load = cache(self._count_collective)

    def _with_precision(self, precision: OpPrecision) -> "Costs":
        return Costs(self.device.at(precision), self.routing, self.arrangement, self.axis)

    def _weight_bytes(self, kind: Kind, sharding: OpSharding) -> float:
        """Each op accounts for an equal part of a weight that several share."""
        pieces, device = _pieces(kind, sharding), self._at(kind.precision).device
        return sum(
            device.dram_bytes(pieces[at].shape, pieces[at].element) / uses
            for at, uses in kind.weights.items()
        )

    def _of_op_sharding(self, kind: Kind, sharding: OpSharding) -> float:
        if kind.precision != self.device.precision:
            return self._at(kind.precision).of_op_sharding(kind, sharding)

        op = kind.op
        if (
            not op.results
            or kind.is_absorbed
            or isinstance(op, (ops.ShardingHintOp, *VARIABLE_OPS))
        ):
            return 0.0

        operands = placeholders(*_pieces(kind, sharding)[: len(op.operands)])
        stored = kind.stored.union(kind.weights)
        if sharding.reduces:
            return self._reducing(kind, sharding, operands, stored)

        piece = on_pieces(op, sharding, operands, self.groups)
        if is_transfer(op):
            load = self.device.load(piece, stored, uploads=not joins_shards(op))
            return float(
                transfer_timer(piece, self.device.chip, self.submesh, downloads=joins_shards(op))(
                    load
                )
            )
        return self._of_op(piece, stored)

    def _reducing(
        self, kind: Kind, sharding: OpSharding, operands: Sequence[SSAValue], stored: frozenset[int]
    ) -> float:
        """Masks for padding, the op without its tail, the collective, and then the tail."""
        rule, result = rule_of(kind.op), _pieces(kind, sharding)[-1]
        inputs = [value for at, value in enumerate(operands) if at not in rule.tail]
        others = _Recording()
        main, value = partial_result(kind.op, sharding, inputs, self.groups, others.emit)
        steps = reducing(kind.shapes[-1], sharding.shardings[-1], self.chips)
        ns = self._of_steps(steps, type_of(value).element, self.groups)

        (total,) = placeholders(result)
        rule.finished(total, operands, others.emit)
        scaled = [total] * rule.averages
        if sharding.needs_masks(self.chips):
            scaled += [value for at, value in enumerate(inputs) if at not in kind.weights]

        # A mask or a weight takes one pass, as any element-wise op does.
        others += [ops.MulOp(value, value) for value in scaled]
        in_dram = {operands[at] for at in stored}
        ns += self._of_op(main, [at for at, each in enumerate(main.operands) if each in in_dram])
        return ns + sum(self._of_op(op) for op in others.running if op is not main)

    def _of_reshard(
        self, type: TensorType, is_virtual: bool, old: TensorSharding, new: TensorSharding
    ) -> float:
        ns = self._of_steps(resharding(type.shape, old, new, self.chips), type.element, self.groups)
        for sharding in (old, new) if is_virtual and old != new else ():
            ns += self._of_copy(piece_shape(type.shape, sharding), type.element)
        return ns

    def _of_steps(self, steps: Sequence[Step], element: ElementType, groups: ChipGroups) -> float:
        return sum(self._of_step(step, element, groups) for step in steps)

    def _price_step(self, step: Step, element: ElementType, groups: ChipGroups) -> float:
        """There are thousands, so a step's load is that of one on about as many plain tiles."""
        if step.move == Move.ALL_REDUCE:
            return self._all_reducing(TensorType(step.before, element), groups)
        if step.move == Move.RESHAPE and is_free_reshape(step.before, step.after):
            return 0.0
        if step.move not in _COLLECTIVES:
            # Padding takes a slice of the start, and then a concat.
            launches = self.device.chip.timing.launch_ns * (step.move == Move.PAD)
            return launches + self._of_copy(step.after, element)

        tiles = max(map(tile_count, (step.before, step.after)))
        piece = _plain_tiles(ceil_div(tiles, ops.group_size(groups)))
        load = self._collective_load(step.move, piece, element, groups)
        values = min(prod(step.before), prod(step.after))
        return self._exchanging(_COLLECTIVES[step.move], groups, values, element, load)

    def _count_collective(
        self, move: Move, piece: Shape, element: ElementType, groups: ChipGroups
    ) -> Load:
        whole = resized(piece, 0, ops.group_size(groups))
        before = piece if move == Move.GATHER else whole
        after = piece if move == Move.REDUCE_SCATTER else whole
        (value,), recording = placeholders(TensorType(before, element)), _Recording()
        take_step(Step(move, before, after), value, groups, recording.emit)
        return self.device.load(recording[0], ())

    def _exchanging(
        self, name: str, groups: ChipGroups, values: int, element: ElementType, load: Load
    ) -> float:
        """`values` are those of the smaller of the collective's two tensors."""
        size = values * ops.tile_bytes(element, self.device.format_of(element)) / TILE**2
        timer = collective_timer(name, groups, self.routing, size, self.device.chip, self.submesh)
        return float(timer(load))

    def _of_copy(self, shape: Shape, element: ElementType) -> float:
        return self._of_plain_copy(_plain_tiles(tile_count(shape)), element)

    def _price_plain_copy(self, shape: Shape, element: ElementType) -> float:
        copy = ops.ConcatOp(placeholders(TensorType(shape, element)), axis=0)
        return self._of_op(copy)

    def _of_op(self, op: SpecOp, stored: Collection[int] = ()) -> float:
        if isinstance(op, ops.ReshapeOp) and is_free_reshape(type_of(op.input).shape, op.shape):
            return 0.0
        if isinstance(op, ops.AllReduceOp):
            return self._all_reducing(type_of(op.input), op.groups)

        rule, stages = rule_of(op), _Recording()
        if isinstance(rule, Staged) and rule.in_stages(self.device.cores, stages.emit):
            return sum(map(self._of_op, stages.running))

        load, groups = self.device.load(op, stored), groups_of(op)
        if groups is None or routing_of(op) is None:
            return float(op_ns(self.device.chip, load))
        values, element = min(map(prod, rule.shapes)), type_of(op.results[0]).element
        return self._exchanging(op.definition.mnemonic, groups, values, element, load)

    def _all_reducing(self, type: TensorType, groups: ChipGroups) -> float:
        """As `lower-all-reduce` will write it."""
        shape, chips = type.shape or (1,), ops.group_size(groups)
        split = plain_split(shape, scatter_axis(shape, chips), chips)
        steps = [*reducing(shape, split, chips), *resharding(shape, split, None, chips)]
        return self._of_steps(steps, type.element, groups)


def _pieces(kind: Kind, sharding: OpSharding) -> list[TensorType]:
    """One chip's part of each operand and result."""
    values = (*kind.op.operands, *kind.op.results)
    return [
        TensorType(piece_shape(shape, each), type_of(value).element)
        for value, shape, each in zip(values, kind.shapes, sharding.shardings, strict=True)
    ]


def _plain_tiles(count: int) -> Shape:
    """One matrix of about so many tiles."""
    dropped = max(0, count.bit_length() - TILE_COUNT_BITS)
    return 1, TILE << dropped, TILE * round(count / (1 << dropped))
