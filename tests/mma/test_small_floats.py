"""The formats f16 and f8: their encodings, their sizes, and what is spared from them."""

import ml_dtypes
import numpy as np
import pytest

import meshc
from support.models import assert_matches, make_model, node, random_floats, reference

TYPES = {"f16": np.float16, "f8": ml_dtypes.float8_e4m3fnuz}


def edge_values(dtype):
    """Every value of a format, every tie between two, and the floats on both sides of each tie."""
    size = np.dtype(dtype).itemsize
    values = np.arange(256**size, dtype=f"u{size}").view(dtype).astype("f4")
    values = np.unique(values[np.isfinite(values)])
    ties = (values[:-1] + values[1:]) / 2
    return np.concatenate([values, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])


@pytest.mark.parametrize("format", TYPES)
@pytest.mark.parametrize("is_weight", [False, True])
def test_values_round_to_nearest_even_and_overflow_as_the_format_does(format, is_weight):
    dtype, largest = TYPES[format], float(ml_dtypes.finfo(TYPES[format]).max)
    beyond = np.float32(largest) * (1 + np.arange(300, dtype="f4") / 4096)
    tie = (np.float32(largest) + 2 ** np.ceil(np.log2(np.float32(largest)))) / 2
    far = np.float32([tie, np.nextafter(tie, 0), 1e30, -3e38, 1e-40])
    finite = np.concatenate([edge_values(dtype), beyond, -beyond, far])
    values = np.append(finite, np.float32([np.inf, -np.inf, np.nan]))
    with np.errstate(invalid="ignore", over="ignore"):
        expected = values.astype(dtype).astype("f4")

    given, zeros = {"x": values}, {"zero": np.zeros_like(values)}
    inputs, weights = (zeros, given) if is_weight else (given | zeros, {})
    model = make_model([node("Add", ["x", "zero"], "y")], inputs, ["y"], weights)
    layouts = {"x": format}

    with meshc.compile(model, target="mfma-mesh", layouts=layouts, level=0) as program:
        np.testing.assert_array_equal(program(inputs)["y"], expected)


@pytest.mark.parametrize(("format", "value_bytes"), [("f16", 2), ("f8", 1)])
def test_factors_take_their_true_size_and_rounding(format, value_bytes):
    inputs, weights = {"x": random_floats(32, 64)}, {"w": random_floats(64, 96)}
    model = make_model([node("MatMul", ["x", "w"], "y")], inputs, ["y"], weights)
    x, w = (each.astype(TYPES[format]).astype("f8") for each in (inputs["x"], weights["w"]))

    with meshc.compile(
        model, target="mfma-mesh", dtype=format, layouts={"y": "f32"}, level=0
    ) as wide:
        exact = wide(inputs)["y"]
    with meshc.compile(model, target="mfma-mesh", dtype=format) as program:
        outputs = program(inputs)
        assert program.stats["dram_weight_bytes"] == 64 * 96 * value_bytes

    np.testing.assert_allclose(exact, x @ weights["w"], atol=1e-5)
    assert_matches(outputs, {"y": (x @ w).astype("f4")}, tolerance=2**-8)


@pytest.mark.parametrize(
    ("target", "format", "tolerance"),
    [("wmma-mesh", "f16", 2e-3), ("mfma-mesh", "f16", 2e-3), ("mfma-mesh", "f8", 0.1)],
)
@pytest.mark.parametrize("masked", [-1e4, np.finfo("f4").min, -np.inf])
def test_masks_hold_although_scores_fill_the_formats_range(target, format, tolerance, masked):
    x = random_floats(8, 32)
    mask = np.where(np.arange(32) % 3 == 0, masked, 0).astype("f4")[None]
    inputs = {"x": x, "mask": mask, "lift": np.float32([[300]]) * (mask < 0)}
    nodes = [
        node("MatMul", ["x", "w"], "scores"),
        node("Add", ["scores", "lift"], "lifted"),
        node("Add", ["lifted", "mask"], "masked"),
        node("Softmax", ["masked"], "y"),
    ]
    model = make_model(nodes, inputs, ["y"], {"w": random_floats(32, 32, scale=0.3)})

    with meshc.compile(model, target=target, dtype=format) as program:
        outputs = program(inputs)
    assert not outputs["y"][:, ::3].any()
    assert_matches(outputs, reference(model, inputs), tolerance)


def test_f8_leaves_a_residual_stream_its_range():
    inputs = {"x": random_floats(8, 32, scale=200)}
    nodes = [node("MatMul", ["x", "w"], "p"), node("Add", ["p", "x"], "y")]
    model = make_model(nodes, inputs, ["y"], {"w": np.eye(32, dtype="f4") * 3})

    with meshc.compile(model, target="mfma-mesh", dtype="f8") as program:
        assert_matches(program(inputs), reference(model, inputs), tolerance=2**-4)
        (matmul,) = (op for op in program.stats["ops"] if op["op"] == "matmul")
    assert matmul["intrinsics"][0].endswith("F8E4M3FNUZ")


@pytest.mark.parametrize("is_weight", [False, True])
@pytest.mark.parametrize(
    ("options", "overflow"),
    [({"target": "wmma-mesh"}, np.inf), ({"target": "mfma-mesh", "dtype": "f8"}, np.nan)],
)
def test_a_factor_out_of_range_gives_no_plausible_number(options, overflow, is_weight):
    large, one = np.float32([[70000]]), np.float32([[1]])
    x, w = (one, large) if is_weight else (large, one)
    model = make_model([node("MatMul", ["x", "w"], "y")], {"x": x}, ["y"], {"w": w})

    with meshc.compile(model, **options) as program:
        np.testing.assert_array_equal(program(x=x)["y"], [[overflow]])
