"""Which nodes a rule reaches."""

import numpy as np
import pytest

from meshc.errors import MeshcError, Note
from meshc.passes.tile.formats.patterns import Pattern, path_of
from meshc.precision import recipe_for
from support.models import make_model, node
from support.precision import format_of, language_model, lowered, products, state_formats
from support.stateful import CACHE, decoder

PLAIN = "f32 f32 f32 exact"


def with_rules(nodes, model=None, default=None, **options):
    precision = {"default": default, "nodes": nodes}
    return lowered(model or language_model(1), precision=precision, **options)


def two_functions():
    return {"prefill": decoder(tokens=8), "decode": decoder()}


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("*.gate_proj", "/model/layers.0/mlp/gate_proj/MatMul", True),
        ("*.gate_proj", "gate_proj", True),
        ("*/gate_proj/*", "mlp.gate_proj.weight", True),
        ("*.gate", "mlp.gate_proj", False),
        ("*.up_proj", "mlp.gate_up_proj", False),
        ("*up_proj", "mlp.gate_up_proj.up", True),
        ("model.layers.3", "model.layers.3.mlp", True),
        ("model.layers.3", "model.layers.30.mlp", False),
        ("layers.3", "model.layers.3", False),
        ("*.attn.*", "h.0.attn", False),
        ("params['layers'][0]", "params.layers.0.w", True),
        ("jvp(f)+?", "jvp(f)+?/dot", True),
        ("*", "", True),
        ("*a" * 40 + "b", "a" * 200, False),
    ],
)
def test_a_pattern_names_a_path_and_all_under_it(pattern, name, matches):
    assert bool(Pattern.read(pattern, ["main"]).among([path_of(name)])) == matches


def test_later_patterns_win_key_by_key_and_reach_fused_nodes():
    nodes = {
        "*.mlp": {"weights": "bfp8", "fidelity": "hifi2"},
        "*.gate_proj": {"weights": "bfp4"},
        "model.layers.1": {"weights": "bf16"},
    }
    found = products(with_rules(nodes, language_model(2)))

    first = ["f32 bfp4 f32 hifi2", "f32 bfp8 f32 hifi2", "f32 bfp8 f32 hifi2"]
    assert found == [*first, *["f32 bf16 f32 hifi2"] * 3, PLAIN]


def test_a_layout_wins_over_a_pattern():
    nodes = {"lm_head": {"weights": "bfp4", "activations": "bfp4"}}
    program = with_rules(nodes, layouts=["logits=bfp8", "onnx::MatMul_8=bf16"])
    assert products(program)[-1] == "f32 bf16 bfp8 exact"


def test_inputs_outputs_and_weights_answer_to_their_own_names():
    nodes = {
        "x": {"activations": "bf16"},
        "y": {"activations": "bfp8"},
        "wq": {"weights": "bfp4", "fidelity": "lofi"},
    }
    found = products(with_rules(nodes, decoder(tokens=32)))
    assert (found[0], found[-1]) == ("bf16 bfp4 f32 lofi", "f32 f32 bfp8 exact")


def test_a_function_has_its_own_fidelity_but_shares_weights_and_state():
    nodes = {
        "prefill/q": {"weights": "bfp8", "fidelity": "hifi4"},
        "decode/past.k": {"state": "bf16"},
    }
    program = with_rules(nodes, two_functions(), state=[CACHE])

    assert products(program)[::5] == ["f32 bfp8 f32 hifi4", "f32 bfp8 f32 exact"]
    assert sum(op.name == "meshc.weight" and op.node == "wq" for op in program.ops()) == 1
    assert state_formats(program) == {"past.k": "bf16", "past.v": "f32"}


@pytest.mark.parametrize(
    ("pattern", "cure"),
    [
        ("*.gate_prj", r"did you mean '\*.gate_proj'"),
        ("gate_proj", r"did you mean '\*.gate_proj'"),
        ("model.layer.*.mlp", r"did you mean 'model.layers.\*.mlp'"),
        ("LM_HEAD", "did you mean 'lm_head'"),
        ("zzz", "`meshc report` lists"),
    ],
)
def test_a_pattern_that_matches_nothing_is_refused(pattern, cure):
    with pytest.raises(MeshcError, match=f"matches no node.*{cure}"):
        with_rules({"lm_head": {"weights": "f32"}, pattern: {"weights": "f32"}})


