"""Runs chains of element-wise ops in one pass, on their own or behind a matmul or conv."""

from bisect import insort
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import Operation, SSAValue

from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.passes.graph.chain_builder import ChainBuilder, is_fusible
from meshc.passes.graph.contractions import Contraction, QuantisedProduct, altered
from meshc.passes.graph.matching import either_order, element_of, shape_of, size_of, sole_producer
from meshc.passes.graph.rewriting import prepare, supersede
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp

_Host: TypeAlias = Contraction | QuantisedProduct


@dataclass(frozen=True)
class FuseElementwise(Pass):
    """Makes a `fused` op of each group of f32 element-wise ops that has one result."""

    name = "fuse-elementwise"

    def run(self, program: Program) -> None:
        prepare(program)
        positions = _positions(program)
        for root in reversed(program.ops()):
            if root.parent is None or not is_fusible(root):
                continue

            group = _group_ending_in(root, positions)
            builder = _chain_of(group)
            chain = builder.chain()
            # A single op that reads just its own operands is clearer as it is.
            if not chain.steps or (group == [root] and set(builder.inputs) == set(root.operands)):
                continue

            element = element_of(root.results[0])
            _replace(program, root, ops.FusedOp(builder.inputs, chain=chain, element=element))


@dataclass(frozen=True)
class FuseEpilogues(Pass):
    """Makes the only user of a matmul or conv its epilogue, if that user is element-wise."""

    name = "fuse-epilogues"

    def run(self, program: Program) -> None:
        prepare(program)
        positions = _positions(program)
        for op in program.ops():
            if op.parent is None or not is_fusible(op):
                continue

            # Taking the last one leaves the order of the contractions as it is.
            hosts = [host for value in op.operands if (host := _host(value, op))]
            host = max(hosts, key=positions.__getitem__, default=None)
            if host is None:
                continue

            builder = ChainBuilder()
            builder.start_from(host.result, host.epilogue, host.extras)
            for scaling in filter(None, map(_scaled_constant, op.operands)):
                builder.add(scaling)
            builder.add(op)
            if builder.fits:
                fused = _with_epilogue(host, builder.inputs[1:], builder.chain())
                positions[fused] = positions[op]
                _replace(program, op, fused)


def _with_epilogue(host: _Host, extras: list[SSAValue], epilogue: ops.Chain) -> SpecOp:
    if isinstance(host, Contraction):
        return altered(host, extras=extras, epilogue=epilogue)
    attributes: dict[str, Any] = {"epilogue": epilogue, "element": ElementType.f32}
    left, right = host.operands[:2]
    return type(host)(left, right, extras, node=host.node, **(host.attribute_values() | attributes))


def _scaled_constant(value: SSAValue) -> SpecOp | None:
    """A number times a constant, as a quantised product's scales are, is not worth a launch."""
    op = sole_producer(value, ops.MulOp)
    if op is None or not is_fusible(op):
        return None
    return op if any(size_of(x) == 1 and is_recipe(y) for x, y in either_order(op)) else None


def _positions(program: Program) -> dict[Operation, int]:
    return {op: position for position, op in enumerate(program.ops())}


def _replace(program: Program, old: SpecOp, new: SpecOp) -> None:
    supersede(program, old, Builder(program, old, old.node).emit(new))


def _group_ending_in(root: SpecOp, positions: Mapping[Operation, int]) -> list[SpecOp]:
    """The ops to fuse, in order. Each is used only inside the group, so none runs twice."""
    group: list[SpecOp] = [root]
    candidates: list[SpecOp] = []
    latest = root
    while True:
        for value in latest.operands:
            if isinstance(value.owner, SpecOp) and value.owner not in candidates:
                insort(candidates, value.owner, key=positions.__getitem__)

        # Going backwards settles all users of an op before the op itself.
        while candidates and not _can_join(candidates[-1], group):
            candidates.pop()
        if not candidates:
            return group

        latest = candidates.pop()
        group.insert(0, latest)


def _can_join(op: SpecOp, group: list[SpecOp]) -> bool:
    return (
        is_fusible(op)
        and all(use.operation in group for use in op.results[0].uses)
        # A smaller tensor's ops would be repeated for every element that it is broadcast to.
        and size_of(op.results[0]) == size_of(group[-1].results[0])
        and _chain_of([op, *group]).fits
    )


def _chain_of(group: Iterable[SpecOp]) -> ChainBuilder:
    builder = ChainBuilder()
    for op in group:
        builder.add(op)
    return builder


def _host(value: SSAValue, user: SpecOp) -> _Host | None:
    """The contraction behind a value, if the user can become part of it."""
    result = user.results[0]
    if not isinstance(value.owner, _Host) or is_recipe(value):
        return None
    is_sums = isinstance(value.owner, QuantisedProduct) and not value.owner.epilogue.steps
    reads_sums = is_sums and isinstance(user, ops.FusedOp)
    if element_of(result) != ElementType.f32 or not (
        reads_sums or element_of(value) == ElementType.f32
    ):
        return None
    if shape_of(value) != shape_of(result):
        return None
    return value.owner if all(use.operation is user for use in value.uses) else None
