"""Applies `--parameters`, which turns inputs into weights."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.ir import SSAValue

from meshc.errors import MeshcError
from meshc.ir.arrays import Array, numpy_dtype
from meshc.ir.builder import Builder
from meshc.ir.declared_state import declared_state, shares_state
from meshc.ir.function import Function
from meshc.ir.program import Program
from meshc.ir.provenance import specialised_inputs
from meshc.passes.graph.state_patterns import inputs_named, requested_tensors
from meshc_dialects import meshc as ops
from meshc_dialects.support import type_of


def bind_parameters(program: Program, values: Mapping[str, Array]) -> None:
    """Makes inputs weights, so that their transposes and other preparations leave the device."""
    specialised = {each.name for each in specialised_inputs(program)}
    bound: dict[Function, dict[str, Array]] = {}
    for spelling, function, name in inputs_named(program, values, "--parameters"):
        if declared_state(function).get(name):
            raise MeshcError(f"--parameters: the model updates '{spelling}'; leave it out")
        if program.qualified(function, name) in specialised:
            raise MeshcError(
                f"--parameters: '{spelling}' decides a shape or a branch; give it with "
                "--inputs only"
            )
        bound.setdefault(function, {})[name] = values[spelling]

    for function, arrays in bound.items():
        inputs = function.inputs
        for name, array in arrays.items():
            builder = Builder(program, function.start, function.node_of(name))
            weight = builder.constant(_fitted(builder.node, array, inputs[name]))
            program.replace_uses(inputs[name], weight)
        function.remove_inputs(arrays)


def assume_parameters(
    program: Program, state: Sequence[str], resident: Sequence[str]
) -> dict[Function, dict[str, SSAValue]]:
    """Makes the model's own parameters weights without values, for a dry run, and gives those.

    The ones that `--state` or `--resident` names stay as they are.
    """
    tensors = requested_tensors(program, state, resident)
    kept = {port for tensor in tensors for port in tensor.inputs.items()}

    weights: dict[Function, dict[str, SSAValue]] = {}
    for function in program.functions:
        inputs, own = function.inputs, weights.setdefault(function, {})
        for name, output in () if shares_state(function) else declared_state(function).items():
            if name in inputs and not output and (function, name) not in kept:
                type, file = type_of(inputs[name]), f"placeholder:{function.name}:{name}"
                op = ops.ParameterOp(shape=type.shape, element=type.element, file=file)
                own[name] = Builder(program, function.start, function.node_of(name)).emit(op)
                program.replace_uses(inputs[name], own[name])
        if own:
            function.remove_inputs(own)
    return weights


def _fitted(name: str, array: Array, input: SSAValue) -> Array:
    type = type_of(input)
    dtype = numpy_dtype(type.element)
    is_exact = dtype.kind in "biu"
    with np.errstate(all="ignore"):
        converted = np.array(array, dtype) if array.dtype.kind in "biufV" else None
    if converted is None or array.shape != type.shape or (is_exact and (converted != array).any()):
        raise MeshcError(
            f"--parameters: '{name}' is {array.dtype} {list(array.shape)}, but the model takes "
            f"{type.element} {list(type.shape)}; give it that shape, and values of that type"
        )
    return converted
