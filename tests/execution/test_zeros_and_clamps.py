"""Products skip zeros and apply clamps in registers, and neither may show in a result."""

import numpy as np
import pytest

import meshc
from meshc.emitting import compile_to_flatbuffer
from meshc.pipeline import Options
from support.models import assert_matches, make_model, node, random_floats, reference
from support.sparse_products import PRODUCTS, product

FINITE_FLAG_OFFSET = 64


def run(model, inputs, **options):
    return meshc.compile(model, inputs=inputs, **options)(inputs)


@pytest.mark.parametrize("kind", PRODUCTS)
def test_skipping_zeros_changes_no_bit(kind):
    nodes, x, w = product(kind)
    model = make_model(nodes, {"x": x}, ["y"], {"w": w})

    skipping = run(model, {"x": x})
    checked = run(model, {"x": x}, checked=True)
    # A right operand that is an input might not be finite, so nothing is skipped.
    whole = run(make_model(nodes, {"x": x, "w": w}, ["y"]), {"x": x, "w": w})

    assert_matches(skipping, reference(model, {"x": x}))
    assert skipping["y"].tobytes() == checked["y"].tobytes() == whole["y"].tobytes()


@pytest.mark.parametrize("kind", ["whole tiles", "padded", "strided", "strided, one tap"])
def test_zero_times_an_infinite_weight_is_nan(kind, tmp_path):
    nodes, x, w = product(kind)
    w.flat[0] = np.inf  # Its channel is zero everywhere.
    model = make_model(nodes, {"x": x}, ["y"], {"w": w})
    compile_to_flatbuffer(model, tmp_path, Options(), build=False)

    def nans():
        return np.isnan(meshc.compile(tmp_path / "model.mfb")({"x": x})["y"])

    with np.errstate(invalid="ignore"):
        expected = np.isnan(reference(model, {"x": x})["y"])
    assert expected.any()
    np.testing.assert_array_equal(nans(), expected)

    # Told that the weights are finite, the kernels do leave that term out.
    with (tmp_path / "weights.bin").open("r+b") as file:
        file.seek(FINITE_FLAG_OFFSET)
        file.write(b"\1")
    assert nans().sum() < expected.sum()


@pytest.mark.parametrize("chips", [{}, {"target": "n300", "mesh": "1x2", "parallel": "data"}])
def test_the_zeros_of_one_image_are_not_taken_for_those_of_another(chips):
    """The images are on different chips, or in the same place in one call after another."""
    x, w = random_floats(2, 48, 5, 6), random_floats(96, 48, 3, 3)
    x[0, ::2] = x[1, 1::2] = 0
    model = make_model([node("Conv", ["x", "w"], "y", pads=[1] * 4)], {"x": x}, ["y"], {"w": w})
    program = meshc.compile(model, inputs={"x": x}, threads=1, **chips)

    for images in (x, x[::-1].copy()):
        assert_matches(program({"x": images}), reference(model, {"x": images}))


def test_a_nan_among_zeros_is_not_skipped():
    nodes, x, w = product("whole tiles")
    x[5, 3] = np.nan
    model = make_model(nodes, {"x": x}, ["y"], {"w": w})

    assert_matches(run(model, {"x": x}), reference(model, {"x": x}))


BOUNDS = {
    "relu6": [("Relu",), ("Min", 0.6)],
    "both sides": [("Max", -0.3), ("Min", 0.2)],
    "crossed": [("Max", 0.3), ("Min", -0.2)],
    "from above first": [("Min", -0.2), ("Max", 0.3)],
    "twice from below": [("Max", 0.3), ("Relu",)],
    "by NaN": [("Max", np.nan)],
}

CLAMPED = {
    "matmul in several steps": (node("MatMul", ["x", "w"], "t0"), (40, 500), (500, 40), {}),
    "matmul in several terms": (
        node("MatMul", ["x", "w"], "t0"),
        (40, 8),
        (8, 40),
        {"fidelity": "hifi4"},
    ),
    "depthwise": (node("Conv", ["x", "w"], "t0", group=5), (1, 5, 15, 16), (5, 1, 7, 7), {}),
    "convolution": (node("Conv", ["x", "w"], "t0"), (1, 5, 9, 8), (6, 5, 3, 3), {}),
    "grouped": (node("Conv", ["x", "w"], "t0", group=3), (1, 24, 9, 8), (24, 8, 3, 3), {}),
    "alone": (node("Identity", ["x"], "t0"), (33, 20), (1,), {}),
}


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.parametrize("kind", CLAMPED)
def test_clamps(kind, bounds):
    first, left, right, options = CLAMPED[kind]

    # Eighths are exact at every fidelity.
    x, w = (np.round(random_floats(*shape) * 8) / 8 for shape in (left, right))
    x.flat[0] = np.nan if not options else 0
    nodes, weights = [first], {"w": w}
    for step, (op, *bound) in enumerate(BOUNDS[bounds]):
        constants = {f"c{step}": np.float32(value) for value in bound}
        nodes.append(node(op, [f"t{step}", *constants], f"t{step + 1}"))
        weights |= constants
    model = make_model(nodes, {"x": x}, nodes[-1].output, weights)

    assert_matches(run(model, {"x": x}, **options), reference(model, {"x": x}))
