"""The names under which the patterns of precision rules find ops, constants and state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from xdsl.ir import SSAValue

from meshc.ir.function import Function, walk
from meshc.ir.program import Program
from meshc.ir.recipes import dependencies, is_recipe
from meshc.ir.scopes import scope_of
from meshc.passes.tile.formats.patterns import path_of
from meshc.passes.tile.formats.roles import Roles
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

Subject = SpecOp | SSAValue
"""An op, or a constant, a state or an input."""

_TRANSFERS = (ops.ToLayoutOp, ops.MeshShardOp)


def subjects_by_path(program: Program, roles: Roles) -> dict[str | None, dict[str, list[Subject]]]:
    """For each function, and under None for all of them."""
    fused: dict[str, list[str]] = defaultdict(list)
    for node, heir in program.merged_nodes.items():
        fused[heir].append(node)

    found: dict[str | None, dict[str, list[Subject]]] = defaultdict(lambda: defaultdict(list))
    for function in program.functions:
        for name, subject in (*_in_body(function, roles, fused), *_at_ports(function)):
            path = path_of(name)
            found[function.name][path].append(subject)
            found[None][path].append(subject)
    return found


def scoped_name(node: str, function: Function) -> str:
    """A node's name, behind the path of its module unless it holds that already."""
    scope = ".".join(scope_of(node, function))
    return node if not scope or path_of(node).startswith(path_of(scope)) else f"{scope}.{node}"


def _in_body(
    function: Function, roles: Roles, fused: Mapping[str, list[str]]
) -> Iterator[tuple[str, Subject]]:
    stored: dict[SSAValue, None] = {}
    for op in walk(function.block):
        if any(map(_is_stored, op.results)):
            continue
        for node in (op.node, *fused.get(op.node, ())):
            yield from ((name, op) for name in {node, scoped_name(node, function)})
        operands = (roles.state_of.get(each, each) for each in op.operands)
        stored |= dict.fromkeys(filter(_is_stored, operands))

    for value in stored:
        if isinstance(value.owner, ops.StateOp):
            yield value.owner.symbol, value
        yield from ((op.node, value) for op in dependencies(value) if op.node)


def _at_ports(function: Function) -> Iterator[tuple[str, Subject]]:
    """An input stands for its upload too, and an output for the op that computes it."""
    subjects: list[tuple[str, Subject]] = []
    for port, value in function.inputs.items():
        uploads = (op for use in value.uses if isinstance(op := use.operation, _TRANSFERS))
        subjects += [(port, value), *((port, op) for op in uploads)]
    for port, value in function.outputs.items():
        while isinstance(value.owner, _TRANSFERS):
            value = value.owner.operands[0]
        subjects.append((port, value.owner if isinstance(value.owner, SpecOp) else value))

    for port, subject in subjects:
        yield from ((name, subject) for name in {port, function.node_of(port)})


def _is_stored(value: SSAValue) -> bool:
    return isinstance(value.owner, ops.WeightOp | ops.StateOp) or is_recipe(value)
