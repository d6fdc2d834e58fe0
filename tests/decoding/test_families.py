"""Every family, and every kind of rotary scaling, against transformers."""

import numpy as np
import pytest

import meshc
from meshc.check.decoder_in_numpy import NumpyDecoder
from meshc.check.decoder_in_transformers import TransformersDecoder
from meshc.frontends.checkpoint import open_checkpoint
from meshc.frontends.checkpoint.families import FAMILIES as IMPLEMENTED
from support.checkpoints import (
    FAMILIES,
    edit_json,
    last_logits,
    load_reference,
    random_ids,
    write_checkpoint,
)

ORIGINAL = {"original_max_position_embeddings": 38}
SCALINGS = {
    "linear": {"factor": 3.0},
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL},
    "yarn": {"factor": 4.0, "beta_fast": 4, "mscale": 1.0, "mscale_all_dim": 0.5, **ORIGINAL},
    "longrope": {
        "short_factor": np.linspace(1, 2, 16).tolist(),
        "long_factor": np.linspace(2, 9, 16).tolist(),
        **ORIGINAL,
    },
}


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4)


def assert_follows(folder, model, **options):
    """Two prompts of unequal length, of which one takes two chunks, and then three steps."""
    sequences = [random_ids(37), random_ids(5, seed=1)]
    with meshc.compile_decoder(folder, batch=2, context=50, chunk=32, **options) as decoder:
        assert_close(decoder.prefill(sequences), [last_logits(model, ids) for ids in sequences])
        for step in range(3):
            tokens = random_ids(2, seed=10 + step)
            sequences = [[*ids, token] for ids, token in zip(sequences, tokens, strict=True)]
            assert_close(decoder.step(tokens), [last_logits(model, ids) for ids in sequences])


def assert_numpy_follows(folder, model):
    ids, reference = random_ids(40), NumpyDecoder(open_checkpoint(folder))
    assert_close(reference.extend(ids[:37]), last_logits(model, ids[:37]))
    for length in (38, 39, 40):
        assert_close(reference.extend([ids[length - 1]]), last_logits(model, ids[:length]))


def test_every_family_is_tested():
    assert FAMILIES.keys() == IMPLEMENTED.keys()


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_match_transformers(family, tmp_path):
    model = write_checkpoint(tmp_path, family)
    assert_follows(tmp_path, model)
    assert_numpy_follows(tmp_path, model)


@pytest.mark.parametrize(
    "family",
    [each if each == "llama" else pytest.param(each, marks=pytest.mark.slow) for each in FAMILIES],
)
def test_eight_chips_share_heads_that_they_do_not_divide(family, tmp_path):
    assert_follows(tmp_path, write_checkpoint(tmp_path, family), target="t3000", parallel="tensor")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"target": "n300"},
        {"target": "n300", "parallel": "auto"},
        {"target": "n300", "parallel": "data"},
        {"target": "p150", "checked": True},
        {"level": 0},
        {"level": 1},
    ],
    ids=str,
)
def test_options_keep_the_logits(options, llama):
    assert_follows(*llama, **options)


@pytest.mark.parametrize("kind", SCALINGS)
def test_rotary_scaling_in_both_spellings(kind, tmp_path):
    """LongRoPE changes its frequencies at the second step, for the longer sequence alone."""
    parameters = {"rope_type": kind, "rope_theta": 500.0, **SCALINGS[kind]}
    model = write_checkpoint(tmp_path, "llama", rope_parameters=parameters, num_hidden_layers=1)
    assert_numpy_follows(tmp_path, model)

    old = {"type": kind, **SCALINGS[kind]}
    edit_json(tmp_path / "config.json", ["rope_parameters"], rope_scaling=old, rope_theta=500.0)
    assert_follows(tmp_path, model)


def test_dynamic_scaling_follows_the_length_as_with_transformers_cache(tmp_path):
    parameters = {"rope_type": "dynamic", "factor": 3.0, "rope_theta": 500.0}
    write_checkpoint(tmp_path, "llama", rope_parameters=parameters, max_position_embeddings=16)
    checkpoint, ids = open_checkpoint(tmp_path), random_ids(42)
    reference, in_numpy = TransformersDecoder(checkpoint), NumpyDecoder(checkpoint)

    with meshc.compile_decoder(tmp_path, context=48, chunk=32) as decoder:
        for new in (ids[:40], ids[40:41], ids[41:]):
            expected = reference.extend(new)
            assert_close(in_numpy.extend(new), expected)
            assert_close(
                (decoder.step(new) if len(new) == 1 else decoder.prefill([new]))[0], expected
            )


@pytest.mark.parametrize("stored_as", ["bfloat16", "float16"])
def test_narrow_weights_are_computed_in_f32(stored_as, tmp_path):
    model = write_checkpoint(tmp_path, "gemma2", stored_as=stored_as, num_hidden_layers=1)
    assert_follows(tmp_path, model)


def test_a_trunk_saved_without_its_name_and_with_old_buffers(tmp_path):
    from safetensors.numpy import load_file, save_file

    write_checkpoint(tmp_path, "gpt2", n_layer=1)
    file = tmp_path / "model.safetensors"
    tensors = {name.removeprefix("transformer."): x for name, x in load_file(file).items()}
    save_file(tensors | {"h.0.attn.bias": np.ones((1, 1, 5, 5), bool)}, file, {"format": "pt"})
    assert_follows(tmp_path, load_reference(tmp_path))


def test_a_mistral_whose_layers_differ_as_ministrals_do(tmp_path):
    kinds = ["full_attention", "sliding_attention"]
    write_checkpoint(tmp_path, "mistral", head_dim=8)
    edit_json(tmp_path / "config.json", layer_types=kinds)
    assert_numpy_follows(tmp_path, load_reference(tmp_path))


def test_tied_weights_stored_under_the_name_of_the_head(tmp_path):
    """Of two names for one tensor, safetensors' `save_model` keeps the first in the alphabet."""
    from safetensors.torch import save_model

    model = write_checkpoint(tmp_path, "mistral", num_hidden_layers=1)
    (tmp_path / "model.safetensors").unlink()
    save_model(model, tmp_path / "model.safetensors", {"format": "pt"})
    assert_numpy_follows(tmp_path, load_reference(tmp_path))
