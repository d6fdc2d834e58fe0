"""Walks graphs and function bodies, and hands each node to its lowering."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    TypeProto,
)

from meshc.errors import MeshcError
from meshc.frontends.common.limits import MAX_RANK, check_nesting
from meshc.frontends.common.reporting import working_on
from meshc.frontends.common.statics import Statics
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.onnx.graphs import domain_of, schedule
from meshc.frontends.onnx.initializers import TensorReader
from meshc.frontends.onnx.node import Node, Value
from meshc.frontends.onnx.schemas import check_signature, definition_of, schema_of
from meshc.frontends.onnx.support import Support, opsets_of
from meshc.ir.arrays import Array
from meshc_dialects.support import VerifyError


@dataclass
class Importer:
    """What all scopes of one model share."""

    reader: TensorReader
    support: Support
    statics: Statics
    unrolling: Unrolling

    # Patterns for the inputs that are state, in which `*` stands for any text.
    overwritten: Sequence[str]


@dataclass(frozen=True)
class Scope:
    """The values that one graph or function body can see."""

    importer: Importer
    opsets: Mapping[str, int]
    outer: "Scope | None" = None
    depth: int = 0

    # The attributes of the function call that this is the body of.
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)

    # Nodes are named `path/own name`. In ONNX's definition of an op they all take the path alone,
    # because the user's model has only the one node.
    path: str = ""
    is_definition: bool = False

    values: dict[str, Value] = field(default_factory=dict)
    stored: dict[str, TensorProto | SparseTensorProto] = field(default_factory=dict)
    declared: dict[str, TypeProto] = field(default_factory=dict)

    @property
    def reader(self) -> TensorReader:
        return self.importer.reader

    @property
    def unrolling(self) -> Unrolling:
        return self.importer.unrolling

    @property
    def statics(self) -> Statics:
        return self.importer.statics

    def static(self, tensor: Tensor, role: str) -> Array:
        return self.importer.statics.value_of(tensor, role)

    def sample(self, tensor: Tensor) -> Array | None:
        """The values under the sample inputs, if any, without specialising the program on them."""
        statics = self.importer.statics
        with suppress(MeshcError):
            return Statics(statics.program, statics.samples).value_of(tensor, "")
        return None

    def is_overwritten(self, name: str) -> bool:
        """Whether a value is an input whose buffer an output of the model shares."""
        expressions = (
            ".*".join(map(re.escape, each.split("*"))) for each in self.importer.overwritten
        )
        return self.depth == 0 and any(re.fullmatch(each, name, re.DOTALL) for each in expressions)

    def declared_size(self, name: str, axis: int) -> int | None:
        """The size that the model states for one dimension of a value, if it is a number."""
        sizes = self.declared.get(name, TypeProto()).tensor_type.shape.dim
        return (sizes[axis].dim_value or None) if axis < len(sizes) else None

    def run(self, graph: GraphProto, arguments: Sequence[Value], name: str) -> list[Value]:
        """Imports a subgraph, which sees this scope's values too."""
        if len(arguments) != len(graph.input):
            raise ValueError(f"its body takes {len(graph.input)} inputs, not {len(arguments)}")

        values = {v.name: argument for v, argument in zip(graph.input, arguments, strict=True)}
        inner = replace(
            self, outer=self, depth=self.depth + 1, path=name, values=values, stored={}, declared={}
        )
        return inner.import_graph(graph, [output.name for output in graph.output])

    def import_graph(self, graph: GraphProto, outputs: Sequence[str]) -> list[Value]:
        self.stored.update({tensor.name: tensor for tensor in graph.initializer})
        self.stored.update({tensor.values.name: tensor for tensor in graph.sparse_initializer})
        self.declared.update({v.name: v.type for v in (*graph.value_info, *graph.output)})
        return self._import_nodes(graph.node, outputs)

    def _import_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        check_nesting(self.depth)
        self.unrolling.node_count.add(len(nodes) + 1)
        named = [(self._qualified(name), node) for name, node in schedule(nodes, outputs)]
        self.importer.support.require(named, self.opsets)

        for name, proto in named:
            with working_on(self.reader.builder, name):
                self._import_node(name, proto)
        return [self._look_up(name) for name in outputs]

    def _qualified(self, name: str) -> str:
        if self.is_definition:
            return self.path
        return f"{self.path}/{name}" if self.path else name

    def _look_up(self, name: str) -> Value:
        if not name:
            return None
        if name not in self.values and name in self.stored:
            with working_on(self.reader.builder, name):
                self.values[name] = self.reader.read(self.stored[name])

        if name in self.values:
            return self.values[name]
        if self.outer is None:
            raise MeshcError(f"nothing in the model produces '{name}'; export the model again")
        return self.outer._look_up(name)

    def _import_node(self, name: str, proto: NodeProto) -> None:
        domain = domain_of(proto.domain)
        opset = self.opsets.get(domain, 0)
        schema = schema_of(domain, proto.op_type, opset)
        inputs = [self._look_up(value) for value in proto.input]
        node = Node(name, proto, opset, schema, inputs, self._attributes_of(proto), self)

        try:
            outputs = self._outputs_of(node)
        except (VerifyError, ValueError, LookupError, ArithmeticError, MemoryError) as error:
            raise MeshcError(
                f"{proto.op_type} cannot take ({', '.join(map(_describe, inputs))}): {error}; "
                "check the model and the shapes of its inputs"
            ) from error

        if any(proto.output[len(outputs) :]):
            raise node.unsupported(f"{len(proto.output)} outputs")
        if any(isinstance(output, Tensor) and output.rank > MAX_RANK for output in outputs):
            raise node.unsupported(f"a result of over {MAX_RANK} dimensions")
        self.values.update(zip(proto.output, outputs, strict=False))

    def _attributes_of(self, proto: NodeProto) -> dict[str, AttributeProto]:
        attributes = {}
        for attribute in proto.attribute:
            if not attribute.ref_attr_name:
                attributes[attribute.name] = attribute
            elif attribute.type == AttributeProto.GRAPH:
                raise MeshcError("a function's attribute cannot be a graph; inline the function")
            elif attribute.ref_attr_name in self.attributes:
                attributes[attribute.name] = self.attributes[attribute.ref_attr_name]
        return attributes

    def _outputs_of(self, node: Node) -> Sequence[Value]:
        support = self.importer.support
        if (function := support.function(node.proto)) is not None:
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._call(function, node, defaults, is_definition=False)

        if node.schema is not None:
            check_signature(node)
        if (lowering := support.lowering(node.proto)) is not None:
            outputs = lowering(node)
            if node.schema is None:
                node.check_all_consulted()
            return outputs if isinstance(outputs, tuple) else [outputs]

        assert node.schema is not None
        declared = node.schema.attributes.values()
        defaults = {a.name: a.default_value for a in declared if a.default_value.type}
        return self._call(definition_of(node), node, defaults, is_definition=True)

    def _call(
        self,
        function: FunctionProto,
        node: Node,
        defaults: dict[str, AttributeProto],
        *,
        is_definition: bool,
    ) -> list[Value]:
        if len(node.inputs) > len(function.input):
            raise ValueError(f"the function takes {len(function.input)} inputs")

        omitted: dict[str, Value] = dict.fromkeys(function.input)
        body = Scope(
            self.importer,
            {**self.opsets, **opsets_of(function.opset_import)},
            depth=self.depth + 1,
            attributes=defaults | node.attributes,
            path=node.name,
            is_definition=is_definition,
            values=omitted | dict(zip(function.input, node.inputs, strict=False)),
        )
        wanted = [name if node.wants(i) else "" for i, name in enumerate(function.output)]
        return body._import_nodes(function.node, wanted)


def _describe(value: Value) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype.name}{list(value.shape)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"
