"""Rotary position embeddings as ops. The device computes the angles, so no table limits them."""

import numpy as np

from meshc.frontends.checkpoint.rope import Rope
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


class Rotation:
    """The cosines and sines for some rows, which all layers share."""

    def __init__(self, rope: Rope, positions: Tensor, lengths: Tensor) -> None:
        """`lengths` are those of the rows' sequences: one for each row, or one for all."""
        angles = positions.astype(F32).unsqueeze(1) * _frequencies(rope, lengths.unsqueeze(1))
        self._cosines = fn.scaled(angles.apply(ops.CosOp), rope.amplitude)
        self._sines = fn.scaled(angles.apply(ops.SinOp), rope.amplitude)

    def apply(self, x: Tensor, head_size: int) -> Tensor:
        """Turns each head of [rows, heads x size]."""
        size = self._cosines.shape[-1]
        if size == head_size:
            return x.apply(ops.RotaryOp, self._cosines, self._sines)

        heads = x.unflatten(1, -1, head_size)
        first, second, rest = heads.split(2, [size // 2, size // 2, head_size - size])
        swapped = fn.concat([second, first], 2) * self._sines.unsqueeze(1)
        turned = heads.slice(2, 0, size) * self._cosines.unsqueeze(1) + swapped
        return fn.concat([turned, rest], 2).flatten(1)


def _frequencies(rope: Rope, lengths: Tensor) -> Tensor:
    """For both halves of a head. Those of the first are negative, and so are then its sines."""

    def signed(frequencies: Array) -> Tensor:
        return lengths.lift(np.concatenate([-frequencies, frequencies])[None], F32)

    frequencies = signed(rope.frequencies)
    if rope.long_frequencies is not None:
        return fn.where(lengths > rope.limit, signed(rope.long_frequencies), frequencies)
    if rope.growth:
        pairs = len(rope.frequencies)
        excess = fn.maximum(lengths - rope.limit, 0).astype(F32) * (rope.growth / rope.limit)
        return frequencies * (excess + 1) ** np.tile(-np.arange(pairs) / (pairs - 1), (1, 2))
    return frequencies
