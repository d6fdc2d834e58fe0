"""Rewrites keep a model's range, its exact results, its infinities and the signs of its zeros."""

import numpy as np
import pytest

from meshc.ir.weights import WeightStore
from support.formulas import Formula
from support.models import random_floats


def floats(values):
    return np.array(values, "f4")


def filled(number, *shape):
    """Nearly one number, so that it stays a tensor."""
    return (number * (1 + random_floats(*shape) / 8)).astype("f4")


@pytest.mark.parametrize("size", [2, 200])
def test_a_division_behind_a_product_stays_exact(size):
    divisors = 41 + 6 * np.arange(size, dtype="f4")
    identity = np.eye(size, dtype="f4")
    assert (
        Formula(lambda x: (x @ identity / divisors).Floor(), divisors[None]).actual() == 1
    ).all()


def test_a_division_ahead_of_a_product_stays_exact():
    formula = Formula(lambda x: ((x / 41) @ np.eye(2, dtype="f4")).Floor(), floats([[41, 82]]))
    np.testing.assert_array_equal(formula.actual(), [[1, 2]])


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("x", "scale", "weight"),
    [(1e35, 1e-4, 1e4), (1e-4, 1e4, 1e32), (1e-25, 1e4, 1e-16), (1e36, 1e4, 1e-4)],
)
def test_a_scale_stays_ahead_of_a_product(size, x, scale, weight):
    weights = filled(weight, size, size)
    Formula(lambda x: (x * scale) @ weights, filled(x, 1, size)).check(rtol=1e-5)


@pytest.mark.parametrize("size", [2, 100])
@pytest.mark.parametrize(("x", "weight", "scale"), [(1e-9, 1e35, 1e4), (1e30, 1e-37, 1e-4)])
def test_a_scale_stays_behind_a_product(size, x, weight, scale):
    weights, scales = filled(weight, size, size), filled(scale, size)
    Formula(lambda x: x @ weights * scales, filled(x, 1, size)).check(rtol=1e-5)


@pytest.mark.parametrize(
    ("x", "weight", "scale"),
    [(1e-9, 1e35, 1e4), (1e30, 1e-37, 1e-4), (1e-30, 1e20, 1e20), (1, 1, np.inf), (1e20, 1e20, 0)],
)
@pytest.mark.parametrize("size", [8, 100])
def test_a_batch_norm_keeps_the_models_range(size, x, weight, scale):
    weights, scales = filled(weight, size, size), filled(scale, size)
    shifts = filled(1e-12, size)
    Formula(lambda x: x @ weights * scales + shifts, filled(x, 1, size)).check(rtol=1e-5)


def test_a_batch_norm_ahead_of_a_step_is_not_folded():
    x, weights = np.arange(400, dtype="f4")[:, None], floats([[3, 7, 9, 13]])
    scales, shifts = floats([0.1, 0.7, 0.3, 0.9]), floats([0, 0, 0, 1])
    Formula(lambda x: (x @ weights * scales + shifts).Floor(), x).check()


@pytest.mark.parametrize("size", [4, 100])
@pytest.mark.parametrize("scale", [1.0, 0.3])
def test_a_large_shift_does_not_swallow_a_small_one(size, scale):
    large = 1e7 + np.arange(size, dtype="f4")
    identity, scales, small = np.eye(size, dtype="f4"), filled(scale, size), filled(0.01, size)

    def function(x):
        centred = x @ identity - large
        return (centred if scale == 1 else centred * scales) + small

    Formula(function, large[None]).check()


@pytest.mark.parametrize("size", [4, 100])
def test_a_shift_there_and_back_rounds_the_whole_product(size):
    magic = 1.5 * 2**23 + np.arange(size, dtype="f4")
    weights = np.full((30, size), 0.25, "f4")
    Formula(lambda x: x @ weights + magic - magic, np.ones((1, 30), "f4")).check()


def conv_and_batch_norm(x):
    vectors = [1.5 + random_floats(128, seed=seed) for seed in range(4)]
    convolved = x.Conv(random_floats(128, 32, 3, 3), pads=[1] * 4)
    return convolved.BatchNormalization(*vectors).Relu()


def test_an_ordinary_batch_norm_is_fused_without_reading_the_weights(monkeypatch):
    formula = Formula(conv_and_batch_norm, random_floats(1, 32, 6, 6))
    formula.check(atol=1e-4)

    shapes, read = [], WeightStore.read
    monkeypatch.setattr(
        WeightStore, "read", lambda store, op: shapes.append(op.shape) or read(store, op)
    )
    (conv,) = [op for op in formula.optimised() if op.definition.mnemonic == "conv"]
    assert [step.function for step in conv.epilogue.steps] == ["mul", "add", "relu"]
    assert all(np.prod(shape) <= 128 for shape in shapes)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 0.0,
        lambda x: 0.0 + x,
        lambda x: x - -0.0,
        lambda x: x - 0.0,
        lambda x: x + -0.0,
    ],
)
def test_adding_zero_gives_the_sign_that_ieee_does(function):
    Formula(lambda x: 1 / function(x), floats([-0.0, 0.0, 2])).check()


def test_a_maximum_with_negative_zero_keeps_that_sign():
    Formula(lambda x: 1 / x.Max(-0.0), floats([-1, 2])).check()


def test_a_softmax_without_its_maximum_overflows_as_written():
    def function(x):
        powers = x.Exp()
        return powers / powers.sum()

    Formula(function, floats([[100, 0], [-200, -201], [1, 2]])).check()


@pytest.mark.parametrize(
    ("op", "rows"),
    [
        ("ReduceProd", [[1e30, 1e-30] + [1] * 30] * 2),
        ("ReduceMean", [[1e37] * 32] * 2),
        ("ReduceSum", [[3e38] + [0] * 30 + [-3e38]] * 2),
    ],
)
def test_two_reductions_keep_their_order(op, rows):
    def function(x):
        return getattr(getattr(x, op)(np.array([1])), op)(np.array([0]))

    Formula(function, floats(rows)).check(rtol=1e-5)


def test_padding_with_zeros_meets_an_infinite_weight():
    weights = np.ones((2, 2, 3, 3), "f4")
    weights[0, 0, 0, 0] = np.inf
    pads = np.array([0, 0, 1, 1] * 2)
    Formula(lambda x: x.Pad(pads).Conv(weights), filled(1, 1, 2, 4, 4)).check(rtol=1e-5)


@pytest.mark.parametrize("size", [4, 100, 9000])
@pytest.mark.parametrize("shift", [1e8, -1e9])
def test_a_huge_shift_is_added_to_the_finished_product(size, shift):
    """Each term is less than half a unit in the shift's last place, and their sum is exact."""
    weights, shifts = np.full((128, size), 2, "f4"), filled(shift, size)
    Formula(lambda x: x @ weights + shifts, np.ones((1, 128), "f4")).check(rtol=0)


@pytest.mark.parametrize(("op", "image"), [("Gemm", ()), ("Conv", (1, 1))])
def test_a_huge_bias_is_added_to_the_finished_product(op, image):
    weights, bias = np.full((128, 128, *image), 2, "f4"), filled(1e8, 128)
    formula = Formula(lambda x: getattr(x, op)(weights, bias), np.ones((1, 128, *image), "f4"))
    np.testing.assert_array_equal(formula.actual().ravel(), bias + 256)
