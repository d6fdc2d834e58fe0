"""Small random models of many architectures in `transformers` match eager PyTorch."""

import inspect

import pytest
import torch

import meshc
from support.pytorch import assert_matches, random

transformers = pytest.importorskip("transformers")

# Each configuration takes those of the settings that it has.
SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "word_embed_proj_dim"], 64),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers"], 2),
    **dict.fromkeys(["encoder_layers", "decoder_layers", "num_decoder_layers"], 1),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads"], 4),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4),
    **dict.fromkeys(["intermediate_size", "d_ff", "encoder_ffn_dim", "decoder_ffn_dim"], 96),
    **dict.fromkeys(["ffn_dim", "moe_intermediate_size", "shared_expert_intermediate_size"], 32),
    **dict.fromkeys(["num_experts", "num_local_experts", "num_conv_pos_embedding_groups"], 4),
    **dict.fromkeys(["head_dim", "d_kv", "num_conv_pos_embeddings"], 16),
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
    "num_key_value_heads": 2,
    "num_experts_per_tok": 2,
    "vocab_size": 128,
    "sliding_window": 8,
    "image_size": 32,
    "conv_dim": [32] * 7,
}

STAGES = {"depths": [1, 1], "hidden_sizes": [16, 32]}

ARCHITECTURES = {
    # Text
    "bert": {},
    "distilbert": {"hidden_dim": 96},
    "albert": {},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "roformer": {"embedding_size": 64},
    "fnet": {},
    "gpt2": {},
    "gpt_neox": {},
    "opt": {},
    "mpt": {},
    "llama": {},
    "gemma2": {},
    "phi3": {},
    "qwen3_moe": {},
    "mamba": {"num_hidden_layers": 1},
    # Vision
    "vit": {},
    "resnet": STAGES,
    "regnet": STAGES | {"groups_width": 8},
    "convnextv2": STAGES | {"num_stages": 2},
    "swin": {"depths": [2], "num_heads": [2], "embed_dim": 16, "window_size": 4},
    "poolformer": STAGES | {"num_encoder_blocks": 2},
    "focalnet": STAGES | {"embed_dim": 16},
    "siglip_vision_model": {},
    # Audio
    "wav2vec2": {},
    "hubert": {},
    "wav2vec2-conformer": {"num_hidden_layers": 1},
    "audio-spectrogram-transformer": {"max_length": 40, "num_mel_bins": 32},
    # Encoder and decoder
    "whisper": {"max_source_positions": 20},
    "moonshine": {"encoder_num_hidden_layers": 1, "decoder_num_hidden_layers": 1},
    "t5": {"num_layers": 1},
    "bart": {},
    "m2m_100": {},
    "pegasus": {},
}


def small_model(kind):
    usual = transformers.AutoConfig.for_model(kind).to_dict()
    settings = {name: value for name, value in SMALL.items() if usual.get(name) is not None}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings | ARCHITECTURES[kind])
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)

    # Biases start as zeros and scales as ones, which would hide a fault in either.
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.05
    return model


def inputs_of(model):
    tokens = torch.randint(2, 128, (2, 12), generator=torch.Generator().manual_seed(0))
    is_spectrogram = hasattr(model.config, "num_mel_bins")
    main = {
        "input_ids": tokens,
        "pixel_values": random(2, 3, 32, 32),
        "input_values": random(2, 40, 32) if is_spectrogram else random(2, 2000),
        "input_features": random(2, 80, 40),
    }
    inputs = {model.main_input_name: main[model.main_input_name]}
    others = {"decoder_input_ids": tokens[:, :6], "use_cache": False}
    if "input_ids" in inputs:
        others["attention_mask"] = (torch.arange(12) < torch.tensor([[12], [9]])).long()

    taken = inspect.signature(model.forward).parameters
    return inputs | {name: value for name, value in others.items() if name in taken}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_an_architecture_matches_eager_pytorch(kind):
    model = small_model(kind)
    inputs = inputs_of(model)
    with meshc.compile(model, inputs=inputs) as program:
        assert_matches(program(**inputs), model(**inputs), 2e-4)
