"""Lowers a program under a plan that another release saved, as far as that can be followed."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from math import prod

from meshc.ir.program import Program
from meshc.passes.tile.memory.refusals import OutOfMemory
from meshc.plans import Plan
from meshc.plans.migration import inherited, may_lapse, without_all, without_node
from meshc.plans.model import Lapsed
from meshc_dialects.support import type_of

MOST_RETRIES = 4
"""After so many entries that cannot be followed, the others are not tried one by one."""


def following_plan(
    program: Program, lower: Callable[[Program], Program], copy: Callable[[Program], Program]
) -> Program:
    """Gives what `lower` does. If that fails for an inherited entry, it starts anew on a copy."""
    planning = program.planning
    plan = planning.given = _inherited(program)

    for retries in count():
        if not may_lapse(plan):
            break
        spare = copy(program)
        try:
            return lower(program)
        except Lapsed as error:
            drop = without_node if retries < MOST_RETRIES else without_all
            plan = drop(plan, error.decision, error.cause)
        except OutOfMemory:
            plan = without_all(plan, None, "it leaves too little memory")
        program = spare
        program.planning = replace(planning, given=plan, chosen=Plan())
    return lower(program)


def _inherited(program: Program) -> Plan:
    plan = program.planning.given
    if not plan.ops:
        return plan

    inputs = {
        spelling: type_of(value).shape
        for function in program.functions
        for name, value in function.inputs.items()
        for spelling in (name, function.node_of(name))
    }
    kinds: dict[str, set[str]] = {node: set() for node in program.merged_nodes}
    for op in program.ops():
        kinds.setdefault(op.node, set()).add(op.definition.mnemonic)

    chips = prod(plan.mesh.shape or ()) if plan.mesh else 1
    return inherited(plan, inputs, kinds, chips * len(program.submesh.offsets))
