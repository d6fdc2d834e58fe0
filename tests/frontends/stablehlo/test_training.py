"""Ten steps of Adam, on parameters that stay sharded over eight chips, against XLA."""

import runpy
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P

import meshc
from support.programs import REPOSITORY
from support.xla import mesh

example = SimpleNamespace(**runpy.run_path(REPOSITORY / "examples" / "train_jax.py"))

CHIPS = example.CHIPS
STATE = {"params": "result[0]", "adam": "result[1]"}
UNROLLED, LOOPED = 2, 20
TILE_BYTES, BANKS = 4096, 12


def annotated():
    return example.sharded(mesh((CHIPS,), ("chips",)))


def mapped():
    def loss_of(params, batch):
        def layer(x, weights):
            return x + lax.psum(jnp.tanh(x @ weights["up"]) @ weights["down"], "chips"), None

        x, _ = lax.scan(layer, batch["x"], params["layers"])
        logits = lax.all_gather(x @ params["head"], "chips", axis=1, tiled=True)
        return lax.pmean(example.cross_entropy(logits, batch["labels"]), "chips")

    def step(params, adam, batch):
        loss, gradients = jax.value_and_grad(loss_of)(params, batch)
        return *example.updated(params, adam, gradients), loss

    specs = example.SPECS, example.Adam(P(), example.SPECS, example.SPECS), P()
    chips = mesh((CHIPS,), ("chips",))
    return jax.jit(jax.shard_map(step, mesh=chips, in_specs=specs, out_specs=specs))


def assert_close(actual, expected):
    """Relative to the largest value of each leaf, since Adam's moments are tiny."""

    def compare(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-4 * abs(theirs).max())

    jax.tree.map(compare, actual, expected)


def bytes_in(tree):
    return sum(leaf.nbytes for leaf in jax.tree.leaves(tree))


@pytest.mark.slow
@pytest.mark.parametrize("layers", [UNROLLED, LOOPED])
@pytest.mark.parametrize("sharding", [annotated, mapped])
def test_ten_steps_match_xla_and_move_only_the_batch_and_the_loss(sharding, layers):
    step, (params, adam) = sharding(), example.initial(layers)
    lowered = step.lower(params, adam, example.batch_for(0))
    program, reference = meshc.compile(lowered, target="t3000", state=STATE), lowered.compile()
    program.state["params"] = params

    for number in range(10):
        batch = example.batch_for(number)
        *_, loss = program(batch)
        params, adam, expected = reference(params, adam, batch)
        np.testing.assert_allclose(loss, expected, rtol=1e-5)

        assert program.stats["pcie_bytes"] == CHIPS * bytes_in(batch) + loss.nbytes

    assert_close(program.state["params"], params)
    assert_close(program.state["adam"], adam)

    # Each tensor is rounded up to whole tiles in every bank.
    padding = len(program.state) * BANKS * TILE_BYTES
    assert program.stats["state_bytes"] <= bytes_in((params, adam)) // CHIPS + padding

    ops = program.stats["ops"]
    assert max(op.get("calls", 1) for op in ops) == (layers if layers == LOOPED else 1)

    # A trip touches only its own layer of each stack.
    for op in (op for op in ops if "calls" in op and op["shape"][:1] == [LOOPED]):
        assert op["op"] == "update_slice"
        assert op["noc_bytes"] / op["calls"] < CHIPS * 4 * np.prod(op["shape"]) / 2

    # Adam writes over its state, so no op copies a result into it.
    assert not [op for op in ops if op["op"] == "store" and "calls" not in op]


def test_gradients_of_a_split_batch_are_summed_straight_into_their_shards():
    step = example.sharded(mesh((CHIPS,), ("chips",)), batch=P("chips"))
    arguments = *example.initial(LOOPED), example.batch_for(0)
    program = meshc.compile(step.lower(*arguments), target="t3000", state=STATE)
    program.state["params"] = arguments[0]

    program(arguments[2])
    assert_close(program.state["adam"], step(*arguments)[1])

    # The forward pass gathers each of a layer's two matrices, and never a whole stack.
    gathered = [np.prod(op["shape"]) for op in program.stats["ops"] if op["op"] == "all_gather"]
    matrix = example.WIDTH * example.HIDDEN
    assert [size for size in gathered if size >= matrix] == [matrix, matrix]
