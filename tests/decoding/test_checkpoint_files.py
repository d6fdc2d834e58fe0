"""Checkpoints that are damaged, unusual or beyond meshc, and chat templates that misbehave."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import meshc
from meshc.decoding import chat
from meshc.errors import MeshcError, Note
from meshc.frontends.checkpoint import open_checkpoint
from support.checkpoints import LLAMA_8B, edit_json, write_config

MESSAGES = [{"role": "user", "content": "hi"}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba"}, 'model_type is "mamba".*implements llama, mistral'),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised with awq.*--weights"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures"),
        ({"hidden_act": "xielu"}, 'hidden_act is "xielu"'),
        ({"rope_scaling": {"rope_type": "mrope"}}, 'rope_scaling: rope_type is "mrope"'),
        ({"rope_scaling": {"type": "linear", "factor": 2, "alpha": 3}}, "alpha is 3"),
        ({"rope_scaling": {"type": "llama3", "factor": 2}}, "has no low_freq_factor"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5}}}, "full_attention is"),
        ({"rope_interleaved": True}, "rope_interleaved is true"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"sliding_window": 512}, "sliding_window is 512"),
        ({"attn_logit_softcapping": 50}, "attn_logit_softcapping is 50"),
        ({"attention_sinks": 4}, "attention_sinks is 4"),
        ({"layer_types": ["linear_attention"] * 32}, "layer_types is"),
        ({"model_type": "gemma2", "use_bidirectional_attention": True}, "use_bidirectional"),
        ({"is_causal": False}, "is_causal is false"),
        ({"use_qk_norm": True}, "use_qk_norm is true"),
        ({"num_key_value_heads": 5}, "a divisor of the 32 attention heads"),
        ({"num_hidden_layers": 10**6}, "from 1 to 512"),
        ({"hidden_size": "4096"}, 'hidden_size is "4096", but it must be a whole number'),
        ({"vocab_size": None}, "has no vocab_size"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps is NaN"),
    ],
)
def test_a_setting_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(MeshcError, match=message):
        open_checkpoint(write_config(tmp_path, LLAMA_8B | changes))


def test_settings_that_change_no_result_are_taken(tmp_path):
    inert = {"rope_interleaved": False, "sliding_window": None, "attention_dropout": 0.1}
    with pytest.warns(Note, match="json: trained_by: not part"):
        checkpoint = open_checkpoint(
            write_config(tmp_path, LLAMA_8B | inert | {"trained_by": "us"})
        )
    assert checkpoint.config.head_size == 128


def test_qwen3_coder_names_the_norms_that_its_family_has(tmp_path):
    extra = {"use_qk_norm": True, "qkv_bias": False, "shared_expert_intermediate_size": 0}
    folder = write_config(tmp_path, LLAMA_8B | {"model_type": "qwen3_moe"} | extra)
    assert open_checkpoint(folder).config.family.modules.query_norm


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(encoding, tmp_path):
    text = json.dumps(LLAMA_8B, indent=2).replace("\n", "\r\n")
    (tmp_path / "config.json").write_bytes(text.encode(encoding))
    assert len(open_checkpoint(tmp_path / "config.json").config.layers) == 32


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"model_type": "llama",}', "not valid JSON.*line 1"),
        ("[]", "one JSON object"),
        ('{"vocab_size": 1, "vocab_size": 2}', "vocab_size two values"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(5),
)
def test_a_damaged_config(text, message, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(MeshcError, match=message):
        open_checkpoint(tmp_path)


def first_shard(folder):
    return min(folder.glob("*.safetensors"))


def rewrite(folder, change):
    save_file(change(load_file(first_shard(folder))), first_shard(folder))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: first_shard(at).unlink(), "lacks model-00001-of-.*download"),
        (lambda at: first_shard(at).write_bytes(first_shard(at).read_bytes()[:-9]), "cut short"),
        (lambda at: first_shard(at).write_text("version https://git-lfs"), "git lfs pull"),
        (lambda at: (at / "model.safetensors.index.json").unlink(), "no model.safetensors"),
        (
            lambda at: edit_json(
                at / "model.safetensors.index.json", weight_map={"a": "../b.safetensors"}
            ),
            "a shard is a .safetensors file beside it",
        ),
        (lambda at: edit_json(at / "config.json", intermediate_size=96), r"\[80, 48\].*\[96, 48\]"),
        (lambda at: edit_json(at / "config.json", num_hidden_layers=3), "no tensor model.layers.2"),
        (lambda at: edit_json(at / "config.json", mlp_bias=False), "down_proj.bias and 5 more"),
        (
            lambda at: rewrite(at, lambda all: {k: v.astype(np.int8) for k, v in all.items()}),
            "as I8, so it is quantised",
        ),
    ],
)
def test_weights_that_do_not_suit_the_config(damage, message, copy):
    damage(copy)
    with pytest.raises(MeshcError, match=message):
        meshc.compile_decoder(copy)


def test_a_rule_for_logits_is_not_passed_over_in_silence(copy):
    edit_json(copy / "generation_config.json", repetition_penalty=1.1)
    with pytest.warns(Note, match="repetition_penalty"):
        assert open_checkpoint(copy).stop_tokens == (2,)


def test_a_template_file_comes_before_the_tokenizers_config(copy):
    source = "{% generation %}{{ messages[0].content * 2 }}{% endgeneration %}{{ 2 ** 3 + 1 }}\r\n"
    (copy / "chat_template.jinja").write_text(source, encoding="utf-8-sig")
    assert chat.render_chat(open_checkpoint(copy), MESSAGES) == "hihi9"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.sys }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ 'a' * 10**12 }}", "characters, which is the limit"),
        ("{{ 9 ** (9 ** 9) }}", "which is the limit"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "runs"),
        ("{% if %}", "failed"),
    ],
)
def test_a_template_stays_in_its_sandbox(source, message, copy, monkeypatch):
    monkeypatch.setattr(chat, "MOST_SECONDS", 0.5)
    (copy / "chat_template.jinja").write_text(source)
    with pytest.raises(MeshcError, match=message):
        chat.render_chat(open_checkpoint(copy), MESSAGES)
