"""Draws the next token from logits on the host, reproducibly."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real

import numpy as np

from meshc.errors import MeshcError
from meshc.ir.arrays import Array


@dataclass(frozen=True)
class Sampling:
    """Greedy, unless there is a temperature above 0 or a top-p."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        heat, share = self.temperature, self.top_p
        if heat is not None and not (isinstance(heat, Real) and 0 <= heat < inf):
            raise MeshcError(f"--temperature {heat!r}: give a number from 0 up; 0 is greedy")
        if share is not None and not (isinstance(share, Real) and 0 < share <= 1):
            raise MeshcError(f"--top-p {share!r}: give a number above 0 and at most 1")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise MeshcError(f"--seed {self.seed!r}: give a whole number from 0 up")

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or (self.temperature is None and self.top_p is None)

    def generator(self, user: int) -> np.random.Generator:
        """Each user has a stream of its own, so the others do not change what it gets."""
        return np.random.default_rng([self.seed, user])

    def draw(self, logits: Array, generator: np.random.Generator) -> int:
        """Picks among the fewest likeliest tokens whose probabilities reach top-p."""
        if not np.isfinite(logits.max()):
            raise MeshcError(
                "the logits are not finite, so there is nothing to sample from; "
                "try a wider format, or `meshc check` on the checkpoint"
            )

        order = np.argsort(-logits, kind="stable")
        with np.errstate(over="ignore"):
            scores = (logits[order].astype(np.float64) - logits.max()) / (self.temperature or 1)
        totals = np.cumsum(np.exp(scores))
        last = np.searchsorted(totals, (self.top_p or 1) * totals[-1])
        return int(order[np.searchsorted(totals, generator.random() * totals[last])])
