"""Spreads the ops that reduce a long axis to a few tiles over the cores."""

from dataclasses import dataclass
from typing import ClassVar

from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.tile_layouts import core_count
from meshc.op_rules import rule_of
from meshc.op_rules.stretches import Staged


@dataclass(frozen=True)
class SplitLongAxes(Pass):
    """Replaces an op by its rule's stages: many cores each take a span, and one combines them."""

    name: ClassVar[str] = "split-long-axes"

    def run(self, program: Program) -> None:
        cores = core_count(program.target.grid) if program.target else 1
        for op in program.running_ops():
            if isinstance(rule := rule_of(op), Staged):
                result = rule.in_stages(cores, Builder(program, op, op.node).emit)
                if result is not None:
                    program.replace(op, [result])
