"""Runs an exported program without meshc: op by op, in eager PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import carrier
from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.decomposition import first_lines
from meshc.frontends.torch.load import VALUE_PREFIX, result_names
from meshc.frontends.torch.sizes import bind_sizes
from meshc.frontends.torch.tensors import to_array, to_tensor
from meshc.ir.arrays import Array


class EagerReference:
    name = "eager PyTorch"

    def __init__(
        self, capture: Capture, inputs: Mapping[str, Array], dims: Mapping[str, int]
    ) -> None:
        """The inputs include the state."""
        self._capture, self._inputs = capture, inputs
        self._sizes = bind_sizes(capture, dims, inputs)

    def outputs(self) -> dict[str, Array]:
        """Those of the program as it was exported, so a faulty decomposition shows too."""
        capture, program = self._capture, self._capture.program
        results, tensors = self._run(program, lambda _, value: value)

        # A program either changes its buffers and inputs in place, or returns their new values.
        ports = {node.name: name for name, node in capture.user_inputs(program).items()}
        own = []
        for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
            if spec.kind in (OutputKind.USER_OUTPUT, OutputKind.LOSS_OUTPUT):
                own.append(result)
            else:
                tensors[ports.get(spec.target, spec.target)] = result

        names, returned = result_names(capture), iter(own)
        kinds = (spec.kind for spec in capture.core.graph_signature.output_specs)
        values = {
            name: tensors[name] if "MUTATION" in kind.name else next(returned)
            for name, kind in zip(names, kinds, strict=True)
        }
        return {name: _array(x) for name, x in values.items() if not isinstance(x, str | None)}

    def values(self, wanted: Sequence[str], given: Mapping[str, Array]) -> dict[str, Array]:
        """Values of the core graph. Each that is given replaces the node's own for later nodes."""
        found = {}

        def visit(node: fx.Node, value: Any) -> Any:
            name = VALUE_PREFIX + node.name
            if name in wanted:
                found[name] = _array(value)
            if name in given and given[name].shape == value.shape:
                # Later views rely on the strides, and a broadcast's cannot be written through.
                is_broadcast = 0 in value.stride()
                like = (
                    torch.empty(value.shape, dtype=value.dtype) if is_broadcast else value.clone()
                )
                return like.copy_(to_tensor(given[name]))
            return value

        self._run(self._capture.core, visit)
        return found

    def _run(
        self, program: ExportedProgram, visit: Callable[[fx.Node, Any], Any]
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """The graph's outputs, and its inputs by name as it has left them."""
        ports, tensors = iter(self._capture.inputs), {}
        placeholders = program.graph.find_nodes(op="placeholder")
        arguments = []
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
            name = next(ports) if spec.kind == InputKind.USER_INPUT else spec.target
            example = node.meta.get("val")
            if name in self._inputs:
                tensors[name] = torch.empty(self._inputs[name].shape, dtype=example.dtype)
                tensors[name].copy_(to_tensor(self._inputs[name]))
            elif spec.kind == InputKind.USER_INPUT:
                tensors[name] = self._sizes.value(
                    self._capture.arguments.constants.get(name, example)
                )
            else:
                # A file's weights are mapped read-only, and a buffer may be written to.
                weight = self._capture.weight(name, program)
                tensors[name] = weight if spec.kind == InputKind.PARAMETER else weight.clone()
            arguments.append(tensors[name])

        class Visiting(fx.Interpreter):
            def run_node(self, node: fx.Node) -> Any:
                return visit(node, super().run_node(node))

            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                """Where PyTorch leaves a result open, the reference chooses as meshc does."""
                if target is torch.ops.aten.sort.default:
                    settings = dict(zip(("dim", "descending"), args[1:], strict=False))
                    return torch.sort(args[0], stable=True, **settings, **kwargs)
                result = super().call_function(target, args, kwargs)
                return result.zero_() if str(target).startswith("aten.empty") else result

        try:
            with torch.no_grad():
                results = Visiting(program.graph_module).run(*arguments, enable_io_processing=False)
        except Exception as error:
            raise MeshcError(
                f"PyTorch, the reference, cannot run the model: {first_lines(error)}; "
                "give inputs that it takes with --inputs"
            ) from error
        return results, tensors


def _array(value: Any) -> Array:
    array = to_array(value) if isinstance(value, torch.Tensor) else np.asarray(value)
    return array.astype(carrier(array.dtype))
