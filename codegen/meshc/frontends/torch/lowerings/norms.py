"""Normalisations."""

from math import prod

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.norms import batch_norm, in_groups, moments, normalise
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


@lowers(
    "_native_batch_norm_legit.no_stats",
    "_native_batch_norm_legit_functional",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_no_update",
)
def batch_normalisation(node: Node) -> list[Tensor | None]:
    """Gives the result, the batch's two statistics, and then the new running ones."""
    x, wide = node.x, precise(node.x.dtype)
    scale, bias = (
        node.convert(node.get(name, default), wide).broadcast_to(x.shape[1:2])
        for name, default in (("weight", 1), ("bias", 0))
    )
    names = [name for name in ("running_mean", "running_var") if node.get(name) is not None]
    running = [node.operand(name, wide) for name in names]
    if not node.get("training"):
        mean, variance = running
        return [batch_norm(x, scale, bias, mean, variance, node["eps"]), None, None, *running]

    axes = [axis for axis in range(x.rank) if axis != 1]
    mean, variance = (each.flatten() for each in moments(x.astype(wide), axes))
    count, momentum = x.size // x.shape[1], node["momentum"]
    current = mean, variance * (count / max(count - 1, 1))
    updated = [
        old * (1 - momentum) + new * momentum for old, new in zip(running, current, strict=False)
    ]

    # Far from zero, x * factor + offset would lose the differences from the batch's own mean.
    y = batch_norm(
        x.astype(wide) - mean.along(1, x.rank), scale, bias, mean.lift(0), variance, node["eps"]
    )
    return [y, mean, fn.rsqrt(variance + node["eps"]), *updated]
