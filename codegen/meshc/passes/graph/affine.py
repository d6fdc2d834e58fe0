"""Makes the shifts behind matmuls and convolutions their biases.

A scale, as of a batch norm, stays in the product's epilogue. In the weights it could overflow or
underflow where the model does not, and only the weights' and the inputs' values could tell.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import Array
from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe, lacks_values
from meshc.ir.shards import shards_of
from meshc.passes.graph.contractions import Contraction, altered
from meshc.passes.graph.matching import (
    either_order,
    element_of,
    flat,
    is_row_vector,
)
from meshc.passes.graph.rewriting import Rules, rewrite
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, SpecOp, is_float

rules = Rules()

_WIDE_FLOATS = (ElementType.f32, ElementType.f64)

LARGEST_SHIFT = 2.0**10
"""A bias starts the sum, so a larger one would round away the low bits of every term."""


@dataclass(frozen=True)
class FoldAffine(Pass):
    """Makes a per-channel shift the bias of a matmul or conv."""

    name = "fold-affine"

    def run(self, program: Program) -> None:
        rewrite(program, rules)


@rules.on(ops.AddOp, ops.SubOp)
def absorb_shift(op: ops.AddOp | ops.SubOp, builder: Builder) -> SSAValue | None:
    for product, vector in either_order(op):
        contraction = _open_contraction(product, vector)
        if contraction is None:
            continue
        if is_float(element_of(product)) and not _may_start_sum(
            vector, contraction, op, builder.program
        ):
            continue

        if contraction.bias is not None:
            bias = builder.emit(op.rebuild([contraction.bias, flat(vector, builder)]))
        elif isinstance(op, ops.SubOp):
            bias = builder.emit(ops.NegOp(flat(vector, builder)))
        else:
            bias = flat(vector, builder)
        return builder.emit(altered(contraction, bias=bias))
    return None


@rules.on(ops.MatmulOp, ops.ConvOp)
def add_large_bias_last(op: Contraction, builder: Builder) -> SSAValue | None:
    """A 16-bit product keeps its bias: it sums in f32, and must round only once."""
    if op.bias is None or op.epilogue.steps or element_of(op.result) not in _WIDE_FLOATS:
        return None
    if not is_recipe(op.bias) or not _is_large(op.bias, builder.program):
        return None

    product = type(op)(op.operands[0], op.operands[1], node=op.node, **op.attribute_values())
    return builder.emit(ops.AddOp(builder.emit(product), op.bias))


def _may_start_sum(
    vector: SSAValue, contraction: Contraction, op: SpecOp, program: Program
) -> bool:
    """Whether a shift may become the bias, with which a contraction starts its sum.

    Two float shifts stay apart: either may cancel what came before, and expose its rounding.
    """
    if contraction.bias is not None:
        return False
    users = (use.operation for use in op.results[0].uses)
    shifts = (user for user in users if isinstance(user, ops.AddOp | ops.SubOp))
    if any(is_recipe(operand) for shift in shifts for operand in shift.operands):
        return False
    return not _is_large(vector, program)


def _is_large(shift: SSAValue, program: Program) -> bool:
    """A dry run that lacks the values counts the usual case."""
    if lacks_values(shift, program.store):
        return False
    return not float(np.abs(_values(shift, program)).max(initial=0)) <= LARGEST_SHIFT


def _values(recipe: SSAValue, program: Program) -> Array:
    """The values of a recipe on all chips."""
    return np.stack([shard.values for shard in shards_of(recipe, program.store, program.submesh)])


def _open_contraction(product: SSAValue, vector: SSAValue) -> Contraction | None:
    """The op behind a product, if a constant vector can still change its columns."""
    op = product.owner
    if not isinstance(op, Contraction) or op.epilogue.steps or op.extras:
        return None
    if not (product.has_one_use() and is_row_vector(vector, product) and is_recipe(vector)):
        return None
    return op if op.bias is None or is_recipe(op.bias) else None
