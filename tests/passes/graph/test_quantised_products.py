"""A quantised product reads bytes, scales in its epilogue, and gives ONNX Runtime's values."""

import numpy as np
import pytest
from onnx.numpy_helper import to_array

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


def dense(x, zero_point=131):
    return quantised("MatMulInteger", x, codes(x.shape[-1], 90), zero_point, random(90) / 100)


def convolution(x, weight, zero_point=120, **settings):
    return quantised("ConvInteger", x, codes(*weight), zero_point, np.float32(0.01), **settings)


def with_bias(model, inputs):
    """The quantiser rounds a convolution's bias to the steps of its sums."""
    quantise, product, _, both, scale = model.graph.node
    nodes = [
        *(quantise, product, both),
        node("Div", ["bias", "both"], "steps"),
        node("Floor", ["steps"], "whole"),
        node("Cast", ["whole"], "start", to=6),
        node("Add", ["sums", "start"], "total"),
        node("Cast", ["total"], "floats", to=1),
        scale,
    ]
    weights = {each.name: to_array(each) for each in model.graph.initializer}
    return make_model(nodes, inputs, ["y"], weights | {"bias": random(8, 1)}), inputs


MODELS = {
    "biased": lambda shift: with_bias(*MODELS["padded"](shift)),
    "dense": lambda shift: dense(random(2, 5, 70) + shift),
    "symmetric": lambda shift: dense(random(5, 700) + shift, 128),
    "unsigned": lambda shift: dense(random(5, 70) + shift, 0),
    "by column": lambda shift: dense(random(5, 70) + shift, codes(90)),
    "padded": lambda shift: convolution(random(1, 5, 40) + shift, (8, 5, 3), pads=[1, 1]),
    "unpadded": lambda shift: convolution(random(2, 40, 9, 9) + shift, (35, 40, 3, 3)),
    "grouped": lambda shift: convolution(random(1, 6, 40) + shift, (8, 3, 3), 128, group=2),
    "depthwise": lambda shift: convolution(
        random(1, 40, 9, 9) + shift, (40, 1, 3, 3), 128, group=40, pads=[1] * 4
    ),
}


def run(model, inputs, **options):
    with meshc.compile(model, **({"level": 1} | options)) as program:
        return program(inputs)["y"], program.stats["ops"]


@pytest.mark.parametrize("shift", [0, -9])
@pytest.mark.parametrize("name", MODELS)
def test_the_values_are_those_of_integer_arithmetic(name, shift):
    model, inputs = MODELS[name](shift)
    y, ops = run(model, inputs, checked=True)
    np.testing.assert_array_equal(y, run_onnxruntime(model, inputs)[0])

    kinds = [op["op"] for op in ops]
    product = max(at for at, kind in enumerate(kinds) if kind.startswith("quantised"))
    assert not {"cast", "matmul", "conv"} & set(kinds)
    assert not {"mul", "fused"} & set(kinds[product:])


def test_a_weight_takes_one_byte_for_each_value():
    model, inputs = quantised("MatMulInteger", random(32, 512), codes(512, 512), 128, np.float32(1))
    (product,) = (op for op in run(model, inputs)[1] if op["op"] == "quantised_matmul")
    assert 512 * 512 <= product["dram_weight_bytes"] < 1.5 * 512 * 512


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
def test_sums_are_exact_though_they_pass_the_digits_of_f32(kind):
    """They rise to 5e7, and then fall back to nearly nothing."""
    x, weight = codes(2, 6000) | 193, (codes(6000, 40) >> 1 | 65).astype("i1")
    x[:, 3000:], weight[3000:] = x[:, :3000], 1 - weight[:3000]
    expected = x.astype("i8") @ weight
    if kind == "ConvInteger":
        x, weight = x.reshape(2, 2, 3000).swapaxes(1, 2), weight.reshape(2, 3000, 40).T

    nodes = [
        node(kind, ["x", "w"], "sums"),
        node("Cast", ["sums"], "floats", to=1),
        node("Mul", ["floats", "half"], "y"),
    ]
    model = make_model(nodes, {"x": x}, ["y"], {"w": weight, "half": np.float32(0.5)})
    y, ops = run(model, {"x": x})
    assert any(op["op"].startswith("quantised") for op in ops)
    np.testing.assert_array_equal(y.reshape(2, 40), expected / 2)


