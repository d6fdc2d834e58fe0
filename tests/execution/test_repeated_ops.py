"""A dry run walks only the first of some equal ops, and still counts what a real run does."""

import numpy as np
import pytest

from meshc.api import load_lowered
from meshc.execution import Mode
from meshc.pipeline import Options, lower
from support.caches import Layer, dry_run
from support.models import make_model, node, random_floats

X = random_floats(96, 96)


def lookalikes():
    """Ops of one shape that differ only in an attribute, or in which tensors they read."""
    nodes, x = [], "x"
    for layer in range(3):
        a, b, c, d, e, f, g = (f"{name}{layer}" for name in "abcdefg")
        nodes += [
            node("MatMul", [x, f"w{layer}"], a),
            node("MatMul", [a, x], b),
            node("MatMul", [b, b], c),
            node("Softmax", [c], d),
            node("MatMul", [d, f"v{layer}"], e),
            node("Tanh", [e], f),
            node("Softmax", [f], g),
        ]
        x = g
    weights = {
        f"{name}{layer}": random_floats(96, 96) + np.float32(layer + (name == "v") / 2)
        for name in "wv"
        for layer in range(3)
    }
    return make_model(nodes, {"x": X}, [x], weights)


def counts(stats):
    ops = [op | {"host_us": 0} for op in stats["ops"]]
    return ops, stats["device_ns"], stats["ethernet_bytes"], stats["core_compute_ns"]


@pytest.mark.parametrize("options", [{"level": 0}, {}, {"target": "n300", "parallel": "tensor"}])
def test_every_dry_run_counts_what_a_real_run_does(options):
    program = lower(lookalikes(), Options(**options))
    with (
        load_lowered(program, "real") as real,
        load_lowered(program, "dry", mode=Mode.DRY_RUN) as dry,
    ):
        real(x=X)
        dry()
        dry()
        assert counts(dry.stats) == counts(real.stats)
        dry()
        assert counts(dry.stats) == counts(real.stats)


def test_another_position_is_counted_afresh():
    program = Layer().lowered()
    with load_lowered(program, "dry", mode=Mode.DRY_RUN) as dry:
        for position in (3, 150, 3):
            dry.assume_position(position)
            dry()
            assert counts(dry.stats) == counts(dry_run(program, position))
    assert dry_run(program, 150)["dram_bytes"] > dry_run(program, 3)["dram_bytes"]
