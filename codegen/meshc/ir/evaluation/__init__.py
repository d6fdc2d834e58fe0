"""What each op means, in NumPy. The compiler uses this for constants only."""

from collections.abc import Mapping

import numpy as np
from xdsl.ir import SSAValue

from meshc.ir.arrays import Array, numpy_dtype
from meshc.ir.evaluation import attention, contractions, elementwise, movement, reductions
from meshc.ir.evaluation.semantics import Function
from meshc.ir.traits import has_formula
from meshc_dialects.support import SpecOp, type_of

_SEMANTICS = (
    movement.defines
    | elementwise.defines
    | contractions.defines
    | attention.defines
    | reductions.defines
)


def can_evaluate(op: SpecOp) -> bool:
    """False for a user's op that has no formula, which only the runtime can compute."""
    return type(op) in _SEMANTICS or has_formula(op)


def evaluate_op(op: SpecOp, arrays: Mapping[SSAValue, Array]) -> list[Array]:
    """An op's results, given the arrays of its operands."""
    function: Function = _SEMANTICS.get(type(op), elementwise.formula)
    operands = [_look_up(group, arrays) for group in op.operand_groups().values()]

    # Overflow, infinities and NaN are values here, as they are on the device.
    with np.errstate(all="ignore"):
        computed = function(op, *operands)
        results = computed if isinstance(computed, tuple) else (computed,)
        return [
            np.asarray(array).astype(numpy_dtype(type_of(result).element), copy=False)
            for array, result in zip(results, op.results, strict=True)
        ]


def _look_up(
    group: SSAValue | tuple[SSAValue, ...] | None, arrays: Mapping[SSAValue, Array]
) -> Array | list[Array] | None:
    if isinstance(group, tuple):
        return [arrays[value] for value in group]
    return None if group is None else arrays[group]
