"""Names each node after the module that it runs in.

A module's only product, such as the attention in `self_attn`, has the module's own path. So have
all ops of a module without submodules and with at most one product. Others add `/op` to the path.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import getitem

import torch
from torch.fx import GraphModule, Node

_PRODUCT = re.compile(
    r"linear|matmul|einsum|(add|b|baddb)?mm|conv.*|scaled_dot_product_attention|embedding|lstm|gru"
)


@dataclass
class Names:
    nodes: dict[Node, str] = field(default_factory=dict)
    scopes: dict[str, str] = field(default_factory=dict)
    """The module's path for each name."""


def node_names(module: GraphModule) -> Names:
    # The nodes into which one op of the model was decomposed share a name.
    ops: dict[str, dict[tuple[object, str], list[Node]]] = defaultdict(lambda: defaultdict(list))
    items = []
    for node, path in _with_paths(module, ""):
        if node.target is getitem:
            items.append(node)
        else:
            ops[path][node.graph, origin(node)[0]].append(node)

    parents = {path[: dot.start()] for path in ops for dot in re.finditer(r"\.", path)}
    names = Names()
    for path, groups in ops.items():
        labels = [origin(nodes[0])[1] for nodes in groups.values()]
        products = [label for label in labels if _PRODUCT.fullmatch(label)]
        has_regions = any(_has_regions(node) for nodes in groups.values() for node in nodes)
        is_one_layer = path not in parents and not has_regions
        is_one_layer &= len(products) < 2 or len(set(labels)) == 1

        seen: Counter[str] = Counter()
        for label, nodes in zip(labels, groups.values(), strict=True):
            own = f"{label}_{seen[label]}" if seen[label] else label
            seen[label] += 1
            is_bare = is_one_layer or products == [label]
            name = own if not path else path if is_bare else f"{path}/{own}"
            names.nodes |= dict.fromkeys(nodes, name)
            names.scopes[name] = path

    for item in items:
        names.nodes[item] = names.nodes.get(item.args[0], item.name)
    return names


def origin(node: Node) -> tuple[str, str]:
    """The name and the op of the node that this one was decomposed from."""
    source = next(iter(node.meta.get("from_node") or ()), node)
    is_op = isinstance(source.target, torch._ops.OpOverload) or "." in str(source.target)
    words = re.findall(r"\w+", str(source.target))
    return source.name, (words[1] if is_op else words[-1]).strip("_")


def module_path(node: Node) -> str:
    if (path := node.meta.get("custom", {}).get("meshc_module")) is not None:
        return str(path)  # From a graph of TorchDynamo.
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return str(stack[-1][0]) if stack else ""


def _with_paths(module: GraphModule, outer: str) -> Iterator[tuple[Node, str]]:
    """The calls in a graph, and in those of its loops and branches."""
    for node in module.graph.nodes:
        if node.op == "call_function":
            path = module_path(node) or outer
            yield node, path
            for graph in subgraphs(node):
                yield from _with_paths(graph, path)


def subgraphs(node: Node) -> list[GraphModule]:
    attributes = (each for each in node.all_input_nodes if each.op == "get_attr")
    found = (getattr(node.graph.owning_module, each.target) for each in attributes)
    return [each for each in found if isinstance(each, GraphModule)]


def _has_regions(node: Node) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator)
