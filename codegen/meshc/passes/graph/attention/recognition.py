"""Replaces `softmax(scores) @ values` by an attention, where the scores come from a product."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from meshc.ir.builder import Builder
from meshc.ir.chains import step_function
from meshc.ir.recipes import is_recipe
from meshc.ir.views import Loop, Shape, View
from meshc.passes.graph.attention.paths import (
    ScorePath,
    Weights,
    find_scores,
    find_weights,
    is_plain_product,
)
from meshc.passes.graph.attention.scores import (
    Call,
    Scores,
    Term,
    emit_attention,
    masks_of,
    parts_of,
    rebuilt,
)
from meshc.passes.graph.matching import (
    STEP_OPS,
    either_order,
    element_of,
    is_moderate,
    scalar,
    shape_of,
    size_of,
    uniform_value,
)
from meshc.passes.graph.movement import Moved
from meshc.passes.graph.rewriting import Rules
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType

rules = Rules()

_LEAST_TABLE_SCALE = 2**-5


@rules.on(ops.MatmulOp)
def recognise_attention(op: ops.MatmulOp, builder: Builder) -> SSAValue | None:
    if not is_plain_product(op):
        return None

    # JAX may write the second product as (values^T @ weights^T)^T.
    for left, right, turn in ((op.a, op.b, View.identity), (op.b, op.a, _flipped)):
        weights = find_weights(left, turn(shape_of(left)))
        if weights is None or shape_of(weights.scores)[-1] == 1:
            continue

        scores = weights.scores
        path = find_scores(scores, View.identity(shape_of(scores)))
        if path is None or not _is_private(op, (*path.passed, *weights.passed)):
            continue

        product = turn(shape_of(op.result)).shape
        values = Moved(right, turn(shape_of(right)))
        if result := _fuse(path, weights, values, product, builder):
            if view := result.view.then(turn(product)):
                return builder.cast(Moved(result.source, view).emit(builder), element_of(op.result))
            turned = Moved(result.emit(builder), turn(product)).emit(builder)
            return builder.cast(turned, element_of(op.result))
    return None


def _is_private(last: ops.MatmulOp, passed: Sequence[Operation]) -> bool:
    """Whether nothing else needs the scores or the weights."""
    users = {use.operation for op in passed for use in op.results[0].uses}
    return users <= {last, *passed} and not {last.a.owner, last.b.owner} <= {*passed}


def _fuse(
    path: ScorePath, weights: Weights, values: Moved, product: Shape, builder: Builder
) -> Moved | None:
    """The second product, with the weights on its left, as a view of a new attention."""
    shape = path.view.shape
    keys, width = shape[-1], product[-1]
    axes, inward = weights.view.loops_by_axis(), weights.view.inverse(shape)
    if (
        not axes
        or not inward
        or axes[-1] != [(keys, 1)]
        or prod(product[:-1]) * keys != prod(shape)
    ):
        return None

    # Each operand is seen as [*shape, its columns], and repeats along the dimension that it lacks.
    value = _spread(values, -3, (*product[:-1], keys, width), inward)
    sides = _queries_and_keys(path)
    if value is None or sides is None:
        return None

    (query, query_scaling), (key, key_scaling) = map(_unscaled, sides)
    key, value = _unrepeated(key, builder), _unrepeated(value, builder)
    term, scale = _without_scale(path.term)
    rows = _rows(shape, [key, value], masks_of(term))
    if rows is None:
        return None

    moved = [_operand(query, rows, -2), _operand(key, rows, -3), _operand(value, rows, -3)]
    stretched = {mask: _stretched(mask, shape, rows) for mask in masks_of(term)}
    masks = {mask: view for mask, view in stretched.items() if view}
    operands = [each for each in moved if each]
    if len(operands) < len(moved) or len(masks) < len(stretched):
        return None

    elements = {element_of(operand.source) for operand in operands}
    element = elements.pop() if len(elements) == 1 else ElementType.f32
    inputs = [
        builder.cast(_rescaled(operand, scaling, builder), element)
        for operand, scaling in zip(operands, (query_scaling, key_scaling, None), strict=True)
    ]
    result = emit_attention(
        builder,
        inputs,
        rebuilt(term, masks.__getitem__),
        width=width,
        scale=scale,
        guard=weights.guard,
    )

    loops = [(size, stride // keys * width) for axis in axes[:-1] for size, stride in axis]
    outward = View.strided(product, [*loops, (width, 1)])
    return Moved(builder.broadcast(result, (*rows, width)), outward)


def _flipped(shape: Shape) -> View:
    rank = len(shape)
    return View.transpose(shape, [*range(rank - 2), rank - 1, rank - 2])


def _spread(operand: Moved, lacking: int, space: Shape, outer: View) -> Moved | None:
    """An operand that lacks one dimension of a space, seen through a view of all but the last."""
    own, depth = operand.view.shape, space[-1]
    aligned = (*own[: lacking + 1], 1, *own[lacking + 1 :])
    loops = [*((size, stride * depth) for size, stride in outer.loops), (depth, 1)]

    in_space = operand.view.then(View.broadcast(aligned, space))
    view = in_space and in_space.then(View.strided((*outer.shape, depth), loops))
    return Moved.trace(operand.source, view) if view else None


def _queries_and_keys(path: ScorePath) -> tuple[Moved, Moved] | None:
    """A product's operands as queries and keys.

    The queries are the one that does not change along a row of the softmax.
    """
    op = path.product
    space = (*shape_of(op.result), shape_of(op.a)[-1])
    a = _spread(Moved(op.a, View.identity(shape_of(op.a))), -2, space, path.view)
    b = _spread(Moved(op.b, _flipped(shape_of(op.b))), -3, space, path.view)
    if a is None or b is None:
        return None

    axes = a.view.loops_by_axis()
    return (a, b) if axes and not _varies(axes[-2]) else (b, a)


def _varies(loops: Sequence[Loop]) -> bool:
    return any(loop.stride for loop in loops)


class _Scaling(NamedTuple):
    op: ops.MulOp | ops.DivOp
    number: float


def _unscaled(moved: Moved) -> tuple[Moved, _Scaling | None]:
    """Looks behind a scale, which may hide that grouped heads repeat their keys."""
    op = moved.source.owner
    if isinstance(op, ops.MulOp | ops.DivOp) and not is_recipe(moved.source):
        for x, y in either_order(op):
            number = uniform_value(y)
            if number is not None and size_of(x) == size_of(moved.source):
                return Moved.trace(x, moved.view), _Scaling(op, number)
    return moved, None


def _unrepeated(moved: Moved, builder: Builder) -> Moved:
    """Looks behind a cast, which may hide that too, and casts the heads before they repeat."""
    op = moved.source.owner
    if isinstance(op, ops.CastOp) and not is_recipe(moved.source):
        inner = Moved.trace(op.input, moved.view)
        if size_of(inner.source) < size_of(moved.source):
            return replace(inner, source=builder.cast(inner.source, op.element))
    return moved


def _rescaled(operand: Moved, scaling: _Scaling | None, builder: Builder) -> SSAValue:
    """Applies a scale to an operand, ahead of the product, which might overflow without it."""
    if scaling is None:
        return operand.emit(builder)

    def scaled(value: SSAValue) -> SSAValue:
        return builder.emit(scaling.op.rebuild([value, scalar(builder, scaling.number, value)]))

    # All layers share their cosines and sines, so shrinking those costs an op only once.
    rotary = operand.source.owner
    if isinstance(rotary, ops.RotaryOp) and _may_scale_tables(rotary, scaling):
        x, *tables = rotary.operands
        source = builder.emit(rotary.rebuild([x, *map(scaled, tables)]))
        return replace(operand, source=source).emit(builder)
    return scaled(operand.emit(builder))


def _may_scale_tables(rotary: ops.RotaryOp, scaling: _Scaling) -> bool:
    """Whether a rotation's tables can take its scale, which then changes only the rounding."""
    shrinks = isinstance(scaling.op, ops.MulOp) and _LEAST_TABLE_SCALE <= scaling.number <= 1
    is_wide = all(element_of(value) == ElementType.f32 for value in rotary.operands)
    return shrinks and is_wide and rotary.result.has_one_use()


