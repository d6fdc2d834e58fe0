"""Rewrites a program into what one chip does, once the shardings along a mesh axis are chosen."""

from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import numpy_dtype
from meshc.ir.builder import Builder
from meshc.ir.meshes import altered, groups_of, joins_shards
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.op_rules import rule_of
from meshc.passes.mesh.partition.graph import Graph, is_on_host, is_transfer
from meshc.passes.mesh.partition.op_shardings import OpSharding
from meshc.passes.mesh.partition.pieces import on_pieces, partial_result, take_step
from meshc.passes.mesh.partition.search import Choice
from meshc.passes.mesh.partition.tensor_shardings import (
    Split,
    TensorSharding,
    piece_shape,
    reducing,
    resharding,
)
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, MeshShardDirection, ReduceKind
from meshc_dialects.support import SpecOp, type_of

_SPLIT, _JOIN = MeshShardDirection.FullToShard, MeshShardDirection.ShardToFull

_NEUTRAL = {ReduceKind.Sum: 0, ReduceKind.Prod: 1}
"""What padding must hold in a reduction. Copies of real values change no maximum or minimum."""


def add_transfers(program: Program) -> None:
    """Puts a `mesh_shard` of no axes wherever a whole tensor crosses from or to the host.

    Inputs and outputs are then split like any other op.
    """
    nowhere = ChipGroups(mesh=(len(program.submesh.offsets),), axes=())
    names = {x: each.node_of(name) for each in program.functions for name, x in each.inputs.items()}
    uploads: dict[SSAValue, SSAValue] = {}

    for op in program.ops():
        for position, value in enumerate(op.operands):
            if is_on_host(value) and (joins_shards(op) or not is_transfer(op)):
                if value not in uploads:
                    upload = ops.MeshShardOp(value, direction=_SPLIT, groups=nowhere, dims=())
                    uploads[value] = Builder(program, op, names.get(value, op.node)).emit(upload)
                op.operands[position] = uploads[value]

    downloads: dict[SSAValue, SSAValue] = {}
    for name, value in program.outputs.items():
        if not (is_on_host(value) or is_recipe(value) or value in downloads):
            download = ops.MeshShardOp(value, direction=_JOIN, groups=nowhere, dims=())
            assert isinstance(value.owner, SpecOp)
            downloads[value] = Builder(program, value.owner.next_op, name).emit(download)
    program.set_outputs({name: downloads.get(each, each) for name, each in program.outputs.items()})


def drop_whole_transfers(program: Program) -> None:
    """Leaves the tensors that no axis has split to the layout passes, as on one chip."""
    for op in program.ops():
        if isinstance(op, ops.MeshShardOp) and not op.dims:
            program.replace(op, [op.input])


def rewrite(program: Program, graph: Graph, choice: Choice, groups: ChipGroups) -> list[SpecOp]:
    """Gives, for each node, the op that now does its main work."""
    rewriter = _Rewriter(program, graph, choice, groups)
    heirs = [
        rewriter.rewrite(n.op, op_sharding)
        for n, op_sharding in zip(graph.nodes, choice.op_shardings, strict=True)
    ]
    for function in program.functions:
        rewriter.builder = Builder(program, function.terminator, rewriter.builder.node)
        outputs = function.outputs.items()
        function.set_outputs({name: rewriter.in_sharding(value, None) for name, value in outputs})

    for node, heir in zip(reversed(graph.nodes), reversed(heirs), strict=True):
        if heir is not node.op:
            program.erase(node.op)

    # Weights that stamps share out already.
    for op in program.ops():
        if (own := groups_of(op)) and own.mesh != groups.mesh:
            program.replace(op, altered(op, groups=replace(own, mesh=groups.mesh)))
    return heirs


