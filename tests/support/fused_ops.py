"""What Tenstorrent's attention and cache ops mean, in NumPy and one element at a time."""

import numpy as np


def attention(query, key, value, sees=lambda user, i, j: True, mask=0.0, scale=None, sink=None):
    """For [users, heads, tokens, size]. `sees` tells whether a user's query i sees key j."""
    users, heads, tokens, size = query.shape
    mask = np.broadcast_to(mask, (users, heads, tokens, key.shape[2]))
    result = np.zeros(query.shape)
    for user, head, i in np.ndindex(users, heads, tokens):
        seen = [j for j in range(key.shape[2]) if sees(user, i, j)]
        keys, values = (
            x[user, head * x.shape[1] // heads, seen].astype("f8") for x in (key, value)
        )
        scores = keys @ query[user, head, i].astype("f8") * (scale or size**-0.5)
        weights = np.exp(scores + mask[user, head, i, seen])
        total = weights.sum() + (0 if sink is None else np.exp(sink[head]))
        result[user, head, i] = weights @ values / total if total else 0
    return result.astype(query.dtype)


def decode(query, key, value, mask=None, **settings):
    """For [1, users, heads, size], with a mask of [users, 1, heads, keys]."""
    mask = 0.0 if mask is None else mask.swapaxes(1, 2)
    return attention(query[0, :, :, None], key, value, mask=mask, **settings)[None, :, :, 0]


def unpaged(cache, table):
    return np.stack([np.concatenate([cache[page] for page in pages], 1) for pages in table])


def paged_update(cache, values, positions, table):
    cache = cache.copy()
    for user, position in enumerate(positions):
        if position >= 0:
            page, row = divmod(position, cache.shape[2])
            cache[table[user, page], :, row] = values[0, user, : cache.shape[1]]
    return cache


def paged_fill(cache, values, table, user):
    cache = cache.copy()
    for token in range(values.shape[2]):
        page, row = divmod(token, cache.shape[2])
        cache[table[user, page], :, row] = values[0, :, token]
    return cache


def written(cache, index, values):
    cache = cache.copy()
    cache[index] = values
    return cache
