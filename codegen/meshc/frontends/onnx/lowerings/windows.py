"""Reads the sliding window of a convolution or a pool from its node's attributes."""

from collections.abc import Sequence

import numpy as np

from meshc.frontends.common.windows import padded, spans
from meshc.frontends.onnx.node import Node
from meshc.ir.arrays import Array
from meshc_dialects import meshc as ops


def auto_pad(node: Node) -> str:
    if not node.text("auto_pad"):
        return "NOTSET"
    return node.one_of("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def stated_window(node: Node, image: Sequence[int], kernel: Sequence[int]) -> ops.Window:
    """The window that a node's strides, dilations and explicit pads describe."""
    rank, ones = len(image), [1] * len(image)
    pads = node.integers("pads", []) or [0] * (2 * rank)
    return ops.Window(
        image=tuple(image),
        kernel=tuple(kernel),
        strides=tuple(node.integers("strides", []) or ones),
        dilations=tuple(node.integers("dilations", []) or ones),
        pad_before=tuple(pads[:rank]),
        pad_after=tuple(pads[rank:]),
        image_dilations=tuple(ones),
    )


def halves(total: Array, mode: str) -> tuple[Array, Array]:
    """Splits padding between both ends. Only SAME_UPPER puts the odd pixel last."""
    small = total // 2
    return (small, total - small) if mode == "SAME_UPPER" else (total - small, small)


def sliding_window(node: Node, image: Sequence[int], kernel: Sequence[int]) -> ops.Window:
    """The window with `auto_pad` worked out."""
    window, mode = stated_window(node, image, kernel), auto_pad(node)
    if mode == "NOTSET":
        return window

    sizes, strides = np.array(image), np.array(window.strides)
    needed = np.maximum(0, (-(-sizes // strides) - 1) * strides + spans(window) - sizes)
    return padded(window, *halves(needed * (mode != "VALID"), mode))
