"""A narrow format rounds values, and does nothing else. The references run in the model's types."""

import numpy as np
import pytest
from onnx import TensorProto

import meshc
from support.models import make_model, node, random_floats, reference

BY_DEFAULT = [{"target": "npu1"}, {"target": "npu4"}, {"target": "wmma-mesh"}]
ON_REQUEST = [
    {"dtype": "bf16"},
    {"dtype": "bfp8", "fidelity": "lofi"},
    {"dtype": "bfp4", "target": "n300"},
    {"dtype": "f16", "target": "wmma-mesh"},
    {"dtype": "f8", "target": "mfma-mesh"},
    {"dtype": "bf16", "target": "npu1"},
]


def in_each(settings):
    return pytest.mark.parametrize("options", settings, ids=lambda each: "-".join(each.values()))


def f32(*values):
    return np.array(values, "f4")


def run(nodes, inputs, weights, options):
    """The output y, and the reference's."""
    model = make_model(nodes, inputs, ["y"], weights, opset=26)
    with meshc.compile(model, checked=True, **options) as program:
        return program(inputs)["y"], reference(model, inputs)["y"]


def cast(x, y, to=TensorProto.FLOAT):
    return node("Cast", [x], y, to=to)


EXACT = {
    "cast": ([cast("x", "y", TensorProto.INT32)], {"x": f32(257, 70000, -16777215)}, {}),
    "largest half": (
        [node("ArgMax", ["x"], "y")],
        {"x": np.array([0.1, 0.7, 0.2], "f2")},
        {},
    ),
    "largest whole number": (
        [cast("i", "a"), node("ArgMax", ["a"], "y", axis=1)],
        {"i": np.array([[257, 1, 0]])},
        {},
    ),
    "quantise": (
        [node("QuantizeLinear", ["x", "scale", "zero"], "y")],
        {"x": f32(1e6, -1e6, 300, 1001)},
        {"scale": np.float32(1), "zero": np.int16(0)},
    ),
    "clip and cast": (
        [node("Clip", ["x", "low", "high"], "clipped"), cast("clipped", "y", TensorProto.INT16)],
        {"x": f32(1e6, -1e6, 300)},
        {"low": np.float32(-32767), "high": np.float32(32767)},
    ),
    "quantise a product": (
        [node("MatMul", ["x", "w"], "sums"), node("QuantizeLinear", ["sums", "s", "zero"], "y")],
        {"x": np.full((2, 64), 128, "f4")},
        {"w": np.full((64, 3), 64, "f4"), "s": np.float32(0.5), "zero": np.int16(0)},
    ),
    "divide a product": (
        [
            node("MatMul", ["x", "w"], "sums"),
            node("Div", ["sums", "by"], "share"),
            cast("share", "y", TensorProto.INT32),
        ],
        {"x": np.ones((2, 64), "f4")},
        {"w": np.ones((64, 2), "f4"), "by": f32(64 / 1001.5, 64 / 70001.5)},
    ),
    "compare positions": (
        [cast("i", "a"), node("Less", ["a", "limits"], "y")],
        {"i": np.arange(1000, 1008)},
        {"limits": np.arange(1003, 1006, dtype="f4")[:, None]},
    ),
    "compare float inputs": (
        [node("Equal", ["a", "b"], "y")],
        {"a": f32(1000, 1001, 1002), "b": f32(1001, 1001, 1001)},
        {},
    ),
    "rank positions": (
        [cast("i", "a"), node("TopK", ["a", "k"], ["values", "y"])],
        {"i": np.array([1000, 1002, 1001, 5])},
        {"k": np.array([3])},
    ),
    "subtract positions": (
        [cast("i", "a"), node("Sub", ["a", "keys"], "gap"), node("Mul", ["gap", "slope"], "y")],
        {"i": np.arange(5000, 5002)[:, None]},
        {"keys": f32(4999, 5000, 5001), "slope": np.float32(0.5)},
    ),
    "bits": (
        [
            node("BitCast", ["i"], "a", to=TensorProto.FLOAT),
            node("Transpose", ["a"], "b"),
            node("BitCast", ["b"], "y", to=TensorProto.INT32),
        ],
        {"i": np.array([[-1, -5, 7], [1, 1 << 30, 12345678]], "i4")},
        {},
    ),
    "map points": (
        [node("MatMul", ["x", "w"], "moved"), cast("moved", "y", TensorProto.INT32)],
        {"x": f32([1001, 513, 1])},
        {"w": f32([1, 0], [0, 3], [257, 1])},
    ),
}


@in_each(BY_DEFAULT + ON_REQUEST)
@pytest.mark.parametrize("case", EXACT)
def test_integers_indices_and_comparisons_of_positions_are_exact(case, options):
    np.testing.assert_array_equal(*run(*EXACT[case], options))


