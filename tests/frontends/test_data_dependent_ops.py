"""Random ops, NonMaxSuppression and Unique, against ONNX Runtime."""

import numpy as np
import pytest

import meshc
from meshc.errors import MeshcError
from meshc.frontends import load_model
from support.importing import assert_matches_onnxruntime, parse, random, run, single_node

pytestmark = pytest.mark.filterwarnings("ignore:the model's random numbers")


@pytest.mark.parametrize("seed", [0.0, 7.0, 123456.0])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_seed_gives_the_noise_of_onnx_runtime(seed, dtype):
    like = [np.zeros((3, 111), dtype)]
    for op, settings in [
        ("RandomNormal", {"mean": 2.0, "scale": 0.5}),
        ("RandomUniform", {"low": -1.0, "high": 3.0}),
    ]:
        assert_matches_onnxruntime(*single_node(f"{op}Like", like, seed=seed, **settings))
        assert_matches_onnxruntime(*single_node(op, [], shape=[5, 7], seed=seed, **settings))


def test_multinomial_samples_are_those_of_onnx_runtime():
    logits = random(3, 9)
    logits[1, :4] = -np.inf
    assert_matches_onnxruntime(*single_node("Multinomial", [logits], sample_size=50, seed=3.0))


def test_bernoulli_gives_ones_with_the_given_chance():
    chances = np.float32([[0], [0.1], [0.75], [1]]).repeat(20_000, 1)
    (ones,) = run(*single_node("Bernoulli", [chances]))
    np.testing.assert_allclose(ones.mean(1), chances[:, 0], atol=0.01)


def test_nodes_without_a_seed_differ_from_each_other_and_say_that_runs_do_not():
    model = parse("""
        g (float[5000] x) => (float[5000] a, float[5000] b) {
            a = RandomNormalLike(x)
            b = RandomNormalLike(x)
        }""")
    with pytest.warns(UserWarning, match="every run has the same"):
        a, b = run(model, {"x": random(5000)})
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.05 and a.std() == pytest.approx(1, abs=0.05)


def test_each_trip_of_a_long_loop_has_its_own_noise():
    model = parse("""
        g (float[3] x) => (float[3] y, float[40, 3] all) <int64 trips = {40}, bool go = {1}> {
            y, all = Loop(trips, go, x) <body = b (int64 i, bool c, float[3] v)
                => (bool d, float[3] w, float[3] noise) {
                    d = Identity(c)
                    noise = RandomNormalLike<seed = 5.0>(v)
                    w = Add(v, noise)
                }>
        }""")
    assert_matches_onnxruntime(model, {"x": random(3)})


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("most, overlap, least", [(5, 0.3, None), (2**62, 0.1, 0.5), (0, 0.5, 0.0)])
def test_non_max_suppression(centred, most, overlap, least):
    boxes = np.abs(random(2, 200, 4)) if centred else random(2, 200, 4)
    limits = [np.array([most]), np.float32([overlap]), *[np.float32([least])] * (least is not None)]
    operands = [boxes, random(2, 3, 200), *limits]
    node = single_node("NonMaxSuppression", operands, center_point_box=centred)
    assert_matches_onnxruntime(*node)


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_unique(axis, is_sorted, dtype):
    x = np.random.default_rng(0).integers(-1, 2, (6, 2, 4)).astype(dtype)[[0, 1, 0, 3, 2, 1]]
    node = single_node("Unique", [x[..., [2, 0, 2, 1]]], outputs=4, sorted=is_sorted, **axis)
    assert_matches_onnxruntime(*node)


def test_a_size_that_data_decides_needs_that_data_and_refuses_any_other():
    model, inputs = single_node("Unique", [np.array([3, 1, 3])])
    with pytest.raises(MeshcError, match=r"'x0'.*--inputs"):
        load_model(model)

    with pytest.warns(UserWarning, match="specialised"):
        program = meshc.compile(model, inputs=inputs)
    with program:
        assert program(inputs)["y0"].tolist() == [1, 3]
        with pytest.raises(MeshcError, match="x0"):
            program(x0=np.array([1, 2, 3]))
