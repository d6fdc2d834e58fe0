"""A signal ends a run at the next op, and the model can be called again."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest

import meshc
from support.models import make_model, node

SIDE, LAYERS = 1024, 64


@pytest.fixture(scope="module")
def program():
    """Many products, and then an index, which is found to be out of range only at the very end."""
    nodes = [node("MatMul", [f"x{i}", "x0"], f"x{i + 1}") for i in range(LAYERS)]
    nodes.append(node("Gather", [f"x{LAYERS}", "row"], "y"))
    model = make_model(nodes, {"x0": ("f4", [SIDE, SIDE]), "row": ("i8", [])}, ["y"])

    with meshc.compile(model, level=0, threads=1) as program:
        yield program


@contextmanager
def signalled_while_busy(handler):
    usual = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


def test_only_a_handler_that_raises_ends_the_run(program):
    identity, heard = np.eye(SIDE, dtype="f4"), []

    def interrupt(*_):
        heard.append("raised")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stop, signalled_while_busy(interrupt):
        program(identity, SIDE)
    assert "stopped by its caller" in str(stop.value.__context__)

    with signalled_while_busy(lambda *_: heard.append("returned")):
        np.testing.assert_array_equal(program(identity, 3)["y"], identity[3])
    assert heard == ["raised", "returned"]
