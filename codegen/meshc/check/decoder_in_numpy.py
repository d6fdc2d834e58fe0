"""A checkpoint run in plain NumPy, as the reference for a decoder where PyTorch is absent.

It shares the reading of the checkpoint with the compiler, and nothing after that.
"""

from collections.abc import Callable
from dataclasses import asdict
from math import erf

import numpy as np

from meshc.frontends.checkpoint import Checkpoint
from meshc.frontends.checkpoint.config import Experts, LayerConfig
from meshc.frontends.checkpoint.tensors import StoredTensors
from meshc.ir.arrays import Array
from meshc.ir.weights import WeightStore

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x * (1 + np.vectorize(erf, otypes="f")(x * 0.5**0.5)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
}


class NumpyDecoder:
    name = "NumPy"

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._config, self._tensors = checkpoint.config, StoredTensors(checkpoint)
        self._paths = asdict(checkpoint.config.family.modules)
        self._sequence: list[int] = []
        self._cache: dict[str, Array] = {}

    def extend(self, tokens: list[int]) -> Array:
        config, paths, trunk = self._config, self._paths, self._paths["trunk"]
        self._sequence += tokens
        if len(self._sequence) == config.refills_at:
            tokens, self._cache = self._sequence, {}
        positions = np.arange(len(self._sequence) - len(tokens), len(self._sequence))

        table = self._weight(f"{trunk}.{paths['embedding']}.weight")
        x = table[tokens] * config.embedding_scale
        if config.rope is None:
            x += self._weight(f"{trunk}.{paths['position_embedding']}.weight")[positions]

        for at, settings in enumerate(config.layers):
            layer = f"{trunk}.{paths['layers']}.{at}"
            change = self._attend(
                self._norm(x, layer, "attention_norm"), layer, settings, positions
            )
            x = x + self._norm(change, layer, "norm_after_attention") * config.residual_scale
            normed, experts = self._norm(x, layer, "mlp_norm"), settings.experts
            change = self._mix(normed, layer, experts) if experts else self._mlp(normed, layer)
            x = x + self._norm(change, layer, "norm_after_mlp") * config.residual_scale

        head = self._weight("lm_head.weight") if self._tensors.has("lm_head.weight") else table
        logits = head @ self._norm(x[-1], trunk, "final_norm") / config.logit_divisor
        return _capped(logits, config.logit_cap)

    def _attend(self, x: Array, layer: str, settings: LayerConfig, positions: Array) -> Array:
        config = self._config
        if self._paths["query"] == self._paths["key"]:
            ends = np.cumsum([config.heads, config.kv_heads]) * config.head_size
            projected = np.split(self._linear(x, layer, "query"), ends, axis=1)
        else:
            projected = [self._linear(x, layer, role) for role in ("query", "key", "value")]
        q, k, v = (each.reshape(len(x), -1, config.head_size).swapaxes(0, 1) for each in projected)

        q = self._turn(self._norm(q, layer, "query_norm"), positions)
        k = self._turn(self._norm(k, layer, "key_norm"), positions)
        seen = np.stack([k, v])
        seen = np.concatenate([self._cache[layer], seen], 2) if layer in self._cache else seen
        self._cache[layer] = seen
        keys, values = np.repeat(seen, config.heads // config.kv_heads, axis=1)

        scores = _capped(q @ keys.mT * settings.score_scale, config.score_cap)
        distance = positions[:, None] - np.arange(keys.shape[1])
        is_seen = (distance >= 0) & (distance < (settings.window or np.inf))
        attended = _softmax(np.where(is_seen, scores, -np.inf)) @ values
        return self._linear(attended.swapaxes(0, 1).reshape(len(x), -1), layer, "output")

    def _turn(self, x: Array, positions: Array) -> Array:
        if (rope := self._config.rope) is None:
            return x

        frequencies, pairs = rope.frequencies, len(rope.frequencies)
        excess = len(self._sequence) - rope.limit
        if excess > 0 and rope.long_frequencies is not None:
            frequencies = rope.long_frequencies
        elif excess > 0 and rope.growth:
            stretch = 1 + rope.growth * excess / rope.limit
            frequencies = frequencies / stretch ** (np.arange(pairs, dtype="f") / (pairs - 1))

        turn = rope.amplitude * np.exp(1j * np.outer(positions.astype("f"), frequencies))
        turned = (x[..., :pairs] + 1j * x[..., pairs : 2 * pairs]) * turn
        return np.concatenate([turned.real, turned.imag, x[..., 2 * pairs :]], -1, dtype="f")

    def _mlp(self, x: Array, layer: str) -> Array:
        paths, activate = self._paths, _ACTIVATIONS[self._config.activation]
        up = self._linear(x, layer, "up")
        if paths["gate"] is None:
            return self._linear(activate(up), layer, "down")
        is_joined = paths["gate"] == paths["up"]
        gate, up = np.split(up, 2, 1) if is_joined else (self._linear(x, layer, "gate"), up)
        return self._linear(activate(gate) * up, layer, "down")

    def _mix(self, x: Array, layer: str, experts: Experts) -> Array:
        paths, activate = self._paths["experts"], _ACTIVATIONS[self._config.activation]
        shares = _softmax(x @ self._weight(f"{layer}.{paths['router']}.weight").T)
        np.put_along_axis(shares, np.argsort(-shares, 1, stable=True)[:, experts.chosen :], 0, 1)
        shares /= shares.sum(1, keepdims=True) if experts.renormalises else 1

        def weight(role: str, expert: int) -> Array:
            name = f"{layer}.{paths[role].replace('*', str(expert))}.weight"
            return self._weight(name, slice(None) if "*" in paths[role] else expert).T

        result = np.zeros_like(x)
        for expert in np.flatnonzero(shares.any(0)).tolist():
            gate = x @ weight("gate", expert)[:, : experts.width]
            up = x @ weight("up", expert)[:, -experts.width :]
            result += (activate(gate) * up) @ weight("down", expert) * shares[:, expert, None]
        return result

    def _linear(self, x: Array, layer: str, role: str) -> Array:
        module = f"{layer}.{self._paths[role]}"
        weight = self._weight(f"{module}.weight")
        result: Array = x @ (weight if self._config.family.stores_inputs_first else weight.T)
        return result + self._weight(f"{module}.bias") if role in self._config.biases else result

    def _norm(self, x: Array, parent: str, role: str) -> Array:
        if self._paths[role] is None:
            return x
        family, module = self._config.family, f"{parent}.{self._paths[role]}"
        x = x - x.mean(-1, keepdims=True) if family.has_layer_norms else x
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + self._config.epsilon)
        x = x * (self._weight(f"{module}.weight") + family.norm_offset)
        result: Array = x + self._weight(f"{module}.bias") if family.has_layer_norms else x
        return result

    def _weight(self, name: str, index: int | slice = slice(None)) -> Array:
        stored = WeightStore().read(self._tensors.parameter(name, self._tensors.shape_of(name)))
        return np.asarray(stored[index], np.float32)


def _capped(x: Array, cap: float) -> Array:
    return np.tanh(x / cap) * cap if cap else x


def _softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    result: Array = exponentials / exponentials.sum(-1, keepdims=True)
    return result
