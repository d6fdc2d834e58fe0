"""Random loops, branches and state give NumPy's values, whatever is written in place."""

import numpy as np
import pytest

from meshc.api import load_lowered
from meshc.execution import Mode
from meshc.ir.text import parse_program, print_program
from meshc.pipeline import Options, lower
from support.control import ControlProgram

SETTINGS = [
    {},
    {"level": 0},
    {"level": 1, "dtype": "bf16"},
    {"target": "n300", "parallel": "data"},
    {"target": "t3000", "parallel": "tensor"},
    {"target": "t3000"},
]


def check(seed):
    case = ControlProgram(seed)
    options = Options(state=case.STATE, **SETTINGS[seed % len(SETTINGS)])
    program = lower(case.build(), options)
    if seed % 5 == 0:
        text = print_program(program)
        assert print_program(parse_program(text)) == text

    with load_lowered(program, "test", mode=Mode.CHECKED, threads=1) as compiled:
        a, b = case.array(), np.zeros(case.shape, "f4")
        compiled.state["a"] = a
        for _ in range(3):
            x = case.array()
            y, a, b = case.expected(x, a, b)
            np.testing.assert_array_equal(compiled(x=x)["y"], y)
            np.testing.assert_array_equal(compiled.state["a"], a)
            np.testing.assert_array_equal(compiled.state["b"], b)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_gives_numpys_values(seed):
    check(seed)


@pytest.mark.slow
def test_many_more_do():
    for seed in range(60, 400):
        check(seed)