@pytest.mark.parametrize("depth", [257, 514, 515, 1024, 1025, 2049, 4099])
@pytest.mark.parametrize(
    ("kind", "value", "point"), [("i1", 127, 0), ("i1", 127, 126), ("u1", 255, 254)]
)
def test_zero_points_leave_no_rounding_error_behind(depth, kind, value, point):
    """The stored bytes have large sums, and the centred ones small."""
    x, weight = np.full((2, depth), 253, "u1"), np.full((depth, 3), value, kind)
    x[:, 0] = 254, 255
    nodes = [
        node("MatMulInteger", ["x", "w", "zero", "w_zero"], "sums"),
        node("Cast", ["sums"], "y", to=1),
    ]
    weights = {"w": weight, "zero": np.uint8(253), "w_zero": np.array(point, kind)}
    y, ops = run(make_model(nodes, {"x": x}, ["y"], weights), {"x": x})
    assert any(op["op"].startswith("quantised") for op in ops)
    np.testing.assert_array_equal(y, (x.astype("i8") - 253) @ (weight.astype("i8") - point))


def test_sums_that_stay_integers_are_exact_beyond_the_digits_of_f32():
    a, b = codes(2, 3001) | 128, codes(3001, 40) | 128
    model = make_model([node("MatMulInteger", ["a", "b"], "y")], {"a": a}, ["y"], {"b": b})
    with meshc.compile(model, level=0) as program:
        np.testing.assert_array_equal(program(a)["y"], a.astype("i8") @ b)


def test_a_statically_quantised_layer_is_one_op_from_bytes_to_bytes():
    x = codes(33, 70)
    weights = {"x_step": np.float32(0.02), "x_zero": np.uint8(7), "w": codes(70, 90)}
    weights |= {"w_step": np.float32(0.01), "w_zero": np.uint8(128)}
    weights |= {"y_step": np.float32(0.4), "y_zero": np.uint8(99)}
    model = make_model([node("QLinearMatMul", ["x", *weights], "y")], {"x": x}, ["y"], weights)

    y, ops = run(model, {"x": x})
    np.testing.assert_array_equal(y, run_onnxruntime(model, {"x": x})[0])
    assert [op["op"] for op in ops if op["flops"] or op["op"] == "cast"] == ["quantised_matmul"]


@pytest.mark.parametrize(
    "options, tolerance",
    [
        ({"target": "mfma-mesh", "dtype": "f16"}, 0.01),
        ({"dtype": "bf16"}, 0.02),
        ({"dtype": "bfp8"}, 0.04),
    ],
)
def test_a_narrow_format_leaves_the_integers_alone(options, tolerance):
    model, inputs = dense(np.abs(random(5, 70)))
    (expected,) = run_onnxruntime(model, inputs)
    error = np.linalg.norm(run(model, inputs, **options)[0] - expected)
    assert error < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "npu4"},
        {"fidelity": "lofi"},
        {"level": 2},
        {"target": "mfma-mesh", "lanes": True, "intrinsics": ["MFMA_I32_16x16x32_I8"]},
        {"target": "n300", "parallel": "tensor"},
    ],
)
def test_the_values_are_the_same_on_any_device(options):
    model, inputs = dense(random(5, 320))
    np.testing.assert_array_equal(
        run(model, inputs, **options)[0], run_onnxruntime(model, inputs)[0]
    )


@pytest.mark.parametrize("name", ["symmetric", "unpadded"])
def test_a_dry_run_counts_the_same(name):
    model, inputs = MODELS[name](0)
    with meshc.compile(model, level=1, dry_run=True) as program:
        program()
        dry = program.stats["ops"]
    for key in ("dram_bytes", "noc_bytes", "flops", "device_ns"):
        assert [op[key] for op in dry] == [op[key] for op in run(model, inputs)[1]]
