"""Attention as primitives, in a form that `recognise-attention` finds."""

import math
from typing import NamedTuple

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import DType, precise
from meshc.frontends.common.tensor import Tensor


class Scores(NamedTuple):
    """The stages between queries and probabilities, in the order in which ONNX numbers them."""

    raw: Tensor
    capped: Tensor
    biased: Tensor
    probabilities: Tensor


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    *,
    scale: float,
    softcap: float = 0,
    allowed: Tensor | None = None,
    may_be_blind: bool = False,
    softmax_dtype: DType | None = None,
) -> tuple[Tensor, Scores]:
    """Scaled dot-product attention. A scale of 0 stands for the usual one.

    Scores that are not `allowed` are replaced, so even an infinite one has no effect.
    """
    scale = scale or 1 / math.sqrt(query.shape[-1])
    key, value = (x.repeat(1, query.shape[1] // x.shape[1]) for x in (key, value))

    if query.dtype == precise(query.dtype):
        raw = fn.scaled(query @ key.mT, scale)
    else:
        # The unscaled product could overflow 16 bits.
        root = math.sqrt(abs(scale))
        raw = (query * math.copysign(root, scale)) @ (key * root).mT

    capped = fn.tanh(raw / softcap) * softcap if softcap > 0 else raw
    biased = fn.plus(capped, bias)
    if allowed is not None:
        biased = fn.where(allowed, biased, -np.inf)

    logits = biased if softmax_dtype is None else biased.astype(softmax_dtype)
    probabilities = fn.softmax(logits).astype(biased.dtype)
    if may_be_blind:
        # A query that may see no key gives zeros, not NaN.
        probabilities = fn.where(fn.largest(biased, -1).equals(-np.inf), 0, probabilities)
    return probabilities.astype(value.dtype) @ value, Scores(raw, capped, biased, probabilities)
