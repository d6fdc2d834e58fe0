"""Normalisations, of rows that lie on one chip or are split over several."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common import norms
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent import layers
from meshc.frontends.ttir.lowerings.collectives import gathered
from meshc.frontends.ttir.op import Op, lowers
from meshc_dialects import meshc as ops


@lowers("rms_norm", "layer_norm")
def row_norm(op: Op, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    kind = ops.RmsNormOp if op.kind == "rms_norm" else ops.LayerNormOp
    row, epsilon = op.integers("normalized_shape"), op.number("epsilon", 1e-5)
    return layers.row_norm(kind, x, row, epsilon, weight, bias)


@lowers("group_norm")
def group_norm(
    op: Op,
    x: Tensor,
    _mask: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The mask only tells the chip's kernel which columns of a tile belong to each group."""
    axis, groups = op.integer("channel_dim", 3), op.integer("num_groups")
    return layers.group_norm(x, axis, groups, op.number("epsilon", 1e-12), weight, bias)


@lowers("batch_norm_inference")
def batch_norm(
    op: Op, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    axis, wide = op.integer("dimension"), precise(x.dtype)
    scale, offset, mean, variance = (
        vector.flatten().astype(wide) for vector in (scale, offset, mean, variance)
    )
    y = norms.batch_norm(x.moveaxis(axis, 1), scale, offset, mean, variance, op.number("epsilon"))
    return y.moveaxis(1, axis)


@lowers("distributed_rms_norm")
def distributed_rms_norm(
    op: Op, x: Tensor, weight: Tensor | None = None, residual: Tensor | None = None
) -> Tensor:
    x = fn.widened(fn.plus(x, residual))
    squares = gathered(op, fn.mean(x * x, -1).unsqueeze(0), 0)
    return _scaled(op, x, fn.mean(squares, 0).squeeze(0), weight, None)


@lowers("distributed_layer_norm")
def distributed_layer_norm(
    op: Op,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
) -> Tensor:
    x = fn.widened(fn.plus(x, residual))
    moments = gathered(op, fn.stack(norms.moments(x, [-1]), 0).unsqueeze(0), 0)

    # The variance is that within the chips' parts, plus that between their means.
    mean, between = norms.moments(moments.at(1, 0), [0])
    variance = fn.mean(moments.at(1, 1), 0) + between
    return _scaled(op, x - mean.squeeze(0), variance.squeeze(0), weight, bias)


def _scaled(
    op: Op, x: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    y = x * fn.rsqrt(variance + op.number("epsilon", 1e-5))
    weight, bias = (factor and factor.flatten().astype(y.dtype) for factor in (weight, bias))
    return fn.plus(y if weight is None else y * weight, bias)
