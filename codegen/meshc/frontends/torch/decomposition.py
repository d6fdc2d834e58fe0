"""Has PyTorch remove mutation, and rewrite each op that has no lowering into those of core ATen."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.export import ExportedProgram, default_decompositions

from meshc.errors import MeshcError
from meshc.frontends.torch.lowerings import lowering_of

# PyTorch has rules for these too, which `torch.export` does not apply by itself.
_FURTHER = (
    "addmv dist linalg_cross native_dropout _unsafe_index "
    "permute_copy slice_copy select_copy view_copy unbind_copy split_copy narrow_copy"
)


def decompose(program: ExportedProgram) -> ExportedProgram:
    try:
        with quietly():
            return program.run_decompositions(_table())
    except Exception as error:
        raise MeshcError(
            f"PyTorch cannot decompose the program into core ATen: {first_lines(error)}\n"
            f"Change the model, or export it again with this PyTorch, {torch.__version__}."
        ) from error


def is_decomposed(op: Any) -> bool:
    """Whether an op leaves the graph: by a rule, as a composite, or as a mutation or a check."""
    is_composite = op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return bool(op in _table() or is_composite or op._schema.is_mutable or not op._schema.returns)


@cache
def _table() -> dict[Any, Any]:
    further = get_decompositions([getattr(torch.ops.aten, name) for name in _FURTHER.split()])
    rules = {**further, **default_decompositions().materialize()}
    return {op: rule for op, rule in rules.items() if lowering_of(op) is None}


@contextmanager
def quietly() -> Iterator[None]:
    """PyTorch warns of its own internals while it traces, and prints the graph with an error."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def first_lines(error: Exception) -> str:
    """PyTorch's messages go on for pages."""
    return str(error).strip().partition("\n\n")[0][:600] or type(error).__name__
