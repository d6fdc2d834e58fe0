"""The rules of docs/reference/silicon.md in whole numbers, for all results of a product at once."""

import numpy as np

PHASES = {"lofi": 1, "hifi2": 2, "hifi3": 3, "hifi4": 4}


def fields(values):
    """The sign as 1 or -1, the exponent field, and the significand of 24 bits."""
    bits = np.asarray(values, "f4").view("u4").astype("i8")
    exponent = bits >> 23 & 255
    return 1 - 2 * (bits >> 31), exponent, np.where(exponent > 0, bits & 0x7FFFFF | 0x800000, 0)


def shift(value, places):
    """To the nearest, with ties toward +infinity."""
    return (2 * value >> np.clip(places, 0, 40)) + 1 >> 1


def rounded(values, bits):
    """To so many significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(np.abs(values).astype("f8"))
    return np.sign(values) * np.ldexp(np.floor(fraction * 2**bits + 0.5), exponent - bits)


def accumulate(old, terms, accumulator):
    sign, old_exponent, size = fields(old)
    exponent = np.maximum.reduce([old_exponent, *(own for _, own in terms)])

    def aligned(value, own):
        value = shift(value, exponent - own)
        return shift(value, 13) << 13 if accumulator == "bf16" else value

    total = sign * aligned(size, old_exponent) + sum(aligned(v << 13, own) for v, own in terms)
    return np.ldexp(rounded(total, 8 if accumulator == "bf16" else 24), exponent - 150).astype("f4")


def sum_of_group(x, w, phase):
    x_sign, x_exponent, x_size = fields(x[:, :, None])
    w_sign, w_exponent, w_size = fields(w[None])
    left = x_size >> 17 if phase < 2 else (x_size >> 13) % 16 * 8
    right = w_size >> 19 if phase % 2 == 0 else (w_size >> 14) % 32

    own = x_exponent + w_exponent - 127 - (0, 5, 7, 12)[phase]
    own = np.where((x_exponent > 0) & (w_exponent > 0), own, 0)
    exponent = own.max(axis=1, initial=0)
    return (x_sign * w_sign * shift(left * right, exponent[:, None] - own)).sum(axis=1), exponent


def product(x, w, fidelity="hifi4", accumulator="f32", start=None):
    """For values far from the ends of f32's range, and without Wormhole's flaw."""
    sums = np.zeros((len(x), w.shape[1]), "f4") if start is None else start
    for tile in range(0, len(w), 32):
        for phase in range(PHASES[fidelity]):
            for first in (tile, tile + 16):
                groups = (slice(k, k + 8) for k in (first, first + 8))
                terms = [sum_of_group(x[:, each], w[each], phase) for each in groups]
                sums = accumulate(sums, terms, accumulator)
    return sums


def with_bias(sums, bias, accumulator):
    both = [fields(each) for each in np.broadcast_arrays(sums, bias)]
    exponent = np.maximum(both[0][1], both[1][1])
    total = sum(sign * shift(size >> 13, exponent - own) for sign, own, size in both)
    return accumulate(np.zeros_like(sums), [(total, exponent)], accumulator)


def through_bfp8(values):
    """As the packer stores rows whose length is a multiple of 16."""
    blocks = rounded(values, 7).reshape(len(values), -1, 16)
    step = np.ldexp(1.0, np.frexp(np.abs(blocks).max(axis=-1, keepdims=True))[1] - 7)
    codes = np.minimum(np.floor(np.abs(blocks) / step + 0.5), 127)
    return (np.sign(blocks) * codes * step).reshape(values.shape).astype("f4")
