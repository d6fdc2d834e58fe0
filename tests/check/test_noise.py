"""A model that amplifies rounding is judged by its nodes, and no other model is."""

from itertools import pairwise

import numpy as np
import onnx
import pytest

from meshc.frontends.onnx.lowerings import LOWERINGS
from support.models import make_model, node, random_floats
from support.programs import meshc


def save(folder, nodes, weights):
    path = folder / "model.onnx"
    onnx.save(make_model(nodes, {"x": ("f4", [16, 64])}, ["y"], weights), path)
    return path


@pytest.fixture
def chaotic(tmp_path):
    """Each layer multiplies an error by about five."""
    names = ["x", *(f"h{layer}" for layer in range(7)), "y"]
    nodes = []
    for before, after in pairwise(names):
        nodes += [
            node("MatMul", [before, "w"], f"{after}.sum"),
            node("Sin", [f"{after}.sum"], after),
        ]
    return save(tmp_path, nodes, {"w": random_floats(64, 64, scale=1.5)})


def test_amplified_rounding_is_no_mismatch(chaotic):
    result = meshc("check", chaotic, "-O1")
    assert result.exit_code == 0, result.output
    assert "amplifies rounding" in result.stdout and "Every node matches" in result.stdout


def test_a_faulty_node_of_such_a_model_is_still_found(chaotic, monkeypatch):
    sound = LOWERINGS["", "Sin"]
    faulty = lambda node: sound(node) * (1.01 if node.name == "h3" else 1)  # noqa: E731
    monkeypatch.setitem(LOWERINGS, ("", "Sin"), faulty)

    result = meshc("check", chaotic, "-O1")
    assert result.exit_code == 1 and "The first node that departs is h3" in result.stdout


def test_small_errors_that_add_up_in_a_calm_model_are_a_mismatch(tmp_path, monkeypatch):
    names = ["x", *(f"h{layer}" for layer in range(7)), "y"]
    nodes = [node("MatMul", [a, "w"], b) for a, b in pairwise(names)]
    path = save(tmp_path, nodes, {"w": random_floats(64, 64, scale=0.2)})
    sound = LOWERINGS["", "MatMul"]
    monkeypatch.setitem(LOWERINGS, ("", "MatMul"), lambda node: sound(node) * 1.00005)

    result = meshc("check", path, "-O1")
    assert result.exit_code == 1 and "No single node departs" in result.stdout


@pytest.mark.filterwarnings("ignore:the model's random numbers")
def test_the_reference_gets_the_same_random_numbers(tmp_path):
    nodes = [node("RandomNormalLike", ["x"], "noise"), node("Add", ["x", "noise"], "y")]
    result = meshc("check", save(tmp_path, nodes, {}), "-O1")
    assert result.exit_code == 0 and "Every output matches" in result.stdout


@pytest.mark.filterwarnings("ignore:the program is specialised")
@pytest.mark.parametrize("stretch, status", [(1, 0), (30, 1)])
def test_a_size_may_vary_as_it_does_in_the_reference(chaotic, stretch, status, monkeypatch):
    model = onnx.load(chaotic)
    nodes = [
        *model.graph.node[:-1],
        node("Abs", ["y.sum"], "durations"),
        node("Round", ["durations"], "frames"),
        node("ReduceSum", ["frames"], "total", keepdims=0),
        node("Range", ["zero", "total", "one"], "times"),
        node("Mul", ["times", "total"], "y"),
    ]
    weights = {"w": random_floats(64, 64, scale=4), "zero": np.float32(0), "one": np.float32(1)}
    path = save(chaotic.parent, nodes, weights)
    sound = LOWERINGS["", "Round"]
    monkeypatch.setitem(LOWERINGS, ("", "Round"), lambda node: sound(node) * stretch)

    result = meshc("check", path, "-O1", "--inputs", write_inputs(chaotic.parent))
    assert result.exit_code == status and "its shape is" in result.stdout, result.output
    assert ("Every other node matches" if status == 0 else "departs is frames") in result.stdout


def write_inputs(folder):
    np.savez(folder / "x.npz", x=random_floats(16, 64))
    return folder / "x.npz"


def test_the_reference_does_not_saturate_bytes_that_are_inputs(tmp_path):
    """So they are to the part of a model that checks one node."""
    x, weights = np.full((4, 64), 255, "u1"), {"w": np.full((64, 8), 127, "i1")}
    model = make_model([node("MatMulInteger", ["x", "w"], "y")], {"x": x}, ["y"], weights)
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", x=x)
    result = meshc("check", tmp_path / "m.onnx", "--inputs", tmp_path / "x.npz", "-O1")
    assert result.exit_code == 0 and "Every output matches" in result.stdout


def test_the_reference_does_not_saturate_products_of_bytes(tmp_path):
    """ONNX Runtime would, on a CPU without VNNI."""
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "step", "zero"]),
        node("MatMulInteger", ["q", "w", "zero"], "y"),
    ]
    result = meshc("check", save(tmp_path, nodes, {"w": np.full((64, 8), 127, "i1")}), "-O1")
    assert result.exit_code == 0 and "Every output matches" in result.stdout
