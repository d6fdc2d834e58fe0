"""The ops that tt-xla adds: `tenstorrent.*` composites and `tt.*` custom calls."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from meshc.frontends.common import functions as fn
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent import caches, layers
from meshc.frontends.common.tenstorrent.attention import Attention
from meshc.frontends.stablehlo.attributes import dtype_of
from meshc.frontends.stablehlo.lowerings.control_flow import call
from meshc.frontends.stablehlo.marks import FRONTEND_ATTRIBUTES
from meshc.frontends.stablehlo.node import Node, lowers
from meshc.frontends.stablehlo.settings import Settings
from meshc.frontends.stablehlo.sharding_strings import SHARDING, sharding_from
from meshc.frontends.stablehlo.shardings import hinted
from meshc_dialects import meshc as ops

CACHE_WRITERS = tuple(
    f"@tt.{paged}{verb}_cache" for paged in ("", "paged_") for verb in ("update", "fill")
)

_HOLDERS = ("composite_attributes", "tt.composite_attributes", FRONTEND_ATTRIBUTES)

_Lowering: TypeAlias = Callable[[Node, Settings], Tensor | Sequence[Tensor]]


def lowers_with_settings(*kinds: str) -> Callable[[_Lowering], _Lowering]:
    """Registers a lowering, whose results take the declared types.

    tt-mlir turns a composite into a custom call of the same name before it shards a module.
    """

    def register(lowering: _Lowering) -> _Lowering:
        def lower(node: Node) -> list[Tensor]:
            holder: object = next((node.attribute(name) for name in _HOLDERS if node.has(name)), {})
            lowered = lowering(node, Settings(holder))
            results = [lowered] if isinstance(lowered, Tensor) else lowered
            pairs = zip(results, node.op.results, strict=True)
            return [x.astype(dtype_of(result.type)) for x, result in pairs]

        lowers(*kinds, *(f"@{kind}" for kind in kinds if not kind.startswith("@")))(lower)
        return lowering

    return register


# Composites


@lowers_with_settings("tenstorrent.gelu", "tenstorrent.gelu_tanh")
def gelu(node: Node, settings: Settings) -> Tensor:
    is_tanh = node.kind.endswith("tanh") or settings.text("approximate", "none") == "tanh"
    return node[0].apply(ops.GeluTanhOp if is_tanh else ops.GeluOp)


@lowers_with_settings("tenstorrent.rms_norm")
def rms_norm(node: Node, settings: Settings) -> Tensor | list[Tensor]:
    if not settings.has("epsilon") and node.has("decomposition"):
        return call(node)  # Only this tells which default PyTorch took.
    row, epsilon = settings.integers("normalized_shape"), settings.number("epsilon", 1e-5)
    return layers.row_norm(ops.RmsNormOp, node[0], row, epsilon, *node.operands[1:3])


@lowers_with_settings("tenstorrent.layer_norm")
def layer_norm(node: Node, settings: Settings) -> Tensor | list[Tensor]:
    if _has_lone_factor(node):
        return call(node)
    row, epsilon = settings.integers("normalized_shape"), settings.number("epsilon", 1e-5)
    return layers.row_norm(ops.LayerNormOp, node[0], row, epsilon, *node.operands[1:3])


@lowers_with_settings("tenstorrent.group_norm")
def group_norm(node: Node, settings: Settings) -> Tensor | list[Tensor]:
    if _has_lone_factor(node):
        return call(node)
    axis, groups = settings.integer("channel_dim", 1), settings.integer("num_groups")
    epsilon = settings.number("epsilon", 1e-5)
    return layers.group_norm(node[0], axis, groups, epsilon, *node.operands[1:3])


def _has_lone_factor(node: Node) -> bool:
    """Whether only a norm's decomposition tells if its second operand is a weight or a bias."""
    return len(node.operands) == 2 and node.has("decomposition")


@lowers_with_settings("tenstorrent.topk", "tenstorrent.topk_values", "tenstorrent.topk_indices")
def top_k(node: Node, settings: Settings) -> Sequence[Tensor]:
    axis, k = settings.integer("dim", -1), settings.integer("k")
    values, indices = fn.top_k(node[0], axis, k, descending=settings.flag("largest", True))
    wanted = {"values": [values], "indices": [indices]}
    return wanted.get(node.kind.rpartition("_")[2], [values, indices])


