"""Runs a StableHLO model without meshc: on XLA, with a host device for each chip."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jax.extend.sharding import GSPMDSharding
from jaxlib import xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from meshc.errors import MeshcError
from meshc.frontends.common.front_end import Entry
from meshc.frontends.stablehlo import StableHloModel
from meshc.frontends.stablehlo.attributes import members_of, shape_of
from meshc.frontends.stablehlo.chip_count import runs_on_each_chip
from meshc.frontends.stablehlo.load import read_static_module
from meshc.frontends.stablehlo.marks import drop_foreign_attributes
from meshc.frontends.stablehlo.source import bytecode_of, new_context
from meshc.frontends.stablehlo.structure import (
    body_of,
    declared_count,
    entry_point,
    nested_ops,
    ops_in,
)
from meshc.frontends.ttir import is_ttir
from meshc.ir.arrays import Array


def xla_outputs(
    model: StableHloModel, inputs: Mapping[str, Array], entry: Entry | None = None
) -> dict[str, Array]:
    if is_ttir(model):
        raise MeshcError(
            "there is no reference that runs TTIR; check the StableHLO that tt-xla writes beside "
            "it, or use `meshc run` and compare the outputs yourself"
        )
    try:
        with new_context(), ir.Location.unknown(), jax.enable_x64(True):
            module, ports = read_static_module(model, {}, inputs, entry)
            drop_foreign_attributes(module)
            if declared_count(module, "partitions") > 1 and runs_on_each_chip(module):
                _make_replicas_of_partitions(module)
            results = _run(module, [inputs[port.name] for port in ports if port.is_argument])
    except jax.errors.JaxRuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        raise MeshcError(
            f"XLA, the reference, cannot run the model: {reason}; "
            "use `meshc run` and compare the outputs yourself"
        ) from error
    return {f"out{index}": result for index, result in enumerate(results)}


def _make_replicas_of_partitions(module: ir.Module) -> None:
    """XLA would split a function over its partitions, but runs all of it on each replica."""
    attributes = module.operation.attributes
    attributes["mhlo.num_replicas"] = attributes["mhlo.num_partitions"]
    del attributes["mhlo.num_partitions"]

    for op in list(nested_ops(module.operation)):
        for name in ("channel_handle", "use_global_device_ids"):
            if name in op.attributes:
                del op.attributes[name]

        if op.name in ("stablehlo.partition_id", "stablehlo.replica_id"):
            with ir.InsertionPoint(op):
                zero = stablehlo.constant(ir.DenseElementsAttr.get(np.zeros((), np.uint32)))
                chip = stablehlo.replica_id()
            op.result.replace_all_uses_with(chip if op.name.endswith("partition_id") else zero)
            op.erase()


def _run(module: ir.Module, arguments: list[Array]) -> list[Array]:
    replicas, partitions = declared_count(module, "replicas"), declared_count(module, "partitions")
    chips = replicas * partitions
    uses_shardy = any(op.name == "sdy.mesh" for op in nested_ops(module.operation))
    returned = ops_in(body_of(entry_point(module)))[-1].operands
    shapes = [shape_of(type) for value in returned for type in members_of(value.type)]

    # A client of its own leaves the devices of the user's JAX alone.
    client = xla_client.make_cpu_client(num_devices=chips)
    devices = client.devices()

    options = get_compile_options(
        replicas, partitions, np.reshape(devices, (replicas, partitions)), backend=client
    )
    options.executable_build_options.use_spmd_partitioning = partitions > 1
    options.executable_build_options.use_shardy_partitioner = uses_shardy
    executable = client.compile_and_load(bytecode_of(module), devices, options)

    def shardings(protos: list[Any] | None, count: int) -> list[Any]:
        whole = [xla_client.HloSharding.replicate()] * count
        return [GSPMDSharding(devices, sharding) for sharding in protos or whole]

    places = shardings(executable.get_parameter_shardings(), len(arguments))
    results = executable.execute_sharded(jax.device_put(arguments, places))
    pieces = results.disassemble_into_single_device_arrays()
    places = shardings(executable.get_output_shardings(), len(pieces))
    joined = map(jax.make_array_from_single_device_arrays, shapes, places, pieces)
    return list(map(np.asarray, joined))
