"""However a mixture of experts is split over chips, it gives the values of the whole."""

import numpy as np
import pytest

from meshc.errors import MeshcError
from meshc.execution import Mode
from support.experts import Mixture, Product, run

TILE_BYTES = 4096


@pytest.fixture
def plan(tmp_path):
    def write(shape, **splits):
        nodes = "".join(f"    {node}: {{split: [{words}]}}\n" for node, words in splits.items())
        path = tmp_path / "plan.yaml"
        path.write_text(f"version: 1\nmesh:\n  shape: {shape}\n  ops:\n{nodes}")
        return {"target": "t3000", "plan": path, "level": 1}

    return write


@pytest.mark.parametrize(
    "shape, split, down",
    [
        ("3", "m", "m"),
        ("3", "n", "k"),
        ("4", "k", "n"),
        ("3", "experts", "experts"),
        ("8", "experts", "experts-to-d1"),
        ("2x2", "experts, experts", "experts, k"),
        ("2x4", "m, experts", "k, experts"),
    ],
)
def test_splits_that_do_not_divide(plan, shape, split, down):
    case = Mixture.random(7, 3, 7, 37, 22)
    result, _ = run(case, **plan(shape, gate=split, up=split, down=down))
    np.testing.assert_allclose(result, case.expected(), atol=2e-5)


@pytest.mark.parametrize("split", ["n", "k", "experts"])
def test_the_chips_together_read_each_chosen_expert_once(plan, split):
    case = Product.random(2, 2, 8, 128, 128, mixes=True).choosing([[0, 1], [1, 7]])
    _, stats = run(case, Mode.NORMAL, **plan("4", product=split))

    # Each chip may also read a tile that says which experts it has.
    weights = 3 * 16 * TILE_BYTES
    assert weights <= stats["dram_weight_bytes"] <= weights + 4 * 2 * TILE_BYTES


def test_an_index_that_no_chip_holds_is_still_an_error(plan):
    case = Product.random(1, 2, 7, 8, 8).choosing([[0, 7]])
    with pytest.raises(MeshcError, match=r"chooses expert 7.*from 0 to 6"):
        run(case, Mode.NORMAL, **plan("4", product="experts"))


@pytest.mark.parametrize("parallel", ["tensor", "data", "auto"])
def test_the_partitioner_chooses(parallel):
    case = Mixture.random(8, 2, 4, 64, 256)
    result, stats = run(case, target="t3000", parallel=parallel, level=1)
    np.testing.assert_allclose(result, case.expected(), atol=2e-5)
    assert parallel == "auto" or stats["chips_used"] == 8