@lowers_with_settings("tenstorrent.argmax")
def argmax(node: Node, settings: Settings) -> Tensor:
    axes = settings.integers("dim", range(node[0].rank))
    found = layers.argmax(node[0], axes)
    return found if settings.flag("keepdim") else found.squeeze(*axes)


@lowers_with_settings("tenstorrent.gather", "tenstorrent.gather_dim")
def gather(node: Node, settings: Settings) -> Tensor:
    return layers.gather(node[0], settings.integer("dim", 0), node[1])


# Attention


def attention_of(
    settings: Settings, mask: Tensor | None = None, sink: Tensor | None = None
) -> Attention:
    return Attention(
        is_causal=settings.flag("is_causal", True),
        scale=settings.number("scale") if settings.has("scale") else None,
        window=settings.integer("sliding_window_size", 0),
        mask=mask,
        sink=sink,
    )


def _present(settings: Settings, operands: Sequence[Tensor], *names: str) -> list[Tensor | None]:
    """The optional operands, each of which is there if its flag `has_NAME` says so."""
    flags = [settings.flag(f"has_{name}") for name in names]
    if sum(flags) != len(operands):
        raise ValueError(f"its has_* attributes announce {sum(flags)} optional operands")
    remaining = iter(operands)
    return [next(remaining) if flag else None for flag in flags]


@lowers_with_settings(
    "tenstorrent.scaled_dot_product_attention", "@tt.scaled_dot_product_attention"
)
def attention(node: Node, settings: Settings) -> Tensor:
    query, key, value, *rest = node.operands
    if len(rest) == 1 and not settings.flag("has_attention_sink"):
        return attention_of(settings, rest[0]).prefill(query, key, value)
    mask, sink = _present(settings, rest, "attention_mask", "attention_sink")
    return attention_of(settings, mask, sink).prefill(query, key, value)


@lowers_with_settings("@tt.scaled_dot_product_attention_decode")
def decode_attention(node: Node, settings: Settings) -> Tensor:
    query, key, value, positions, *rest = node.operands
    mask, sink = _present(settings, rest, "attention_mask", "attention_sink")
    return attention_of(settings, mask, sink).decode(query, key, value, positions)


@lowers_with_settings("@tt.paged_scaled_dot_product_attention_decode")
def paged_attention(node: Node, settings: Settings) -> Tensor:
    query, keys, values, table, *rest = node.operands
    names = "attention_mask", "cur_pos_tensor", "attention_sink"
    mask, positions, sink = _present(settings, rest, *names)
    key, value = caches.unpaged(keys, table), caches.unpaged(values, table)
    return attention_of(settings, mask, sink).decode(query, key, value, positions)


@lowers_with_settings("@tt.chunked_scaled_dot_product_attention")
def chunked_attention(node: Node, settings: Settings) -> Tensor:
    query, keys, values, table, start = node.operands
    key, value = caches.unpaged(keys, table), caches.unpaged(values, table)
    return attention_of(settings).prefill(query, key, value, start)


# Caches


@lowers_with_settings("@tt.fill_cache")
def fill_cache(node: Node, settings: Settings) -> Tensor:
    return caches.fill(node[0], node[1], settings.integer("batch_offset", 0))


@lowers_with_settings("@tt.update_cache")
def update_cache(node: Node, settings: Settings) -> Tensor:
    cache, values, positions = node.operands
    if values.shape[0] == 1 < cache.shape[0] == values.shape[2]:
        values = values.transpose(2, 1, 0, 3)  # The users stand where TTIR has them.
    return caches.update(cache, values, positions, settings.integer("batch_offset", 0))


@lowers_with_settings("@tt.paged_update_cache")
def paged_update_cache(node: Node, settings: Settings) -> Tensor:
    return caches.paged_update(node[0], node[1], node[2], node[3], settings.flag("share_cache"))


@lowers_with_settings("@tt.paged_fill_cache")
def paged_fill_cache(node: Node, _: Settings) -> Tensor:
    cache, values, table, *users = node.operands
    return caches.paged_fill(cache, values, table, users[0] if users else None)


# Hints


@lowers_with_settings("@tt.sharding_constraint")
def sharding_constraint(node: Node, settings: Settings) -> Tensor:
    module = node.scope.module
    return hinted(node[0], sharding_from(settings.text(SHARDING), module), module)
