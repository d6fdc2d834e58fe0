"""Applies `--layout`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from xdsl.ir import OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from meshc.errors import did_you_mean
from meshc.ir.meshes import groups_of
from meshc.ir.passes import Pass
from meshc.ir.paths import ports_under
from meshc.ir.placement import pin, set_format_note
from meshc.ir.program import Program
from meshc.ir.tile_layouts import HOST, bytes_per_bank, layout_of, paged
from meshc.passes.tile.attach_target import chip_of
from meshc.passes.tile.definitions import accepts, result_constraints
from meshc.passes.tile.formats.roles import Roles
from meshc.passes.tile.layouts.conversions import conversion, legalise, set_layout
from meshc.passes.tile.layouts.requests import Request, parse_request
from meshc.passes.tile.layouts.shard_in_l1 import most_local, shardings_for
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, Collapse, DataFormat, MemorySpace, PageLayout, TileLayout
from meshc_dialects.support import SpecOp, type_of


@dataclass(frozen=True)
class ForceLayouts(Pass):
    """Gives the outputs of named nodes the layouts that the user asked for, and pins them."""

    name: ClassVar[str] = "force-layouts"

    layouts: tuple[str, ...] = ()

    def run(self, program: Program) -> None:
        nodes = _Nodes(program)
        requests: dict[SSAValue, list[Request]] = defaultdict(list)

        for request in _one_per_node(map(parse_request, self.layouts)):
            outputs = nodes.outputs_of(request)
            _check_format(request, outputs)
            for output in outputs:
                requests[output].append(request)
            if request.format is not None and not request.fixes_place:
                for weight in nodes.weights_of(request):
                    _widen(weight, request.format)

        has_state = any(isinstance(value.owner, ops.StateOp) for value in requests)
        state_of = Roles(program).state_of if has_state else {}

        for op in program.ops():
            for result in op.results:
                if result in requests:
                    _force(program, op, result, requests[result])
                elif result in state_of and (state := state_of[result]) in requests:
                    _follow_state(result, requests[state][0].format)
        legalise(program)


class _Nodes:
    """Finds the device tensors that a name from the model stands for."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.merged = program.merged_nodes
        self.ops: dict[str, list[SpecOp]] = defaultdict(list)
        for op in program.ops():
            self.ops[op.node].append(op)

    def outputs_of(self, request: Request) -> list[SSAValue]:
        node = request.node
        outputs = self._outputs(node) or self._outputs(self.merged.get(node, node))
        outputs = outputs or [x for name in self._leaves(node) for x in self._outputs(name)]
        if not outputs:
            request.refuse(self._why_missing(node))
        return outputs

    def weights_of(self, request: Request) -> list[OpResult]:
        own = self.ops.get(request.node) or self.ops[self.merged.get(request.node, "")]
        producers = dict.fromkeys(operand.owner for op in own for operand in op.operands)
        return [op.result for op in producers if isinstance(op, ops.WeightOp)]

    def _leaves(self, text: str) -> Iterator[str]:
        """The nodes of the inputs and outputs that a port's name or a pytree's path stands for."""
        for function in self.program.functions:
            paths = function.paths
            for port in [text] if text in paths else ports_under(paths, text):
                yield function.node_of(port) if port.startswith("arg") else port

    def _why_missing(self, node: str) -> str:
        is_port = node in self.program.inputs or any(self._leaves(node))
        if node in self.merged or node in self.ops or is_port:
            return (
                "the node leaves no tensor on the device, because it is unused or is computed at "
                "compile time; force a node that reads it"
            )
        return (
            "the compiled program has no node, input or output of this name; a node that changes "
            "nothing or is computed at compile time is gone (`--emit ir` shows those that remain)"
            + did_you_mean(node, [*filter(None, self.ops), *self.merged])
        )

    def _outputs(self, node: str) -> list[SSAValue]:
        """What the node's ops hand to other nodes; or else the model output or weight so named."""
        activations: list[SSAValue] = []
        weights: list[SSAValue] = []
        for op in self.ops.get(node, ()):
            for result in op.results:
                if type_of(result).layout in (None, HOST) or _follows_variable(op):
                    continue
                if isinstance(op, ops.WeightOp):
                    weights.append(result)
                elif isinstance(op, ops.StateOp) or _leaves_node(result, node):
                    activations.append(result)

        output = self.program.outputs.get(node)
        if not activations and output is not None and isinstance(output.owner, ops.ToLayoutOp):
            return [output.owner.input]
        return activations or weights


def _follows_variable(op: SpecOp) -> bool:
    """A copy of a variable would miss its stores. What a loop gives at its end may be copied."""
    is_state = isinstance(op, ops.LoadOp) and isinstance(op.variable.owner, ops.StateOp)
    return is_state or isinstance(op, ops.VariableOp | ops.StoreOp)


