"""The back end of `torch.compile(module, backend="meshc")`, for inference.

`options=` takes the keywords of `meshc.compile`, such as `target`.
"""

import warnings
import zlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import fx

from meshc.api import compile
from meshc.errors import MeshcError, Note
from meshc.execution import CompiledModel
from meshc.frontends import load_model
from meshc.frontends.torch.dynamo import Fragment, is_weight
from meshc.frontends.torch.tensors import to_array, to_tensor
from meshc.ir.provenance import specialised_inputs

# One graph may serve each layer of a model, and each shape of its inputs.
_PROGRAMS_PER_GRAPH = 128

_latest: CompiledModel | None = None


def latest_program() -> CompiledModel:
    """The program that the back end ran last, whose `stats` are those of that call."""
    if _latest is None:
        raise MeshcError("the back end has run no program yet; call the compiled module first")
    return _latest


@dataclass(frozen=True)
class _Compiled:
    fragment: Fragment
    program: CompiledModel | None
    """None for a graph that neither returns nor changes a tensor."""

    fixed: list[int]
    """The positions of the arguments whose values are compiled in."""

    checksum: int


class Backend:
    """Runs one graph of TorchDynamo, which it compiles for each set of shapes and weights."""

    def __init__(
        self,
        graph: fx.GraphModule,
        example_inputs: Sequence[Any],
        options: Mapping[str, Any] | None = None,
        mode: str | None = None,
    ) -> None:
        """`mode` tunes PyTorch's own compiler, and means nothing here."""
        self._graph, self._options = graph, dict(options or {})
        placeholders = graph.graph.find_nodes(op="placeholder")
        self._are_weights = list(map(is_weight, placeholders, example_inputs))
        self._compiled: OrderedDict[tuple[Any, ...], _Compiled] = OrderedDict()

    def __call__(self, *arguments: Any) -> tuple[Any, ...]:
        global _latest
        compiled = self._compiled_for(arguments)
        fragment = compiled.fragment
        if compiled.program is None:
            return fragment.results({})

        _latest, inputs = compiled.program, fragment.inputs_among(arguments)
        arrays = compiled.program(**inputs)
        with torch.no_grad():
            for name in fragment.changed:
                inputs[name].copy_(to_tensor(arrays[name]))

        results = fragment.results(arrays)
        learning = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
        if not (learning and torch.is_grad_enabled()):
            return results
        return tuple(_NoGradient.apply(x, *learning) if _is_float(x) else x for x in results)

    def _compiled_for(self, arguments: Sequence[Any]) -> _Compiled:
        """A write to a weight through `.data` leaves no trace but its values, so those count."""
        pairs = zip(arguments, self._are_weights, strict=True)
        key = tuple(id(x) if is_fixed else _type_of(x) for x, is_fixed in pairs)
        known = self._compiled.pop(key, None)
        if known is None or known.checksum != _checksum(known.fixed, arguments):
            known = self._compile(arguments)

        self._compiled[key] = known
        if len(self._compiled) > _PROGRAMS_PER_GRAPH:
            self._compiled.popitem(last=False)
        return known

    def _compile(self, arguments: Sequence[Any]) -> _Compiled:
        fragment = Fragment.of(self._graph, arguments, self._are_weights)
        if fragment.is_idle:
            return _Compiled(fragment, None, [], 0)

        capture: Any = fragment.capture
        samples = capture.arguments.samples(fragment.inputs_among(arguments))
        assumed = specialised_inputs(load_model(capture, sample_inputs=samples))
        fixed = [*fragment.weights, *(fragment.inputs[each.name] for each in assumed)]
        with warnings.catch_warnings(action="ignore", category=Note):
            program = compile(capture, inputs=samples, **self._options)
        return _Compiled(fragment, program, fixed, _checksum(fixed, arguments))


class _NoGradient(torch.autograd.Function):
    """Makes a backward pass fail, where it would otherwise leave out this graph's gradients."""

    @staticmethod
    def forward(context: Any, result: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        return result.clone()

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        raise MeshcError("the meshc back end runs only forward passes; train the module without it")


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _type_of(value: Any) -> Any:
    return (value.shape, value.dtype) if isinstance(value, torch.Tensor) else value


def _checksum(positions: Sequence[int], arguments: Sequence[Any]) -> int:
    checksum = 0
    for index in positions:
        values = np.ascontiguousarray(to_array(arguments[index]))
        checksum = zlib.crc32(values.reshape(-1).view(np.uint8).data, checksum)
    return checksum
