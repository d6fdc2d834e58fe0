"""Reads config.json, as transformers 4 or 5 spells it, into one description of a decoder."""

import re
import warnings
from dataclasses import dataclass
from math import sqrt

from meshc.errors import MeshcError, Note, printable
from meshc.frontends.checkpoint.families import FAMILIES, Family
from meshc.frontends.checkpoint.rope import Rope, read_rope
from meshc.frontends.checkpoint.settings import Settings

MOST_LAYERS = 512
MOST_EXPERTS = 1024
MOST_HEADS = 4096
MOST_HEAD_SIZE = 4096
MOST_PARAMETERS = 10**13

ACTIVATIONS = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "tanh": "tanh",
    "sigmoid": "sigmoid",
}
"""The element-wise op for each of transformers' names."""

_INERT = re.compile(
    r"""_.* | .*_version | .*_token_ids? | .*(dropout|pdrop) | summary_.* | output_.* | router_aux.*
    | (torch_)?dtype | initializer_range | use_cache | cache_implementation | attn_implementation
    | auto_map | pretraining_tp | return_dict | id2label | label2id | task_specific_params
    | gradient_checkpointing | router_jitter_noise | reorder_and_upcast_attn | n_ctx | is_decoder
    | max_window_layers | sliding_window_size | full_attn_mod | interpolate_factor | tokenizer_class
    | is_llama_config | transformers\.js_config | unsloth_.* | predict_special_tokens""",
    re.VERBOSE,
)
"""Settings for training and for tools, and old copies of others. None changes a result."""

_ARCHITECTURAL = re.compile(
    "act|alibi|att|bias|cap|causal|clip|decoder|emb|expert|head|hidden|layer|logit|mlp|moe|multi"
    "|norm|position|qk|resid|ro[pt]|router|scal|sink|window"
)


@dataclass(frozen=True)
class Experts:
    count: int
    chosen: int
    width: int

    renormalises: bool
    """Whether the shares of the chosen experts sum to 1."""


@dataclass(frozen=True)
class LayerConfig:
    score_scale: float

    window: int
    """How many keys a query sees, or 0 for all that precede it."""

    experts: Experts | None


@dataclass(frozen=True)
class DecoderConfig:
    model_type: str
    family: Family
    vocabulary: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    mlp_width: int
    layers: tuple[LayerConfig, ...]
    activation: str
    epsilon: float
    ties_embeddings: bool

    positions: int
    """The longest sequence that the model is made for."""

    rope: Rope | None
    biases: frozenset[str]
    """The projections that have a bias, by their fields in `Modules`."""

    score_cap: float
    logit_cap: float
    """Soft caps, or 0 for none."""

    embedding_scale: float
    residual_scale: float
    logit_divisor: float

    @property
    def parameters(self) -> int:
        """Those of the matrices, which are nearly all."""
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        hidden = (
            x.experts.count * x.experts.width if x.experts else self.mlp_width for x in self.layers
        )
        mlps = sum(hidden) * (3 if self.family.modules.gate else 2)
        embeddings = self.vocabulary * (1 if self.ties_embeddings else 2)
        return self.width * (attention * len(self.layers) + mlps + embeddings)

    @property
    def refills_at(self) -> int:
        """The length at which a sequence's keys change, so that it is prefilled again, or 0."""
        return self.rope.limit + 1 if self.rope and self.rope.long_frequencies is not None else 0


