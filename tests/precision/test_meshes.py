"""The partitioner runs before formats are chosen, and must count with them all the same."""

from dataclasses import replace

import numpy as np
import pytest

from meshc.errors import MeshcError
from meshc.targets import load_target
from support.models import make_model, node
from support.precision import language_model, lowered

N300 = load_target("n300")


def two_products():
    nodes = [node("MatMul", ["x", "w1"], "up"), node("MatMul", ["up", "w2"], "down")]
    weights = {"w1": np.ones((384, 384), "f4"), "w2": np.full((384, 384), 2, "f4")}
    return make_model(nodes, {"x": ("f4", [32, 384])}, ["down"], weights)


def chips_used(nodes):
    """The f32 weights take 96 KiB of each bank, and the bfp4 ones 14."""
    target = replace(N300, chip=replace(N300.chip, dram_bank_bytes=80 * 1024))
    shape = lowered(two_products(), target=target, precision={"nodes": nodes}).submesh.shape
    return shape.rows * shape.columns


def test_a_model_that_fits_in_its_formats_is_not_split_for_room():
    assert chips_used({"up": {"weights": "f32"}}) == 2
    assert chips_used({"up": {"weights": "bfp4"}}) == 1


def test_each_node_is_priced_in_its_own_formats():
    def estimates(nodes):
        plans = []
        lowered(two_products(), target=N300, precision={"nodes": nodes}, on_plan=plans.append)
        return [decision.estimate_ns for decision in plans[0].mesh.ops.values()]

    plain, narrow = estimates({}), estimates({"up": {"weights": "bfp4", "fidelity": "lofi"}})
    assert narrow[0] < plain[0]
    assert narrow[1] == plain[1]


def test_a_bad_pattern_is_refused_before_the_search():
    def progress(*arguments):
        raise AssertionError("the search has begun")

    rules = {"nodes": {"*.gat_proj": {"weights": "bfp4"}}}
    with pytest.raises(MeshcError, match="matches no node"):
        lowered(language_model(1), target=N300, precision=rules, progress=progress)
