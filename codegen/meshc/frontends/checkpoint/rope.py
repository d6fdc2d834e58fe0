"""The frequencies of rotary position embeddings, under each kind of scaling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, floor, log, pi, sqrt

import numpy as np

from meshc.errors import MeshcError
from meshc.frontends.checkpoint.families import Family
from meshc.frontends.checkpoint.settings import Settings
from meshc.ir.arrays import Array


@dataclass(frozen=True, eq=False)
class Rope:
    frequencies: Array
    """Radians for each position, in f32, for each pair of a head's columns that turns."""

    amplitude: float = 1.0

    limit: int = 0
    """The length beyond which a sequence has other frequencies, if it ever has."""

    long_frequencies: Array | None = None
    """LongRoPE's, beyond the limit. They hold for all of a sequence's tokens."""

    growth: float = 0.0
    """Dynamic NTK's factor, by which the base grows beyond the limit, for new tokens only."""


@dataclass(frozen=True)
class _Unscaled:
    """What a scaling starts from."""

    rope: Rope
    base: float
    positions: int
    original_positions: int


def read_rope(config: Settings, family: Family, head_size: int, positions: int) -> Rope:
    """Transformers 4 has rope_theta and rope_scaling, where 5 has rope_parameters."""
    old, new = config.nested("rope_scaling"), config.nested("rope_parameters")
    settings = Settings(new.entries | old.entries, (old if old.entries else new).where)

    base = settings.positive("rope_theta", config.positive("rope_theta", 10_000.0))
    share = settings.positive("partial_rotary_factor", config.positive("partial_rotary_factor", 1))
    size = int(head_size * share)
    if share != 1 and "partial_rotary_factor" not in family.settings:
        owner = settings if "partial_rotary_factor" in settings.entries else config
        raise owner.unsupported("partial_rotary_factor", "this family turns whole heads")
    if size % 2 or not 2 <= size <= head_size:
        raise MeshcError(
            f"{config.where}: rotary embeddings cannot turn {size} of a head's {head_size} "
            "columns in pairs; check head_dim and partial_rotary_factor"
        )

    # In f32 step by step, as the models were trained.
    exponents = np.arange(0, size, 2, dtype=np.float32) / np.float32(size)
    periods = (base ** exponents.astype(np.float64)).astype(np.float32)
    original = settings.size("original_max_position_embeddings", positions, most=1 << 31)
    original = config.size("original_max_position_embeddings", original, most=1 << 31)

    key = "rope_type" if settings.get("rope_type") else "type"
    settings.get("type")
    kind = settings.choice(key, [*_SCALINGS, *family.rope_spellings.keys() - _SCALINGS], "default")
    scale = _SCALINGS[family.rope_spellings.get(kind, kind)]
    rope = scale(settings, _Unscaled(Rope(1 / periods), base, positions, original))

    for key, value in settings.unread().items():
        if value is not None and key != "finetuned":
            raise settings.unsupported(key, f"rotary embeddings of type {kind} have no such part")
    return rope


def _linear(settings: Settings, plain: _Unscaled) -> Rope:
    return Rope(plain.rope.frequencies / settings.positive("factor"))


def _dynamic(settings: Settings, plain: _Unscaled) -> Rope:
    if len(plain.rope.frequencies) < 2:
        raise settings.unsupported("factor", "dynamic scaling needs heads of at least 4 columns")
    return replace(plain.rope, limit=plain.positions, growth=settings.positive("factor"))


def _llama3(settings: Settings, plain: _Unscaled) -> Rope:
    """Slows the waves that turn few times within the original context."""
    few, many = settings.positive("low_freq_factor"), settings.positive("high_freq_factor")
    turns = plain.rope.frequencies * (plain.original_positions / (2 * pi))
    kept = np.clip((turns - few) / max(many - few, 1e-9), 0, 1)
    return Rope(_blend(plain.rope.frequencies, settings.positive("factor"), kept))


def _yarn(settings: Settings, plain: _Unscaled) -> Rope:
    """The same by a ramp over the pairs, with larger cosines and sines."""
    frequencies = plain.rope.frequencies
    factor = settings.positive("factor", plain.positions / plain.original_positions)

    def pair_with(turns: float) -> float:
        period = plain.original_positions / (2 * pi * turns)
        return len(frequencies) * log(period) / max(log(plain.base), 1e-9)

    first = pair_with(settings.positive("beta_fast", 32))
    last = pair_with(settings.positive("beta_slow", 1))
    if settings.flag("truncate", True):
        first, last = floor(first), ceil(last)
    first, last = max(first, 0), min(last, 2 * len(frequencies) - 1)
    ramp = np.clip((np.arange(len(frequencies)) - first) / (last - first or 1e-3), 0, 1)

    def gain(strength: float) -> float:
        return 1 + 0.1 * strength * log(max(factor, 1))

    amplitude = gain(1)
    if all([settings.get("mscale"), settings.get("mscale_all_dim")]):
        amplitude = gain(settings.positive("mscale")) / gain(settings.positive("mscale_all_dim"))
    amplitude = settings.positive("attention_factor", amplitude)
    return Rope(_blend(frequencies, factor, 1 - ramp), amplitude)


def _longrope(settings: Settings, plain: _Unscaled) -> Rope:
    frequencies, limit = plain.rope.frequencies, plain.original_positions
    short, long = (
        frequencies / np.array(settings.positives(key, len(frequencies)), np.float32)
        for key in ("short_factor", "long_factor")
    )
    factor = max(1, settings.positive("factor", plain.positions / limit))
    amplitude = settings.positive("attention_factor", sqrt(1 + log(factor) / log(max(limit, 2))))
    return Rope(short, amplitude, limit, long_frequencies=long)


def _blend(frequencies: Array, factor: float, kept: Array) -> Array:
    blended: Array = frequencies * kept + frequencies / factor * (1 - kept)
    return blended.astype(np.float32)


_SCALINGS: dict[str, Callable[[Settings, _Unscaled], Rope]] = {
    "default": lambda _, plain: plain.rope,
    "linear": _linear,
    "dynamic": _dynamic,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}
