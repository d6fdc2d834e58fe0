"""Merges the names under which a program reaches one buffer, as a static cache has two."""

from collections.abc import Hashable
from copy import deepcopy

import torch
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, OutputKind

from meshc.frontends.torch.tensors import has_values


def merge_aliases(program: ExportedProgram) -> ExportedProgram:
    """PyTorch cannot remove the mutation of a tensor with two names. The first buffer's stays."""
    signature, tensors = program.graph_signature, {**program.state_dict, **program.constants}
    if any(spec.kind != OutputKind.USER_OUTPUT for spec in signature.output_specs):
        return program  # It has no mutation left.

    buffers: dict[Hashable, int] = {}
    merged: dict[int, int] = {}
    for kind in (InputKind.BUFFER, InputKind.CONSTANT_TENSOR):
        for position, spec in enumerate(signature.input_specs):
            if spec.kind == kind and (key := _identity(tensors[spec.target])) in buffers:
                merged[position] = buffers[key]
            elif spec.kind == kind == InputKind.BUFFER:
                buffers[key] = position
    if not merged:
        return program

    module = deepcopy(program.graph_module)
    nodes = module.graph.find_nodes(op="placeholder")
    outputs = deepcopy(signature.output_specs)
    for position, kept in merged.items():
        for spec in outputs:
            if spec.arg.name == nodes[position].name:
                spec.arg.name = nodes[kept].name
        nodes[position].replace_all_uses_with(nodes[kept])
        module.graph.erase_node(nodes[position])
    module.recompile()

    gone = {signature.input_specs[position].target for position in merged}
    inputs = [spec for i, spec in enumerate(signature.input_specs) if i not in merged]
    return program._update(
        module,
        ExportGraphSignature(inputs, outputs),
        state_dict={name: x for name, x in program.state_dict.items() if name not in gone},
        constants={name: x for name, x in program.constants.items() if name not in gone},
    )


def _identity(tensor: torch.Tensor) -> Hashable:
    is_stored = has_values(tensor) and tensor.layout == torch.strided and tensor.numel()
    return (
        (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if is_stored
        else id(tensor)
    )
