"""Lets a model from PyTorch be called with the arguments of its `forward`."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from meshc.execution.model import CompiledModel
from meshc.frontends.torch import is_torch


def take_torch_arguments(program: CompiledModel, model: Any) -> None:
    """`model` is what the program was compiled from, with captures for PyTorch's models."""
    signatures = dict(program.functions)
    for name, signature in signatures.items():
        source = model[name] if isinstance(model, Mapping) else model
        if is_torch(source):
            signatures[name] = replace(signature, arguments=source.arguments)
    program.functions = MappingProxyType(signatures)
