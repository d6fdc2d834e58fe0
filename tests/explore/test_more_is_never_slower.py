"""No higher rate or capacity makes a model more than 1% slower, although it changes the plan."""

from itertools import combinations

import pytest

import meshc
from support.checkpoints import LLAMA_8B, write_config
from support.models import make_model, node, random_floats
from support.samples import transformer_block
from support.stacks import Layers

MOST_LOSS = 1.01

LADDERS = {
    # Near neighbours, such as 10x10 and 12x12, can differ by 2% in how interleaved pages line up.
    "chip.grid": ["2x2", "4x4", "8x8", "10x10", "16x16"],
    "chip.dram_bank_gb_per_s": [12, 24, 48, 192],
    "chip.noc_bytes_per_cycle": [16, 32, 64, 256],
    "chip.clock_ghz": [0.5, 1, 2, 8],
    "chip.pcie_gb_per_s": [2, 32],
    "chip.l1_bytes": ["256 KiB", "512 KiB", "1464 KiB", "16 MiB"],
    "chip.dram_bank_bytes": ["16 MiB", "1 GiB"],
    "mesh.link_gb_per_s": [1, 12.5, 200],
    "mesh.links": [1, 4],
}


def mlp(_):
    layers = Layers()
    layers.inputs["x"] = random_floats(197, 384)
    normed = layers.op("LayerNormalization", "norm", "x", layers.weight(384))
    up = layers.op("Gelu", "up", layers.dense("up", normed, (384, 1536)))
    return layers.sample(layers.op("Add", "sum", "x", layers.dense("down", up, (1536, 384)))).model


def convolutions(_):
    nodes = [
        node("Conv", ["x", "narrow"], "a"),
        node("Relu", ["a"], "b"),
        node("Conv", ["b", "window"], "c", pads=[1] * 4),
        node("Add", ["c", "x"], "d"),
        node("MaxPool", ["d"], "y", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    weights = {"narrow": random_floats(64, 128, 1, 1), "window": random_floats(128, 64, 3, 3)}
    return make_model(nodes, {"x": ("f4", (2, 128, 28, 28))}, ["y"], weights)


def attention(_):
    return transformer_block().model


def decoder(folder):
    sizes = {"hidden_size": 1024, "intermediate_size": 2048, "vocab_size": 4096}
    write_config(folder, LLAMA_8B | sizes | {"num_hidden_layers": 1})
    return folder


def times_of(row):
    return {name: row[name] for name in ("device_ns", "first_token_ns") if name in row}


def cases():
    """A chip's keys on one chip, and on a mesh those that sway how a model is split."""
    on_mesh = ["chip.dram_bank_gb_per_s", "chip.clock_ghz", "mesh.link_gb_per_s", "mesh.links"]
    for model in (mlp, convolutions, attention, decoder):
        for target, keys in {"n150": [k for k in LADDERS if "chip." in k], "n300": on_mesh}.items():
            for key in keys:
                is_quick = (target, key) == ("n150", "chip.dram_bank_gb_per_s")
                yield pytest.param(model, target, key, marks=[pytest.mark.slow] * (not is_quick))


@pytest.mark.parametrize(("model", "target", "key"), list(cases()))
def test_more_is_never_slower(model, target, key, tmp_path):
    vary = {key: LADDERS[key]}
    rows = meshc.sweep(model(tmp_path), vary, target=target, dtype="bf16", jobs=1).rows

    assert [row["reason"] for row in rows if not row["fits"]] == []
    losses = [
        f"{name}: {less[key]} to {more[key]} loses {more[name] / ns - 1:.1%}"
        for less, more in combinations(rows, 2)
        for name, ns in times_of(less).items()
        if more[name] > MOST_LOSS * ns
    ]
    assert not losses, "; ".join(losses)
