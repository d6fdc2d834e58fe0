"""Finds the nodes that a program needs, and refuses all unsupported ones in one message."""

import re
from collections.abc import Iterable, Iterator, Mapping
from operator import getitem
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from meshc.frontends.common.reporting import unsupported_ops
from meshc.frontends.torch.decomposition import is_decomposed
from meshc.frontends.torch.lowerings import complex_lowering_of, lowering_of
from meshc.frontends.torch.names import subgraphs
from meshc.frontends.torch.vetting import Json, operator_named

_CURE = (
    "Write them with other ops, or compute them outside the model. "
    "docs/guide/pytorch.md says what is supported."
)
_RANDOM = "which draws random numbers (for dropout, call module.eval() before exporting)"


def assertions(module: GraphModule) -> list[Node]:
    target = torch.ops.aten._assert_scalar.default
    return list(module.graph.find_nodes(op="call_function", target=target))


def live_nodes(module: GraphModule, kept: Iterable[Node] = ()) -> list[Node]:
    """Those that the outputs and the kept ones depend on, in order."""
    live = {module.graph.output_node(), *kept}
    for node in reversed(module.graph.nodes):
        if node in live:
            live.update(node.all_input_nodes)
    return [node for node in module.graph.nodes if node in live]


def is_complex(node: Node) -> bool:
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return any(isinstance(value, torch.Tensor) and value.is_complex() for value in values)


def require_support(module: GraphModule, names: Mapping[Node, str], kept: Iterable[Node]) -> None:
    if found := [(names[node], obstacle) for node, obstacle in _obstacles(module, kept)]:
        raise unsupported_ops(dict.fromkeys(found), _CURE)


def _obstacles(module: GraphModule, kept: Iterable[Node] = ()) -> Iterator[tuple[Node, str]]:
    for node in live_nodes(module, kept):
        if node.op != "call_function" or node.target is getitem:
            continue
        if is_complex(node):
            if complex_lowering_of(node.target) is None:
                yield node, f"{_label(node.target)} of complex numbers"
        elif lowering_of(node.target) is None:
            yield node, _label(node.target)
        for graph in subgraphs(node):
            yield from _obstacles(graph)


def _label(op: Any) -> str:
    name = str(op).removesuffix(".default")
    is_random = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
    return f"{name}, {_RANDOM}" if is_random else name


def refuse_unregistered(nodes: Iterable[Json]) -> None:
    """A file with an unknown custom op cannot be decomposed, so its other ops are judged as is."""
    found, any_unknown = [], False
    for node in nodes:
        if not node["target"].startswith("torch.ops."):
            continue
        stack = node["metadata"].get("nn_module_stack", "")
        path = "".join(re.findall(r"(?:^|;)[^,;]*,([^,;]*),[^;]*$", stack)) or node.get("name")
        if (op := operator_named(node["target"])) is None:
            found.append((path or "the model", node["target"].split(".", 2)[2]))
            any_unknown = True
        elif isinstance(op, torch._ops.OpOverload) and not (lowering_of(op) or is_decomposed(op)):
            found.append((path or "the model", _label(op)))
    if any_unknown:
        raise unsupported_ops(dict.fromkeys(found), _CURE)
