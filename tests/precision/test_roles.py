"""Which tensors count as weights, state and activations, and what the device then computes."""

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import meshc
from meshc import ops
from meshc.cli import main
from meshc.frontends import load_model
from meshc.ir.placement import is_in_place
from meshc.ir.result_state import set_result_state
from meshc.targets import target_file
from meshc_dialects.support import type_of
from support.caches import Layer
from support.models import assert_matches, make_model, node, random_floats, reference, save
from support.precision import (
    exact_in_bfp4,
    format_of,
    language_model,
    lowered,
    products,
    state_formats,
)
from support.stateful import CACHE, Reference, decoder, step_inputs

IDS = {"ids": np.arange(32) * 3}


def in_bf16(array):
    return array.astype(ml_dtypes.bfloat16).astype("f4")


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def dense(*shape, seed):
    return random_floats(*shape, seed=seed, scale=0.125)


@pytest.mark.parametrize("options", [{}, {"target": "n300", "parallel": "tensor"}], ids=str)
def test_only_the_weights_of_products_are_narrowed(options):
    """These weights are exact in bfp4, while the table, the scales and the biases are not."""
    model = language_model()
    assert set(products(lowered(model, weights="bfp4", **options))) == {"f32 bfp4 f32 exact"}

    with meshc.compile(model, weights="bfp4", **options) as program:
        assert_matches(program(**IDS), reference(model, IDS))


def test_a_pattern_rounds_exactly_the_weights_that_it_names():
    def rounded(*shape, seed):
        return in_bf16(dense(*shape, seed=seed)) if seed == 4 else dense(*shape, seed=seed)

    model, rules = language_model(1, dense), {"nodes": {"*.up_proj": {"weights": "bf16"}}}
    with meshc.compile(model, precision=rules) as program:
        actual = program(**IDS)

    assert_matches(actual, reference(language_model(1, rounded), IDS))
    assert error(actual["logits"], reference(model, IDS)["logits"]) > 2e-4


@pytest.mark.parametrize(
    ("activations", "weights", "table", "scale"),
    [
        ("bf16", "bfp4", "bf16", "bf16"),
        ("bfp8", "bfp8", "bf16", "bf16"),
        ("bf16", "f32", "f32", "f32"),
    ],
)
def test_other_constants_keep_at_least_16_bits(activations, weights, table, scale):
    program = lowered(language_model(1), dtype=activations, weights=weights)
    formats = {op.node: format_of(op.result) for op in program.ops() if op.name == "meshc.weight"}

    assert formats["model.embed_tokens.weight"] == table
    assert formats["model.layers.0.norm.weight"] == formats["lm_head.bias"] == scale


@pytest.mark.parametrize("resident", [(), ["table"]])
def test_a_table_that_is_also_a_weight_is_narrowed_only_for_the_product(resident):
    nodes = [
        node("Gather", ["table", "ids"], "rows"),
        node("MatMul", ["rows", "table"], "y"),
    ]
    table = {"table": random_floats(96, 96)}
    inputs, weights = (IDS | table, {}) if resident else (IDS, table)
    program = lowered(make_model(nodes, inputs, ["y"], weights), weights="bfp4", resident=resident)

    (gather,) = (op for op in program.ops() if op.name == "meshc.gather")
    assert format_of(gather.input) == "bf16"
    assert products(program) == ["f32 bfp4 f32 exact"]


def test_angles_stay_exact():
    nodes = [
        node("Cast", ["positions"], "floats", to=1),
        node("MatMul", ["floats", "frequencies"], "angles"),
        node("Cos", ["angles"], "cos"),
    ]
    inputs = {"positions": np.arange(4000, 4032).reshape(32, 1)}
    frequencies = {"frequencies": (0.75 ** np.arange(32, dtype="f4")).reshape(1, 32)}
    model = make_model(nodes, inputs, ["cos"], frequencies)

    rules = {"nodes": {"*": {"activations": "bf16", "weights": "bfp4", "fidelity": "lofi"}}}
    with meshc.compile(model, precision=rules) as program:
        assert_matches(program(**inputs), reference(model, inputs), tolerance=2**-8)


@pytest.mark.parametrize(
    ("activations", "state"), [("bf16", "bfp8"), ("bf16", "f32"), ("f32", "bf16")]
)
def test_a_cache_is_updated_in_place_in_its_own_format(activations, state):
    rules = {"default": {"activations": activations, "state": state}}
    program = lowered(decoder(), precision=rules, state=[CACHE])

    assert set(state_formats(program).values()) == {state}
    writers = [op for op in program.ops() if op.definition.overwrites]
    assert len(writers) == 4
    assert all(map(is_in_place, writers))
    assert products(program)[-1] == f"{activations} {state} {activations} exact"

    expected = Reference()
    with meshc.compile(decoder(), precision=rules, state=CACHE, checked=True) as compiled:
        for inputs in map(step_inputs, range(3)):
            assert 1e-4 < error(compiled(**inputs)["y"], expected(decoder(), inputs)["y"]) < 0.03


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"precision": {"default": {"activations": "bf16", "state": "bfp8"}}},
            "bf16 bfp8 bfp8 bf16",
        ),
        ({"layouts": ["keys=bfp8"]}, "f32 bfp8 f32 f32"),
        ({"target": "wmma-mesh"}, "f16 f16 f16 f32"),
        ({"target": "mfma-mesh", "dtype": "f8"}, "f8 f8 f8 bf16"),
        ({"target": "mfma-mesh", "precision": {"default": {"state": "f8"}}}, "f8 f8 f8 f32"),
    ],
    ids=str,
)
def test_attention_reads_a_cache_where_it_lies(options, expected):
    layer = Layer()
    program = layer.lowered(**options)
    assert products(program) == [f"{expected} exact"]

    caches = [
        op
        for op in program.ops()
        if op.results and type_of(op.results[0]).shape == layer.shapes["keys"]
    ]
    assert all(op.name in ("meshc.state", "meshc.load") or is_in_place(op) for op in caches)


