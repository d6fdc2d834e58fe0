"""Attention over a prompt, and for one new token of each user."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.attention import attend
from meshc.frontends.common.dtypes import BOOL, I32, precise
from meshc.frontends.common.tensor import Tensor


@dataclass(frozen=True)
class Attention:
    """The settings that all kinds of attention share."""

    is_causal: bool = True
    scale: float | None = None

    window: int | None = None
    """A query sees the last so many keys if it is causal, and else half as many on each side."""

    mask: Tensor | None = None
    """Added to the scaled scores. One of bools says which keys count."""

    sink: Tensor | None = None
    """A further score for each head, which takes weight from the keys."""

    def prefill(
        self, query: Tensor, key: Tensor, value: Tensor, start: Tensor | None = None
    ) -> Tensor:
        """For [users, heads, tokens, size]. The first query stands at `start`, or at 0."""
        if query.rank == 3:
            query, key, value = (x.unsqueeze(0) for x in (query, key, value))
            return self.prefill(query, key, value, start).squeeze(0)

        positions = fn.iota(query, query.shape[2]).astype(I32).unsqueeze(1)
        positions = positions if start is None else positions + start.reshape().astype(I32)
        return self._attend(query, key, value, positions, self.mask)

    def decode(self, query: Tensor, key: Tensor, value: Tensor, positions: Tensor | None) -> Tensor:
        """For queries of [1, users, heads, size], and a mask of [users, 1, heads, keys]."""
        if positions is None and (self.is_causal or self.window):
            raise ValueError("a causal mask or a window needs each user's position")

        mask = None if self.mask is None else self.mask.transpose(0, 2, 1, 3)
        places = None if positions is None else positions.astype(I32).reshape(-1, 1, 1, 1)
        by_user = query.transpose(1, 2, 0, 3)
        return self._attend(by_user, key, value, places, mask).transpose(2, 0, 1, 3)

    def _attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        positions: Tensor | None,
        mask: Tensor | None,
    ) -> Tensor:
        if not query.rank == key.rank == value.rank == 4 or query.shape[1] % key.shape[1]:
            raise ValueError("it needs 4 dimensions, and heads of keys that divide the queries'")

        key, value = key.astype(query.dtype), value.astype(query.dtype)
        bias = self._bias(query, key.shape[2], positions, mask)
        if self.sink is not None:
            bias = _with_sink(bias, self.sink.astype(query.dtype), query.shape[1], key.shape[2])
            key, value = (fn.pad(x, 2, 0, 1, 0) for x in (key, value))

        # In 16 bits the scale comes before the product, and the queries are the smaller operand.
        scale = query.shape[-1] ** -0.5 if self.scale is None else self.scale
        if query.dtype != precise(query.dtype) or scale == 0:
            query, scale = query * scale, 1
        may_be_blind = mask is not None or (positions is not None and positions.known() is None)
        return attend(query, key, value, bias, scale=scale, may_be_blind=may_be_blind)[0]

    def _bias(
        self, query: Tensor, keys: int, positions: Tensor | None, mask: Tensor | None
    ) -> Tensor | None:
        conditions = []
        if positions is not None:
            own = fn.iota(query, keys).astype(I32)
            if self.is_causal:
                conditions.append(own <= positions)
            if self.window and self.is_causal:
                conditions.append(own > positions - self.window)
            elif self.window:
                conditions.append(abs(own - positions) <= self.window // 2)

        if mask is not None and mask.dtype == BOOL:
            conditions, mask = [*conditions, mask], None
        added = None if mask is None else mask.astype(query.dtype)
        if not conditions:
            return added
        return fn.where(reduce(Tensor.__and__, conditions), added or query.lift(0), -np.inf)


def _with_sink(bias: Tensor | None, sink: Tensor, heads: int, keys: int) -> Tensor:
    """The bias for one more key, which is zero, so that its score is the sink."""
    scores = sink.reshape(heads, -1).slice(1, 0, 1).unsqueeze(0, 2)
    bias = sink.lift(0) if bias is None else bias
    rows = np.broadcast_shapes(bias.shape[:-1], scores.shape[:-1])
    return fn.concat([bias.broadcast_to((*rows, keys)), scores.broadcast_to((*rows, 1))], -1)
