"""Flattens the arguments of a module's `forward` into the program's inputs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from meshc.errors import MeshcError
from meshc.frontends.torch.ports import Tree
from meshc.frontends.torch.tensors import dtype_of, to_array
from meshc.ir.arrays import Array


@dataclass(frozen=True)
class Arguments:
    trees: Mapping[str, Tree]
    constants: Mapping[str, Any]
    """The leaves that are no tensors, on whose values the program is fixed."""

    def samples(self, inputs: Any) -> dict[str, Array]:
        """The arrays by port for `inputs=`."""
        return {name: _sample(x) for name, x in self._leaves(*split_arguments(inputs)).items()}

    def flatten(
        self, ordered: Sequence[Any], named: Mapping[str, Any], state: Collection[str]
    ) -> dict[str, Any]:
        """A call's arguments by port. One mapping may hold them all by name."""
        first = next(iter(self.trees.values()), Tree()).children or {}
        only = ordered[0] if len(ordered) == 1 else None
        if isinstance(only, Mapping) and first.keys().isdisjoint(map(str, only)):
            return self._leaves((), {**only, **named}, state)
        return self._leaves(ordered, named, state)

    def _leaves(
        self, ordered: Sequence[Any], named: Mapping[str, Any], state: Collection[str] = ()
    ) -> dict[str, Any]:
        ports = {name: set(tree.paths(name)) for name, tree in self.trees.items()}
        free = [name for name, own in ports.items() if not own or not own.issubset(state)]
        if len(ordered) > len(free):
            raise MeshcError(
                f"{len(ordered)} inputs are too many; the model takes {', '.join(free)}"
            )

        given = dict(zip(free, ordered, strict=False))
        for name in given.keys() & named.keys():
            raise MeshcError(f"input '{name}' is given twice; give it only once")

        leaves: dict[str, Any] = {}
        for name, value in {**given, **named}.items():
            leaves.update(_paths(name, self.trees.get(name, Tree()), value))
        for name, fixed in self.constants.items():
            if not np.array_equal(leaves.pop(name, fixed), fixed):
                raise MeshcError(
                    f"the model was exported with {name}={fixed!r}; export it again for another "
                    "value, or with a tensor in its place"
                )
        return leaves


def split_arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`inputs=` is a mapping of keywords, a tuple of positional arguments, or the only one."""
    if inputs is None or isinstance(inputs, Mapping):
        return (), dict(inputs or {})
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def _paths(path: str, tree: Tree, value: Any) -> Iterator[tuple[str, Any]]:
    if tree.children is None:
        yield path, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _paths(f"{path}.{key}", tree.children.get(str(key), Tree()), item)
    else:
        items = pytree.tree_leaves(value, is_leaf=lambda node: node is not value)
        if len(items) != len(tree.children):
            raise MeshcError(f"input '{path}' needs {len(tree.children)} items, not {len(items)}")
        for (key, child), item in zip(tree.children.items(), items, strict=True):
            yield from _paths(f"{path}.{key}", child, item)


def _sample(leaf: Any) -> Array:
    if not isinstance(leaf, torch.Tensor):
        return np.asarray(leaf)
    if leaf.is_meta:
        return np.broadcast_to(np.zeros((), dtype_of(leaf.dtype)), leaf.shape)
    return to_array(leaf)
