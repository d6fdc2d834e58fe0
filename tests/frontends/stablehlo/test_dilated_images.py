"""Convolutions with `lhs_dilation` multiply neither gaps nor padding, as in XLA."""

import jax
import numpy as np
import pytest
from jax import lax

import meshc
from support.models import random_floats

WINDOWS = {
    "upsampling": ((5, 4), (3, 3), (1, 1), [(2, 2), (2, 1)], (2, 2), (1, 1)),
    "cropped": ((6, 5), (3, 2), (1, 1), [(4, -1), (0, 5)], (1, 3), (1, 1)),
    "a weight's gradient": ((7, 6), (13, 12), (1, 1), [(1, 1), (2, 1)], (2, 2), (1, 1)),
    "one dimension": ((9,), (4,), (1,), [(3, 3)], (3,), (1,)),
    "only padding": ((2,), (1,), (1,), [(3, -3)], (2,), (1,)),
}


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("is_weight", [False, True])
def test_an_infinite_tap_reaches_only_real_pixels(window, is_weight):
    image, taps, *sliding = WINDOWS[window]
    x, kernel = random_floats(2, 3, *image), random_floats(4, 3, *taps, seed=1)
    kernel[0, 0].flat[0], kernel[1, 2].flat[-1], x[1, 1].flat[-1] = np.inf, np.nan, -np.inf

    def convolve(x, kernel=kernel):
        return lax.conv_general_dilated(x, kernel, *sliding)

    arguments = (x,) if is_weight else (x, kernel)
    with meshc.compile(jax.jit(convolve).lower(*arguments), checked=True) as program:
        (actual,) = program(*arguments).values()
    np.testing.assert_allclose(actual, jax.jit(convolve)(x, kernel), atol=1e-5)
