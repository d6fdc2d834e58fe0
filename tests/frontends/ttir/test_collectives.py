"""TTIR's ops between the chips of a 2x4 mesh, each of which has tensors of its own."""

import numpy as np
import pytest

import meshc
from meshc.errors import MeshcError
from support import meshes
from support.mlir_text import assert_runs, floats, function, generic, on_mesh, saved

pytest.importorskip("jax")

X, WEIGHT = floats(8, 4, 8), floats(8, 8)
GROUPS = {0: np.arange(8).reshape(2, 4).T, 1: np.arange(8).reshape(2, 4), None: np.arange(8)[None]}
ROWS = f"replica_groups = dense<{GROUPS[1].tolist()}> : tensor<2x4xi64>"
SUM = "reduce_type = #ttcore.reduce_type<sum>"


def partitioned(group):
    return [np.split(x, len(group), -1)[member] for member, x in enumerate(group)]


def normalised(group, centre):
    whole = np.concatenate(group, -1)
    whole = whole - centre * whole.mean(-1, keepdims=True)
    return np.split(whole / np.sqrt((whole**2).mean(-1, keepdims=True) + 0.1), len(group), -1)


def by_groups(x, axis, reference):
    chips = {}
    for group in GROUPS[axis]:
        chips.update(zip(group, reference(list(x[group])), strict=True))
    return np.stack([chips[chip] for chip in range(8)])


def check(tmp_path, op, attributes, inputs, expected):
    local = [None if x is None else x[0] for x in inputs]
    given = [x for x in inputs if x is not None]
    body = generic(f"ttir.{op}", attributes, local, [expected[0]])
    text = on_mesh(function(body, [x[0] for x in given], [expected[0]]), "2x4")
    samples = {f"arg{index}": x for index, x in enumerate(given)}
    assert_runs(tmp_path, text, given, [expected], target="t3000", inputs=samples)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("op", "attributes", "reference"),
    [
        ("all_gather", "all_gather_dim = -1 : si32", lambda xs: meshes.all_gather(xs, 1)),
        ("all_reduce", SUM, lambda xs: meshes.all_reduce(xs, "sum")),
        ("all_reduce_async", SUM, lambda xs: meshes.all_reduce(xs, "sum")),
        (
            "reduce_scatter",
            "reduce_type = #ttcore.reduce_type<max>, scatter_dim = 0 : si32",
            lambda xs: meshes.reduce_scatter(xs, "max", 0),
        ),
        ("mesh_partition", "dim = 1 : si32", partitioned),
    ],
)
def test_along_a_cluster_axis(op, attributes, reference, axis, tmp_path):
    attributes = f"{attributes}, cluster_axis = {axis} : ui32"
    check(tmp_path, op, attributes, [X], by_groups(X, axis, reference))


@pytest.mark.parametrize(
    ("op", "attributes", "axis", "reference"),
    [
        ("mesh_partition", "dim = 1 : si32", None, partitioned),
        ("collective_broadcast", ROWS, 1, lambda xs: xs[:1] * 4),
        (
            "all_to_all",
            f"split_dim = 1 : si32, concat_dim = 0 : si32, split_count = 4 : si32, {ROWS}",
            1,
            lambda xs: meshes.all_to_all(xs, 1, 0),
        ),
        (
            "collective_permute",
            "source_target_pairs = dense<[[0, 5], [2, 0]]> : tensor<2x2xi64>",
            None,
            lambda xs: meshes.collective_permute(xs, [0, 2], [5, 0]),
        ),
    ],
)
def test_among_listed_chips(op, attributes, axis, reference, tmp_path):
    check(tmp_path, op, attributes, [X], by_groups(X, axis, reference))


def test_norms_of_rows_that_are_split(tmp_path):
    attributes, residual = "cluster_axis = 1 : ui32, epsilon = 0.1 : f32", floats(8, 4, 8, seed=1)
    rms = by_groups(X + residual, 1, lambda xs: normalised(xs, False)) * WEIGHT[:, None]
    check(tmp_path, "distributed_rms_norm", attributes, [X, WEIGHT, residual], rms)

    layer = by_groups(X, 1, lambda xs: normalised(xs, True)) + WEIGHT[:, None]
    check(tmp_path, "distributed_layer_norm", attributes, [X, None, WEIGHT, None], layer)


def mesh_shard(direction, dims, counts):
    return (
        f"<{{shard_direction = #ttcore.shard_direction<{direction}>, "
        f"shard_dims = array<i64: {dims}>, shard_shape = array<i64: {counts}>, "
        "shard_type = #ttcore.shard_type<devices>}>"
    )


SHARDED = f"""
func.func @main(%x: tensor<4x8xf32>) -> tensor<4x2xf32> {{
  %0 = "ttir.mesh_shard"(%x) {mesh_shard("full_to_shard", "0, 1", "2, 4")}
    : (tensor<4x8xf32>) -> tensor<2x2xf32>
  %1 = "ttir.all_reduce"(%0) <{{cluster_axis = 1 : ui32, {SUM}}}>
    : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = "ttir.mesh_shard"(%1) {mesh_shard("shard_to_full", "0, -1", "2, 1")}
    : (tensor<2x2xf32>) -> tensor<4x2xf32>
  return %2 : tensor<4x2xf32>
}}"""


@pytest.mark.parametrize("text", [SHARDED, on_mesh(SHARDED, "2x4")], ids=["implied", "declared"])
def test_mesh_shard_takes_and_gives_whole_tensors(text, tmp_path):
    assert_runs(tmp_path, text, [X[0]], [X[0].reshape(4, 4, 2).sum(1)], target="t3000")


def reduction(axis):
    op = generic("ttir.all_reduce", f"{SUM}, cluster_axis = {axis} : ui32", [X], [X])
    return function(op, [X], [X])


@pytest.mark.parametrize(("axis", "chips"), [(0, 1), (1, 2)])
def test_every_chip_gets_an_input_of_the_declared_shape(axis, chips, tmp_path):
    assert_runs(tmp_path, on_mesh(reduction(axis), "1x2"), [X], [X * chips], target="n300")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (reduction(0), "needs a mesh"),
        (on_mesh(reduction(2), "2x4"), "no axis of the 2x4 mesh"),
        (on_mesh(reduction(0), "0x4"), "needs one mesh"),
        (on_mesh(reduction(0), "64x64"), "4,096 chips"),
        (on_mesh(reduction(0), "8x4"), "larger --target"),
    ],
)
def test_a_bad_mesh_is_refused(text, message, tmp_path):
    with pytest.raises(MeshcError, match=message):
        meshc.compile(saved(tmp_path, text), target="t3000")


def test_each_chip_keeps_a_cache_of_its_own(tmp_path):
    caches, new = floats(2, 1, 1, 4, 8), floats(2, 1, 1, 3, 8)
    op = generic("ttir.fill_cache", "batch_offset = 0 : i32", [caches[0], new[0]], [])
    text = on_mesh(function(op, [caches[0], new[0]], []), "1x2")
    samples = {"arg0": caches, "arg1": new}
    program = meshc.compile(saved(tmp_path, text), target="n300", inputs=samples)

    program.state["arg0"] = caches
    assert program(new) == {}
    caches[..., :3, :] = new
    np.testing.assert_array_equal(program.state["arg0"], caches)
