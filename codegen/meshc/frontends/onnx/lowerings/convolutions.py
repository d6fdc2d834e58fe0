"""Convolutions, in the device's [images, pixels, channels] form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meshc.frontends.common import convolutions
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.windows import padded, spans
from meshc.frontends.onnx.lowerings import windows
from meshc.frontends.onnx.node import Node, lowers
from meshc_dialects import meshc as ops


def convolve(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    window = windows.sliding_window(node, x.shape[2:], _kernel(node, x, weight))
    return convolutions.convolve(x, weight, bias, window, node.integer("group", 1))


@lowers("Conv")
def conv(node: Node) -> Tensor:
    return convolve(node, node[0], node[1], node.optional(2))


@lowers("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, weight, bias, groups = node[0], node[1], node.optional(2), node.integer("group")
    window = _transposed_window(node, x.shape[2:], _kernel(node, x, weight))
    return convolutions.convolve_transposed(x, weight, bias, window, groups)


def _transposed_window(node: Node, image: Sequence[int], kernel: Sequence[int]) -> ops.Window:
    """The window that slides over the result, with one position for each of the input's pixels."""
    stated, rank = windows.stated_window(node, image, kernel), len(image)
    extra = np.array(node.integers("output_padding", [0] * rank))
    full = (np.array(image) - 1) * stated.strides + spans(stated) + extra
    before, after = np.array(stated.pad_before), np.array(stated.pad_after)
    mode = windows.auto_pad(node)

    if wanted := node.integers("output_shape", [])[-rank:]:
        excess = full - wanted
        before, after = windows.halves(np.maximum(excess, 0), mode)
        after = after + np.minimum(excess, 0)
    elif mode.startswith("SAME"):
        excess = full - np.multiply(image, stated.strides)
        before, after = windows.halves(np.maximum(excess, 0), mode)

    result = tuple(np.maximum(full - before - after, 0).tolist())
    return padded(replace(stated, image=result), before, after)


@lowers("Col2Im")
def col2im(node: Node) -> Tensor:
    x, image = node[0], node.integers("image_shape")
    window = windows.stated_window(node, image, node.integers("block_shape"))
    return convolutions.col2im(x, window)


def _kernel(node: Node, x: Tensor, weight: Tensor) -> tuple[int, ...]:
    kernel = weight.shape[2:]
    if x.rank < 3 or weight.rank != x.rank:
        raise ValueError("the input and the weight need the same rank, of at least 3")
    if tuple(node.integers("kernel_shape", [])) not in ((), kernel):
        raise ValueError("kernel_shape differs from the weight's shape")
    return kernel
