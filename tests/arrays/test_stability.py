"""CSE, dead-code removal and a print/parse round trip may run between any two passes."""

from dataclasses import astuple

import numpy as np
import pytest

from arrays.helpers import edited_target, integers, product_model, residual_block, run
from arrays.sequential import run_in_order
from meshc.frontends import load_model
from meshc.ir.designs import all_of, buffer_of
from meshc.ir.text import parse_program, print_program
from meshc.passes.array import DESIGN_PASSES, FormPrograms, TileProducts, UnrollLocalLoops
from meshc.passes.array.design_pass import change
from meshc.passes.graph import Cse, Dce
from meshc.pipeline import Options, lower, passes_for
from meshc_dialects import array
from meshc_dialects.support import VerifyError
from support.samples import transformer_block


def disturbed(program):
    Cse().run(program)
    Dce().run(program)
    parsed = parse_program(print_program(program))
    parsed.store = program.store
    return parsed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "target"),
    [
        (residual_block, "2x2"),
        (residual_block, "n150"),
        (transformer_block, "n150"),
        (transformer_block, "mfma-mesh"),
        pytest.param(residual_block, "npu1", marks=pytest.mark.slow),
        pytest.param(transformer_block, "npu4", marks=pytest.mark.slow),
    ],
)
def test_disturbing_every_boundary_changes_neither_the_program_nor_its_results(
    sample, target, tmp_path
):
    model, inputs = astuple(sample())
    options = Options(
        target=edited_target(tmp_path, ("grid", target)) if target == "2x2" else target
    )
    plain = lower(model, options)

    program = load_model(model)
    for step in passes_for(options):
        program = disturbed(program)
        step.run(program)
    program = disturbed(program)

    assert print_program(program) == print_program(plain)
    for got, wanted in zip(
        *(run(each, inputs)[0].values() for each in (program, plain)), strict=True
    ):
        assert got.tobytes() == wanted.tobytes()


def lowered_up_to(last, model, target):
    """The program after the pass of that kind, and the passes that remain."""
    program, passes = load_model(model), passes_for(Options(target=target))
    count = 1 + passes.index(last())
    for step in passes[:count]:
        step.run(program)
    return program, passes[count:]


def test_every_stage_computes_the_product_when_it_is_run_in_order(tmp_path):
    a, b = integers(2, 64, 512, dtype="i1"), integers(2, 512, 32, dtype="i1")
    target = edited_target(tmp_path, ("grid", "2x2"))
    program, _ = lowered_up_to(TileProducts, product_model(a, b, "MatMulInteger"), target)

    for step in DESIGN_PASSES[: DESIGN_PASSES.index(FormPrograms()) + 1]:
        program, result = disturbed(program), np.zeros((2, 64, 32), "i4")
        run_in_order(program.designs[0], a, b, result)
        np.testing.assert_array_equal(result, a.astype("i4") @ b, err_msg=f"before {step.name}")
        step.run(program)


def test_without_its_owner_in_its_key_cse_merges_fifos_and_the_result_is_wrong(tmp_path):
    a, b = integers(32, 16, dtype="i1"), integers(16, 32, dtype="i1")
    target = edited_target(tmp_path, ("grid", "2x2"))
    model = product_model(a, b, "MatMulInteger")
    program, remaining = lowered_up_to(UnrollLocalLoops, model, target)
    (design,) = program.designs

    def fifos_of_a():
        return [op for op in all_of(array.FifoOp, design) if buffer_of(op).label.startswith("a_")]

    Cse().run(program)
    assert len(fifos_of_a()) == 2 * 3

    for fifo in fifos_of_a():
        change(fifo, owner=array.FifoOwner())
    Cse().run(program)
    assert len(fifos_of_a()) == 3

    with pytest.raises(VerifyError, match="FIFO 'a_l2' must say which of its buffer's 2 rows"):
        UnrollLocalLoops().verify(design, program.core_array)

    # Both rows of cores now get the first block of A.
    for step in remaining:
        step.run(program)
    result, wanted = run(program, {"a": a, "b": b})[0]["c"], a.astype("i4") @ b
    assert not np.array_equal(result, wanted)
    np.testing.assert_array_equal(result, np.vstack([wanted[:16], wanted[:16]]))


def test_the_design_passes_leave_a_finished_design_alone():
    a, b = integers(40, 300), integers(300, 70)
    program = lower(product_model(a, b), Options(target="npu1"))
    finished = print_program(program)

    for step in DESIGN_PASSES:
        step.run(program)
        assert print_program(program) == finished, step.name
