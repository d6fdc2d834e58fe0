"""The ops that one chip runs in place of a whole op, or for a step of a reshard.

The search prices them, and the rewriting inserts them.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import mul

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import constant_from
from meshc.ir.meshes import altered, groups_of
from meshc.op_rules import rule_of
from meshc.op_rules.rule import Emit
from meshc.op_rules.stretches import Positioned, Stretch
from meshc.op_rules.view_loops import with_shorter_loop
from meshc.passes.graph.movement import Moved
from meshc.passes.mesh.partition.graph import is_transfer
from meshc.passes.mesh.partition.op_shardings import OpSharding
from meshc.passes.mesh.partition.tensor_shardings import Move, Step, piece_shape, resized
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, MeshShardDirection, ReduceKind
from meshc_dialects.support import SpecOp


def on_pieces(
    op: SpecOp, sharding: OpSharding, operands: Sequence[SSAValue], groups: ChipGroups
) -> SpecOp:
    """The op on one chip's pieces, under a sharding along `groups` that reduces nothing."""
    factor, size = sharding.factor, sharding.outer * sharding.block
    if isinstance(op, ops.StateOp) and (split := sharding.shardings[0]):
        cut = replace(groups, axes=(op.groups.axes if op.groups else ()) + groups.axes)
        whole = op.whole
        if not (whole or sharding.is_even(ops.group_size(groups))):
            counts = ops.shard_counts(len(op.shape), op.groups or replace(groups, axes=()), op.dims)
            whole = tuple(map(mul, op.shape, counts))
        shape = piece_shape(op.shape, split)
        return altered(op, groups=cut, dims=(*op.dims, split.dim), shape=shape, whole=whole)
    if own := groups_of(op):
        own = replace(own, mesh=groups.mesh)
        if not (factor and isinstance(op, ops.MeshShardOp) and is_transfer(op)):
            return altered(op, operands, groups=own)

        (split,) = filter(None, sharding.shardings)
        own = replace(own, axes=own.axes + groups.axes)
        return altered(op, operands, groups=own, dims=(*op.dims, split.dim))

    if factor is None:
        return op.rebuild(operands)
    rule = rule_of(op)
    if (view := rule.view) and (place := factor.places[-1]):
        view = with_shorter_loop(view, place, factor.size, size)
        moved = Moved(operands[0], view).simplest_op()
        return moved or ops.ReshapeOp(operands[0], shape=view.shape)
    return rule.on_pieces(operands, factor, size)


def partial_result(
    op: SpecOp, sharding: OpSharding, inputs: Sequence[SSAValue], groups: ChipGroups, emit: Emit
) -> tuple[SpecOp, SSAValue]:
    """What one chip adds to a reduction across chips: the op that does the work, and the value."""
    rule = rule_of(op)
    if sharding.factor and sharding.factor.needs_position:
        assert isinstance(rule, Positioned)
        firsts = np.arange(ops.group_size(groups), dtype=np.int64) * sharding.block
        direction = MeshShardDirection.FullToShard
        own = ops.MeshShardOp(
            emit(constant_from(firsts)), direction=direction, groups=groups, dims=(0,)
        )
        return rule.on_stretch(inputs, Stretch(emit(own), sharding.block), emit)

    partial = rule.partial(inputs)
    return partial, emit(partial)


def take_step(
    step: Step, value: SSAValue, groups: ChipGroups, emit: Emit, kind: ReduceKind = ReduceKind.Sum
) -> SSAValue:
    dim, rank = step.dim, len(step.before)

    def cropped(shape: tuple[int, ...]) -> SpecOp:
        return ops.SliceOp(value, starts=(0,) * rank, steps=(1,) * rank, shape=shape)

    op: SpecOp
    match step.move:
        case Move.RESHAPE:
            op = ops.ReshapeOp(value, shape=step.after)
        case Move.PAD:
            laps, rest = divmod(step.after[dim], step.before[dim])
            start = [emit(cropped(resized(step.before, dim, rest)))] if rest else []
            op = ops.ConcatOp([value] * laps + start, axis=dim)
        case Move.CROP:
            op = cropped(step.after)
        case Move.CUT:
            direction = MeshShardDirection.FullToShard
            op = ops.MeshShardOp(value, direction=direction, groups=groups, dims=(dim,))
        case Move.GATHER:
            op = ops.AllGatherOp(value, axis=dim, groups=groups)
        case Move.EXCHANGE:
            op = ops.AllToAllOp(value, split_axis=dim, concat_axis=step.joined_dim, groups=groups)
        case Move.REDUCE_SCATTER:
            op = ops.ReduceScatterOp(value, kind=kind, axis=dim, groups=groups)
        case Move.ALL_REDUCE:
            op = ops.AllReduceOp(value, kind=kind, groups=groups)
    return emit(op)
