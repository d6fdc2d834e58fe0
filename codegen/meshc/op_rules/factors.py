"""The factors of an op: the loops along which it can work on pieces of its tensors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshc.ir.views import Shape
from meshc_dialects.meshc import ReduceKind
from meshc_dialects.support import SpecOp, TensorDefinition


class Place(NamedTuple):
    """A dimension counts through `outer`, then through the factor, then through what is left."""

    dim: int
    outer: int = 1


class Factor(NamedTuple):
    """One loop of an op, which runs through a dimension of some of its tensors."""

    name: str
    size: int
    places: tuple[Place | None, ...]
    """One for each operand and then each result. None where the tensor does not have the factor."""

    combine: ReduceKind | None = None
    """For a factor that the op reduces: how the results of its pieces become the whole one."""

    is_in_attributes: bool = False
    """Whether attributes other than `shape` depend on its size, as a convolution's groups do."""

    needs_position: bool = False
    """Whether a piece must know where it lies. The rule is then `Positioned`, and masks copies."""

    must_divide: bool = False
    """Whether copies would change the result, so that the chips must get equal parts."""


def along(shapes: Sequence[Shape], *dims: int | None) -> Factor:
    """A whole dimension of each tensor, named after that of the last one."""
    assert dims[-1] is not None
    places = tuple(None if dim is None else Place(dim) for dim in dims)
    return Factor(f"d{dims[-1]}", shapes[-1][dims[-1]], places)


def all_but(shapes: Sequence[Shape], *mixed: int) -> Iterator[Factor]:
    """For tensors of one rank: each dimension, except those along which the op mixes values."""
    for dim in range(len(shapes[-1])):
        if dim not in mixed:
            yield along(shapes, *[dim] * len(shapes))


def factors_by_spec(
    op: SpecOp, shapes: Sequence[Shape], combine: ReduceKind | None = None, tail: range = range(0)
) -> Iterator[Factor]:
    """A spec does not say how a `reduction` combines, so only `combine` lets one be split."""
    tensors = [*op.operand_definitions(), *op.definition.results]
    if any(t.factors is None for at, t in enumerate(tensors) if at not in tail):
        return

    labels = [_labels(tensor, len(shape)) for tensor, shape in zip(tensors, shapes, strict=True)]
    for label in dict.fromkeys(label for each in reversed(labels) for label in each):
        dims = [each.index(label) if label in each else None for each in labels]
        sizes = [1 if dim is None else shape[dim] for dim, shape in zip(dims, shapes, strict=True)]
        places = tuple(
            None if dim is None or size == 1 else Place(dim)
            for dim, size in zip(dims, sizes, strict=True)
        )

        role = op.definition.factor_roles.get(label) if isinstance(label, str) else "parallel"
        name = label.casefold() if isinstance(label, str) else f"d{dims[-1]}"
        if any(each.count(label) > 1 for each in labels):
            continue
        if role == "parallel" and None not in places[len(op.operands) :]:
            yield Factor(name, max(sizes), places)
        elif role == "reduction" and combine is not None:
            yield Factor(name, max(sizes), places, combine)


def _labels(tensor: TensorDefinition, rank: int) -> list[int | str]:
    """Broadcast dimensions line up from the right, so they count backwards."""
    if tensor.factors is None:
        return []
    named = [factor for factor in tensor.factors if factor != "..."]
    return [*range(len(named) - rank, 0), *named]


def broadcast_place(place: Place | None, operand: Shape, result: Shape) -> Place | None:
    """Where an operand that broadcasts to a result has what the result has at `place`."""
    if place is None or (dim := place.dim + len(operand) - len(result)) < 0 or operand[dim] == 1:
        return None
    return place._replace(dim=dim)
