"""Seeded random numbers: those of C++'s `minstd_rand0` under GCC's distributions.

ONNX Runtime draws these on Linux, so a node with a `seed` gives what its first run gives there.
"""

import zlib
from math import isfinite

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto

from meshc.ir.arrays import Array

RANDOM_OPS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)

_MULTIPLIER, _MODULUS = 16807, 2**31 - 1


def default_seed(node: NodeProto) -> float:
    """For a node that names none. It has few enough bits for a float attribute."""
    return float(zlib.crc32(node.output[0].encode()) >> 8)


class Generator:
    def __init__(self, seed: float) -> None:
        if not isfinite(seed):
            raise ValueError(f"the seed is {seed}")
        self._state = int(seed) % 2**32 % _MODULUS or 1

    def uniform(self, count: int, dtype: DTypeLike) -> Array:
        """From 0 up to 1, in f32 or f64. A value in f64 takes two draws."""
        is_wide, base = np.dtype(dtype) == np.float64, np.array(_MODULUS - 1, dtype)
        digits = (self._draw(count * (1 + is_wide)) - 1).astype(dtype)
        values = (digits[::2] + digits[1::2] * base) / base**2 if is_wide else digits / base
        return np.asarray(np.minimum(values, np.nextafter(np.ones((), dtype), 0)))

    def normal(self, count: int, dtype: DTypeLike) -> Array:
        """Marsaglia's polar method: each point inside the unit circle gives two values."""
        found = [np.empty((0, 2), dtype)]
        pairs = (count + 1) // 2
        while pairs:
            x, y = (2 * self.uniform(2 * pairs, dtype) - 1).reshape(pairs, 2).T
            square = x * x + y * y
            inside = (square > 0) & (square <= 1)
            factor = np.sqrt(-2 * np.log(square[inside]) / square[inside])
            found.append(np.stack([y[inside] * factor, x[inside] * factor], 1))
            pairs -= len(factor)
        return np.concatenate(found).ravel()[:count]

    def _draw(self, count: int) -> Array:
        """The next states. Each round doubles those that are known."""
        states = np.array([self._state], np.int64)
        while len(states) <= count:
            leap = pow(_MULTIPLIER, len(states), _MODULUS)
            states = np.concatenate([states, states[: count + 1 - len(states)] * leap % _MODULUS])
        self._state = int(states[-1])
        return states[1:]
