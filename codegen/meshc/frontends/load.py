"""Hands a model to the front end for its format."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from xdsl.transforms.dead_code_elimination import is_trivially_dead

from meshc.custom import NO_CUSTOM_OPS, CustomOps
from meshc.errors import MeshcError
from meshc.file_claims import claim_input
from meshc.frontends import checkpoint, designs, onnx, stablehlo, torch, ttir
from meshc.frontends.common.front_end import Entry, ImportOptions
from meshc.frontends.onnx.source import OnnxModel
from meshc.ir.arrays import Array
from meshc.ir.program import Program

Model: TypeAlias = (
    OnnxModel | stablehlo.StableHloModel | torch.TorchObject | checkpoint.DecoderModel
)

FRONT_ENDS = (
    checkpoint.FRONT_END,
    torch.FRONT_END,
    designs.FRONT_END,
    ttir.FRONT_END,
    stablehlo.FRONT_END,
    onnx.FRONT_END,
)
"""The first one that reads a model imports it."""


def load_model(
    model: Model,
    *,
    dims: Mapping[str, int] = {},
    sample_inputs: Mapping[str, Array] = {},
    extra_outputs: Sequence[str] = (),
    custom_ops: CustomOps = NO_CUSTOM_OPS,
    unroll: bool = False,
    entry: Entry | None = None,
    overwritten: Sequence[str] = (),
    allow_pickle: bool = False,
) -> Program:
    """Imports a model, with every shape made static.

    Symbolic dimensions take their sizes from `dims` and `sample_inputs`. With `unroll`, the
    program has no loops or branches. `entry` picks a function of an .mlir file. `allow_pickle`
    lets a .pt2 file run the pickles that hold its weights.

    The rest is for ONNX. An input whose value decides a shape or a branch is assumed to equal its
    sample; `specialised_inputs` lists those. `extra_outputs` names values of the main graph to
    return after the model's own outputs. `custom_ops` take the nodes that they stand for, even if
    meshc or the model has its own definition. `overwritten` are patterns for the inputs that an
    output will overwrite, so that an attention appends to such a cache where it lies.
    """
    if isinstance(model, str | Path):
        claim_input(Path(model))

    front_end = next(each for each in FRONT_ENDS if each.reads(model))
    options = ImportOptions(
        dims, sample_inputs, extra_outputs, custom_ops, unroll, entry, overwritten, allow_pickle
    )
    program = front_end.load(model, options)
    if entry and entry.is_required and program.functions[0].name != entry.name:
        raise MeshcError(
            f"the model has no function '{entry.name}'; leave out --entry, which picks one of an "
            ".mlir file, or of several models that are given as NAME=MODEL"
        )
    if not front_end.is_verbatim:
        _remove_unused_ops(program)
    return program


def _remove_unused_ops(program: Program) -> None:
    """Drops the shape and loop arithmetic, whose results have become attributes."""
    for op in reversed(program.ops()):
        if is_trivially_dead(op):
            program.erase(op)
