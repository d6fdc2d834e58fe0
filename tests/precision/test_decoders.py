"""The recipes on the decoders of every family."""

from collections import Counter

import numpy as np
import pytest

import meshc
from meshc.decoding.compiling import decoder_options
from meshc.frontends.checkpoint import DecoderModel, open_checkpoint
from meshc.pipeline import Options, lower
from support.checkpoints import FAMILIES, last_logits, random_ids, write_checkpoint, write_config
from support.precision import products, state_formats

PROJECTION, GATE, DOWN = "bf16 bfp8 bf16 hifi2", "bf16 bfp4 bf16 lofi", "bfp8 bfp8 bf16 hifi2"
ROUTER = "bf16 bf16 bf16 hifi4"


def decoder(folder, family, precision):
    layers = {"n_layer" if family == "gpt2" else "num_hidden_layers": 1}
    config = FAMILIES[family] | layers | {"model_type": family}
    config.pop("mlp_only_layers", None)
    checkpoint = open_checkpoint(write_config(folder, config))
    model = DecoderModel.of(checkpoint, batch=2, context=64, has_weights=False)
    return lower(model, decoder_options(model, Options(precision=precision, level=0)))


@pytest.mark.parametrize("family", FAMILIES)
def test_performance_reaches_every_product_and_cache(tmp_path, family):
    program = decoder(tmp_path, family, "performance")

    # The last of gate and up may write the down projection's operand itself.
    found = Counter(each.replace("bfp4 bfp8", "bfp4 bf16") for each in products(program))
    assert found == Counter(
        {
            PROJECTION: 2 * 5,
            "bf16 bfp8 bfp8 bf16 hifi4": 1,
            "bf16 bfp8 bfp8 bf16 hifi2": 1,
            GATE: 2 if family == "gpt2" else 4,
            DOWN: 2,
            ROUTER: 2 * (family in ("mixtral", "qwen3_moe", "granitemoe")),
        }
    )
    formats = state_formats(program)
    assert formats["logits"] == "bf16"
    assert [format for name, format in formats.items() if "cache" in name] == ["bfp8"] * 2


@pytest.mark.parametrize(("family", "format"), [("phi3", "bfp8"), ("gpt2", "bf16")])
def test_accuracy_depends_on_the_family(tmp_path, family, format):
    found = products(decoder(tmp_path, family, "accuracy"))
    assert f"bf16 {format} {format} bf16 hifi4" in found
    assert found[0].split()[1] == format
    assert not any("bfp4" in each for each in found)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "target"), [("llama", "n300"), ("gpt2", "n150")])
def test_a_recipe_only_rounds_even_beyond_the_positions_that_bf16_counts(tmp_path, family, target):
    positions = {"n_positions" if family == "gpt2" else "max_position_embeddings": 640}
    reference, ids = write_checkpoint(tmp_path, family, **positions), random_ids(601)
    decoder = meshc.compile_decoder(tmp_path, context=640, precision="accuracy", target=target)

    for logits, length in ((decoder.prefill([ids[:-1]]), 600), (decoder.step(ids[-1:]), 601)):
        expected = last_logits(reference, ids[:length])
        assert 1e-3 < np.linalg.norm(logits[0] - expected) / np.linalg.norm(expected) < 0.05