def test_a_misspelt_function_is_refused():
    with pytest.raises(MeshcError, match=r"'prefil/q' matches no node.*did you mean 'prefill'"):
        with_rules({"prefil/q": {"fidelity": "lofi"}}, two_functions())


def test_a_recipe_that_matches_nothing_is_refused():
    with pytest.raises(MeshcError, match="--precision accuracy: none of its patterns"):
        lowered(decoder(), precision="accuracy")


def test_a_rule_with_nothing_to_set_is_pointed_out():
    with pytest.warns(Note, match="changes nothing: its nodes have no fidelity"):
        with_rules({"*.norm": {"fidelity": "lofi"}})
    with pytest.warns(Note, match="--weights bfp8: .* --resident"):
        lowered(decoder(weights_as_inputs=True), weights="bfp8")


ATTENTION = [f"self_attn.{each}_proj" for each in "qkvo"]
FAMILIES = {
    "llama": (ATTENTION, ["mlp.gate_proj", "mlp.up_proj"], "mlp.down_proj", None),
    "phi3": (["self_attn.qkv_proj.q"], ["mlp.gate_up_proj.gate"], "mlp.down_proj", None),
    "gpt2": (["attn.c_attn.k", "attn.c_proj"], ["mlp.c_fc"], "mlp.c_proj", None),
    "mixtral": (
        ATTENTION,
        ["block_sparse_moe.experts.w1", "block_sparse_moe.experts.w3"],
        "block_sparse_moe.experts.w2",
        "block_sparse_moe.gate",
    ),
    "qwen3_moe": (ATTENTION, ["mlp.experts.gate_proj"], "mlp.experts.down_proj", "mlp.gate"),
    "granitemoe": (
        ATTENTION,
        ["block_sparse_moe.input_linear.gate", "block_sparse_moe.input_linear.up"],
        "block_sparse_moe.output_linear",
        "block_sparse_moe.router.layer",
    ),
}


def side_by_side(names):
    """A product of each name, all of one input."""
    weights = {f"w{n}": np.full((32, 32), n + 1, "f4") for n in range(len(names))}
    nodes = [node("MatMul", ["x", w], name) for w, name in zip(weights, names, strict=True)]
    return make_model(nodes, {"x": ("f4", [32, 32])}, names, weights)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("recipe", "projection", "gate"),
    [
        ("performance", "bfp8 bf16 hifi2", "bfp4 bf16 lofi"),
        ("accuracy-llama", "bfp8 bf16 hifi2", "bfp8 bf16 hifi2"),
        ("accuracy", "bf16 bf16 hifi4", "bfp8 bf16 hifi2"),
    ],
)
def test_the_recipes_know_every_family(family, recipe, projection, gate):
    projections, gates, down, router = FAMILIES[family]
    expected = dict.fromkeys(projections, f"bf16 {projection}")
    expected |= dict.fromkeys(gates, f"bf16 {gate}") | {down: "bfp8 bfp8 bf16 hifi2"}
    expected |= {router: "bf16 bf16 bf16 hifi4"} if router else {}
    expected = {f"model.layers.0.{name}": each for name, each in expected.items()}
    expected["lm_head"] = "bf16 bfp8 bf16 hifi2"

    model = side_by_side(list(expected))
    program = lowered({"prefill": model, "decode": model}, precision=recipe)
    assert products(program) == [*expected.values()] * 2


def test_the_last_layer_of_llama_8b_keeps_bfp8():
    recipe = recipe_for("performance", model_type="llama", parameters=8_030_261_248, layers=32)
    names = [f"model.layers.{n}.mlp.{each}_proj" for n in (3, 31) for each in ("gate", "up")]
    program = lowered(side_by_side(names), precision=recipe)

    weights = [format_of(op.b) for op in program.ops() if op.name == "meshc.matmul"]
    assert weights == ["bfp4", "bfp4", "bfp8", "bfp8"]
