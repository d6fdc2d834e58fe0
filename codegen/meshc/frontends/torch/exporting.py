"""Captures a `torch.nn.Module` or an `ExportedProgram` that the user holds in memory."""

import inspect
import warnings
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as pytree

from meshc.errors import MeshcError, Note
from meshc.frontends.torch.arguments import split_arguments
from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.decomposition import first_lines, quietly
from meshc.frontends.torch.ports import Tree, argument_trees, output_names
from meshc.frontends.torch.tensors import to_tensor

_PLAIN = (torch.Tensor, int, float, str, type(None), torch.SymInt, torch.SymFloat, torch.SymBool)


def capture_object(model: Any, inputs: Any) -> Capture:
    program, follows_samples = (
        (model, False) if isinstance(model, ExportedProgram) else _export(model, inputs)
    )
    call = program.module_call_graph[0].signature
    return Capture(
        program,
        argument_trees(Tree.from_spec(call.in_spec), call.forward_arg_names),
        output_names(Tree.from_spec(call.out_spec)),
        guards=program._guards_code,
        follows_samples=follows_samples,
    )


def _export(module: torch.nn.Module, inputs: Any) -> tuple[ExportedProgram, bool]:
    ordered, named = pytree.tree_map_only(np.ndarray, to_tensor, split_arguments(inputs))
    module = getattr(module, "_orig_mod", module)  # What `torch.compile` has wrapped.
    if isinstance(module, torch.jit.ScriptModule):
        raise MeshcError("TorchScript cannot be exported; give the module that it was made from")

    signature = inspect.signature(module.forward)
    try:
        bound = signature.bind(*ordered, **named)
    except TypeError as error:
        raise MeshcError(
            f"inputs= must give samples for {type(module).__name__}.forward"
            f"({', '.join(signature.parameters)}): {error}"
        ) from error

    # Inputs follow the order of `forward`. Tracing would take one tensor given twice for one input.
    order = [name for name in bound.arguments if name in named]
    named = {name: named[name] for name in (*order, *named)}
    ordered, named = pytree.tree_map_only(torch.Tensor, _own_copy, (ordered, named))

    dropped: set[str] = set()
    hook = module.register_forward_hook(lambda _, __, result: _only_tensors(result, dropped))
    try:
        with quietly(), torch.no_grad():
            traced = _trace(module, ordered, named)
    except Exception as error:
        raise MeshcError(
            f"torch.export cannot trace {type(module).__name__}: {first_lines(error)}\n"
            'Check the inputs, or use torch.compile(module, backend="meshc"), which leaves to '
            "Python what it cannot trace."
        ) from error
    finally:
        hook.remove()

    for name in sorted(dropped):
        message = f"the result's {name} is left out, since it is no tensor or pytree of tensors"
        warnings.warn(Note(message), stacklevel=2)
    return traced


def _trace(module: torch.nn.Module, ordered: Any, named: Any) -> tuple[ExportedProgram, bool]:
    """The program, and whether it took the values of tensors to get past Python's branches."""
    try:
        return torch.export.export(module, ordered, named, strict=False), False
    except GuardOnDataDependentSymNode:
        with torch._functorch.config.patch(fake_tensor_propagate_real_tensors=True):
            return torch.export.export(module, ordered, named, strict=False), True


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _only_tensors(result: Any, dropped: set[str]) -> Any:
    """Export refuses a result that holds other objects, such as the cache of a language model."""
    leaves, spec = pytree.tree_flatten(result)
    names = output_names(Tree.from_spec(spec))
    kept = {name: x for name, x in zip(names, leaves, strict=True) if isinstance(x, _PLAIN)}
    dropped.update(type(leaf).__name__ for leaf in leaves if not isinstance(leaf, _PLAIN))
    return kept if dropped else result
