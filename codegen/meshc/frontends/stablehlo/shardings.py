"""Shardy's annotations, as hints for the partitioner."""

from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from meshc.errors import MeshcError
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.locations import Names
from meshc.frontends.stablehlo.meshes import MOST_CHIPS, too_many_chips
from meshc.frontends.stablehlo.structure import reachable_ops
from meshc.ir.builder import SMALL_CONSTANT
from meshc.ir.recipes import is_recipe
from meshc_dialects import meshc as ops

ANNOTATION = "sdy.sharding"


def mesh_of(sharding: Any, module: ir.Module) -> Any:
    described = sharding.mesh_or_ref
    if isinstance(described, ir.FlatSymbolRefAttr):
        described = ir.SymbolTable(module.operation)[described.value].attributes["mesh"]
    return sdy.MeshAttr(described)


def hinted(x: Tensor, annotation: ir.Attribute | None, module: ir.Module) -> Tensor:
    """A tensor with the sharding hint that an annotation means.

    Which chip gets which piece cannot be seen from outside, so such orders are not kept.
    """
    # Small constants must stay known, since they may decide how a loop is unrolled.
    if annotation is None or x.rank == 0 or (is_recipe(x.value) and x.size <= SMALL_CONSTANT):
        return x

    sharding = sdy.TensorShardingAttr(annotation)
    dimensions = _dimensions(annotation)
    axes = list(map(sdy.MeshAxisAttr, mesh_of(sharding, module).axes))
    ends = list(accumulate((axis.size for axis in axes), mul, initial=1))
    if ends[-1] == 1 or len(dimensions) != x.rank:
        return x

    if ends[-1] > MOST_CHIPS:
        raise too_many_chips(f"{x.builder.node}: it is sharded over", ends[-1])

    # An axis, or a part of one, is the stretch between two products of sizes.
    stretches = dict(zip((axis.name for axis in axes), pairwise(ends), strict=True))
    used: dict[tuple[int, int], int] = {}
    for dim, dimension in enumerate(dimensions):
        for reference in map(sdy.AxisRefAttr, dimension.axes):
            start, end = stretches[reference.name]
            if (part := reference.sub_axis_info) is not None:
                part = sdy.SubAxisInfoAttr(part)
                start, end = start * part.pre_size, start * part.pre_size * part.size
            used[start, end] = dim

    cuts = list(pairwise(sorted({*ends, *(end for stretch in used for end in stretch)})))
    hint = ops.ShardingHintOp(
        x.value,
        mesh=tuple(end // start for start, end in cuts),
        dims=tuple(used.get(cut, -1) for cut in cuts),
        open=tuple(dim for dim, dimension in enumerate(dimensions) if not dimension.is_closed),
    )
    return Tensor(x.builder, x.builder.emit(hint), x.dtype)


def port_annotation(function: ir.Operation, side: str, index: int) -> ir.Attribute | None:
    """The sharding of an argument or a result, as `side` is "arg" or "res", if it has one."""
    listed = function.attributes.get(f"{side}_attrs")
    if listed is None or index >= len(ports := ir.ArrayAttr(listed)):
        return None
    return next((each.attr for each in ir.DictAttr(ports[index]) if each.name == ANNOTATION), None)


def result_annotations(op: ir.Operation) -> list[ir.Attribute]:
    if ANNOTATION not in op.attributes:
        return []
    return list(sdy.TensorShardingPerValueAttr(op.attributes[ANNOTATION]).shardings)


def check_groups(module: ir.Module, names: Names) -> None:
    """Refuses a sharding group whose members' annotations disagree."""
    first: dict[ir.Attribute, tuple[ir.Operation, ir.Attribute]] = {}
    for op in reachable_ops(module):
        own = _annotation_of(op.operands[0]) if op.name == "sdy.sharding_group" else None
        if own is None or not all(each.is_closed for each in _dimensions(own)):
            continue

        member, other = first.setdefault(op.attributes["group_id"], (op, own))
        if other != own:
            raise MeshcError(
                f"{names.with_position(op)}: its tensor has {own}, which contradicts the {other} "
                f"of {names.with_position(member)} in the same sharding group; give both the same "
                "sharding, or leave out shard_alike"
            )


def _dimensions(annotation: ir.Attribute) -> list[Any]:
    listed = sdy.TensorShardingAttr(annotation).dimension_shardings
    return list(map(sdy.DimensionShardingAttr, listed))


def _annotation_of(value: ir.Value) -> ir.Attribute | None:
    """The sharding annotation at a value's definition, if any."""
    if isinstance(value.owner, ir.Block):
        function = value.owner.owner.operation
        return port_annotation(function, "arg", ir.BlockArgument(value).arg_number)

    op = value.owner.operation
    if op.name in ("sdy.sharding_constraint", "sdy.reshard"):
        return op.attributes["sharding"]
    listed = result_annotations(op)
    return listed[ir.OpResult(value).result_number] if listed else None
