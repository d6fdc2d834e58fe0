"""`--arithmetic silicon`, from the options down to the bits."""

import ml_dtypes
import numpy as np
import pytest

import meshc
from meshc import ops
from meshc.api import load
from meshc.check import check
from meshc.errors import MeshcError
from meshc.ir.placement import schedule_of
from meshc.pipeline import Options
from support import programs, silicon
from support.caches import Layer, Step
from support.models import make_model, node, random_floats, reference, save
from support.precision import language_model, lowered

BIG = 2 - 2**-7


def in_bf16(*shape, seed=0):
    return random_floats(*shape, seed=seed).astype(ml_dtypes.bfloat16).astype("f4")


def linear(x, w, bias=None):
    nodes = [node("MatMul", ["x", "w"], "y" if bias is None else "sums")]
    nodes += [] if bias is None else [node("Add", ["sums", "bias"], "y")]
    return make_model(nodes, {"x": x}, ["y"], {"w": w} | ({} if bias is None else {"bias": bias}))


def run(model, x, **options):
    with meshc.compile(model, **{"arithmetic": "silicon"} | options) as program:
        return program(x=x)["y"]


def matmuls(program):
    return [op for op in program.ops() if op.name == "meshc.matmul"]


def sparse(entries):
    return np.array([entries.get(k, 0) for k in range(16)], "f4")


@pytest.mark.parametrize(
    ("x", "w", "options", "expected"),
    [
        ({0: BIG}, {0: BIG}, {"fidelity": "lofi"}, 3.8447265625),
        ({0: BIG}, {0: BIG}, {"fidelity": "hifi2"}, 3.9532470703125),
        ({0: BIG}, {0: BIG}, {}, 3.96881103515625),
        ({0: 1, 1: 2**-12}, None, {}, 1),
        ({0: 1, 8: 2**-12}, None, {}, 1 + 2**-12),
        ({0: 1, 1: 2**-11}, None, {}, 1 + 2**-10),
        ({0: 1, 1: 2**-8}, None, {"fidelity": "lofi", "accumulator": "bf16"}, 1 + 2**-7),
        ({0: 1, 1: -1, 8: -(2**-23)}, None, {"fidelity": "lofi"}, -16),
        ({0: 1, 1: -1, 8: -(2**-23)}, None, {"fidelity": "lofi", "target": "p150"}, -(2**-23)),
    ],
)
def test_the_worked_examples(x, w, options, expected):
    x, w = sparse(x)[None], (sparse(w) if w else np.ones(16, "f4"))[:, None]
    assert run(linear(x, w), x, **options).item() == expected


@pytest.mark.parametrize("accumulator", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("fidelity", "options"),
    [
        ("lofi", {"level": 0}),
        ("hifi2", {"checked": True, "threads": 2}),
        ("hifi3", {"target": "n300", "parallel": "data"}),
        ("hifi4", {"dtype": "bf16"}),
    ],
)
def test_a_matmul_with_a_bias_has_the_bits_of_the_rules(fidelity, accumulator, options):
    is_bf16 = "dtype" in options
    values = in_bf16 if is_bf16 else random_floats
    x, w, bias = values(38, 437), values(437, 45, seed=1), values(45, seed=2)

    sums = silicon.with_bias(silicon.product(x, w, fidelity, accumulator), bias, accumulator)
    actual = run(linear(x, w, bias), x, fidelity=fidelity, accumulator=accumulator, **options)
    np.testing.assert_array_equal(actual, silicon.rounded(sums, 8) if is_bf16 else sums)