@in_each(BY_DEFAULT + ON_REQUEST)
@pytest.mark.parametrize("op", ["NonZero", "Compress"])
@pytest.mark.parametrize("source", ["x", "sums"])
def test_a_mask_that_decides_a_size_loses_no_element_to_rounding(op, source, options):
    """Narrow formats flush the smallest element, or round the product's difference away."""
    selecting = {
        "NonZero": [node("NonZero", [source], "y")],
        "Compress": [cast(source, "mask", TensorProto.BOOL), node("Compress", ["i", "mask"], "y")],
    }
    nodes = [node("MatMul", ["x", "w"], "sums"), *selecting[op]]
    inputs = {"x": f32(0, 1000, 1001, 0, 1e-30, 0, 0, 5), "i": np.arange(8)}
    differences = np.eye(8, dtype="f4") - np.eye(8, k=1, dtype="f4")
    model = make_model(nodes, inputs, ["y"], {"w": differences})

    with pytest.warns(match="specialised on input 'x'"):
        program = meshc.compile(model, inputs=inputs, checked=True, **options)
    with program:
        np.testing.assert_array_equal(program(inputs)["y"], reference(model, inputs)["y"])


STRIPES = (np.arange(600, dtype="f4") % 2).reshape(1, 1, 1, 600).repeat(2, axis=2)
SAMPLED = {
    "grid": (
        [node("GridSample", ["image", "grid"], "y")],
        {"image": STRIPES, "grid": f32(0.75, 0, 0.3337, 0).reshape(1, 1, 2, 2)},
        {},
    ),
    "regions": (
        [
            node(
                "RoiAlign",
                ["image", "boxes", "batch"],
                "y",
                output_height=1,
                output_width=3,
                sampling_ratio=1,
            )
        ],
        {"image": STRIPES, "boxes": f32([521.3, 0, 523.4, 1])},
        {"batch": np.array([0])},
    ),
    "deformed": (
        [node("DeformConv", ["image", "w", "offsets"], "y", kernel_shape=[1, 1])],
        {"image": STRIPES, "offsets": np.full((1, 2, 2, 600), 0.25, "f4")},
        {"w": np.ones((1, 1, 1, 1), "f4")},
    ),
    "timestep": (
        [node("Mul", ["t", "rates"], "angles"), node("Sin", ["angles"], "y")],
        {"t": f32(936)},
        {"rates": 0.8 ** np.arange(32, dtype="f4")},
    ),
    "rotary": (
        [cast("i", "at"), node("MatMul", ["at", "rates"], "angles"), node("Cos", ["angles"], "y")],
        {"i": np.arange(3000, 3008)[:, None]},
        {"rates": 0.8 ** np.arange(32, dtype="f4")[None]},
    ),
}


@pytest.mark.slow
@in_each([*BY_DEFAULT, ON_REQUEST[0], ON_REQUEST[3], ON_REQUEST[5]])
@pytest.mark.parametrize("case", SAMPLED)
def test_coordinates_and_angles_do_not_move(case, options):
    np.testing.assert_allclose(*run(*SAMPLED[case], options), atol=2**-7)


def test_low_fidelity_spares_the_product_that_makes_angles():
    np.testing.assert_allclose(*run(*SAMPLED["rotary"], {"fidelity": "lofi"}), atol=1e-3)


@in_each(ON_REQUEST)
def test_each_row_of_activations_still_holds_its_maximum(options):
    nodes = [
        node("MatMul", ["x", "w"], "scores"),
        node("ReduceMax", ["scores", "rows"], "best"),
        node("Equal", ["scores", "best"], "y"),
    ]
    weights = {"w": random_floats(16, 48) * 2.0 ** (np.arange(48, dtype="f4") % 5), "rows": [0]}
    found, _ = run(nodes, {"x": random_floats(40, 16)}, weights, options)

    assert found.any(axis=0).all()


@in_each(BY_DEFAULT)
def test_a_target_without_f32_products_narrows_only_their_factors(options):
    """Small integers are exact as factors, so any error would come from elsewhere."""
    nodes = [
        node("Gemm", ["x", "w", "bias"], "sums"),
        node("Abs", ["sums"], "sizes"),
        node("Mul", ["sizes", "scale"], "scaled"),
        node("Softmax", ["scaled"], "shares"),
        node("Add", ["shares", "x"], "y"),
    ]
    weights = {
        "w": np.rint(random_floats(40, 40, scale=3)),
        "bias": random_floats(40),
        "scale": random_floats(1, 40),
    }
    inputs = {"x": np.rint(random_floats(9, 40, scale=3))}

    np.testing.assert_allclose(*run(nodes, inputs, weights, options), atol=1e-5)


@in_each([{"target": "wmma-mesh"}, {"target": "wmma-mesh", "dtype": "f16"}])
@pytest.mark.parametrize("multiplies", [False, True])
def test_a_cast_to_bf16_rounds_in_the_finer_format_f16(multiplies, options):
    nodes = [cast("x", "narrow", TensorProto.BFLOAT16), cast("w", "same", TensorProto.BFLOAT16)]
    nodes += [node("MatMul", ["narrow", "same"], "sums")] if multiplies else []
    nodes += [cast("sums" if multiplies else "narrow", "y")]
    x = np.array([[257, -256, 0, 0, 0, 0, 0, 0]], "f4")
    found, _ = run(nodes, {"x": x}, {"w": np.ones((8, 1), "f4")}, options)

    np.testing.assert_array_equal(found, [[0]] if multiplies else [[256, -256, 0, 0, 0, 0, 0, 0]])
