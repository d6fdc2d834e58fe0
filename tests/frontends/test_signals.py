"""Fourier transforms of ONNX models."""

import numpy as np

import meshc
from support.importing import random
from support.models import make_model, node


def test_an_exported_phase_is_that_of_pytorch_in_the_real_bins_too():
    nodes = [
        node("STFT", ["x", "hop", "", "length"], "spectrum"),
        node("Split", ["spectrum"], ["real", "imaginary"], axis=3, num_outputs=2),
        # PyTorch's atan2.
        node("Div", ["imaginary", "real"], "slope"),
        node("Atan", ["slope"], "angle"),
        node("Add", ["angle", "pi"], "above"),
        node("Sub", ["angle", "pi"], "below"),
        node("Greater", ["imaginary", "zero"], "is_above"),
        node("Less", ["real", "zero"], "is_left"),
        node("Where", ["is_above", "above", "below"], "left"),
        node("Where", ["is_left", "left", "angle"], "y"),
    ]
    x = random(1, 400, 1)
    weights = {"hop": np.int64(20), "length": np.int64(20)}
    weights |= {"pi": np.float32(np.pi), "zero": np.float32(0)}
    with meshc.compile(make_model(nodes, {"x": x}, ["y"], weights), level=0) as program:
        phases = program(x)["y"].reshape(20, 11)
    np.testing.assert_allclose(phases, np.angle(np.fft.rfft(x.reshape(20, 20)) + 0j), atol=1e-4)
