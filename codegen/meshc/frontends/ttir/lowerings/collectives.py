"""Ops between chips. A `cluster_axis` is the axis of the mesh along which data moves."""

from collections.abc import Sequence
from math import prod

from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.lowerings import collectives
from meshc.frontends.stablehlo.meshes import spelled
from meshc.frontends.stablehlo.node import Node
from meshc.frontends.ttir.lowerings.reductions import KINDS
from meshc.frontends.ttir.op import Op, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import MeshShardDirection

_DIRECTIONS = {
    "full_to_shard": MeshShardDirection.FullToShard,
    "shard_to_full": MeshShardDirection.ShardToFull,
}

# With `identity`, the host has cut the tensor already. meshc takes it whole and cuts it alike.
_CUTS = {"devices": True, "identity": True, "replicate": False}


def _groups(op: Op) -> ops.ChipGroups | None:
    """The chips along the cluster axis, or all if there is none. None if each is alone."""
    mesh = op.mesh
    axes = op.integers("cluster_axis", range(len(mesh)))
    if not all(0 <= axis < len(mesh) for axis in axes):
        raise ValueError(f"its cluster_axis is no axis of the {spelled(mesh)} mesh")
    shared = tuple(axis for axis in axes if mesh[axis] > 1)
    return ops.ChipGroups(mesh=mesh, axes=shared) if shared else None


def gathered(op: Op, x: Tensor, axis: int) -> Tensor:
    if (groups := _groups(op)) is None:
        return x
    return x.emit(ops.AllGatherOp(x.value, axis=x.axis(axis), groups=groups))


@lowers("all_gather")
def all_gather(op: Op, x: Tensor) -> Tensor:
    return gathered(op, x, op.integer("all_gather_dim"))


@lowers("all_reduce", "all_reduce_async")
def all_reduce(op: Op, x: Tensor) -> Tensor:
    kind, groups = op.choice("reduce_type", KINDS), _groups(op)
    return x.emit(ops.AllReduceOp(x.value, kind=kind, groups=groups)) if groups else x


@lowers("reduce_scatter")
def reduce_scatter(op: Op, x: Tensor) -> Tensor:
    kind, axis = op.choice("reduce_type", KINDS), x.axis(op.integer("scatter_dim"))
    if (groups := _groups(op)) is None:
        return x
    return x.emit(ops.ReduceScatterOp(x.value, kind=kind, axis=axis, groups=groups))


@lowers("all_to_all")
def all_to_all(op: Op, x: Tensor) -> list[Tensor]:
    split, concat = x.axis(op.integer("split_dim")), x.axis(op.integer("concat_dim"))
    return collectives.exchanged(_listing(op, "replica_groups"), split, concat)


@lowers("collective_broadcast")
def collective_broadcast(op: Op, _: Tensor) -> list[Tensor]:
    return collectives.collective_broadcast(_listing(op, "replica_groups"))


@lowers("collective_permute")
def collective_permute(op: Op, _: Tensor) -> Tensor:
    return collectives.collective_permute(_listing(op, "source_target_pairs"))


def _listing(op: Op, table: str) -> Node:
    """The node of an op that lists its chips as StableHLO does."""
    if not (op.mesh and op.has(table) and op.node.array(table).ndim == 2):
        raise ValueError(f"its {table} must be a matrix of chips")
    return op.node


@lowers("mesh_partition")
def mesh_partition(op: Op, x: Tensor) -> Tensor:
    axes = groups.axes if (groups := _groups(op)) else ()
    return _cut(
        op, x, MeshShardDirection.FullToShard, axes, [x.axis(op.integer("dim"))] * len(axes)
    )


@lowers("mesh_shard")
def mesh_shard(op: Op, x: Tensor) -> Tensor:
    """`shard_dims` has the dimension that each axis of the mesh splits, or -1."""
    direction, dims = op.choice("shard_direction", _DIRECTIONS), op.integers("shard_dims")
    if not op.choice("shard_type", _CUTS) or max(dims, default=-1) < 0 or op.shape == x.shape:
        return x
    if len(dims) != len(op.mesh):
        raise ValueError(f"it needs one of shard_dims for each axis of the {spelled(op.mesh)} mesh")

    axes = [axis for axis, dim in enumerate(dims) if dim >= 0 and op.mesh[axis] > 1]
    return _cut(op, x, direction, axes, [dims[axis] for axis in axes])


def _cut(
    op: Op, x: Tensor, direction: MeshShardDirection, axes: Sequence[int], dims: Sequence[int]
) -> Tensor:
    if prod(op.mesh[axis] for axis in axes) == 1:
        return x
    groups = ops.ChipGroups(mesh=op.mesh, axes=tuple(axes))
    return x.emit(ops.MeshShardOp(x.value, direction=direction, groups=groups, dims=tuple(dims)))
