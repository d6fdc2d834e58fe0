"""`expert_matmul` on one chip, against NumPy in f64."""

import numpy as np
import pytest

from meshc.execution import Mode
from support.experts import Mixture, run

SIZES = {
    "one row": (1, 2, 8, 64, 96),
    "odd": (5, 3, 7, 37, 21),
    "one expert": (3, 1, 1, 5, 3),
    "several tiles for an expert": (150, 2, 3, 70, 100),
    "more choices than a tile is wide": (2, 35, 40, 16, 40),
    "ragged columns and depth": (33, 2, 4, 420, 2100),
}


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_a_mixture_matches_numpy(sizes, level):
    mixture = Mixture.random(*sizes)
    result, _ = run(mixture, level=level)
    np.testing.assert_allclose(result, mixture.expected(), atol=2e-5)
    np.testing.assert_array_equal(run(mixture, Mode.NORMAL, level=level)[0], result)