def _without_scale(term: Term) -> tuple[Term, float]:
    """Takes a factor that comes straight after the product out of a term."""
    calls = [part for part in parts_of(term) if isinstance(part, Call)]
    if sum(call.arguments.count(Scores()) for call in calls) != 1:
        return term, 1.0

    # A reciprocal rounds differently, which a step would show.
    is_smooth = all(call.function != step_function(kind) for call in calls for kind in STEP_OPS)
    scales: list[float] = []

    def fold(function: str, arguments: tuple[Term, ...]) -> Term:
        match function, arguments:
            case ("mul", (Scores(), float(x)) | (float(x), Scores())) if not scales and is_moderate(
                x
            ):
                scales.append(x)
            case ("div", (Scores(), float(x))) if not scales and is_moderate(x) and is_smooth:
                scales.append(1 / x)
            case _:
                return Call(function, arguments)
        return Scores()

    return rebuilt(term, lambda mask: mask, fold), prod(scales, start=1.0)


def _rows(shape: Shape, shared: Sequence[Moved], masks: Sequence[Moved]) -> Shape | None:
    """The softmax's rows as batch dimensions and then queries, which share keys and values.

    A dimension is split wherever an operand starts to repeat, so that grouped heads broadcast.
    """
    stretched = [mask.view.then(View.broadcast(mask.view.shape, shape)) for mask in masks]
    by_axis = [view and view.loops_by_axis() for view in (*(x.view for x in shared), *stretched)]
    views = [axes for axes in by_axis if axes]
    if len(views) < len(by_axis):
        return None

    rows: list[int] = []
    for axis, size in enumerate(shape[:-1]):
        is_last = axis == len(shape) - 2
        cuts = {1, size}
        for axes in views[: len(shared)] if is_last else views:
            for cut in accumulate((loop.size for loop in axes[axis]), mul):
                if all(max(cut, other) % min(cut, other) == 0 for other in cuts):
                    cuts.add(cut)
        rows += [after // before for before, after in pairwise(sorted(cuts))] or [1]

    has_queries = rows and not any(_varies(axes[len(shape) - 2][-1:]) for axes in views[:2])
    return tuple(rows) if has_queries else (*rows, 1)


def _operand(moved: Moved, rows: Shape, lacking: int) -> Moved | None:
    """Leaves out the dimension that an operand lacks, and its repetitions along the batch."""
    axes = moved.view.reshaped((*rows, *moved.view.shape[-2:])).loops_by_axis()
    if axes is None or _varies(axes.pop(lacking)):
        return None
    kept = [loops if _varies(loops) else [] for loops in axes[:-2]] + axes[-2:]
    shape = [prod(loop.size for loop in loops) for loops in kept]
    loops = (loop for loops in kept for loop in loops)
    return replace(moved, view=View.strided(shape, loops, moved.view.offset))


def _stretched(mask: Moved, shape: Shape, rows: Shape) -> Moved | None:
    """A mask for scores of one shape, in the smallest form that suits those with other rows."""
    view = mask.view.then(View.broadcast(mask.view.shape, shape))
    if view is None:
        return None

    view = view.reshaped((*rows, shape[-1]))
    narrow = view.narrowed()
    if narrow.shape[-2:] == (1, 1):
        # One value for each matrix is not a kind of mask, so it becomes one for each key.
        spread = narrow.then(View.broadcast(narrow.shape, (*narrow.shape[:-1], shape[-1])))
        return replace(mask, view=spread) if spread else None
    return replace(mask, view=narrow)
