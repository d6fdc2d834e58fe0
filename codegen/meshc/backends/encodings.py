"""The number formats of the device, encoded bit for bit as its host software does."""

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

BLOCK = 16
"""The number of consecutive values that share an exponent."""

_BF16_NAN = 0x7FC0
_BF16_INFINITY = 0x7F80
_F16_NAN = 0x7E00


def encode_bf16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Rounds to nearest even, except that a finite value never becomes infinite."""
    bits = values.view(np.uint32)
    rounded = ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(np.uint16)

    rounded -= ((rounded & 0x7FFF) == _BF16_INFINITY) & np.isfinite(values)
    rounded[np.isnan(values)] = _BF16_NAN
    return rounded


def encode_f16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Rounds to nearest even. What is out of range becomes infinite."""
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16).view(np.uint16)
    halves[np.isnan(values)] = _F16_NAN
    return halves


def encode_f8(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Rounds to E4M3FNUZ, to nearest even. What is out of range becomes NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        return values.astype(ml_dtypes.float8_e4m3fnuz).view(np.uint8)


def encode_block_float(
    values: NDArray[np.float32], magnitude_bits: int
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Each block's shared exponent, and each value as a sign above a magnitude, one to a byte.

    Minus zero, which the formats leave unused, stands for NaN.
    """
    bits = values.view(np.uint32).reshape(-1, BLOCK)
    is_nan = np.isnan(values).reshape(-1, BLOCK)
    exponents = (bits >> 23).astype(np.uint8)
    exponents[is_nan] = 0
    shared = _row_maxima(exponents)

    # Bits that are shifted out here are lost before rounding, and denormals count as zero.
    significands = (bits & 0x7FFFFF) | 0x800000
    significands >>= np.minimum(shared[:, None] - exponents, 31)
    significands *= exponents != 0

    dropped = 24 - magnitude_bits
    significands += (1 << (dropped - 1)) - 1 + ((significands >> dropped) & 1)
    codes = np.minimum((significands >> dropped).astype(np.uint8), (1 << magnitude_bits) - 1)

    negative = (bits.view(np.int32) < 0) & (codes != 0)
    codes |= (negative | is_nan).view(np.uint8) << magnitude_bits
    return shared, codes.reshape(values.shape)


def _row_maxima(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each row's maximum. Halving is several times faster than `max` along so short an axis."""
    flat = rows.reshape(-1)
    while len(flat) > len(rows):
        flat = np.maximum(flat[0::2], flat[1::2])
    return flat