def test_partial_sums_pass_through_the_format_of_the_result():
    x, w = in_bf16(32, 1024), in_bf16(1024, 32, seed=1)
    options = {"accumulator": "bf16", "precision": {"nodes": {"y": {"activations": "bfp8"}}}}
    depth = 32 * schedule_of(*matmuls(lowered(linear(x, w), **options))).step_depth
    assert depth < len(w)

    sums = None
    for block in (slice(k, k + depth) for k in range(0, len(w), depth)):
        sums = silicon.product(x[:, block], w[block], accumulator="bf16", start=sums)
        sums = silicon.through_bfp8(sums)
    np.testing.assert_array_equal(run(linear(x, w), x, level=0, **options), sums)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_convolution_is_a_product_of_its_windows(groups):
    x, w = in_bf16(1, 32 * groups, 6, 6), in_bf16(20, 32, 3, 3, seed=1)
    model = make_model([node("Conv", ["x", "w"], "y", group=groups)], {"x": x}, ["y"], {"w": w})

    windows = np.lib.stride_tricks.sliding_window_view(x[0], (3, 3), (1, 2))
    parts = [
        silicon.product(
            pixels.transpose(1, 2, 3, 4, 0).reshape(16, -1),
            taps.transpose(2, 3, 1, 0).reshape(288, -1),
            accumulator="bf16",
        )
        for pixels, taps in zip(np.split(windows, groups), np.split(w, groups), strict=True)
    ]
    actual = run(model, x, accumulator="bf16")
    np.testing.assert_array_equal(actual[0].reshape(20, 16).T, np.hstack(parts))


def test_experts_have_the_bits_of_their_own_products():
    x, w, chosen = in_bf16(5, 70), in_bf16(3, 70, 40, seed=1), np.int64([2, 0, 2, 1, 0])
    actual = meshc.jit(ops.expert_matmul, fidelity="hifi2", accumulator="bf16")(
        x, w, chosen[:, None]
    )

    for row, expert in enumerate(chosen):
        expected = silicon.product(x[row : row + 1], w[expert], "hifi2", "bf16")
        np.testing.assert_array_equal(actual[row], expected[0])


def weighted_values(q, k, v, scale):
    """Attention in one step, with both products in a bf16 accumulator."""
    scores = silicon.product(q, k.T, accumulator="bf16") * np.float32(scale)
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return silicon.product(weights, v, accumulator="bf16") / weights.sum(axis=1, keepdims=True)


def assert_mostly_equal(actual, expected):
    """The last bit of an exponential now and then decides a rounding."""
    assert np.isclose(actual, expected, rtol=1e-5, atol=0).mean() > 0.95


def test_both_products_of_an_attention():
    q, k, v = (in_bf16(1, 1, 40, 48, seed=seed) for seed in range(3))
    model = make_model(
        [node("Attention", ["x", "k", "v"], "y", scale=0.25)],
        {"x": q, "k": k, "v": v},
        ["y"],
        opset=23,
    )
    with meshc.compile(model, accumulator="bf16", checked=True) as program:
        actual = program(x=q, k=k, v=v)["y"]
        assert "attention" in {op["op"].rpartition(".")[2] for op in program.stats["ops"]}
    assert_mostly_equal(actual[0, 0], weighted_values(q[0, 0], k[0, 0], v[0, 0], 0.25))


def test_both_products_of_an_attention_over_a_cache():
    layer = Layer(users=1, kv_heads=1, group=4, capacity=64)
    inputs = layer.inputs([27])
    step = Step.of(layer.lowered(accumulator="bf16"), inputs)

    keys, values = (step.after[name][0, 0, :28] for name in ("keys", "values"))
    expected = weighted_values(inputs["q"].reshape(4, 64), keys, values, 0.125)
    assert_mostly_equal(step.y.reshape(4, 64), expected)


@pytest.mark.parametrize("model", ["products", "attention", "cache"])
def test_the_counters_are_those_of_ideal_sums_and_of_a_dry_run(model):
    layer = Layer(assumed_position=150)
    x = dict.fromkeys("qkv", ("f4", [1, 2, 70, 40]))
    causal = make_model([node("Attention", [*x], "y", is_causal=1)], x, ["y"], opset=23)
    make, inputs = {
        "products": (lambda: language_model(1), {"ids": np.arange(32)}),
        "attention": (lambda: causal, dict.fromkeys(x, random_floats(1, 2, 70, 40))),
        "cache": (layer.program, layer.inputs([150])),
    }[model]

    def counters(dry_run=False, **options):
        with load(
            make(), Options(fidelity="hifi2", level=1, **options), dry_run=dry_run
        ) as program:
            program(inputs)
            return [program.stats[key] for key in ("dram_bytes", "noc_bytes", "device_ns")]

    assert counters(arithmetic="silicon") == counters(True, arithmetic="silicon") == counters()


