"""The families of decoders, each as its differences from Llama.

The names of modules and settings, and the settings' defaults, are those of Hugging Face's
transformers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ExpertModules:
    """Where a layer keeps its mixture of experts. A `*` stands for an expert's number."""

    router: str
    gate: str
    up: str
    down: str


@dataclass(frozen=True)
class Modules:
    """The path of each module. Those of a layer are relative to it.

    Projections with the same path are consecutive columns of one weight.
    """

    trunk: str = "model"
    embedding: str = "embed_tokens"
    position_embedding: str | None = None
    layers: str = "layers"
    final_norm: str = "norm"

    attention_norm: str = "input_layernorm"
    attention: str = "self_attn"
    query: str = "self_attn.q_proj"
    key: str = "self_attn.k_proj"
    value: str = "self_attn.v_proj"
    output: str = "self_attn.o_proj"
    query_norm: str | None = None
    key_norm: str | None = None
    norm_after_attention: str | None = None

    mlp_norm: str = "post_attention_layernorm"
    gate: str | None = "mlp.gate_proj"
    up: str = "mlp.up_proj"
    down: str = "mlp.down_proj"
    norm_after_mlp: str | None = None
    experts: ExpertModules | None = None


@dataclass(frozen=True)
class Family:
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings that it has beyond those of all families, and any other defaults."""

    spellings: Mapping[str, str] = field(default_factory=dict)
    """Its own names for settings, each with the usual one."""

    modules: Modules = Modules()

    biases: tuple[str, ...] = ()
    """The projections that have a bias whatever the settings say."""

    has_layer_norms: bool = False
    norm_offset: float = 0.0
    """What a norm adds to its stored scale."""

    scales_embedding: bool = False
    """Whether embeddings are multiplied by the square root of their width."""

    stores_inputs_first: bool = False
    """Whether a layer's weights are [inputs, outputs]."""

    rope_spellings: Mapping[str, str] = field(default_factory=dict)
    """Its own names for kinds of rotary scaling."""


_QWEN = {
    "max_position_embeddings": 32768,
    "use_sliding_window": False,
    "sliding_window": 4096,
    "max_window_layers": 28,
    "layer_types": None,
}
_MISTRAL = {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096}
_HEAD_NORMS: dict[str, Any] = {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}

FAMILIES = {
    "llama": Family({"attention_bias": False, "mlp_bias": False}),
    "mistral": Family(_MISTRAL | {"layer_types": None}),
    "qwen2": Family(_QWEN, biases=("query", "key", "value")),
    "qwen3": Family(
        _QWEN | {"attention_bias": False, "head_dim": 128}, modules=Modules(**_HEAD_NORMS)
    ),
    "phi3": Family(
        {
            "max_position_embeddings": 4096,
            "original_max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
            "sliding_window": None,
            "partial_rotary_factor": None,
        },
        modules=Modules(
            query="self_attn.qkv_proj",
            key="self_attn.qkv_proj",
            value="self_attn.qkv_proj",
            gate="mlp.gate_up_proj",
            up="mlp.gate_up_proj",
        ),
        rope_spellings={"su": "longrope", "yarn": "longrope"},
    ),
    "gemma2": Family(
        {
            "max_position_embeddings": 8192,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "hidden_activation": "gelu_pytorch_tanh",
            "tie_word_embeddings": True,
            "attention_bias": False,
            "query_pre_attn_scalar": 256,
            "sliding_window": 4096,
            "sliding_window_pattern": 2,
            "layer_types": None,
            "attn_logit_softcapping": 50.0,
            "final_logit_softcapping": 30.0,
        },
        modules=Modules(
            norm_after_attention="post_attention_layernorm",
            mlp_norm="pre_feedforward_layernorm",
            norm_after_mlp="post_feedforward_layernorm",
        ),
        norm_offset=1.0,
        scales_embedding=True,
    ),
    "gpt2": Family(
        {
            "max_position_embeddings": 1024,
            "intermediate_size": None,
            "hidden_act": "gelu_new",
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": True,
            "scale_attn_weights": True,
            "scale_attn_by_inverse_layer_idx": False,
        },
        spellings={
            "n_embd": "hidden_size",
            "n_layer": "num_hidden_layers",
            "n_head": "num_attention_heads",
            "n_inner": "intermediate_size",
            "n_positions": "max_position_embeddings",
            "activation_function": "hidden_act",
            "layer_norm_epsilon": "rms_norm_eps",
        },
        modules=Modules(
            trunk="transformer",
            embedding="wte",
            position_embedding="wpe",
            layers="h",
            final_norm="ln_f",
            attention_norm="ln_1",
            attention="attn",
            query="attn.c_attn",
            key="attn.c_attn",
            value="attn.c_attn",
            output="attn.c_proj",
            mlp_norm="ln_2",
            gate=None,
            up="mlp.c_fc",
            down="mlp.c_proj",
        ),
        biases=("query", "key", "value", "output", "up", "down"),
        has_layer_norms=True,
        stores_inputs_first=True,
    ),
    "mixtral": Family(
        _MISTRAL
        | {
            "sliding_window": None,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1e6,
            "num_local_experts": 8,
            "num_experts_per_tok": 2,
        },
        modules=Modules(
            experts=ExpertModules(
                router="block_sparse_moe.gate",
                gate="block_sparse_moe.experts.*.w1",
                up="block_sparse_moe.experts.*.w3",
                down="block_sparse_moe.experts.*.w2",
            )
        ),
    ),
    "qwen3_moe": Family(
        {
            "max_position_embeddings": 32768,
            "num_key_value_heads": 4,
            "attention_bias": False,
            "use_sliding_window": False,
            "sliding_window": 4096,
            "num_local_experts": 128,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 768,
            "norm_topk_prob": False,
            "decoder_sparse_step": 1,
            "mlp_only_layers": None,
        },
        spellings={"num_experts": "num_local_experts"},
        modules=Modules(
            **_HEAD_NORMS,
            experts=ExpertModules(
                router="mlp.gate",
                gate="mlp.experts.*.gate_proj",
                up="mlp.experts.*.up_proj",
                down="mlp.experts.*.down_proj",
            ),
        ),
    ),
    "granitemoe": Family(
        {
            "attention_bias": False,
            "embedding_multiplier": 1.0,
            "attention_multiplier": 1.0,
            "residual_multiplier": 1.0,
            "logits_scaling": 1.0,
            "num_local_experts": 8,
            "num_experts_per_tok": 2,
        },
        modules=Modules(
            experts=ExpertModules(
                router="block_sparse_moe.router.layer",
                gate="block_sparse_moe.input_linear",
                up="block_sparse_moe.input_linear",
                down="block_sparse_moe.output_linear",
            )
        ),
    ),
}
