"""Each TTIR op gives what NumPy or PyTorch does."""

import pytest

pytest.importorskip("jax")
pytest.importorskip("torch")

from frontends.ttir.cases import CASES
from meshc.frontends.ttir.lowerings import LOWERINGS
from support.mlir_text import assert_runs, function, generic

ON_MESHES = ("all_", "collective_", "distributed_", "mesh_", "reduce_scatter", "moe_", "sparse_")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_matches_the_reference(case, tmp_path):
    in_place = case.op.endswith("_cache")
    op = generic(f"ttir.{case.op}", case.attributes, case.inputs, [] if in_place else case.outputs)
    inputs = [x for x in case.inputs if x is not None]
    text = function(op, inputs, case.outputs, "%a0" if in_place else None)
    assert_runs(tmp_path, text, inputs, case.outputs)


def test_the_cases_reach_every_lowering_for_one_chip():
    ops = {kind.removeprefix("ttir.") for kind in LOWERINGS if kind.startswith("ttir.")}
    assert {op for op in ops if not op.startswith(ON_MESHES)} == {case.op for case in CASES}
