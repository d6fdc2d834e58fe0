"""`--parallel` on ONNX models, and the plans that it saves and takes back."""

import numpy as np
import pytest

import meshc
from meshc.errors import MeshcError
from meshc.ir.text import print_program
from meshc.pipeline import Options, lower
from meshc.targets import target_file
from partition.blocks import attention, collectives_in, dry_run, mlp, run, write_plan
from support import programs
from support.meshes import edited_target
from support.models import assert_matches, make_model, node, random_floats, reference, save


def matches(model, inputs, tolerance=1e-5, **options):
    outputs, stats, plan = run(model, inputs, **options)
    assert_matches(outputs, reference(model, inputs), tolerance)
    return stats, plan


@pytest.mark.parametrize(("batch", "chips"), [(16, 8), (12, 6), (5, 6), (23, 8), (1, 1)])
def test_data_takes_the_fewest_chips_for_the_smallest_share_of_the_batch(batch, chips):
    stats, _ = matches(*attention(batch), target="t3000", parallel="data")

    assert stats["chips_used"] == chips
    assert len(collectives_in(stats)) == (batch % chips > 0), "only padding is undone that way"


def test_data_sums_over_the_batch_across_chips():
    inputs = {"x": random_floats(13, 5), "offset": random_floats(13, 1)}
    nodes = [node("Add", ["x", "offset"], "sum"), node("ReduceMean", ["sum", "axes"], "mean")]
    model = make_model(nodes, inputs, ["mean"], {"axes": np.array([0])})

    stats, _ = matches(model, inputs, target="t3000", parallel="data")
    assert collectives_in(stats) == ["reduce_scatter", "all_gather"]


@pytest.mark.parametrize(("target", "chips"), [("n300", 2), ("t3000", 8), ("galaxy", 32)])
def test_tensor_splits_every_weight_over_all_chips_though_no_size_divides(target, chips):
    for model, inputs in (attention(heads=3, size=7), mlp(3, 37, 101)):
        stats, plan = matches(model, inputs, target=target, parallel="tensor")

        assert stats["chips_used"] == chips
        for name in {"joined", "projected", "up", "down"} & plan.ops.keys():
            assert all(word[0] in "nk" and word != "none" for word in plan.ops[name].split)


def test_heads_that_do_not_divide_stay_whole_on_their_chips(tmp_path):
    plan = write_plan(
        tmp_path, "{shape: 2, ops: {joined: {split: n-16-of-24}, projected: {split: k-16-of-24}}}"
    )
    stats, _ = matches(*attention(heads=3, size=8), target="n300", plan=plan)

    assert collectives_in(stats) == ["reduce_scatter", "all_gather"]


def test_padding_does_not_turn_an_infinite_sum_into_nan(tmp_path):
    inputs = {"x": np.array([[np.inf, 1, 2], [1, 2, 3]], "f4")}
    model = make_model(
        [node("MatMul", ["x", "w"], "y")], inputs, ["y"], {"w": np.ones((3, 2), "f4")}
    )
    plan = write_plan(tmp_path, "{shape: 2, ops: {y: {split: k}}}")

    outputs, _, _ = run(model, inputs, target="n300", plan=plan)
    np.testing.assert_array_equal(outputs["y"], [[np.inf, np.inf], [6, 6]])


@pytest.mark.parametrize(("element", "dtype"), [("f2", None), ("f4", "f16")])
def test_a_mean_across_chips_overflows_no_sooner_than_on_one(element, dtype, tmp_path):
    inputs = {"x": (30000 + random_floats(4, 250, scale=100)).astype(element)}
    model = make_model([node("ReduceMean", ["x", "last"], "y")], inputs, ["y"], {"last": [-1]})
    target = edited_target(tmp_path, "t3000", formats="[f32, f16]")
    plan = write_plan(tmp_path, "{shape: 8, ops: {y: {split: k}}}")

    outputs, _, _ = run(model, inputs, target=target, dtype=dtype, plan=plan)
    expected = inputs["x"].astype("f8").mean(axis=-1, keepdims=True).astype(element)
    assert_matches(outputs, {"y": expected}, tolerance=2**-9)


def test_auto_leaves_a_small_model_as_it_is_on_one_chip():
    model, _ = mlp(4, 32, 32)
    stats, plan = dry_run(model, target="t3000")

    assert stats["device_ns"] == dry_run(model, target="t3000", mesh="1x1@0,1")[0]["device_ns"]
    assert stats["chips_used"] == 1
    assert all(rival.extra_ns > -0.02 * plan.estimate_ns for rival in plan.rivals)


def test_auto_splits_columns_and_then_rows():
    model, _ = mlp(32, 1024, 4096)
    stats, plan = dry_run(model, target="t3000")

    assert (plan.ops["up"].split[0], plan.ops["down"].split[0][0]) == ("n", "k")
    assert stats["device_ns"] < 0.7 * dry_run(model, target="t3000", mesh="1x1")[0]["device_ns"]
    assert plan.estimate_ns == pytest.approx(stats["device_ns"], rel=0.15)


def test_auto_spreads_weights_that_one_chip_cannot_hold(tmp_path):
    model, inputs = mlp(16, 256, 512)  # 1 MiB of weights
    small = edited_target(tmp_path, "t3000", dram_bank_bytes="36 KiB")

    _, roomy = dry_run(model, target="t3000")
    assert {rival.choice: rival.extra_ns for rival in roomy.rivals}["one chip"] is not None
    stats, plan = matches(model, inputs, target=small)
    assert stats["chips_used"] > 2
    assert {rival.choice: rival.extra_ns for rival in plan.rivals}["one chip"] is None

    with pytest.raises(MeshcError, match="out of DRAM"):
        lower(model, Options(target=small, parallel="data"))


