"""Convolutions, pools and upsampling. An image is channels-last unless attributes say otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meshc.frontends.common import convolutions, pools, resize, windows
from meshc.frontends.common import functions as fn
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.ttir.lowerings.elementwise import promoted
from meshc.frontends.ttir.op import Op, lowers
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind

_SPATIAL = {1: ["length_dim"], 2: ["height_dim", "width_dim"]}


def _channels_first(op: Op, rank: int) -> list[int]:
    """The permutation to [images, channels, ...], which the shared lowerings take."""
    if op.has("flattened_compat_info"):
        raise op.node.unsupported("a flattened image", "give the TTIR from before tt-mlir's passes")
    spatial = [op.integer(name, 1 + i) for i, name in enumerate(_SPATIAL[rank])]
    return [op.integer("batch_dim", 0), op.integer("channel_dim", rank + 1), *spatial]


def _each(op: Op, name: str, rank: int) -> tuple[int, ...]:
    """One number for each spatial dimension. A single one stands for all."""
    given = tuple(op.integers(name))
    return given * rank if len(given) == 1 else given


def _window(op: Op, image: Sequence[int], kernel: Sequence[int]) -> ops.Window:
    """The padding is the same at both ends, or lists all starts and then all ends."""
    rank = len(image)
    padding = _each(op, "padding", rank)
    return ops.Window(
        image=tuple(image),
        kernel=tuple(kernel),
        strides=_each(op, "stride", rank),
        dilations=_each(op, "dilation", rank),
        pad_before=padding[:rank],
        pad_after=padding[rank:] or padding,
        image_dilations=(1,) * rank,
    )


@lowers("conv1d", "conv2d")
def convolution(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    order = _channels_first(op, 1 if op.kind == "conv1d" else 2)
    x, weight = promoted([x.transpose(*order), weight], op.dtype)
    bias = None if bias is None else bias.flatten().astype(x.dtype)
    window = _window(op, x.shape[2:], weight.shape[2:])
    return convolutions.convolve(x, weight, bias, window, op.integer("groups")).untranspose(*order)


@lowers("conv_transpose2d")
def transposed_convolution(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    order = _channels_first(op, 2)
    x, weight = promoted([x.transpose(*order), weight], op.dtype)
    bias = None if bias is None else bias.flatten().astype(x.dtype)

    stated = _window(op, x.shape[2:], weight.shape[2:])
    full = (np.array(stated.image) - 1) * stated.strides + windows.spans(stated)
    image = full + _each(op, "output_padding", 2) - stated.pad_before - stated.pad_after
    window = replace(stated, image=tuple(image.tolist()))
    y = convolutions.convolve_transposed(x, weight, bias, window, op.integer("groups"))
    return y.untranspose(*order)


@lowers("max_pool2d", "avg_pool2d")
def pool(op: Op, x: Tensor) -> Tensor:
    x = x.transpose(*(order := _channels_first(op, 2)))
    stated = _window(op, x.shape[2:], _each(op, "kernel", 2))
    window = windows.rounded_up(stated) if op.flag("ceil_mode") else stated

    if op.kind == "max_pool2d":
        pixels = pools.pool(x, ReduceKind.Max, window)
    elif op.flag("count_include_pad", True) and any(stated.pad_before + stated.pad_after):
        sums = pools.pool(fn.widened(x), ReduceKind.Sum, window)
        pixels = sums / pools.tap_counts(window, stated.pad_after)
    else:
        pixels = pools.pool(x, ReduceKind.Mean, window)
    return fn.from_pixels(pixels, ops.window_positions(window)).untranspose(*order)


@lowers("global_avg_pool2d")
def global_pool(op: Op, x: Tensor) -> Tensor:
    order = _channels_first(op, 2)
    return fn.mean(x.transpose(*order), 2, 3).untranspose(*order)


@lowers("upsample2d")
def upsample(op: Op, x: Tensor) -> Tensor:
    """As PyTorch's `interpolate`, without `align_corners`."""
    blends = op.choice("mode", {"nearest": False, "bilinear": True}, "nearest")
    y = fn.widened(x) if blends else x
    for axis, scale in zip((1, 2), _each(op, "scale_factor", 2), strict=True):
        if blends and scale > 1:
            sources = (np.arange(check_table_size(x.shape[axis] * scale)) + 0.5) / scale - 0.5
            y = resize.blend(y, axis, sources, cubic=None, antialias=None, exclude_outside=False)
        else:
            y = y.repeat(axis, scale)
    return y
