"""Fourier transforms, as products with a table of sines and cosines."""

import numpy as np

from meshc.frontends.common.fourier import fourier_basis, transform
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.node import Node, lowers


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
        return transform(x, fourier_basis(x.shape[-2], bins, length)).moveaxis(-2, axis)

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
    return transform(frames, fourier_basis(length, bins, length))
