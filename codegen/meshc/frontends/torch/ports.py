"""Names the tensors in a module's arguments and results by their paths, as in `past.0.keys`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Tree:
    """The structure of a pytree. A leaf has None for its children."""

    children: dict[str, "Tree"] | None = None

    @classmethod
    def of(cls, context: Any, children: Sequence["Tree"]) -> Self:
        """A container. PyTorch's context lists a dict's keys, or first a dataclass's fields."""
        listed = list(getattr(context, "_fields", context if isinstance(context, list) else ()))
        for keys in (listed, *listed):
            is_plain = isinstance(keys, list) and all(isinstance(key, str | int) for key in keys)
            if is_plain and len(set(map(str, keys))) == len(keys) == len(children):
                return cls(dict(zip(map(str, keys), children, strict=True)))
        return cls({str(index): child for index, child in enumerate(children)})

    @classmethod
    def from_spec(cls, spec: Any) -> Self:
        if spec.is_leaf():
            return cls()
        return cls.of(spec.context, [cls.from_spec(child) for child in spec.children()])

    def paths(self, root: str) -> Iterator[str]:
        if self.children is None:
            yield root
        for key, child in (self.children or {}).items():
            yield from child.paths(f"{root}.{key}")


def argument_trees(call: Tree, names: Sequence[str] | None) -> dict[str, Tree]:
    """The arguments by name, from the pair of the positional ones and the keywords."""
    positional, keywords = (each.children or {} for each in (call.children or {}).values())
    known = dict(enumerate(names or ()))
    return {known.get(i, f"arg{i}"): tree for i, tree in enumerate(positional.values())} | keywords


def input_names(arguments: dict[str, Tree]) -> list[str]:
    return _distinct([path for name, tree in arguments.items() for path in tree.paths(name)])


def output_names(result: Tree) -> list[str]:
    """A dict's keys and a dataclass's fields are names. Anything else counts from `out0`."""
    parts = {"0": result} if result.children is None else result.children
    roots = {f"out{key}" if key.isdecimal() else key: tree for key, tree in parts.items()}
    return input_names(roots)


def _distinct(names: list[str]) -> list[str]:
    """Keys that hold dots can spell the same path twice."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
