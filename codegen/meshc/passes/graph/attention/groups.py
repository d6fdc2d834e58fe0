"""Stacks the few queries of heads that share their keys, so that a cache is read once for all."""

from math import prod

from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.views import Shape, View
from meshc.passes.graph.attention.scores import Term, emit_attention, masks_of, rebuilt, term_of
from meshc.passes.graph.matching import shape_of
from meshc.passes.graph.movement import Moved
from meshc.passes.graph.rewriting import Rules
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops

rules = Rules()

LONG_KEYS = 8 * TILE
"""With fewer keys, several queries do better to keep their band and their heads in place."""


@rules.on(ops.AttentionOp)
def stack_grouped_queries(op: ops.AttentionOp, builder: Builder) -> SSAValue | None:
    shape, (query, key, value) = shape_of(op.result), map(shape_of, op.operands[:3])
    if op.heads or op.band or prod(shape) == 0:
        return None

    # The last batch dimensions, along which keys and values repeat, join that of the queries.
    stacked = 2
    while stacked < len(shape) and prod(key[-stacked - 1 : -2] + value[-stacked - 1 : -2]) == 1:
        stacked += 1
    rows = shape[-stacked:-1]
    is_few = rows[-1] == 1 or (prod(rows) <= TILE and key[-2] >= LONG_KEYS)
    if prod(rows[:-1]) == 1 or prod(query[-stacked:-1]) < prod(rows) or not is_few:
        return None

    term = term_of(op)
    masks: dict[Moved, Term] = {}
    for mask in masks_of(term):
        if (own := _stacked_mask(mask, rows)) is None:
            return None
        masks[mask] = own

    inputs = builder.reshape(op.query, _stacked(query, rows)), op.key, op.value
    term = rebuilt(term, masks.__getitem__)
    return builder.reshape(emit_attention(builder, inputs, term, **op.attribute_values()), shape)


def _stacked(shape: Shape, rows: Shape) -> Shape:
    return *shape[: -len(rows) - 1], *(1,) * (len(rows) - 1), prod(rows), shape[-1]


def _stacked_mask(mask: Moved, rows: Shape) -> Moved | None:
    shape = mask.view.shape
    if prod(shape[-len(rows) - 1 : -1]) == 1:
        return mask
    view = mask.view.then(View.broadcast(shape, (*shape[: -len(rows) - 1], *rows, shape[-1])))
    return Moved(mask.source, view.reshaped(_stacked(view.shape, rows))) if view else None
