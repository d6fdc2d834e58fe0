"""A quantised product takes its scales as an epilogue, and still gives ONNX Runtime's values."""

import numpy as np
import pytest

import meshc
from support.importing import random, run_onnxruntime
from support.models import make_model, node


def quantised(product, x, weight, zero_point, scales, **settings):
    """What ONNX Runtime's dynamic quantiser makes of a MatMul or a Conv."""
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "step", "zero"]),
        node(product, ["q", "w", "zero", "w_zero"], "sums", **settings),
        node("Cast", ["sums"], "floats", to=1),
        node("Mul", ["step", "scales"], "both"),
        node("Mul", ["floats", "both"], "y"),
    ]
    weights = {"w": weight, "w_zero": np.array(zero_point, weight.dtype), "scales": scales}
    return make_model(nodes, {"x": x}, ["y"], weights), {"x": x}


def codes(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype="u1")


def dense(x):
    return quantised("MatMulInteger", x, codes(70, 90), 131, random(90) / 100)


def convolution(x):
    return quantised("ConvInteger", x, codes(8, 5, 3), 120, np.float32(0.01), pads=[1, 1])


@pytest.mark.parametrize("shift", [0, 9, -9])
@pytest.mark.parametrize("build, shape", [(dense, (2, 5, 70)), (convolution, (1, 5, 40))])
def test_the_values_are_those_of_integer_arithmetic(build, shape, shift):
    model, inputs = build(random(*shape) + shift)
    with meshc.compile(model, level=1, checked=True) as program:
        np.testing.assert_array_equal(program(inputs)["y"], run_onnxruntime(model, inputs)[0])
        ops = [op["op"] for op in program.stats["ops"]]

    product = next(at for at, op in enumerate(ops) if op in ("matmul", "conv"))
    assert "cast" not in ops and not {"mul", "fused"} & set(ops[product:])


@pytest.mark.parametrize("dtype, tolerance", [("f16", 0.01), ("bf16", 0.02)])
def test_the_integers_do_not_overflow_a_narrow_format(dtype, tolerance):
    model, inputs = dense(np.abs(random(5, 70)))
    (expected,) = run_onnxruntime(model, inputs)
    with meshc.compile(model, target="mfma-mesh", dtype=dtype, level=1) as program:
        error = np.linalg.norm(program(inputs)["y"] - expected)
    assert error < tolerance * np.linalg.norm(expected)


def test_sums_that_stay_integers_are_exact_beyond_the_digits_of_f32():
    a, b = codes(2, 3001) | 128, codes(3001, 40) | 128
    model = make_model([node("MatMulInteger", ["a", "b"], "y")], {"a": a}, ["y"], {"b": b})
    with meshc.compile(model, level=0) as program:
        np.testing.assert_array_equal(program(a)["y"], a.astype("i8") @ b)


@pytest.mark.parametrize("options", [{"target": "npu4"}, {"fidelity": "lofi"}])
def test_the_integers_stay_where_floats_would_round_them(options):
    model, inputs = dense(random(5, 70))
    with meshc.compile(model, **options) as program:
        np.testing.assert_array_equal(program(inputs)["y"], run_onnxruntime(model, inputs)[0])