def counters():
    nodes = [node("Add", ["sum", "x"], "new_sum"), node("Add", ["count", "one"], "new_count")]
    inputs = {"x": ("f4", [32, 32]), "sum": ("f4", [32, 32]), "count": ("i8", [32, 32])}
    return make_model(nodes, inputs, ["new_sum", "new_count"], {"one": np.int64(1)})


def test_wide_state_is_not_rounded_by_narrow_activations():
    rules, state = {"default": {"activations": "bf16"}}, {"sum": "new_sum", "count": "new_count"}
    with meshc.compile(counters(), precision=rules, state=state) as program:
        program.state["sum"] = np.full((32, 32), 1000, "f4")
        program(x=np.full((32, 32), 0.25, "f4"))
        assert np.all(program.state["sum"] == 1000.25)


def test_integer_state_is_exact_and_a_result_follows_the_activations():
    rules = {"default": {"activations": "bf16", "state": "bfp4"}}
    options = {"precision": rules, "state": ["sum=new_sum", "count=new_count"]}
    assert state_formats(lowered(counters(), **options)) == {"sum": "bfp4", "count": "f32"}

    program = load_model(counters())
    set_result_state(program, ["sum"])
    assert state_formats(lowered(program, **options)) == {"sum": "bf16", "count": "f32"}


@pytest.mark.parametrize(
    ("target", "default", "expected"),
    [
        ("mfma-mesh", {"weights": "f8"}, "f8 f8 f32"),
        ("mfma-mesh", {"activations": "bf16"}, "bf16 bf16 bf16"),
        ("mfma-mesh", {"activations": "f8"}, "f8 f8 bf16"),
        ("mfma-mesh", {"activations": "bf16", "weights": "f16"}, "f16 f16 bf16"),
        ("wmma-mesh", {"activations": "f32"}, "f16 f16 f32"),
    ],
)
def test_an_intrinsic_gets_both_operands_in_one_format(target, default, expected):
    program = lowered(language_model(1), target=target, precision={"default": default})
    assert products(program)[-1] == f"{expected} exact"


def test_a_target_without_f32_multiplies_in_the_format_that_keeps_the_range(tmp_path):
    text = target_file("mfma-mesh").read_text().replace("[f32, f16, bf16, f8]", "[f16, bf16]")
    (tmp_path / "chip.yaml").write_text(text)
    x = np.full((32, 32), 2**17, "f4")
    model = make_model(
        [node("MatMul", ["x", "w"], "y")], {"x": x}, ["y"], {"w": np.eye(32, dtype="f4")}
    )

    assert products(lowered(model, target=tmp_path / "chip.yaml")) == ["bf16 bf16 f32 exact"]
    with meshc.compile(model, target=tmp_path / "chip.yaml") as program:
        np.testing.assert_array_equal(program(x=x)["y"], x)


def test_jit_takes_rules_for_its_resident_parameters():
    @meshc.jit(precision={"nodes": {"w": {"weights": "bf16"}}}, resident=["w", "b"])
    def layer(x, w, b):
        return ops.matmul(x, w) + b

    x, w, b = random_floats(32, 64), random_floats(64, 32, seed=1), random_floats(32, seed=2)
    layer.state["w"], layer.state["b"] = w, b
    assert_matches({"y": layer(x)}, {"y": x @ in_bf16(w) + b})


def test_jax_parameters_answer_to_their_paths_through_transposes_and_scans():
    jax = pytest.importorskip("jax")

    def model(params, x):
        x, _ = jax.lax.scan(lambda x, w: (jax.numpy.tanh(x @ w), None), x, params["stack"])
        return (params["left"] @ x) @ params["head"].T + params["bias"]

    params = {
        "stack": exact_in_bfp4(3, 32, 32, seed=1),
        "left": exact_in_bfp4(32, 32, seed=2),
        "head": exact_in_bfp4(64, 32, seed=3),
        "bias": random_floats(64),
    }
    x = random_floats(32, 32)
    source = jax.jit(model).lower(params, x)
    rules = {"default": {"weights": "bfp4"}, "nodes": {"params['head']": {"weights": "bfp8"}}}

    formats = state_formats(lowered(source, precision=rules, resident=["params"]))
    assert [formats[f"arg{n}"] for n in range(4)] == ["f32", "bfp8", "bfp4", "bfp4"]

    inputs = {f"params.{name}": value for name, value in params.items()} | {"x": x}
    with meshc.compile(source, precision=rules, resident="params", inputs=inputs) as program:
        assert_matches(program(x=x), {"out0": np.asarray(model(params, x))})


def test_check_follows_a_file(tmp_path):
    save(language_model(1, dense), tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **IDS)
    rules = 'version: 1\nnodes:\n  "*.down_proj": {weights: bfp4}\n'
    (tmp_path / "p.yaml").write_text(rules)

    files = [str(tmp_path / name) for name in ("model.onnx", "x.npz", "p.yaml")]
    result = CliRunner().invoke(
        main, ["check", files[0], "--inputs", files[1], "--precision", files[2]]
    )

    assert result.exit_code == 0
    assert "within a relative L2 error" in result.output
    assert "add --layout /model/layers.0/Add=f32" in result.output  # The fused down projection.
