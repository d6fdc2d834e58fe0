"""From a captured PyTorch program to a meshc program."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import F32, carrier
from meshc.frontends.common.front_end import ImportOptions
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling, unrolling_as_needed
from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.importer import Importer
from meshc.frontends.torch.node import Complex, Scalar
from meshc.frontends.torch.sizes import Sizes, bind_sizes
from meshc.frontends.torch.support import require_support
from meshc.frontends.torch.tensors import dtype_of
from meshc.frontends.torch.weights import Weights
from meshc.ir.arrays import Array, element_type_of
from meshc.ir.builder import Builder
from meshc.ir.declared_state import declare_state, share_state
from meshc.ir.function import Function
from meshc.ir.initial_state import set_initial_state
from meshc.ir.program import Program
from meshc.ir.scopes import set_name_scopes
from meshc_dialects.support import TensorType

VALUE_PREFIX = "%"
"""With it, the name of a node of the core graph is one of `extra_outputs`."""


def load_torch(capture: Capture, options: ImportOptions) -> Program:
    graph = capture.core.graph_module
    names = capture.names
    require_support(graph, names.nodes, capture.assumptions)

    given = options.sample_inputs
    sizes = bind_sizes(capture, options.dims, given)
    samples = _with_values(capture, given)

    stored = _stored_tensors(capture)

    def import_graph(obstacles: dict[str, str]) -> Program:
        program = Program.empty()
        builder, statics = Builder(program), Statics(program, samples)
        inputs, weights = _declare_inputs(builder, capture, sizes), Weights(builder)

        def input(node: fx.Node) -> Any:
            return inputs[node] if node in inputs else weights.read(*stored[node])

        unrolling = Unrolling(builder, options.unroll, obstacles)
        with np.errstate(all="ignore"):
            importer = Importer(builder, statics, unrolling, sizes, names.nodes)
            values = importer.walk(graph, input, capture.assumptions)

        results = dict(zip(result_names(capture), values[graph.graph.output_node()], strict=True))
        inner = {VALUE_PREFIX + node.name: value for node, value in values.items()}
        results |= {name: inner[name] for name in options.extra_outputs}
        _declare_outputs(builder, results)
        _declare_state(program.functions[0], capture)

        statics.specialise()
        set_name_scopes(program.functions[0], {k: x for k, x in names.scopes.items() if k == x})
        return program

    return unrolling_as_needed(import_graph)


def result_names(capture: Capture) -> list[str]:
    """A name for each output of the core graph. A changed buffer or input has its own."""
    ports = {node.name: name for name, node in capture.user_inputs(capture.core).items()}
    own, specs = iter(capture.outputs), capture.core.graph_signature.output_specs
    changed = {*capture.mutated, *(ports[x.target] for x in specs if x.target in ports)}

    def names() -> Iterator[str]:
        for spec in specs:
            if spec.kind in (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT):
                name = next(own)
                yield f"out.{name}" if name in changed else name
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                yield ports[spec.target]
            elif spec.target in capture.mutated:
                yield spec.target
            else:
                raise MeshcError(
                    f"the program has an output of the kind {spec.kind.name}; export only the "
                    "forward pass, without ops that print or have other effects"
                )

    return list(names())


def _with_values(capture: Capture, samples: Mapping[str, Array]) -> dict[str, Array]:
    """A sample on the meta device arrives as one repeated zero, which nothing may assume."""
    traced = {
        name: node.meta.get("val") for name, node in capture.user_inputs(capture.core).items()
    }
    meta = {
        name
        for name, x in traced.items()
        if isinstance(x, torch.Tensor) and x.device.type == "meta"
    }
    return {name: x for name, x in samples.items() if name not in meta or any(x.strides) or x.any()}


def _placeholders(capture: Capture) -> list[fx.Node]:
    return list(capture.core.graph.find_nodes(op="placeholder"))


def _stored_tensors(capture: Capture) -> dict[fx.Node, tuple[str, Any]]:
    """The name and the value of each weight."""
    core = capture.core
    pairs = zip(_placeholders(capture), core.graph_signature.input_specs, strict=True)
    own = {node: (x.target, capture.weight(x.target, core)) for node, x in pairs if x.target}
    nodes = capture.user_inputs(core)
    return own | {nodes[name]: weight for name, weight in capture.frozen.items()}


def _declare_inputs(builder: Builder, capture: Capture, sizes: Sizes) -> dict[fx.Node, Any]:
    """The user's inputs, and then the buffers that are state."""
    nodes, state = capture.user_inputs(capture.core), set(capture.state)
    specs = capture.core.graph_signature.input_specs
    for spec, node in zip(specs, _placeholders(capture), strict=True):
        is_state = spec.kind != InputKind.USER_INPUT and spec.target in state
        if is_state and nodes.setdefault(spec.target, node) is not node:
            raise MeshcError(f"'{spec.target}' names both an argument and a buffer; rename one")

    def declare(name: str, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return sizes.value(capture.arguments.constants.get(name, value))
        if value.is_complex():
            raise MeshcError(f"'{name}' is complex; give it as torch.view_as_real makes it")

        dtype, shape = dtype_of(value.dtype), tuple(map(sizes.value, value.shape))
        type = TensorType(shape, element_type_of(carrier(dtype)))
        return Tensor(builder, builder.program.add_input(name, type), dtype)

    free = {name: node for name, node in nodes.items() if name not in capture.frozen}
    return {node: declare(name, node.meta.get("val")) for name, node in free.items()}


def _declare_outputs(builder: Builder, results: Mapping[str, Any]) -> None:
    """Numbers become tensors without dimensions, and None and text are left out."""
    outputs = {}
    for name, value in results.items():
        builder.node = name
        if isinstance(value, Complex):
            raise MeshcError(f"output '{name}' is complex; return torch.view_as_real of it")
        if isinstance(value, int | float):
            value = Tensor.of(builder, np.array(value, F32 if isinstance(value, float) else None))
        value = value.tensor if isinstance(value, Scalar) else value
        if isinstance(value, Tensor):
            outputs[name] = value.value
    if not outputs:
        raise MeshcError("the model returns no tensors and changes none; export it again")
    builder.program.set_outputs(outputs)


def _declare_state(function: Function, capture: Capture) -> None:
    """A function that only reads a buffer names no output for it."""
    mutated = set(capture.mutated)
    declare_state(function, {name: name if name in mutated else "" for name in capture.state})
    if capture.shared:
        share_state(function)
    set_initial_state(function, capture.initial_state())
