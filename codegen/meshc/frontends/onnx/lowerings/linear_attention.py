"""ONNX Runtime's ops for layers that carry a state in place of a cache."""

import math
from dataclasses import replace
from typing import NamedTuple

from meshc.frontends.common import functions as fn
from meshc.frontends.common import windows
from meshc.frontends.common.control_flow import item
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.lowerings.control_flow import over_time
from meshc.frontends.onnx.node import MICROSOFT, Node, lowers
from meshc_dialects import meshc as ops


class Tokens(NamedTuple):
    """What the recurrence reads, each as [batch, tokens, heads, features]."""

    query: Tensor
    key: Tensor
    value: Tensor
    log_decay: Tensor | None
    rate: Tensor | None


@lowers("LinearAttention", domain=MICROSOFT)
def linear_attention(node: Node) -> tuple[Tensor, Tensor]:
    node.refuse_flags("state_window")
    heads, past = node.integer("kv_num_heads"), node.optional(3)
    query = node[0].unflatten(2, node.integer("q_num_heads"), -1)
    key, value = node[1].unflatten(2, -1, query.shape[3]), node[2].unflatten(2, heads, -1)

    decay, rate = node.optional(4), node.optional(5)
    gates = decay and decay.unflatten(2, heads, -1), rate and rate.unsqueeze(3)
    y, state = _recur(node, Tokens(query, key, value, *gates), past)
    return y.flatten(2), state.astype((past or query).dtype)


@lowers("GatedDeltaNet", domain=MICROSOFT)
def gated_delta_net(node: Node) -> tuple[Tensor, Tensor]:
    node.refuse_flags("state_update_capacity")
    past = node.optional(6)
    if node.optional(1) is None:
        _, heads, width, depth = node[6].shape
        packed = node[0].reshape(node[6].shape[0], -1, node[0].shape[-1])
        sizes = [(packed.shape[2] - heads * width) // 2] * 2 + [heads * width]
        parts = zip(packed.split(2, sizes), (depth, depth, width), strict=True)
        query, key, value = (x.unflatten(2, -1, size) for x, size in parts)
        leading = node[0].shape[:-1]
    else:
        batch, leading = (node[0] if node[0].rank == 4 else node[6]).shape[0], node[0].shape[:-2]
        query, key, value = (node[i].reshape(batch, -1, *node[i].shape[-2:]) for i in range(3))

    if node.flag("qk_l2_norm"):
        epsilon = 1e-6 if node.text("gate_activation") in ("sigmoid", "kda") else 1e-12
        query, key = (
            x * fn.rsqrt(fn.total(x * x, 3) + epsilon) for x in map(fn.widened, (query, key))
        )

    decay, rate = (
        x and fn.widened(x).reshape(*value.shape[:3], -1) for x in map(node.optional, (4, 5))
    )
    if node.one_of("beta_activation", "none", "sigmoid") == "sigmoid":
        rate = rate and fn.sigmoid(rate)

    y, state = _recur(node, Tokens(query, key, value, _gated(node, decay), rate), past and past.mT)
    return y.reshape(*leading, *y.shape[2:]), state.mT


def _gated(node: Node, decay: Tensor | None) -> Tensor | None:
    """The logarithm of the decay, from the projection that predicts it."""
    kind = node.one_of("gate_activation", "none", "softplus", "qwen", "sigmoid", "kda")
    lower_bound = node.real("gate_lower_bound", -5)
    if decay is None or kind == "none":
        return decay

    speed, shifted = fn.exp(node[7]).unsqueeze(1), decay + node[8].reshape(decay.shape[2], -1)
    if kind in ("softplus", "qwen"):
        return -speed * fn.softplus(shifted)
    return fn.sigmoid(speed * shifted) * lower_bound


def _recur(node: Node, tokens: Tokens, past: Tensor | None) -> tuple[Tensor, Tensor]:
    """The outputs, and the last state as [batch, heads, key features, value features] in f32."""
    node.ignore("chunk_size")
    rule = node.one_of("update_rule", "gated_delta", "gated", "delta", "linear")
    log_decay = tokens.log_decay if "gated" in rule else None
    rate = tokens.rate if "delta" in rule else None
    if ("gated" in rule and log_decay is None) or ("delta" in rule and rate is None):
        raise ValueError(f"the rule '{rule}' lacks its decay or its beta")

    batch, count, heads, width = tokens.value.shape

    # A state may serve several heads of queries, and a head of queries or keys several states.
    query, key = (fn.widened(x).repeat(2, max(heads // x.shape[2], 1)) for x in tokens[:2])
    query, value = query.unflatten(2, heads, -1), fn.widened(tokens.value)
    decay, rate = log_decay and fn.exp(fn.widened(log_decay)), rate and fn.widened(rate)
    state = fn.widened(past or value.full((batch, heads, key.shape[3], width), 0))

    def step(time: int | Tensor, carried: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        def now(x: Tensor) -> Tensor:
            return x.at(1, time) if isinstance(time, int) else item(x.moveaxis(1, 0), time)

        (state,) = carried
        row, update = now(key).unsqueeze(2), now(value).unsqueeze(2)
        if decay is not None:
            state = state * now(decay).unsqueeze(3)
        if rate is not None:
            update = (update - row @ state) * now(rate).unsqueeze(3)
        state = state + row.mT * update
        return [state], [(now(query) @ state).flatten(1, 3)]

    state, outputs = over_time(node, count, [state], step)
    y = fn.scaled(outputs.moveaxis(0, 1), node.real("scale", 0) or 1 / math.sqrt(key.shape[3]))
    return y.astype(tokens.value.dtype), state


@lowers("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(node: Node) -> tuple[Tensor, Tensor | None]:
    decay, rate = fn.softplus(fn.widened(node[0]) + node[1]) * node[2], node.optional(3)
    return decay.astype(node[0].dtype), rate and fn.sigmoid(rate)


@lowers("CausalConvWithState", domain=MICROSOFT)
def causal_conv_with_state(node: Node) -> tuple[Tensor, Tensor]:
    node.refuse_flags("state_window")
    if node.integer("ndim", 1) != 1:
        raise node.unsupported("several spatial dimensions")

    last = node.flag("channels_last")
    given, weight, bias, past = node[0], node[1], node.optional(2), node.optional(3)
    channels, _, taps = weight.shape
    dilation = node.integer("dilation", 1)
    memory = (taps - 1) * dilation

    def to_rows(x: Tensor) -> Tensor:
        return x.flatten(2) if last else x.mT

    def from_rows(x: Tensor) -> Tensor:
        return x.unflatten(2, *given.shape[2:]) if last else x.mT

    x = to_rows(given)
    x = fn.pad(x, 1, memory, 0, 0) if past is None else fn.concat([to_rows(past), x], 1)
    window = replace(windows.pointwise([x.shape[1]]), kernel=(taps,), dilations=(dilation,))
    operands = x.value, weight.squeeze(1).mT.value, None if bias is None else bias.value
    y = x.emit(ops.ConvOp(*operands, window=window, groups=channels))

    if node.one_of("activation", "none", "silu", "swish") != "none":
        y = y.apply(ops.SiluOp)
    return from_rows(y), from_rows(x.slice(1, x.shape[1] - memory))
