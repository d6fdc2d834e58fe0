"""How language models are split: heads, caches and the vocabulary, in both of their functions."""

from dataclasses import replace

import pytest

from meshc.backends.laid_out import whole_shape
from meshc.frontends.checkpoint import DecoderModel, open_checkpoint
from meshc.passes.mesh.partition import planner
from meshc.pipeline import Options, lower
from meshc_dialects import meshc as ops
from support.checkpoints import LLAMA_8B, write_config

SMALL = LLAMA_8B | {
    "vocab_size": 5003,
    "hidden_size": 288,
    "intermediate_size": 512,
    "num_hidden_layers": 1,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}


def lowered(folder, target, context=64, parallel="tensor", **changes):
    checkpoint = open_checkpoint(write_config(folder, SMALL | changes))
    model = DecoderModel.of(checkpoint, batch=2, context=context, prompt_tokens=32, chunk=None)
    options = Options(target=target, parallel=parallel, level=0)
    return lower(replace(model, has_weights=False), options)


def splits(program):
    return {name: each.split for name, each in program.planning.chosen.mesh.ops.items()}


@pytest.mark.parametrize(("target", "heads", "logits"), [("n300", 2, 2502), ("t3000", 1, 626)])
def test_tensor_gives_megatrons_plan_though_no_size_divides(tmp_path, target, heads, logits):
    program = lowered(tmp_path, target)
    words = splits(program)

    for function in ("", "#2"):
        for module in ("self_attn.q", "self_attn.k", "self_attn.v", "mlp.gate", "mlp.up"):
            assert words[f"model.layers.0.{module}_proj{function}"][0].partition("-")[0] == "n"
        for module in ("self_attn.o", "mlp.down"):
            assert words[f"model.layers.0.{module}_proj{function}"][0].startswith("k")
        assert words[f"model.layers.0.self_attn{function}"][0] == "kv_heads"
        assert words[f"model.embed_tokens{function}"][0] != "none"

    state = {op.symbol.rpartition(".")[2]: op for op in program.state}
    assert state["key_cache"].shape == state["value_cache"].shape == (2, heads, 64, 32)
    assert whole_shape(state["key_cache"]) == (2, 3, 64, 32)
    assert (state["logits"].shape, whole_shape(state["logits"])) == ((2, logits), (2, 5003))

    gathered = (op.result for op in program.ops() if isinstance(op, ops.AllGatherOp))
    assert all(max(each.type.get_shape()) < 1000 for each in gathered), "the logits stay split"


def test_tensor_splits_alike_at_any_context(tmp_path):
    assert splits(lowered(tmp_path, "n300", 64)) == splits(lowered(tmp_path, "n300", 131_072))


@pytest.mark.parametrize(
    ("target", "parallel"),
    [("n300", "auto"), pytest.param("t3000", "tensor", marks=pytest.mark.slow)],
)
def test_repeated_layers_are_searched_once_with_the_same_outcome(
    tmp_path, monkeypatch, target, parallel
):
    sizes = LLAMA_8B | {"num_hidden_layers": 9, "vocab_size": 5003}
    found, stand_ins = [], planner.stand_ins
    monkeypatch.setattr(planner, "stand_ins", lambda g: found.append(stand_ins(g)) or found[0])
    quick = lowered(tmp_path, target, parallel=parallel, **sizes).planning.chosen.mesh

    monkeypatch.setattr(planner, "stand_ins", lambda _: {})
    thorough = lowered(tmp_path, target, parallel=parallel, **sizes).planning.chosen.mesh

    assert len(found[0]) > len(thorough.ops) / 3
    assert quick.shape == thorough.shape
    assert quick.estimate_ns == pytest.approx(thorough.estimate_ns, rel=0.005)
    for ours, theirs in zip(quick.rivals, thorough.rivals, strict=True):
        assert ours.extra_ns == pytest.approx(theirs.extra_ns, abs=0.02 * thorough.estimate_ns)
