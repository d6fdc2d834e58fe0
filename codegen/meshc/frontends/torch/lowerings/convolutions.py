"""Convolutions and their gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meshc.frontends.common import convolutions, windows
from meshc.frontends.common import functions as fn
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects import meshc as ops


def window_of(node: Node, image: Sequence[int], kernel: Sequence[int]) -> ops.Window:
    """A pool without a stride steps by its kernel."""
    rank = len(image)
    padding = node.each("padding", rank, [0])
    return ops.Window(
        image=tuple(image),
        kernel=tuple(kernel),
        strides=node.each("stride", rank, kernel),
        dilations=node.each("dilation", rank, [1]),
        pad_before=padding,
        pad_after=padding,
        image_dilations=(1,) * rank,
    )


@lowers("convolution")
def convolution(node: Node) -> Tensor:
    x, weight, groups = node.operand(0), node.operand("weight"), node["groups"]
    bias = node["bias"] and node.operand("bias")
    window = window_of(node, x.shape[2:], weight.shape[2:])
    if not node["transposed"]:
        return convolutions.convolve(x, weight, bias, window, groups)

    spread = (np.array(window.image) - 1) * window.strides + windows.spans(window)
    image = spread + node.each("output_padding", x.rank - 2) - 2 * np.array(window.pad_before)
    window = replace(window, image=tuple(image.tolist()))
    return convolutions.convolve_transposed(x, weight, bias, window, groups)


@lowers("convolution_backward")
def convolution_backward(node: Node) -> list[Tensor | None]:
    """The gradients of the input, the weight and the bias."""
    gradient, x, weight, groups = node.x, node["input"], node["weight"], node["groups"]
    large, small = (gradient, x) if node["transposed"] else (x, gradient)
    window = window_of(node, large.shape[2:], weight.shape[2:])

    def of_input() -> Tensor:
        if not node["transposed"]:
            return convolutions.convolve_transposed(gradient, weight, None, window, groups)
        y = convolutions.convolve(gradient, weight, None, window, groups)
        return y.pick(list(map(range, x.shape)))

    def of_weight() -> Tensor:
        """Images and channels change places, and the smaller tensor becomes the kernel."""
        images = large.unflatten(1, groups, -1).moveaxis(0, 2).moveaxis(0, 1).flatten(1, 3)
        across = replace(
            window, kernel=small.shape[2:], strides=window.dilations, dilations=window.strides
        )
        y = convolutions.convolve(images, small.moveaxis(0, 1), None, across, groups)
        return y.moveaxis(0, 1).pick(list(map(range, weight.shape)))

    def of_bias() -> Tensor:
        return fn.total(gradient, 0, *range(2, gradient.rank)).flatten()

    parts = of_input, of_weight, of_bias
    return [part() if node.wants(index) else None for index, part in enumerate(parts)]


@lowers("col2im")
def col2im(node: Node) -> Tensor:
    x, window = node.x, window_of(node, node["output_size"], node.each("kernel_size", 2))
    y = convolutions.col2im(x if x.rank == 3 else x.unsqueeze(0), window)
    return y if x.rank == 3 else y.squeeze(0)
