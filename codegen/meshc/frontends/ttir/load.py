"""From a TTIR module to a program."""

from collections.abc import Mapping
from math import prod
from pathlib import Path

import numpy as np
from jaxlib.mlir import ir

from meshc.errors import MeshcError
from meshc.frontends.common.front_end import ImportOptions
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.stablehlo.attributes import shape_of
from meshc.frontends.stablehlo.importer import Importer, Scope
from meshc.frontends.stablehlo.interface import Input, find_inputs
from meshc.frontends.stablehlo.locations import Names
from meshc.frontends.stablehlo.marks import declare_marked_state
from meshc.frontends.stablehlo.meshes import Mesh
from meshc.frontends.stablehlo.paths import argument_paths, unlike
from meshc.frontends.stablehlo.source import new_context, read_module
from meshc.frontends.stablehlo.structure import (
    body_of,
    entry_point,
    name_entry_main,
    ops_in,
    reachable_ops,
)
from meshc.frontends.stablehlo.support import require_support
from meshc.frontends.ttir.lowerings import LOWERINGS
from meshc.frontends.ttir.source import TTIR, mesh_of
from meshc.ir.arrays import Array, element_type_of
from meshc.ir.builder import Builder
from meshc.ir.paths import by_port
from meshc.ir.program import Program
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import MeshShardDirection
from meshc_dialects.support import TensorType


def load_ttir(path: Path, options: ImportOptions) -> Program:
    with new_context(), ir.Location.unknown(), np.errstate(all="ignore"):
        module = read_module(path, TTIR, options.entry)
        name_entry_main(module, options.entry)
        names = Names(module)
        require_support(module, names, LOWERINGS)

        mesh = mesh_of(module)
        samples = by_port(argument_paths(path, module), options.sample_inputs)
        stacked = _stacked_inputs(module, mesh, samples)
        local = {name: array[0] if name in stacked else array for name, array in samples.items()}
        inputs = find_inputs(path, module, options.dims, local)

        program = _import_module(module, names, mesh, inputs, stacked)
        if options.entry:
            program.functions[0].name = options.entry.name
        return program


def _stacked_inputs(module: ir.Module, mesh: Mesh, samples: Mapping[str, Array]) -> set[str]:
    """The inputs whose sample has a further first dimension, with one tensor for each chip."""
    types = {f"arg{i}": each.type for i, each in enumerate(body_of(entry_point(module)).arguments)}
    return {
        name
        for name, array in samples.items()
        if isinstance(types.get(name), ir.RankedTensorType)
        and prod(mesh) > 1
        and array.shape == (prod(mesh), *shape_of(types[name]))
    }


def _import_module(
    module: ir.Module, names: Names, mesh: Mesh, inputs: list[Input], stacked: set[str]
) -> Program:
    program = Program.empty()
    builder, function, main = Builder(program), entry_point(module), program.functions[0]
    main.paths = unlike(names, {input.name: input.path for input in inputs if input.path})

    arguments: dict[str, Tensor] = {}
    for input in inputs:
        shape = (prod(mesh), *input.shape) if input.name in stacked else input.shape
        value = program.add_input(input.name, TensorType(shape, element_type_of(input.dtype)))
        builder.node = main.node_of(input.name)
        x = Tensor(builder, value)
        if input.name in stacked:
            x = _over_chips(x, mesh, MeshShardDirection.FullToShard).squeeze(0)
        arguments[input.name] = x

    initial = {name: x.value for name, x in arguments.items()}
    importer = Importer(module, builder, names, Unrolling(builder, always=False), LOWERINGS)
    results = Scope(importer, mesh).run(body_of(function), list(arguments.values()))

    # A cache is state whether or not the function returns it.
    caches = {name: x for name, x in arguments.items() if x.value is not initial[name]}
    returned = ops_in(body_of(function))[-1].operands
    joined = [x for x, value in zip(results, returned, strict=True) if _is_joined(value)]
    results += [x for x in caches.values() if x not in results]
    if not results:
        raise MeshcError("the module's main function returns nothing; return what it computes")

    outputs = {}
    whole = [*joined, *(x for name, x in caches.items() if name not in stacked)]
    for index, x in enumerate(results):
        builder.node = f"out{index}"
        if stacked and x not in whole:
            x = _over_chips(x.unsqueeze(0), mesh, MeshShardDirection.ShardToFull)
        outputs[builder.node] = x.value
    program.set_outputs(outputs)

    writers = {names.of(op) for op in reachable_ops(module) if op.name.endswith("_cache")}
    declare_marked_state(main, function, list(arguments), writers)
    return program


def _over_chips(x: Tensor, mesh: Mesh, direction: MeshShardDirection) -> Tensor:
    """Cuts or joins the first dimension, over all chips in row-major order."""
    axes = tuple(axis for axis, size in enumerate(mesh) if size > 1)
    groups = ops.ChipGroups(mesh=mesh, axes=axes)
    op = ops.MeshShardOp(x.value, direction=direction, groups=groups, dims=(0,) * len(axes))
    return x.emit(op)


def _is_joined(value: ir.Value) -> bool:
    if isinstance(op := value.owner, ir.Block) or op.name != "ttir.mesh_shard":
        return False
    return "shard_to_full" in str(op.attributes["shard_direction"])
