"""Writes to key and value caches, and reads paged ones.

A cache is [users, heads, capacity, size], or [pages, heads, page size, size] with a table that
lists each user's pages. Each write is a chain of ops on the cache, so that it can work in place.
"""

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I32, I64
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops


def fill(cache: Tensor, values: Tensor, first_user: int) -> Tensor:
    """Writes [users, heads, tokens, size] at the start of those users' rows."""
    _check(cache, values)
    _check_users(cache, first_user, values.shape[0])
    starts = cache.lift([first_user, 0, 0, 0], I32)
    return cache.apply(ops.UpdateSliceOp, values.astype(cache.dtype), starts)


def update(cache: Tensor, values: Tensor, positions: Tensor, first_user: int) -> Tensor:
    """Writes [users, heads, tokens, size] at a position for each token, or for each user."""
    _check(cache, values)
    users, _, tokens, _ = values.shape
    _check_users(cache, first_user, users)
    if users == cache.shape[0] and positions.size == tokens:
        return scatter(cache, positions.flatten(), values.astype(cache.dtype), None, axis=2)

    rows = positions.reshape(*((1, tokens) if positions.size == tokens else (users, tokens)))
    pages = cache.lift(first_user + np.arange(users)[:, None], I64)
    return _write(cache, values, pages, fn.checked_index(rows, cache.shape[2]))


def paged_update(
    cache: Tensor, values: Tensor, positions: Tensor, table: Tensor | None, is_shared: bool
) -> Tensor:
    """Writes [1, users, heads, size], whose heads may be padded. A position of -1 skips a user."""
    values = values.slice(2, 0, cache.shape[1]).transpose(1, 2, 0, 3)
    _check(cache, values)
    users, page_size = values.shape[0], cache.shape[2]
    positions = positions.reshape(users, 1).astype(I64)
    kept, positions = positions >= 0, fn.maximum(positions, 0)

    if table is None:
        _check_users(cache, 0, 1 if is_shared else users)
        table = cache.lift(np.arange(users)[:, None] * (not is_shared), I64)
    columns = fn.checked_index(positions / page_size, table.shape[1])
    pages = table.flatten().take(0, fn.iota(table, users).unsqueeze(1) * table.shape[1] + columns)
    return _write(cache, values, pages, positions % page_size, kept)


def paged_fill(cache: Tensor, values: Tensor, table: Tensor, users: Tensor | None) -> Tensor:
    """Writes [users, heads, tokens, size] at the start of those users' pages."""
    _check(cache, values)
    count, _, tokens, _ = values.shape
    columns, rows = np.divmod(np.arange(tokens), cache.shape[2])
    if tokens > table.shape[1] * cache.shape[2]:
        raise ValueError(f"{tokens} tokens do not fit into {table.shape[1]} pages")

    own = table.slice(0, 0, count) if users is None else table.take(0, users.reshape(count))
    return _write(cache, values, own.take(1, columns), cache.lift(rows[None], I64))


def unpaged(cache: Tensor, table: Tensor) -> Tensor:
    """Each user's pages one after another, as [users, heads, capacity, size]."""
    return cache.take(0, table).transpose(0, 2, 1, 3, 4).flatten(2, 4)


def _write(
    cache: Tensor, values: Tensor, pages: Tensor, rows: Tensor, kept: Tensor | None = None
) -> Tensor:
    """The pages, the rows within them and `kept` each broadcast to [users, tokens]."""
    _, heads, page_size, _ = cache.shape
    matrices = pages.astype(I64).unsqueeze(1) * heads + fn.iota(cache, heads).unsqueeze(1)
    positions = (matrices * page_size + rows.unsqueeze(1)).broadcast_to(values.shape[:3])
    kept = None if kept is None else kept.unsqueeze(1)
    return scatter(cache, positions, values.astype(cache.dtype), None, kept, span=3)


def _check(cache: Tensor, values: Tensor) -> None:
    if not cache.rank == values.rank == 4 or cache.shape[1::2] != values.shape[1::2]:
        raise ValueError("the cache and the values need 4 dimensions, and the same heads and size")


def _check_users(cache: Tensor, first: int, count: int) -> None:
    if not 0 <= first <= cache.shape[0] - count:
        raise ValueError(f"the cache has no users {first} to {first + count - 1}")