def test_an_accumulator_is_a_rule_and_bf16_halves_the_sums_in_l1():
    rules = {"nodes": {"*.down_proj": {"accumulator": "bf16"}}}
    schedules = [schedule_of(op) for op in matmuls(lowered(language_model(1), precision=rules))]

    assert [each.silicon is not None for each in schedules] == [False, False, True, False]
    tile_bytes = [each.scratch_bytes // (each.step_rows * each.step_columns) for each in schedules]
    assert tile_bytes == [4096, 4096, 2048, 4096]


def test_integers_and_angles_stay_exact():
    nodes = [
        node("MatMul", ["x", "frequencies"], "angles"),
        node("Cos", ["angles"], "y"),
        node("MatMul", ["n", "n"], "squared"),
    ]
    inputs = {"x": np.arange(4001, 4033, dtype="f4")[:, None], "n": np.full((8, 8), 1001, "i4")}
    model = make_model(nodes, inputs, ["y", "squared"], {"frequencies": random_floats(1, 32)})

    with meshc.compile(model, accumulator="bf16") as program:
        actual, expected = program(**inputs), reference(model, inputs)
    np.testing.assert_allclose(actual["y"], expected["y"], atol=1e-5)
    np.testing.assert_array_equal(actual["squared"], expected["squared"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arithmetic": "silicone"}, "did you mean 'silicon'"),
        ({"accumulator": "f16"}, "the choices are f32, bf16"),
        ({"arithmetic": "silicon", "target": "mfma-mesh"}, "Tenstorrent's chips"),
        ({"accumulator": "bf16", "target": "npu1"}, "leave out --accumulator"),
    ],
)
def test_what_has_no_silicon_is_refused(options, message):
    with pytest.raises(MeshcError, match=message):
        lowered("absent.onnx", **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": "bfp4", "arithmetic": "silicon"}, "formats"),
        ({"fidelity": "lofi", "arithmetic": "silicon"}, "fidelity"),
        ({"accumulator": "bf16"}, "accumulator"),
    ],
)
def test_check_finds_where_a_node_loses_most(tmp_path, options, cause):
    x = in_bf16(32, 512)
    model = save(linear(x, in_bf16(512, 32, seed=1)), tmp_path / "model.onnx")
    verdict = check(model, Options(sample_inputs={"x": x}, **options))

    parts = verdict.causes["y"]._asdict()
    assert parts.pop(cause) == pytest.approx(verdict.outputs["y"].relative_l2, rel=0.02)
    assert max(parts.values()) < 0.2 * verdict.outputs["y"].relative_l2


def test_the_command_prints_the_causes(tmp_path):
    model = save(language_model(1), tmp_path / "model.onnx")
    result = programs.meshc("check", model, "--arithmetic", "silicon", "--accumulator", "bf16")
    assert "formats" in result.stdout and "accumulator" in result.stdout


@pytest.mark.slow
def test_the_emitted_program_gives_the_same_bits(tmp_path):
    x, w = in_bf16(8, 100), in_bf16(100, 8, seed=1)
    model, out = save(linear(x, w), tmp_path / "model.onnx"), tmp_path / "out"
    programs.meshc("compile", model, "--accumulator", "bf16", "-o", out)

    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in" / "x.npy", x)
    programs.succeed(out / "model", "--inputs", tmp_path / "in", "--outputs", tmp_path)
    np.testing.assert_array_equal(
        np.load(tmp_path / "y.npy"), silicon.product(x, w, accumulator="bf16")
    )
