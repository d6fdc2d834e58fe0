"""Shapes at the edges of the kernels that convolutions of common sizes have to themselves."""

import pytest

import meshc
from support.models import assert_matches, make_model, node, random_floats, reference


def check_convolution(image, weight, **attributes):
    inputs = {"x": random_floats(*image)}
    weights = {"w": random_floats(*weight), "b": random_floats(weight[0])}
    nodes = [node("Conv", ["x", "w", "b"], "t", **attributes), node("Relu", ["t"], "y")]
    model = make_model(nodes, inputs, ["y"], weights)

    normal, checked = (
        meshc.compile(model, inputs=inputs, checked=mode)(inputs) for mode in (False, True)
    )

    assert_matches(normal, reference(model, inputs))
    assert normal["y"].tobytes() == checked["y"].tobytes()


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("kernel", [(3, 3), (5, 5), (7, 7), (2, 3)])
def test_depthwise_lines_of_every_length(kernel, stride):
    # Tiles cut lines of 17 or 33 windows at a different place each time.
    pads = [side // 2 for side in kernel] * 2
    check_convolution((2, 41, 35, 33), (41, 1, *kernel), group=41, strides=[stride] * 2, pads=pads)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("width", [4, 8, 16])
def test_groups_that_fill_a_vector(width, stride):
    image, weight = (2, 5 * width, 35, 33), (5 * width, width, 3, 3)
    check_convolution(image, weight, group=5, strides=[stride] * 2, pads=[1] * 4)


@pytest.mark.parametrize(
    ("channels", "side", "stride"),
    [(1, 5, 1), (3, 3, 2), (3, 7, 2), (3, 2, 3), (7, 9, 1), (8, 1, 2)],
)
def test_windows_of_few_channels(channels, side, stride):
    weight = (40, channels, side, side)
    check_convolution((2, channels, 21, 19), weight, strides=[stride] * 2, pads=[side // 2] * 4)


@pytest.mark.parametrize("outputs", [1, 8, 9, 24, 25, 40])
def test_outputs_that_leave_half_a_face(outputs):
    check_convolution((1, 50, 8, 9), (outputs, 50, 1, 1))
