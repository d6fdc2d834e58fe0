"""Walks a graph of ATen ops, and hands each node to its lowering."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import torch
from torch import fx

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import BOOL, F64, I64
from meshc.frontends.common.reporting import working_on
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.torch.lowerings import complex_lowering_of, lowering_of, name_of
from meshc.frontends.torch.node import Complex, Node, Scalar
from meshc.frontends.torch.sizes import Sizes
from meshc.frontends.torch.support import assertions, is_complex, live_nodes
from meshc.frontends.torch.tensors import dtype_of
from meshc.ir.builder import Builder
from meshc_dialects.support import VerifyError

_SCALAR_TYPES = {torch.SymBool: BOOL, torch.SymInt: I64, torch.SymFloat: F64}

# The types of the arguments that may be numbers on the device. All others are needed at once.
_OPERAND_TYPES = ("Tensor", "number", "Optional[Tensor]", "Optional[number]")


@dataclass
class Importer:
    builder: Builder
    statics: Statics
    unrolling: Unrolling
    sizes: Sizes
    names: Mapping[fx.Node, str]

    def number(self, size: Any) -> Any:
        """The value of a number, or of each in a list, that must be known at compile time."""
        if isinstance(size, list):
            return [self.number(each) for each in size]
        if isinstance(size, Scalar):
            return self.statics.value_of(size.tensor, "a size or a setting").item()
        return self.sizes.value(size)

    def run(self, graph: fx.GraphModule, arguments: Sequence[Any]) -> list[Any]:
        """Imports the body of a loop or a branch."""
        given = dict(zip(graph.graph.find_nodes(op="placeholder"), arguments, strict=True))
        results = self.walk(graph, given.__getitem__)[graph.graph.output_node()]
        return list(results) if isinstance(results, tuple | list) else [results]

    def walk(
        self, graph: fx.GraphModule, input: Callable[[fx.Node], Any], kept: Sequence[fx.Node] = ()
    ) -> dict[fx.Node, Any]:
        """The value of each node that the outputs or the kept nodes need."""
        nodes = live_nodes(graph, kept)
        self.unrolling.node_count.add(len(nodes))
        self._check_assertions(graph)

        values: dict[fx.Node, Any] = {}
        for node in nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "placeholder":
                values[node] = input(node)
            elif node.op == "get_attr":
                values[node] = getattr(graph, node.target)
            elif node.op == "output":
                values[node] = args[0]
            elif node.target is getitem:
                values[node] = args[0][args[1]]
            else:
                with working_on(self.builder, self.names[node]):
                    values[node] = self._call(node, args, kwargs)
        return values

    def _check_assertions(self, graph: fx.GraphModule) -> None:
        """Those on sizes. The device checks none on data."""
        for node in assertions(graph):
            condition, message = fx.node.map_arg(node.args, lambda each: each.meta["val"])
            if self.sizes.value(condition) is False:
                raise MeshcError(f"{self.names[node]}: {message}; give other sizes")

    def _call(self, source: fx.Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        op, expected = source.target, source.meta.get("val")
        lowering = complex_lowering_of(op) if is_complex(source) else lowering_of(op)
        assert lowering is not None

        try:
            if isinstance(expected, torch.Tensor) and not expected.is_complex():
                shape = [self.sizes.value(size) for size in expected.shape]
                if 0 in shape and None not in shape:
                    return Tensor.of(self.builder, np.empty(shape, dtype_of(expected.dtype)))

            arguments = self._by_name(op, args, kwargs)
            if lowering.needs_axis and next(iter(arguments.values())).rank == 0:
                arguments = {name: _with_axis(value) for name, value in arguments.items()}
            result = lowering.function(Node(name_of(op), arguments, source, self))
            return self._conformed(result, expected)
        except (VerifyError, ValueError, LookupError, ArithmeticError, MemoryError) as error:
            raise MeshcError(
                f"{op} cannot take ({', '.join(map(_describe, args))}): {error}; "
                "check the model and the shapes of its inputs"
            ) from error

    def _by_name(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(op, torch._ops.OpOverload):
            return {str(index): value for index, value in enumerate(args)} | dict(kwargs)

        arguments = {}
        for index, formal in enumerate(op._schema.arguments):
            value = (
                args[index] if index < len(args) else kwargs.get(formal.name, formal.default_value)
            )
            is_operand = str(formal.type) in _OPERAND_TYPES or formal.name == "index"
            arguments[formal.name] = value if is_operand else self.number(value)
        return arguments

    def _conformed(self, result: Any, expected: Any) -> Any:
        """Gives results the types that PyTorch has inferred, and checks their shapes."""
        if isinstance(result, tuple | list):
            return [self._conformed(*pair) for pair in zip(result, expected, strict=False)]
        if isinstance(result, Complex):
            return Complex(*(self._conformed(x, expected) for x in (result.real, result.imag)))
        if not isinstance(result, Tensor):
            return result
        if not isinstance(expected, torch.Tensor):
            return Scalar(result.reshape().astype(_SCALAR_TYPES.get(type(expected), result.dtype)))

        result = result.reshape() if expected.dim() == 0 else result
        shape = [self.sizes.value(size) for size in expected.shape]
        if None not in shape and tuple(shape) != result.shape:
            raise ValueError(f"the result has shape {list(result.shape)}, not {shape}")
        return result.astype(dtype_of(expected.dtype))


def _with_axis(value: Any) -> Any:
    return value.reshape(1) if isinstance(value, Tensor) and value.rank == 0 else value


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype.name}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value))}]"
    return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__
