"""Where data decides a size, the device takes the decisions that the compiler took.

A narrow format tips many of them, as a last bit may in f32.
"""

import numpy as np
import pytest

import meshc
from support.importing import random, run_onnxruntime
from support.models import make_model, node

pytestmark = pytest.mark.filterwarnings("ignore:the program is specialised")

INTEGERS = {"zero": np.int64(0), "one": np.int64(1), "last": np.int64(-1), "axes": np.int64([1])}


def run(nodes, weights, dtype):
    inputs = {"x": random(200, 64)}
    weights = INTEGERS | {"w": random(64) * 3} | weights
    model = make_model([node("MatMul", ["x", "w"], "scores"), *nodes], inputs, ["y"], weights)
    with meshc.compile(model, inputs=inputs, dtype=dtype, level=1) as program:
        y = program(inputs)["y"]
        assert any(op["op"] == "matmul" for op in program.stats["ops"])
    return y, run_onnxruntime(model, inputs)[0]


@pytest.mark.parametrize("dtype", ["f32", "bfp8"])
@pytest.mark.parametrize("used", ["frames", "twin"])
def test_durations_fill_the_frames_that_they_add_up_to(used, dtype):
    nodes = [
        node("Abs", ["scores"], "durations"),
        node("Round", ["durations"], "frames"),
        node("Round", ["durations"], "twin"),
        node("ReduceSum", ["frames"], "sum", keepdims=0),
        node("Cast", ["sum"], "total", to=7),
        node("Range", ["zero", "total", "one"], "times"),
        node("Cast", [used], "whole", to=7),
        node("CumSum", ["whole", "zero"], "ends"),
        node("Unsqueeze", ["ends", "axes"], "column"),
        node("Less", ["times", "column"], "y"),
    ]
    np.testing.assert_array_equal(*run(nodes, {}, dtype))


def test_positions_refer_to_the_order_that_the_compiler_saw():
    """As in a detector, which ranks its boxes and then selects among them."""
    nodes = [
        node("TopK", ["scores", "k"], ["best", "order"]),
        node("Gather", ["sizes", "order"], "ranked"),
        node("Mul", ["ranked", "best"], "merit"),
        node("Greater", ["merit", "least"], "keep"),
        node("Compress", ["order", "keep"], "y"),
    ]
    weights = {"k": np.int64([150]), "sizes": random(200), "least": np.float32(1)}
    np.testing.assert_array_equal(*run(nodes, weights, "bfp8"))


def test_a_mask_counts_as_many_as_it_selects():
    nodes = [
        node("Greater", ["scores", "least"], "keep"),
        node("Compress", ["ones", "keep"], "kept"),
        node("Cast", ["keep"], "flags", to=7),
        node("ReduceSum", ["flags"], "count"),
        node("Mul", ["kept", "count"], "y"),
    ]
    y, _ = run(nodes, {"ones": np.ones(200, "i8"), "least": np.float32(1)}, "bfp4")
    assert set(y) == {len(y)}
