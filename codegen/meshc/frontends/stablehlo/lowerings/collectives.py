"""Ops between chips, and those that tell a chip which one it is."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from meshc.errors import MeshcError
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.attributes import dtype_of
from meshc.frontends.stablehlo.meshes import axes_of_groups, replica_groups, spelled
from meshc.frontends.stablehlo.node import Node, lowers
from meshc.frontends.stablehlo.patterns import reduce_kind
from meshc.frontends.stablehlo.structure import declared_count
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp


def _whole_mesh(node: Node) -> ops.ChipGroups:
    return ops.ChipGroups(mesh=node.mesh, axes=tuple(range(len(node.mesh))))


def _listed_groups(node: Node) -> Array:
    """The op's groups, as chip numbers."""
    listed, chips = replica_groups(node.op), np.arange(prod(node.mesh))
    has_replicas = declared_count(node.scope.module, "replicas") > 1
    names_chips = has_replicas or node.has("use_global_device_ids")
    if listed.size > 1 or (listed.size == 1 and names_chips):
        if not np.isin(listed, [-1, *chips]).all():
            raise _misfit(node, listed)
        return listed

    # The groups are of replicas. A channel makes the only one bring all its partitions.
    return chips[None] if has_replicas or node.has("channel_handle") else chips[:, None]


def _misfit(node: Node, listed: Array) -> MeshcError:
    return MeshcError(
        f"its groups of chips {listed.tolist()} do not divide up the {spelled(node.mesh)} mesh; "
        "list each of its chips once"
    )


def _operands(node: Node) -> list[Tensor]:
    dtypes = [dtype_of(result.type) for result in node.op.results]
    return [x.astype(dtype) for x, dtype in zip(node.operands, dtypes, strict=True)]


def _chip(node: Node) -> Tensor:
    builder = node.scope.builder
    return Tensor(builder, builder.emit(ops.ChipIndexOp(groups=_whole_mesh(node))))


def _permuted(node: Node, x: Tensor, sources: Sequence[int], targets: Sequence[int]) -> Tensor:
    op = ops.CollectivePermuteOp(
        x.value, sources=tuple(sources), targets=tuple(targets), groups=_whole_mesh(node)
    )
    return x.emit(op)


def _covers_mesh(node: Node, listed: Array) -> bool:
    return sorted(listed.ravel().tolist()) == list(range(prod(node.mesh)))


def _on_each(
    node: Node, op: Callable[..., SpecOp], listed: Array, **attributes: object
) -> list[Tensor]:
    """Applies a collective to each operand. Within groups of one chip it does nothing."""
    if not _covers_mesh(node, listed):
        raise _misfit(node, listed)
    if listed.shape[1] == 1:
        return _operands(node)

    def along(x: Tensor, mesh: tuple[int, ...], axes: tuple[int, ...]) -> Tensor:
        return x.emit(op(x.value, groups=ops.ChipGroups(mesh=mesh, axes=axes), **attributes))

    if found := axes_of_groups(node.mesh, listed):
        return [along(x, *found) for x in _operands(node)]

    # Groups that lie along no axes send their tensors to rows of chips, and fetch the results.
    members, places = listed.ravel().tolist(), range(listed.size)
    sent = [_permuted(node, x, members, places) for x in _operands(node)]
    return [_permuted(node, along(x, listed.shape, (1,)), places, members) for x in sent]


def _from_all_chips(node: Node, x: Tensor) -> Tensor:
    """Every chip's tensor, stacked."""
    return x.emit(ops.AllGatherOp(x.unsqueeze(0).value, axis=0, groups=_whole_mesh(node)))


def _kind(node: Node) -> ops.ReduceKind:
    if (kind := reduce_kind(node.region())) is None:
        raise node.unsupported(
            "a reducer other than a sum, product, maximum or minimum",
            "gather the values and reduce them on each chip",
        )
    return kind


@lowers("all_reduce")
def all_reduce(node: Node) -> list[Tensor]:
    # The order of a group's members makes no difference to it.
    listed, kind = np.sort(_listed_groups(node)), _kind(node)
    if listed.min() >= 0:
        return _on_each(node, ops.AllReduceOp, listed, kind=kind)
    if not _covers_mesh(node, listed[listed >= 0]):
        raise _misfit(node, listed)

    # The groups differ in size, so each chip picks its partners among all.
    members = np.array([np.isin(np.arange(prod(node.mesh)), group) for group in listed])
    partners = node[0].lift(members.T @ members, BOOL).take(0, _chip(node))

    def reduced(x: Tensor) -> Tensor:
        stack, neutral = _from_all_chips(node, x), fn.empty_reduction(x, kind)
        terms = fn.where(partners.along(0, stack.rank), stack, neutral)
        return fn.reduce(terms, kind, [0]).squeeze(0)

    return list(map(reduced, _operands(node)))


@lowers("all_gather")
def all_gather(node: Node) -> list[Tensor]:
    axis = node.integer("all_gather_dim")
    return _on_each(node, ops.AllGatherOp, _listed_groups(node), axis=axis)


@lowers("reduce_scatter")
def reduce_scatter(node: Node) -> list[Tensor]:
    axis = node.integer("scatter_dimension")
    return _on_each(node, ops.ReduceScatterOp, _listed_groups(node), kind=_kind(node), axis=axis)


@lowers("all_to_all")
def all_to_all(node: Node) -> list[Tensor]:
    return exchanged(node, node.integer("split_dimension"), node.integer("concat_dimension"))


def exchanged(node: Node, split: int, concat: int) -> list[Tensor]:
    """An all-to-all of each operand, within the node's `replica_groups`."""
    listed = _listed_groups(node)
    return _on_each(node, ops.AllToAllOp, listed, split_axis=split, concat_axis=concat)


@lowers("collective_broadcast")
def collective_broadcast(node: Node) -> list[Tensor]:
    """Sends the tensor of each group's first chip to the rest. Other chips get zeros."""
    listed = _listed_groups(node)
    if not _covers_mesh(node, listed):
        chips = prod(node.mesh)
        sources = np.full(chips, chips)
        for group in listed:
            sources[group[group >= 0]] = group[0]
        stack = fn.pad(_from_all_chips(node, node[0]), 0, 0, 1, 0)
        return [stack.take(0, node.constant(sources).take(0, _chip(node)))]

    source, *others = set((listed < listed[:, :1]).sum(1).tolist())
    if others:
        return _on_each(node, ops.CollectiveBroadcastOp, listed, source=0)
    return _on_each(node, ops.CollectiveBroadcastOp, np.sort(listed), source=source)


@lowers("collective_permute")
def collective_permute(node: Node) -> Tensor:
    """Sends each source's tensor to its target. A chip that is no target gets zeros."""
    x, (sources, targets) = node[0], map(tuple, node.array("source_target_pairs").T.tolist())
    if not sources:
        return x.full(x.shape, 0)
    if prod(node.mesh) == 1 and sources == targets == (0,):
        return x
    return _permuted(node, x, sources, targets)


@lowers("partition_id", "replica_id")
def chip_number(node: Node) -> Tensor:
    """A chip's replica or partition number. The chips are all of one kind, so the other is 0."""
    has_replicas = declared_count(node.scope.module, "replicas") > 1
    if has_replicas != (node.kind == "stablehlo.replica_id") or prod(node.mesh) == 1:
        return node.constant(np.zeros((), node.dtype))
    return _chip(node).astype(node.dtype)
