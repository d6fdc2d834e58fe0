"""Embeddings, logits and greedy choices whose vocabulary is split over cores and chips."""

import numpy as np
import pytest

import meshc
from meshc.errors import MeshcError
from partition.blocks import collectives_in, dry_run, run, write_plan
from support.models import assert_matches, make_model, node, random_floats, reference

SEARCHES = [(op, last) for op in ("ArgMax", "ArgMin") for last in (0, 1)]


def searches(x, axis):
    nodes = [
        node(op, ["x"], f"{op}{last}", axis=axis, select_last_index=last) for op, last in SEARCHES
    ]
    return make_model(nodes, {"x": x}, [each.output[0] for each in nodes])


def with_ties(dtype, shape, axis):
    """Lines with ever fewer ties between rare extremes, zeros of both signs, and NaNs."""
    random, moved = np.random.default_rng(0), np.moveaxis(np.empty(shape), axis, -1).shape
    if np.dtype(dtype).kind == "f":
        pools = [[-np.inf], [-0.0, 0.0], [-2, -1.5, 1e-7, 0], [-np.inf, 3, np.inf], [np.nan, 1, 9]]
    else:
        info = np.iinfo(dtype)
        pools = [[info.min], [info.max], [info.min, 5, info.max], [info.max, info.max // 2, 1]]

    lines = np.empty(moved, dtype).reshape(-1, moved[-1])
    for number, line in enumerate(lines):
        pool = np.array(pools[number % len(pools)], dtype)
        line[:] = pool[len(pool) // 2]
        line[random.integers(0, len(line), 6)] = random.choice(pool, 6)
    return np.ascontiguousarray(np.moveaxis(lines.reshape(moved), -1, axis))


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [
        ("f4", (35, 4133), 1),
        ("f4", (9001,), 0),
        ("f2", (2, 4133, 5), 1),
        ("f4", (2, 131, 3, 2, 3), 1),
        ("i4", (8, 4133), 1),
        ("u4", (8, 4133), 1),
        ("u1", (8, 4133), 1),
    ],
)
def test_cores_share_a_long_axis(dtype, shape, axis):
    x = with_ties(dtype, shape, axis)
    model = searches(x, axis)
    outputs, stats, _ = run(model, {"x": x})

    assert_matches(outputs, reference(model, {"x": x}))
    assert sum(op["op"] == "arg_keys" for op in stats["ops"]) == len(SEARCHES)


def test_a_greedy_choice_uses_most_cores():
    x = np.zeros((32, 128_256), "f4")
    model = make_model([node("ArgMax", ["x"], "y", axis=1)], {"x": x}, ["y"])
    (search,) = (op for op in dry_run(model)[0]["ops"] if op["op"] == "arg_keys")

    assert search["cores_used"] > 32


@pytest.mark.parametrize(
    ("target", "mesh", "size"),
    [("n300", "2", 8263), ("t3000", "8", 3), ("t3000", "2x4", 101), ("t3000", "4x2", 104)],
)
def test_chips_break_ties_as_one_does(tmp_path, target, mesh, size):
    x = with_ties("f4", (20, size), 1)
    model, split = searches(x, 1), ", ".join("k" for _ in mesh.split("x"))
    names = [f"{op}{last}" for op, last in SEARCHES if size % 8 == 0 or not last]
    entries = ", ".join(f"{name}: {{split: [{split}]}}" for name in names)
    plan = write_plan(tmp_path, f"{{shape: {mesh}, ops: {{{entries}}}}}")

    assert_matches(run(model, {"x": x}, target=target, plan=plan)[0], reference(model, {"x": x}))


def embedding(table, ids):
    return make_model(
        [node("Gather", ["table", "ids"], "y")], {"ids": ids}, ["y"], {"table": table}
    )


@pytest.mark.parametrize(("mesh", "split"), [("8", "k"), ("2x4", "k, k"), ("4x2", "k-to-d2, k")])
def test_an_embedding_splits_its_vocabulary(tmp_path, mesh, split):
    table = random_floats(1003, 40)
    table[0, :3], table[-1, :3] = [-0.0, np.inf, np.nan], [np.nan, -0.0, -np.inf]
    ids = np.array([[0, 1, 4, 125, 126, 501, 502], [1002, -1, -1003, 877, 882, 251, 7]])
    plan = write_plan(tmp_path, f"{{shape: {mesh}, ops: {{y: {{split: [{split}]}}}}}}")

    with meshc.compile(embedding(table, ids), target="t3000", plan=plan, checked=True) as program:
        rows = program(ids=ids)["y"]
        np.testing.assert_array_equal(rows, table[ids])
        assert np.signbit(rows[0, 0, 0])

        with pytest.raises(MeshcError, match=r"index 1003 .* out of range for a dimension of 1003"):
            program(ids=ids + 1)


def test_a_split_embedding_reads_only_the_rows_that_it_picks(tmp_path):
    table, ids = np.zeros((50_257, 64), "f4"), np.array([3, 50_000])
    table[ids] = 1
    plan = write_plan(tmp_path, "{shape: 8, ops: {y: {split: k}}}")
    _, stats, _ = run(embedding(table, ids), {"ids": ids}, target="t3000", plan=plan)

    assert stats["dram_bytes"] < table.nbytes / 100


@pytest.mark.parametrize("target", ["n300", "t3000", "galaxy"])
def test_logits_stay_split_as_state_though_the_vocabulary_does_not_divide(target):
    x, logits = random_floats(2, 32), random_floats(2, 50_257, seed=1)
    nodes = [
        node("MatMul", ["x", "w"], "head"),
        node("Add", ["head", "logits"], "new_logits"),
        node("ArgMax", ["new_logits"], "token", axis=1),
    ]
    w = random_floats(32, 50_257, seed=2)
    model = make_model(nodes, {"x": x, "logits": logits}, ["new_logits", "token"], {"w": w})
    options = {"target": target, "parallel": "tensor", "state": {"logits": "new_logits"}}

    with meshc.compile(model, **options) as program:
        program.state["logits"] = logits
        np.testing.assert_array_equal(program.state["logits"], logits)
        token, stats = program(x=x)["token"], program.stats
        np.testing.assert_allclose(program.state["logits"], x @ w + logits, atol=1e-5)

    np.testing.assert_array_equal(token[:, 0], (x @ w + logits).argmax(1))
    assert collectives_in(stats)
    assert stats["ethernet_bytes"] < logits.nbytes / 2


@pytest.mark.parametrize(
    ("shape", "axis"), [((32, 50_257), 1), ((2, 9000, 40), 1), ((2, 300, 3, 2, 3), 1)]
)
def test_the_planner_counts_a_shared_search_as_a_dry_run_does(shape, axis):
    x, plans = np.zeros(shape, "f4"), []
    model = make_model([node("ArgMax", ["x"], "y", axis=axis)], {"x": x}, ["y"])
    stats, _ = dry_run(model, on_plan=plans.append)

    (planned,) = (each for each in plans[0].ops.values() if each.op == "arg_keys")
    (counted,) = (op for op in stats["ops"] if op["op"] == "arg_keys")
    assert planned.estimate_ns == pytest.approx(counted["device_ns"], rel=0.01)
