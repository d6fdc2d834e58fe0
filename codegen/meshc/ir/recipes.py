"""Recipes: values that depend on constants alone, and are computed only when someone asks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from meshc.ir.arrays import Array
from meshc.ir.meshes import joins_shards
from meshc.ir.weights import WeightStore
from meshc.op_rules import can_evaluate, evaluate_op
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of

# Passes ask so often that each op keeps its own verdict, under this name.
_VERDICT = "_is_recipe"


def is_recipe(value: SSAValue) -> bool:
    """Whether a value depends on constants alone and has no layout."""
    owner = value.owner
    if not isinstance(owner, SpecOp):
        return False

    if not hasattr(owner, _VERDICT):
        for op in dependencies(value, lambda operand: hasattr(operand.owner, _VERDICT)):
            setattr(op, _VERDICT, _is_recipe_op(op))
    verdict: bool = getattr(owner, _VERDICT)
    return verdict


def reconsider(changed: Iterable[Operation]) -> None:
    """Keeps `is_recipe` right after some ops got other operands."""
    pending = list(changed)
    while pending:
        op = pending.pop()
        verdict = getattr(op, _VERDICT, None)
        if isinstance(op, SpecOp) and verdict is not None and verdict != _is_recipe_op(op):
            setattr(op, _VERDICT, not verdict)
            pending += [use.operation for result in op.results for use in result.uses]


def evaluate(
    value: SSAValue, store: WeightStore, bindings: Mapping[SSAValue, Array] | None = None
) -> Array:
    """Computes a recipe, or any value whose inputs are bound. The result may be read-only.

    For a recipe that differs from chip to chip, there is `ir.shards.shards_of`.
    """
    return evaluate_all([value], store, bindings)[0]


def evaluate_all(
    values: Sequence[SSAValue], store: WeightStore, bindings: Mapping[SSAValue, Array] | None = None
) -> list[Array]:
    """As `evaluate`, and what several values share is computed once."""
    arrays = dict(bindings or {})
    needed: dict[SpecOp, None] = {}

    def is_known(value: SSAValue) -> bool:
        return value in arrays or value.owner in needed

    for value in values:
        needed.update(dict.fromkeys(dependencies(value, is_known)))
    reads_left = Counter([*values, *(operand for op in needed for operand in op.operands)])

    for op in needed:
        results = [store.read(op)] if isinstance(op, ops.ParameterOp) else evaluate_op(op, arrays)
        arrays.update(zip(op.results, results, strict=True))

        for operand in op.operands:
            reads_left[operand] -= 1
            if reads_left[operand] == 0:
                del arrays[operand]

    return [arrays[value] for value in values]


def lacks_values(recipe: SSAValue, store: WeightStore) -> bool:
    """Whether a recipe draws on a file that is absent."""
    return any(isinstance(op, ops.ParameterOp) and store.lacks(op) for op in dependencies(recipe))


def _is_recipe_op(op: SpecOp) -> bool:
    takes_shard = isinstance(op, ops.MeshShardOp) and not joins_shards(op)
    return (
        (isinstance(op, ops.ParameterOp) or takes_shard or can_evaluate(op))
        and all(is_recipe(operand) for operand in op.operands)
        and all(type_of(result).layout is None for result in op.results)
    )


def dependencies(
    value: SSAValue, is_known: Callable[[SSAValue], bool] = lambda _: False
) -> Iterator[SpecOp]:
    """The ops behind a value, operands first. Graphs are too deep for recursion."""
    seen: set[SpecOp] = set()
    pending: list[SSAValue | SpecOp] = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, SpecOp):
            yield item
        elif isinstance(op := item.owner, SpecOp) and op not in seen and not is_known(item):
            seen.add(op)
            pending += [op, *reversed(op.operands)]
