"""From an ONNX model to a program."""

from collections.abc import Mapping, Sequence

import numpy as np

from meshc.errors import MeshcError
from meshc.file_claims import claim_input
from meshc.frontends.common.limits import check_node_count
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.unrolling import Unrolling, unrolling_as_needed
from meshc.frontends.onnx import interface
from meshc.frontends.onnx.graphs import inlined_size, schedule
from meshc.frontends.onnx.importer import Importer, Scope
from meshc.frontends.onnx.initializers import TensorReader, external_locations
from meshc.frontends.onnx.node import Lowering
from meshc.frontends.onnx.scopes import name_scopes
from meshc.frontends.onnx.source import ModelSource, OnnxModel, open_model
from meshc.frontends.onnx.support import Support, opsets_of
from meshc.ir.arrays import Array
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc.ir.scopes import set_name_scopes


def load_onnx(
    model: OnnxModel,
    *,
    dims: Mapping[str, int],
    sample_inputs: Mapping[str, Array],
    extra_outputs: Sequence[str],
    custom_ops: Mapping[tuple[str, str], Lowering],
    unroll: bool,
    overwritten: Sequence[str],
) -> Program:
    source = open_model(model)
    _claim_files(source)
    graph, opsets = source.proto.graph, opsets_of(source.proto.opset_import)
    outputs = list(dict.fromkeys([*(value.name for value in graph.output), *extra_outputs]))
    if not outputs:
        raise MeshcError("the model has no outputs; export it again")

    support = Support(source.proto, custom_ops)
    check_node_count(inlined_size(graph.node, support.function))

    # No binding of dimensions would help against unsupported ops, so they are reported first.
    support.require(schedule(graph.node, outputs), opsets)

    def import_graph(obstacles: dict[str, str]) -> Program:
        program = Program.empty()
        builder = Builder(program)
        inputs = interface.declare_inputs(builder, graph, dims, sample_inputs)

        statics, unrolling = Statics(program, sample_inputs), Unrolling(builder, unroll, obstacles)
        importer = Importer(
            TensorReader(builder, source.path), support, statics, unrolling, overwritten
        )
        with np.errstate(all="ignore"):
            results = Scope(importer, opsets, values=inputs).import_graph(graph, outputs)

        interface.declare_outputs(program, graph, dict(zip(outputs, results, strict=True)))
        statics.specialise()
        set_name_scopes(program.functions[0], name_scopes(graph, {op.node for op in program.ops()}))
        return program

    return unrolling_as_needed(import_graph)


def _claim_files(source: ModelSource) -> None:
    """Claims as inputs the model's file and all its external data, needed or not."""
    if source.path is not None:
        claim_input(source.path)
        for location in external_locations(source.proto):
            claim_input(source.path.parent / location)
