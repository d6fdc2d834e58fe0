"""Fourier transforms, as products with a table of sines and cosines."""

import numpy as np

from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import Array


def fourier_basis(inputs: int, outputs: int, length: int) -> Array:
    """The forward transform's complex matrix."""
    check_table_size(4 * inputs * outputs)
    turns = np.outer(np.arange(inputs), np.arange(outputs)) % length / length
    # Rounding makes the zeros at quarter turns exact.
    basis: Array = np.exp(-2j * np.pi * turns).round(15)
    return basis


def transform(x: Tensor, basis: Array, *, real_result: bool = False) -> Tensor:
    """Multiplies [..., samples, 1 or 2 parts] by a complex matrix."""
    parts = np.stack([basis, 1j * basis][: x.shape[-1]], 1)
    matrix = np.stack([parts.real] if real_result else [parts.real, parts.imag], -1)

    rows = x.astype(precise(x.dtype)).flatten(x.rank - 2)
    product = rows @ matrix.reshape(rows.shape[-1], -1)
    return product.unflatten(-1, *matrix.shape[2:]).astype(x.dtype)