class _Rewriter:
    def __init__(self, program: Program, graph: Graph, choice: Choice, groups: ChipGroups) -> None:
        self.program = program
        self.groups = groups
        self.chips = ops.group_size(groups)
        self.builder = Builder(program)
        self.shared = {v: choice.shared[e] for v, e in graph.edges.items() if e in choice.shared}

        self.shardings: dict[SSAValue, dict[TensorSharding, SSAValue]] = {}
        """For each of the old values, the shardings in which it exists, the original one first."""

    def rewrite(self, op: SpecOp, op_sharding: OpSharding) -> SpecOp:
        self.builder = Builder(self.program, op, op.node)
        if isinstance(op, ops.LoadOp | ops.StoreOp):
            return self._access(op)

        operands = list(map(self.in_sharding, op.operands, op_sharding.shardings))
        if op_sharding.factor is None and groups_of(op) is None:
            op.operands = operands
            return op

        if op_sharding.reduces:
            heir, result = self._reduce(op, op_sharding, operands)
            results = [result]
        else:
            heir = on_pieces(op, op_sharding, operands, self.groups)
            self.builder.insert(heir)
            results = list(heir.results)

        for old, new, sharding in zip(
            op.results, results, op_sharding.shardings[len(operands) :], strict=True
        ):
            self.shardings[old] = {sharding: new}
        return heir

    def _access(self, op: ops.LoadOp | ops.StoreOp) -> SpecOp:
        """A variable is never resharded, since a store to a copy would be lost."""
        sharding = next(iter(self.shardings.get(op.variable, [None])))
        heir = op.rebuild([self.in_sharding(value, sharding) for value in op.operands])
        self.shardings[op.result] = {sharding: self.builder.emit(heir)}
        return heir

    # Reductions across chips

    def _reduce(
        self, op: SpecOp, op_sharding: OpSharding, operands: list[SSAValue]
    ) -> tuple[SpecOp, SSAValue]:
        assert op_sharding.factor is not None and op_sharding.factor.combine is not None
        rule, kind = rule_of(op), op_sharding.factor.combine
        inputs = [value for at, value in enumerate(operands) if at not in rule.tail]
        if op_sharding.needs_masks(self.chips) and kind in _NEUTRAL:
            inputs = [
                self._masked(piece, type_of(whole).shape, split, _NEUTRAL[kind]) if split else piece
                for piece, whole, split in zip(
                    inputs, op.operands, op_sharding.shardings, strict=False
                )
            ]

        partial, value = partial_result(op, op_sharding, inputs, self.groups, self.builder.emit)
        if rule.averages:
            # Weighted before they are summed, the chips' means cannot overflow.
            share = op_sharding.outer * op_sharding.block / op_sharding.factor.size
            value = self.builder.emit(ops.MulOp(value, self._scalar(share, value)))

        for step in reducing(type_of(value).shape, op_sharding.shardings[-1], self.chips):
            value = take_step(step, value, self.groups, self.builder.emit, kind)
        return partial, rule.finished(value, operands, self.builder.emit)

    def _masked(self, piece: SSAValue, whole: tuple[int, ...], split: Split, fill: int) -> SSAValue:
        """Zeros in only one factor of a product would turn an infinity in the other into NaN."""
        is_real = np.arange(self.chips * split.block) < split.span(whole)
        mask = self.builder.constant(np.tile(is_real, (split.outer, 1)))
        mask = self.builder.emit(
            ops.MeshShardOp(mask, direction=_SPLIT, groups=self.groups, dims=(1,))
        )
        later = (1,) * (len(whole) - split.dim - 1)
        mask = self.builder.reshape(mask, (split.outer * split.block, *later))
        return self.builder.emit(ops.WhereOp(mask, piece, self._scalar(fill, piece)))

    def _scalar(self, number: float, like: SSAValue) -> SSAValue:
        return self.builder.constant(np.array(number, numpy_dtype(type_of(like).element)))

    # Reshards

    def in_sharding(self, value: SSAValue, sharding: TensorSharding) -> SSAValue:
        shardings = self.shardings.setdefault(value, {None: value})
        if sharding in shardings:
            return shardings[sharding]

        shape, owner = type_of(value).shape, value.owner
        if isinstance(owner, ops.ConstantOp) and len(owner.reals + owner.integers) == 1:
            shardings[sharding] = self.builder.emit(
                altered(owner, shape=piece_shape(shape, sharding))
            )
            return shardings[sharding]

        made = next(iter(shardings))
        start = made if self.shared.get(value, sharding) == sharding else self.shared[value]
        piece = self.in_sharding(value, start)

        # A weight keeps its own name, by which `--layout` and messages know it.
        user = self.builder.node
        if isinstance(owner, SpecOp) and is_recipe(value):
            self.builder.node = owner.node
        for step in resharding(shape, start, sharding, self.chips):
            piece = take_step(step, piece, self.groups, self.builder.emit)
        self.builder.node = user

        shardings[sharding] = piece
        return piece
