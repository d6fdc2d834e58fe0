"""Small random checkpoints, written and run by transformers."""

import json

import numpy as np

VOCABULARY = 101

_SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "max_position_embeddings": 128,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
_EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2}

FAMILIES = {
    "llama": _SMALL | {"head_dim": 32, "attention_bias": True, "mlp_bias": True},
    "mistral": _SMALL | {"sliding_window": 9, "tie_word_embeddings": True},
    "qwen2": _SMALL | {"use_sliding_window": True, "sliding_window": 7, "max_window_layers": 1},
    "qwen3": _SMALL | {"head_dim": 16},
    "phi3": _SMALL | {"partial_rotary_factor": 0.5, "sliding_window": 20},
    "gemma2": _SMALL
    | {
        "head_dim": 32,
        "sliding_window": 8,
        "query_pre_attn_scalar": 20,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gpt2": {
        "vocab_size": VOCABULARY,
        "n_embd": 48,
        "n_layer": 2,
        "n_head": 3,
        "n_positions": 128,
        "scale_attn_by_inverse_layer_idx": True,
        "bos_token_id": 1,
        "eos_token_id": 2,
    },
    "mixtral": _SMALL | _EXPERTS,
    "qwen3_moe": _SMALL
    | {
        "num_experts": 5,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 24,
        "mlp_only_layers": [0],
    },
    "granitemoe": _SMALL
    | _EXPERTS
    | {
        "embedding_multiplier": 3.0,
        "attention_multiplier": 0.3,
        "residual_multiplier": 0.6,
        "logits_scaling": 2.0,
    },
}

LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
}


def write_checkpoint(folder, family, shard_size="1GB", stored_as="float32", **changes):
    """Gives transformers' model, as loaded back from the folder in f32."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(family, **FAMILIES[family] | changes)
    )
    # The usual start has no biases, equal norms and flat attention, all of which would hide faults.
    with torch.no_grad():
        for name, tensor in model.named_parameters():
            is_scale = tensor.dim() == 1 and name.endswith("weight")
            tensor.normal_(1.0 if is_scale else 0.0, 0.2)

    model.to(getattr(torch, stored_as)).save_pretrained(folder, max_shard_size=shard_size)
    return load_reference(folder)


def load_reference(folder):
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def last_logits(model, ids):
    """From one pass over the whole sequence, with no cache."""
    import torch

    with torch.no_grad():
        return model(torch.tensor([ids]), use_cache=False).logits[0, -1].numpy()


def greedy(model, ids, count):
    import torch

    tokens = torch.tensor([ids])
    mask = torch.ones_like(tokens)
    output = model.generate(tokens, attention_mask=mask, max_new_tokens=count, do_sample=False)
    return output[0, len(ids) :].tolist()


def random_ids(count, seed=0):
    return np.random.default_rng(seed).integers(3, VOCABULARY, count).tolist()


def write_config(folder, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def edit_json(path, drop=(), **changes):
    content = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps({k: v for k, v in content.items() if k not in drop} | changes))


def write_tokenizer(folder, chat_template=None):
    """Each letter is a token, a space marks the start of a word, and "é" takes two bytes."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    letters = [chr(code) for code in range(33, 127)]
    pieces = ["<unk>", "<s>", "</s>", "▁", "<0xC3>", "<0xA9>", "\n", *letters]
    assert len(pieces) == VOCABULARY

    vocabulary = {piece: at for at, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.save(str(folder / "tokenizer.json"))

    edit_json(
        folder / "tokenizer_config.json",
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token={"__type": "AddedToken", "content": "<s>"},
        eos_token="</s>",
        chat_template=chat_template,
    )
