"""Layer, RMS and group norms."""

from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.norms import in_groups, moments, normalise
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects import meshc as ops


def _statistics(node: Node, x: Tensor, axes: list[int]) -> list[Tensor]:
    """The mean and the reciprocal of the deviation, which a backward pass reads."""
    if not (node.wants(1) or node.wants(2)):
        return []
    mean, variance = moments(fn.widened(x), axes)
    return [mean, fn.rsqrt(variance + node["eps"])]


@lowers("native_layer_norm")
def layer_norm(node: Node) -> list[Tensor]:
    x = node.x
    axis = x.rank - len(node["normalized_shape"])
    scale, bias = node["weight"], node["bias"]
    wide = x if all(f is None or f.dtype == x.dtype for f in (scale, bias)) else fn.widened(x)
    y = normalise(ops.LayerNormOp, wide, axis, node["eps"], scale, bias)
    return [y, *_statistics(node, x, list(range(axis, x.rank)))]


@lowers("rms_norm")
def rms_norm(node: Node) -> Tensor:
    x, scale = node.x, node["weight"]
    epsilon = node.get("eps", float(np.finfo(precise(x.dtype)).eps))
    if scale is not None and scale.dtype != x.dtype:
        x, scale = fn.widened(x), fn.widened(scale)
    return normalise(ops.RmsNormOp, x, x.rank - len(node["normalized_shape"]), epsilon, scale)


def _by_channel(node: Node, y: Tensor) -> Tensor:
    if node["weight"] is not None:
        y = y * node.operand("weight", y.dtype).along(1, y.rank)
    return y if node["bias"] is None else y + node.operand("bias", y.dtype).along(1, y.rank)


@lowers("native_group_norm")
def group_norm(node: Node) -> list[Tensor]:
    x, groups = fn.widened(node.x), node["group"]
    statistics = _statistics(node, x.reshape(x.shape[0], groups, prod(x.shape[1:]) // groups), [2])
    y = _by_channel(node, in_groups(x, groups, node["eps"]))
    return [y, *(each.squeeze(2) for each in statistics)]
