"""From a StableHLO module to a program."""

from collections.abc import Mapping

import numpy as np
from jaxlib.mlir import ir

from meshc.errors import MeshcError
from meshc.frontends.common.front_end import Entry
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.stablehlo import StableHloModel
from meshc.frontends.stablehlo.chip_count import declare_chips, has_shard_edges, runs_on_each_chip
from meshc.frontends.stablehlo.donation import donations
from meshc.frontends.stablehlo.expansion import expand_derived_ops
from meshc.frontends.stablehlo.importer import Importer, Scope
from meshc.frontends.stablehlo.interface import Input, find_inputs
from meshc.frontends.stablehlo.locations import Names
from meshc.frontends.stablehlo.lowerings import LOWERINGS
from meshc.frontends.stablehlo.lowerings.tenstorrent import CACHE_WRITERS
from meshc.frontends.stablehlo.marks import declare_marked_state, move_marks_to_arguments
from meshc.frontends.stablehlo.meshes import Mesh, implied_mesh
from meshc.frontends.stablehlo.node import kind_of
from meshc.frontends.stablehlo.paths import result_paths, unlike
from meshc.frontends.stablehlo.refinement import with_static_shapes
from meshc.frontends.stablehlo.sharding_strings import adopt_sharding_strings
from meshc.frontends.stablehlo.shardings import check_groups, hinted, port_annotation
from meshc.frontends.stablehlo.source import new_context, read_module
from meshc.frontends.stablehlo.structure import (
    body_of,
    declared_count,
    entry_point,
    name_entry_main,
    reachable_ops,
)
from meshc.frontends.stablehlo.support import require_support
from meshc.ir.arrays import Array, element_type_of
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc.ir.provenance import set_donated_inputs
from meshc_dialects.support import TensorType


def load_stablehlo(
    model: StableHloModel,
    *,
    dims: Mapping[str, int],
    sample_inputs: Mapping[str, Array],
    unroll: bool,
    entry: Entry | None = None,
) -> Program:
    with new_context(), ir.Location.unknown(), np.errstate(all="ignore"):
        module, inputs = read_static_module(model, dims, sample_inputs, entry)
        adopt_sharding_strings(module)
        expand_derived_ops(module)
        program = _import_module(module, inputs, unroll=unroll)

        (function,), arguments = program.functions, [x.name for x in inputs if x.is_argument]
        set_donated_inputs(function, donations(entry_point(module), arguments, function))
        function.name = entry.name if entry else function.name
        return program


def read_static_module(
    model: StableHloModel,
    dims: Mapping[str, int],
    samples: Mapping[str, Array],
    entry: Entry | None = None,
) -> tuple[ir.Module, list[Input]]:
    module = read_module(model, entry=entry)
    name_entry_main(module, entry)
    move_marks_to_arguments(module)
    declare_chips(module)
    inputs = find_inputs(model, module, dims, samples)
    shapes = [input.shape for input in inputs if input.is_argument]
    return with_static_shapes(module, shapes), inputs


def _import_module(module: ir.Module, inputs: list[Input], *, unroll: bool) -> Program:
    names = Names(module)
    require_support(module, names, LOWERINGS)
    check_groups(module, names)

    program = Program.empty()
    builder = Builder(program)
    function, main = entry_point(module), program.functions[0]
    paths = unlike(names, {input.name: input.path for input in inputs if input.path})
    main.paths = paths | result_paths(module)

    def annotated(x: Tensor, name: str, side: str, index: int) -> Tensor:
        builder.node = name
        return hinted(x, port_annotation(function, side, index), module)

    arguments: list[Tensor] = []
    for input in inputs:
        value = program.add_input(input.name, TensorType(input.shape, element_type_of(input.dtype)))
        if input.is_argument:
            node = main.node_of(input.name)
            arguments.append(annotated(Tensor(builder, value), node, "arg", len(arguments)))

    importer = Importer(module, builder, names, Unrolling(builder, always=unroll), LOWERINGS)
    results = Scope(importer, _outer_mesh(module)).run(body_of(function), arguments)
    if not results:
        raise MeshcError("the module's main function returns nothing; return what it computes")

    program.set_outputs(
        {f"out{i}": annotated(x, f"out{i}", "res", i).value for i, x in enumerate(results)}
    )
    writers = {names.of(op) for op in reachable_ops(module) if kind_of(op) in CACHE_WRITERS}
    declare_marked_state(main, function, [x.name for x in inputs if x.is_argument], writers)
    return program


def _outer_mesh(module: ir.Module) -> Mesh | None:
    """The mesh of the ops that stand in no `sdy.manual_computation`."""
    replicas, partitions = declared_count(module, "replicas"), declared_count(module, "partitions")
    if replicas > 1 and partitions > 1:
        raise MeshcError(
            f"the module has {replicas} replicas of {partitions} partitions, as pmap around a "
            "sharded function gives; use one shard_map over all the chips"
        )

    ops = reachable_ops(module)
    if has_shard_edges(ops) or runs_on_each_chip(module):
        return implied_mesh(ops, replicas * partitions)
    return (1,) if replicas * partitions == 1 else None
