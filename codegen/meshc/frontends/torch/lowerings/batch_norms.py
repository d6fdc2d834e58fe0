"""Batch norms. One after a convolution goes into its weights, as in PyTorch's ONNX export."""

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import precise
from meshc.frontends.common.norms import batch_norm, moments
from meshc.frontends.common.reporting import working_on
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc.ir.recipes import is_recipe, lacks_values
from meshc_dialects import meshc as ops

# Beyond these, a factor might take weights out of range, and a bias would swallow small terms.
_LARGEST_FACTOR = 2.0**16
_LARGEST_BIAS = 1024


@lowers(
    "_native_batch_norm_legit.no_stats",
    "_native_batch_norm_legit_functional",
    "_native_batch_norm_legit_no_training",
    "_batch_norm_no_update",
)
def batch_normalisation(node: Node) -> list[Tensor]:
    """Gives the result, the batch's two statistics, and then the new running ones."""
    x, wide, epsilon = node.x, precise(node.x.dtype), node["eps"]
    scale, bias = (
        node.convert(node.get(name, default), wide).broadcast_to(x.shape[1:2])
        for name, default in (("weight", 1), ("bias", 0))
    )
    names = [name for name in ("running_mean", "running_var") if node.get(name) is not None]
    running = [node.operand(name, wide) for name in names]
    if not node.get("training"):
        mean, variance = running
        y = _folded(node, scale / fn.sqrt(variance + epsilon), mean, bias)
        unused = mean.full(node.source.meta["val"][1].shape, 0)
        return [y or batch_norm(x, scale, bias, mean, variance, epsilon), unused, unused, *running]

    axes = [axis for axis in range(x.rank) if axis != 1]
    mean, variance = (each.flatten() for each in moments(x.astype(wide), axes))
    count, momentum = x.size // x.shape[1], node["momentum"]
    pairs = zip(running, (mean, variance * (count / max(count - 1, 1))), strict=False)
    updated = [old * (1 - momentum) + new * momentum for old, new in pairs]

    # Far from zero, x * factor + offset would lose the differences from the batch's own mean.
    centred = x.astype(wide) - mean.along(1, x.rank)
    y = batch_norm(centred, scale, bias, mean.lift(0), variance, epsilon)
    return [y, mean, fn.rsqrt(variance + epsilon), *updated]


def _folded(node: Node, factor: Tensor, mean: Tensor, shift: Tensor) -> Tensor | None:
    """The convolution before the norm, made again with the norm in its weights and bias."""
    x, conv = node.x, _convolution_before(node)
    if conv is None or x.dtype != factor.dtype or not is_recipe(conv.weight):
        return None

    own = mean.lift(0) if conv.bias is None else Tensor(x.builder, conv.bias)
    bias = (own - mean) * factor + shift
    if not is_recipe(bias.value):
        return None
    if not lacks_values(bias.value, x.builder.program.store):
        factors, biases = (np.abs(node.static(each, "its weights")) for each in (factor, bias))
        is_mild = (factors <= _LARGEST_FACTOR) & (factors >= 1 / _LARGEST_FACTOR)
        if not (np.all(is_mild | (factors == 0)) and np.all(biases <= _LARGEST_BIAS)):
            return None

    with working_on(x.builder, conv.node):
        weight = Tensor(x.builder, conv.weight) * factor
        op = ops.ConvOp(
            conv.input, weight.value, bias.value, window=conv.window, groups=conv.groups
        )
        return fn.from_pixels(x.emit(op), x.shape[2:])


def _convolution_before(node: Node) -> ops.ConvOp | None:
    """One whose result nothing else reads."""
    source = node.source.args[0]
    if str(source.target) != "aten.convolution.default" or source.args[6] or len(source.users) > 1:
        return None
    op = node.x.value.owner
    while isinstance(op, ops.ReshapeOp | ops.TransposeOp):
        op = op.input.owner
    return op if isinstance(op, ops.ConvOp) else None
