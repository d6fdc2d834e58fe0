"""Fourier transforms, as products with a table of sines and cosines."""

import numpy as np

from meshc.frontends.common.fourier import fourier_basis, transform
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.node import Node, lowers

_TILT = 2.0**-60
"""An angle far below any rounding error, which decides only the sign of a zero."""


@lowers("DFT")
def dft(node: Node) -> Tensor:
    axis = node[0].axis(node.integer("axis", -2))
    x = node[0].moveaxis(axis, -2)
    inverse, onesided = node.flag("inverse"), node.flag("onesided")

    if inverse and not onesided:
        raise node.unsupported("inverse but not onesided")

    length = node.integer("dft_length", 2 * x.shape[-2] - 2 if inverse else x.shape[-2])
    bins = length // 2 + 1 if onesided else length
    x = x.slice(-2, 0, bins if inverse else length)
    if not inverse:
        return _forward(x, bins, length).moveaxis(-2, axis)

    # The inner frequencies also stand for their missing mirror images.
    basis = fourier_basis(x.shape[-2], length, length).conj() / length
    basis[1 : (length + 1) // 2] *= 2
    return transform(x, basis, real_result=True).moveaxis(-2, axis)


@lowers("STFT")
def stft(node: Node) -> Tensor:
    signal, window = node[0], node.optional(2)
    signal = signal.unsqueeze(2) if signal.rank == 2 else signal
    length = node.integer("frame_length", signal.shape[1] if window is None else window.size)

    starts = np.arange(0, signal.shape[1] - length + 1, node.integer("frame_step"))
    check_table_size(len(starts) * length)
    planes = signal.mT.take(2, starts[:, None] + np.arange(length))
    frames = (planes if window is None else planes * window).moveaxis(1, -1)

    bins = length // 2 + 1 if node.flag("onesided") else length
    return _forward(frames, bins, length)


def _forward(x: Tensor, bins: int, length: int) -> Tensor:
    """Gives a real signal's real bins the phase that they have in PyTorch, 0 or +pi.

    PyTorch exports atan2 so that an imaginary part of exactly zero gives -pi, which a vocoder was
    not trained on. That part is exact in other runtimes only if the length is a power of two.
    """
    basis = fourier_basis(x.shape[-2], bins, length)
    if x.shape[-1] == 1 and length.bit_count() > 1:
        basis[:, 2 * np.arange(bins) % length == 0] *= 1 - _TILT * 1j
    return transform(x, basis)