def read_config(given: Settings) -> DecoderConfig:
    _refuse_other_models(given)
    model_type = given.choice("model_type", FAMILIES)
    family = FAMILIES[model_type]
    settings = _OwnSettings(given, family)

    width = settings.size("hidden_size")
    heads = settings.size("num_attention_heads", most=MOST_HEADS)
    kv_heads = settings.size("num_key_value_heads", heads)
    if heads % kv_heads:
        raise settings.invalid("num_key_value_heads", f"a divisor of the {heads} attention heads")
    if settings.get("head_dim") is None and width % heads:
        raise settings.invalid("hidden_size", f"a multiple of the {heads} attention heads")

    head_size = settings.size("head_dim", width // heads, most=MOST_HEAD_SIZE)
    has_default_width = "intermediate_size" in family.settings
    mlp_width = settings.size("intermediate_size", 4 * width if has_default_width else None)
    positions = settings.size("max_position_embeddings", 2048, most=1 << 31)
    has_rope = family.modules.position_embedding is None

    config = DecoderConfig(
        model_type=model_type,
        family=family,
        vocabulary=settings.size("vocab_size"),
        width=width,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        mlp_width=mlp_width,
        layers=_layers(settings, head_size, mlp_width),
        activation=_activation(settings),
        epsilon=settings.positive("rms_norm_eps", 1e-6),
        ties_embeddings=settings.flag("tie_word_embeddings"),
        positions=positions,
        rope=read_rope(settings, family, head_size, positions) if has_rope else None,
        biases=frozenset(_biases(settings)),
        score_cap=settings.own_positive("attn_logit_softcapping", 0.0),
        logit_cap=settings.own_positive("final_logit_softcapping", 0.0),
        embedding_scale=settings.own_positive(
            "embedding_multiplier", sqrt(width) if family.scales_embedding else 1.0
        ),
        residual_scale=settings.own_positive("residual_multiplier", 1.0),
        logit_divisor=settings.own_positive("logits_scaling", 1.0),
    )
    if config.parameters > MOST_PARAMETERS:
        raise MeshcError(
            f"{settings.where} describes {config.parameters:,} parameters, and the limit is "
            f"{MOST_PARAMETERS:,}; check its sizes"
        )
    _refuse_unread(settings)
    return config


class _OwnSettings(Settings):
    """config.json under the usual names, and with a family's defaults."""

    def __init__(self, given: Settings, family: Family) -> None:
        entries = {family.spellings.get(key, key): value for key, value in given.unread().items()}
        super().__init__({**family.settings, **entries}, given.where)
        self.family = family

    def has(self, key: str) -> bool:
        """Whether the family has a setting, and it is not null. Other families' stay unread."""
        return key in self.family.settings and self.get(key) is not None

    def own_flag(self, key: str, default: bool = False) -> bool:
        return self.flag(key) if self.has(key) else default

    def own_positive(self, key: str, default: float) -> float:
        return self.positive(key) if self.has(key) else default


def _refuse_other_models(settings: Settings) -> None:
    for key in ("quantization_config", "quantization", "compression_config"):
        if scheme := settings.get(key):
            method = scheme.get("quant_method") if isinstance(scheme, dict) else None
            raise MeshcError(
                f"{settings.where} has a {key}, so the checkpoint is quantised"
                f"{f' with {printable(str(method))}' if method else ''}; give the one that it was "
                "made from, and narrow that with --weights or --precision"
            )

    classes = settings.get("architectures") or []
    is_known = str(settings.entries.get("model_type")) in FAMILIES
    if is_known and re.search(r"For(?!CausalLM)[A-Z]|DoubleHeads", str(classes)):
        raise settings.unsupported("architectures", "give a checkpoint that predicts tokens")
    if is_known and not settings.flag("is_causal", True):
        raise settings.unsupported("is_causal", "a decoder sees only the tokens that precede")


def _activation(settings: _OwnSettings) -> str:
    key = "hidden_act"
    if settings.has("hidden_activation"):
        settings.get(key)  # Gemma's files keep an older setting, which this one replaced.
        key = "hidden_activation"
    return ACTIVATIONS[settings.choice(key, ACTIVATIONS, "silu")]


def _biases(settings: _OwnSettings) -> list[str]:
    attention = ["query", "key", "value", "output"] * settings.own_flag("attention_bias")
    mlp = ["gate", "up", "down"] * settings.own_flag("mlp_bias")
    return [*settings.family.biases, *attention, *mlp]


def _layers(settings: _OwnSettings, head_size: int, mlp_width: int) -> tuple[LayerConfig, ...]:
    count = settings.size("num_hidden_layers", most=MOST_LAYERS)

    scale = settings.own_positive("query_pre_attn_scalar", head_size) ** -0.5
    scale = scale if settings.own_flag("scale_attn_weights", True) else 1.0
    scale = settings.own_positive("attention_multiplier", scale)
    fades = settings.own_flag("scale_attn_by_inverse_layer_idx")

    windows, experts = _windows(settings, count), _experts(settings, count, mlp_width)
    return tuple(
        LayerConfig(scale / (at + 1) if fades else scale, windows[at], experts[at])
        for at in range(count)
    )


def _windows(settings: _OwnSettings, count: int) -> list[int]:
    is_used = settings.own_flag("use_sliding_window", True)
    is_given = settings.has("sliding_window")
    window = settings.size("sliding_window", most=1 << 31) if is_given and is_used else 0

    first = settings.size("max_window_layers", least=0) if settings.has("max_window_layers") else 0
    has_period = settings.has("sliding_window_pattern")
    period = settings.size("sliding_window_pattern") if has_period else count + 1
    windows = [window if at >= first and (at + 1) % period else 0 for at in range(count)]

    kinds = {"full_attention": 0} | ({"sliding_attention": window} if window else {})
    if (listed := settings.get("layer_types")) is None:
        return windows
    if not (isinstance(listed, list) and len(listed) == count):
        raise settings.invalid("layer_types", f"a list with an entry for each of {count} layers")

    named = [kinds.get(str(kind), -1) for kind in listed]
    if -1 in named:
        cure = "a layer has full_attention, or sliding_attention if there is a sliding_window"
        raise settings.unsupported("layer_types", cure)
    if named != windows and not settings.has("layer_types"):
        raise settings.unsupported("layer_types", "all layers of this family are alike")
    return named


def _experts(settings: _OwnSettings, count: int, mlp_width: int) -> list[Experts | None]:
    if not settings.has("num_local_experts"):
        return [None] * count

    number = settings.size("num_local_experts", most=MOST_EXPERTS)
    has_own_width = settings.has("moe_intermediate_size")
    experts = Experts(
        count=number,
        chosen=settings.size("num_experts_per_tok", most=number),
        width=settings.size("moe_intermediate_size") if has_own_width else mlp_width,
        renormalises=settings.own_flag("norm_topk_prob", True),
    )
    step = settings.size("decoder_sparse_step") if settings.has("decoder_sparse_step") else 1
    dense = settings.whole_numbers("mlp_only_layers") if settings.has("mlp_only_layers") else ()
    return [None if at in dense or (at + 1) % step else experts for at in range(count)]


def _refuse_unread(settings: _OwnSettings) -> None:
    """A setting that is off asks for nothing. Of the rest, only plain remarks can be passed by."""
    if settings.family.modules.query_norm:
        settings.get("use_qk_norm")  # Qwen3-Coder's files spell out what the family always does.

    unknown = [
        key for key, value in settings.unread().items() if value and not _INERT.fullmatch(key)
    ]
    for key in filter(_ARCHITECTURAL.search, unknown):
        cure = "if the model does not depend on it, remove it from a copy of the checkpoint"
        raise settings.unsupported(key, cure)
    if unknown:
        names = printable(", ".join(unknown))
        warnings.warn(Note(f"{settings.where}: {names}: not part of the model"), stacklevel=2)
