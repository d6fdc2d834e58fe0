"""Decides how each op is imported, and reports all that cannot be."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import FunctionProto, ModelProto, NodeProto, OperatorSetIdProto, defs

from meshc.frontends.common.reporting import unsupported_ops
from meshc.frontends.onnx.graphs import domain_of, node_names, schedule, subgraphs
from meshc.frontends.onnx.lowerings import LOWERINGS
from meshc.frontends.onnx.node import Lowering, Lowerings
from meshc.frontends.onnx.schemas import has_body, schema_of

OLDEST_OPSET = 7
NEWEST_OPSET = 29


def supported_ops() -> list[tuple[str, str]]:
    """The domain and type of each op that has a lowering, or a definition in terms of others."""
    composite = {(s.domain, s.name) for s in defs.get_all_schemas() if has_body(s)}
    return sorted(LOWERINGS.keys() | composite)


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


class Support:
    """The ways to import the ops of one model."""

    def __init__(self, model: ModelProto, custom_ops: Lowerings) -> None:
        self._model = model
        self._custom_ops = custom_ops
        self._lowerings = {**LOWERINGS, **custom_ops}
        self._functions = {
            (domain_of(f.domain), f.name, f.overload): f
            for f in model.functions
            if (domain_of(f.domain), f.name) not in custom_ops
        }

    def function(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get((domain_of(node.domain), node.op_type, node.overload))

    def lowering(self, node: NodeProto) -> Lowering | None:
        return self._lowerings.get((domain_of(node.domain), node.op_type))

    def require(self, nodes: Sequence[tuple[str, NodeProto]], opsets: Mapping[str, int]) -> None:
        """If any of these nodes is unsupported, refuses all such nodes of the whole model."""
        if not any(self._obstacle(node, opsets) for _, node in nodes):
            return

        raise unsupported_ops(
            list(self._model_obstacles()) or self._obstacles(nodes, opsets),
            f"Export it without them, at an opset from {OLDEST_OPSET} to {NEWEST_OPSET}, "
            "or cut them off with onnx.utils.extract_model. " + self._advice_on_specs(),
        )

    def _advice_on_specs(self) -> str:
        if not self._custom_ops:
            return "To add an op of your own, use --spec."

        nodes = ", ".join(f"{domain}.{op_type}" for domain, op_type in self._custom_ops)
        return f"Your specs stand for {nodes}; the keys `domain` and `onnx` change that."

    def _model_obstacles(self) -> Iterator[tuple[str, str]]:
        graph, opsets = self._model.graph, opsets_of(self._model.opset_import)
        yield from self._obstacles(schedule(graph.node, [v.name for v in graph.output]), opsets)

        for function in self._functions.values():
            nodes = _named(function.name, function.node)
            yield from self._obstacles(nodes, opsets | opsets_of(function.opset_import))

    def _obstacles(
        self, nodes: Iterable[tuple[str, NodeProto]], opsets: Mapping[str, int]
    ) -> Iterator[tuple[str, str]]:
        for name, node in nodes:
            if obstacle := self._obstacle(node, opsets):
                yield name, obstacle
            for graph in subgraphs(node):
                yield from self._obstacles(_named(name, graph.node), opsets)

    def _obstacle(self, node: NodeProto, opsets: Mapping[str, int]) -> str | None:
        """How to list a node's op among the unsupported ones, if it is one."""
        if self.function(node) is not None:
            return None

        domain = domain_of(node.domain)
        opset = opsets.get(domain, 0)
        schema = schema_of(domain, node.op_type, opset)
        if self.lowering(node) is None and not (schema and has_body(schema)):
            return f"{domain}.{node.op_type}" if domain else str(node.op_type)
        if not domain and not _is_known_version(node.op_type, opset):
            return f"{node.op_type} of opset {opset}"
        return None


def _is_known_version(op_type: str, opset: int) -> bool:
    """Whether the op means in this opset what it means in one that the lowerings know."""
    nearest = min(max(opset, OLDEST_OPSET), NEWEST_OPSET)
    actual, known = schema_of("", op_type, opset), schema_of("", op_type, nearest)
    if opset > defs.onnx_opset_version():
        return False
    if actual is None or known is None:
        return not defs.has(op_type)
    return actual.since_version == known.since_version


def _named(prefix: str, nodes: Sequence[NodeProto]) -> list[tuple[str, NodeProto]]:
    return [(f"{prefix}/{name}", node) for name, node in zip(node_names(nodes), nodes, strict=True)]
