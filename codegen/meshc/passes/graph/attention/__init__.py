"""Finds attention, and fits it to the tensors round it. See docs/internals/attention.md."""

from dataclasses import dataclass

from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.passes.graph.attention import bands, groups, guards, heads, recognition, rotations
from meshc.passes.graph.cleanup import Cse
from meshc.passes.graph.merging import MergeMovement
from meshc.passes.graph.rewriting import rewrite, rewrite_once
from meshc_dialects import meshc as ops


@dataclass(frozen=True)
class RecogniseAttention(Pass):
    """Finds attention and rotary embeddings. Their heads are batch dimensions."""

    name = "recognise-attention"

    def run(self, program: Program) -> None:
        if any(isinstance(op, ops.SoftmaxOp | ops.ExpOp) for op in program.ops()):
            rewrite(program, guards.rules, recognition.rules, rotations.rules)


@dataclass(frozen=True)
class SpecialiseAttention(Pass):
    """Stacks grouped queries, turns constant masks into bands, and reads heads in place.

    The op's factors tell of none of that, so this follows the passes that cut ops into pieces.
    """

    name = "specialise-attention"

    def run(self, program: Program) -> None:
        if any(isinstance(op, ops.AttentionOp) for op in program.ops()):
            rewrite_once(program, groups.rules)
            rewrite(program, bands.band_rules())
            rewrite_once(program, heads.rules)
            MergeMovement().run(program)
            Cse().run(program)
