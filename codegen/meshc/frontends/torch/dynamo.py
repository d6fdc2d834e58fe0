"""Exports a graph that TorchDynamo has captured, whose weights and sizes are all arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import fx
from torch.export.graph_signature import OutputKind

from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.exporting import capture_object
from meshc.frontends.torch.load import result_names
from meshc.frontends.torch.names import PATH_KEY, module_path, plain_path
from meshc.frontends.torch.tensors import to_tensor
from meshc.ir.arrays import Array


@dataclass(frozen=True)
class Fragment:
    """One graph, exported for the shapes of one call. Positions are those among its arguments."""

    capture: Capture
    inputs: dict[str, int]
    weights: list[int]
    changed: list[str]
    """The inputs that the graph writes to. Each has an output of its name."""

    outputs: list[tuple[str, Any]]
    """Each result's name, and what it was while the graph was traced."""

    @classmethod
    def of(
        cls, graph: fx.GraphModule, arguments: Sequence[Any], are_weights: Sequence[bool]
    ) -> Self:
        capture = capture_object(_Replay(graph), tuple(arguments))
        names, specs = result_names(capture), capture.core.graph_signature.output_specs
        kinds = {name: spec.kind for name, spec in zip(names, specs, strict=True)}
        changed = [name for name, kind in kinds.items() if kind == OutputKind.USER_INPUT_MUTATION]

        inputs, weights, frozen = {}, [], {}
        for index, node in enumerate(graph.graph.find_nodes(op="placeholder")):
            name = capture.inputs[index]
            if are_weights[index] and name not in changed:
                weights.append(index)
                frozen[name] = plain_path(_source_of(node)) or name, arguments[index]
            elif isinstance(arguments[index], torch.Tensor):
                inputs[name] = index

        results = zip(names, capture.core.graph.output_node().args[0], strict=True)
        outputs = [
            (name, getattr(x, "meta", {"val": x})["val"])
            for name, x in results
            if name not in changed
        ]
        capture.frozen = frozen
        return cls(capture, inputs, weights, changed, outputs)

    @property
    def is_idle(self) -> bool:
        computed = (torch.Tensor, *torch.types.py_sym_types)
        return not (self.changed or any(isinstance(x, computed) for _, x in self.outputs))

    def inputs_among(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return {name: arguments[index] for name, index in self.inputs.items()}

    def results(self, arrays: Mapping[str, Array]) -> tuple[Any, ...]:
        """What the graph returns. Later Python may rely on a tensor's strides."""

        def result(name: str, traced: Any) -> Any:
            if not isinstance(traced, torch.Tensor):
                return (
                    arrays[name].item() if isinstance(traced, torch.types.py_sym_types) else traced
                )
            values = to_tensor(arrays[name]).to(traced.dtype)
            order = sorted(range(traced.dim()), key=lambda axis: -traced.stride(axis))
            if 0 in traced.stride():
                return values
            return torch.empty_permuted(values.shape, order, dtype=values.dtype).copy_(values)

        return tuple(result(*output) for output in self.outputs)


class _Replay(torch.nn.Module):
    """Runs a graph so that the nodes that export traces keep the paths of their modules."""

    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__()
        self.graph = graph

    def forward(self, *arg: Any) -> Any:
        with fx.traceback.preserve_node_meta():
            return _Naming(self.graph).run(*arg)


class _Naming(fx.Interpreter):
    def run_node(self, node: fx.Node) -> Any:
        node.meta["custom"] = {**node.meta.get("custom", {}), PATH_KEY: module_path(node)}
        return super().run_node(node)


def is_weight(placeholder: fx.Node, example: Any) -> bool:
    return isinstance(example, torch.nn.Parameter) or "._buffers[" in _source_of(placeholder)


def _source_of(placeholder: fx.Node) -> str:
    """The Python expression by which TorchDynamo reaches an argument."""
    source = getattr(placeholder, "_dynamo_source", None)
    return str(getattr(source, "name", ""))
