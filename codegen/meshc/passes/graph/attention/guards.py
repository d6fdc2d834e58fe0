"""Finds PyTorch's test for rows of scores that are masked throughout."""

from math import inf

from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.passes.graph.activations import row_reduction
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    producer,
    scalar,
    shape_of,
    uniform_value,
)
from meshc.passes.graph.rewriting import Rules
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, is_float

rules = Rules()


@rules.on(ops.WhereOp)
def recognise_empty_rows(op: ops.WhereOp, builder: Builder) -> SSAValue | None:
    """Turns `any(scores != -inf)` into a test of the rows' maxima, which attention takes in."""
    verdict = producer(op.condition, ops.CastOp)
    reduction = verdict and row_reduction(verdict.input, ops.ReduceKind.Max)
    flags = reduction and producer(reduction.input, ops.CastOp)
    negation = flags and producer(flags.input, ops.LogicalNotOp)
    test = negation and producer(negation.x, ops.EqualOp)
    if not (reduction and test) or uniform_value(op.y) != 0:
        return None

    for scores, bound in either_order(test):
        if uniform_value(bound) == -inf and shape_of(scores) == shape_of(test.result):
            peak = builder.emit(reduction.rebuild([_before_widening(scores)]))
            is_empty = builder.emit(ops.EqualOp(peak, scalar(builder, -inf, peak)))
            return builder.emit(ops.WhereOp(is_empty, op.y, op.x))
    return None


def _before_widening(value: SSAValue) -> SSAValue:
    """Some exporters compare in f64."""
    cast = producer(value, ops.CastOp)
    is_widened = cast and cast.element == ElementType.f64 and is_float(element_of(cast.input))
    return cast.input if cast and is_widened else value
