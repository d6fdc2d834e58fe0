"""Names each node after the module that it runs in.

A module's only product, such as the attention in `self_attn`, has the module's own path. So have
all ops of a module without submodules and with at most one product. Others add `/op` to the path.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import getitem

import torch
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from meshc.ir.paths import keys_of

PATH_KEY = "meshc_module"
"""Where a node's custom metadata has its module, if it comes from a graph of TorchDynamo."""

_CONTAINERS = ("_modules", "_parameters", "_buffers")

_PRODUCT = re.compile(
    r"linear|matmul|einsum|(add|b|baddb)?mm|conv.*|scaled_dot_product_attention|embedding|lstm|gru"
)


@dataclass
class Names:
    nodes: dict[Node, str] = field(default_factory=dict)
    scopes: dict[str, str] = field(default_factory=dict)
    """The module's path for each name."""


def node_names(module: GraphModule, weights: Mapping[Node, str]) -> Names:
    """`weights` has the names of the placeholders that are parameters or buffers."""
    # The nodes into which one op of the model was decomposed share a name.
    ops: dict[str, dict[tuple[object, str], list[Node]]] = defaultdict(lambda: defaultdict(list))
    items = []
    for node, path in _with_paths(module, "", weights):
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
    if (path := node.meta.get("custom", {}).get(PATH_KEY)) is not None:
        return str(path)
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return plain_path(stack[-1][0]) if stack else ""


def plain_path(source: str) -> str:
    """`fc.weight` for TorchDynamo's `L['self']._modules['fc']._parameters['weight']`."""
    if not source.startswith(("L[", "G[")):
        return source
    root, *keys = (key for key in keys_of(source[1:]) if key not in _CONTAINERS)
    return ".".join(keys if root in ("self", "fn") else [root, *keys])


def _with_paths(
    module: GraphModule, outer: str, weights: Mapping[Node, str]
) -> Iterator[tuple[Node, str]]:
    """The calls in a graph, and in those of its loops and branches.

    Export records no modules inside those, so there an op belongs where its weight does.
    """
    for node in module.graph.nodes:
        if node.op != "call_function":
            continue
        path = module_path(node) or outer
        if not node.meta.get("nn_module_stack") and not _has_regions(node):
            owners = (weights[x].rpartition(".")[0] for x in node.all_input_nodes if x in weights)
            path = next(owners, path)
        yield node, path

        for graph in subgraphs(node):
            inner = reversed(graph.graph.find_nodes(op="placeholder"))
            pairs = zip(inner, reversed(pytree.tree_leaves(node.args)), strict=False)
            yield from _with_paths(graph, path, {x: weights[y] for x, y in pairs if y in weights})


def subgraphs(node: Node) -> list[GraphModule]:
    attributes = (each for each in node.all_input_nodes if each.op == "get_attr")
    found = (getattr(node.graph.owning_module, each.target) for each in attributes)
    return [each for each in found if isinstance(each, GraphModule)]


def _has_regions(node: Node) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator)