def _leaves_node(value: SSAValue, node: str) -> bool:
    return any(
        not isinstance(user := use.operation, SpecOp)
        or user.node != node
        or any(type_of(result).layout == HOST for result in user.results)
        for use in value.uses
    )


def _check_format(request: Request, outputs: list[SSAValue]) -> None:
    elements = [type_of(output).element for output in outputs]
    is_narrow = request.format not in (None, DataFormat.Native)
    if is_narrow and not any(map(ops.takes_formats, elements)):
        rule = f"{request.format} holds floats of up to 32 bits, but the node gives {elements[0]}"
        request.refuse(rule, format=None)


def _widen(weight: OpResult, format: DataFormat) -> None:
    """Gives a weight a wider format, without which a wider result would gain little."""
    element, layout = type_of(weight).element, layout_of(weight)
    is_wider = ops.tile_bytes(element, format) > ops.tile_bytes(element, layout.format)
    if is_wider and ops.takes_formats(element) and isinstance(weight.owner, SpecOp):
        set_format_note(weight.owner, None)
        set_layout(weight, replace(layout, format=format))


def _follow_state(value: SSAValue, format: DataFormat | None) -> None:
    """A value on its way to a state takes its format, so that the state is updated in place."""
    layout = layout_of(value)
    if format is not None and layout != HOST:
        set_layout(value, paged(replace(layout, format=format), layout.page))


def _one_per_node(requests: Iterable[Request]) -> Iterable[Request]:
    by_node: dict[str, Request] = {}
    for request in requests:
        other = by_node.setdefault(request.node, request)
        if replace(other, spec=request.spec) != request:
            request.refuse(f"the node is also forced to {other.spec}; keep one")
    return by_node.values()


def _force(program: Program, op: SpecOp, result: OpResult, requests: list[Request]) -> None:
    """Gives a result the layouts that were requested for it.

    Nodes that became one op share a result, which then passes through each of their layouts.
    """
    requests = sorted(requests, key=lambda request: request.node != op.node)
    layouts = [complete(op, result, request, chip_of(program)) for request in requests]
    if HOST in layouts and any(map(groups_of, program.ops())):
        rule = "the host holds one copy of a tensor, but here each chip has its own"
        requests[layouts.index(HOST)].refuse(rule, space=MemorySpace.Dram, memory=None)
    if isinstance(op, ops.StateOp) and not accepts(result_constraints(op)[0], layouts[0]):
        rule = "state stays interleaved in DRAM between calls"
        requests[0].refuse(rule, space=MemorySpace.Dram, memory=None, grid=None)
    value = result if isinstance(op, ops.LoadOp) else _write(op, result, layouts[0], requests[0])

    for request, layout in zip(requests, layouts, strict=True):
        if layout_of(value) != layout:
            value = _copy(program, value, layout, request.node)
        elif request.fixes_place and isinstance(value.owner, SpecOp):
            pin(value.owner)


def _write(op: SpecOp, result: OpResult, layout: TileLayout, request: Request) -> SSAValue:
    """Has the op write the layout if it can, and otherwise at least the format."""
    before = layout_of(result)
    if request.format not in (None, before.format):
        set_format_note(op, None)

    # A reshape would otherwise take on the layout of its input.
    if isinstance(op, ops.ReshapeOp | ops.ViewOp):
        pin(op)

    if accepts(result_constraints(op)[result.index], layout):
        return set_layout(result, layout)
    if request.format is None or layout == HOST:
        return result
    tiled = replace(before, page=PageLayout.Tile, format=layout.format)
    return set_layout(result, paged(tiled, before.page))


def _copy(program: Program, value: SSAValue, layout: TileLayout, node: str) -> SSAValue:
    """Makes all readers of a value read a pinned copy of it."""
    copy = conversion(value, layout, node)
    assert isinstance(value.owner, SpecOp)
    Rewriter.insert_op(copy, InsertPoint.after(value.owner))
    value.replace_uses_with_if(copy.result, lambda use: use.operation is not copy)
    pin(copy)
    return copy.result


def complete(op: SpecOp, result: SSAValue, request: Request, chip: Chip) -> TileLayout:
    """The full layout that a request means for a result.

    `l1` alone shards a tensor that is made of whole tiles, and interleaves any other.
    """
    type = type_of(result)
    layout = request.layout_for(type, layout_of(result).format, chip)
    if not request.leaves_sharding_open or not _is_whole_tiles(type.shape, layout):
        return layout

    sizes = {
        candidate: bytes_per_bank(type, candidate, chip)
        for candidate in shardings_for(op, result, layout, chip)
    }
    return most_local(sizes, chip)


def _is_whole_tiles(shape: tuple[int, ...], layout: TileLayout) -> bool:
    return (
        (layout.page, layout.collapse) == (PageLayout.Tile, Collapse.PerMatrix)
        and prod(shape) > 0
        and ops.matrix_rows(shape, layout) % TILE == 0
        and ops.matrix_columns(shape) % TILE == 0
    )