@pytest.mark.parametrize(
    ("options", "chips"),
    [
        ({"target": "galaxy", "mesh": "2x3@5,1"}, 6),
        ({"target": "t3000", "submesh": "2x2"}, 8),
        ({"target": "t3000", "topology": "line", "links": 1}, 8),
        ({"target": "t3000", "level": 0}, 8),
        ({"target": "n300", "layouts": {"up": "dram"}}, 2),
        ({"target": "t3000", "dtype": "bfp8", "tolerance": 0.05}, 8),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_other_options_combine_with_it(options, chips):
    stats, _ = matches(*mlp(), parallel="tensor", **options)
    assert stats["chips_used"] == chips


def test_stamps_that_join_their_batch_midway_are_split_on_both_sides_of_that():
    inputs = {"x": random_floats(4, 24)}
    nodes = [
        node("MatMul", ["x", "w"], "first"),
        node("Softmax", ["first"], "across", axis=0),
        node("MatMul", ["across", "w"], "y"),
    ]
    model = make_model(nodes, inputs, ["y", "first"], {"w": random_floats(24, 24)})
    matches(model, inputs, target="t3000", submesh="1x2", parallel="tensor")


def test_an_unknown_strategy_is_refused(tmp_path):
    path = save(mlp()[0], tmp_path / "model.onnx")
    result = programs.meshc("check", path, "--parallel", "tensors")
    programs.assert_refused(result, "--parallel tensors", "data, tensor, auto")


@pytest.mark.parametrize("parallel", ["data", "tensor", "auto"])
def test_a_saved_plan_gives_the_same_program_without_the_option(parallel, tmp_path):
    model, _ = attention(batch=6)
    plan = tmp_path / "plan.yaml"

    first = lower(model, Options(target="t3000", parallel=parallel, save_plan=plan))
    again = lower(model, Options(target="t3000", plan=plan))
    assert print_program(again) == print_program(first)


@pytest.mark.parametrize(
    ("mesh", "target", "message"),
    [
        ("{shape: 2, ops: {up: {split: q}}}", "n300", r"^up: .*no split 'q'.*use none, m, n"),
        ("{shape: 2, ops: {up: {split: n-1-of-256}}}", "n300", r"^up: .*no split 'n-1-of-256'"),
        ("{shape: 2, ops: {up: {split: [n, m]}}}", "n300", r"^up: .*one split for each"),
        ("{shape: 2, ops: {upp: {split: n}}}", "n300", r"^upp: .*no op of this name"),
        ("{ops: {up: {split: n}}}", "n300", "need the mesh's `shape`"),
        ("{shape: 5}", "t3000", "rectangle of 5 chips"),
        ("{shape: 2}", "n150", "only the 1x1 mesh"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused(mesh, target, message, tmp_path):
    with pytest.raises(MeshcError, match=message):
        lower(mlp()[0], Options(target=target, plan=write_plan(tmp_path, mesh)))


def test_a_whole_function_of_ops_is_split_over_its_target():
    x, w = random_floats(6, 40), random_floats(40, 24)
    product = meshc.jit(lambda x: x @ w, target="n300", parallel="tensor")

    np.testing.assert_allclose(product(x), x @ w, atol=1e-5)
    assert product.stats["chips_used"] == 2

    with pytest.raises(MeshcError, match="lie on a mesh already"):
        product(meshc.open_mesh("n300").replicate(x))


def test_a_model_that_no_split_fits_is_refused_with_the_dram_that_it_needs():
    def layers(x):
        for _ in range(3):
            x = x @ meshc.Placeholder((1 << 16, 1 << 16))
        return x

    x = np.zeros((1, 1 << 16), "f4")
    with pytest.raises(MeshcError, match=r"that is 48\.0 GiB on a chip that has 12\.0 GiB"):
        meshc.jit(layers).dry_run(x)
    with pytest.raises(MeshcError, match=r"that is 24\.0 GiB on a chip that has 12\.0 GiB"):
        meshc.jit(layers, target="n300").dry_run(x)


def test_a_deep_chain_of_residuals_is_split():
    weights = {"w": random_floats(8, 8, scale=0.05)}
    nodes = []
    for layer in range(80):
        x, normed = f"x{layer}", f"normed{layer}"
        nodes += [
            node("Softmax", [x], normed),
            node("MatMul", [normed, "w"], f"product{layer}"),
            node("Add", [f"product{layer}", x], f"x{layer + 1}"),
        ]
    inputs = {"x0": random_floats(4, 8)}

    stats, _ = matches(
        make_model(nodes, inputs, ["x80"], weights), inputs, target="n300", parallel="data"
    )
    assert (stats["chips_used"], collectives_in(stats)) == (2, [])


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_prices_follow_the_matrix_intrinsics(tmp_path, dtype):
    target = tmp_path / "pair.yaml"
    mesh = "mesh: {shape: 1x2, links: 4, link_gb_per_s: 100, hop_ns: 500}"
    target.write_text(f"{target_file('mfma-mesh').read_text()}\n{mesh}\n")
    plans = []

    model, _ = mlp(512, 512, 1024)
    lower(model, Options(target=target, dtype=dtype, parallel="data", on_plan=plans.append))

    # The layout planner counts every intrinsic, and other tests hold it to dry runs.
    assert plans[0].mesh.estimate_ns == pytest.approx(plans[0].estimate_ns, rel=0.2)
