"""Normalisations."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32, precise
from meshc.frontends.common.limits import check_trip_count
from meshc.frontends.common.norms import batch_norm, in_groups, moments, normalise
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.onnx.node import Node, lowers
from meshc_dialects import meshc as ops


@lowers("LayerNormalization")
def layer_normalization(node: Node) -> tuple[Tensor, ...]:
    x, epsilon = node[0], node.real("epsilon")
    axis = x.axis(node.integer("axis"))
    y = normalise(ops.LayerNormOp, x, axis, epsilon, node[1], node.optional(2))
    if not (node.wants(1) or node.wants(2)):
        return (y,)

    stash = node.dtype("stash_type", F32)
    mean, variance = moments(x.astype(precise(x.dtype)), list(range(axis, x.rank)))
    return y, mean.astype(stash), fn.rsqrt(variance + epsilon).astype(stash)


@lowers("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(node: Node) -> Tensor:
    node.ignore("stash_type")
    axis, epsilon = node.integer("axis", -1), node.real("epsilon", 1e-5)
    return normalise(ops.RmsNormOp, node[0], axis, epsilon, node[1])


@lowers("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x = node[0]
    y = in_groups(x, x.shape[1], node.real("epsilon"))
    return y * node[1].along(1, x.rank) + node[2].along(1, x.rank)


@lowers("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    x, groups = node[0], node.integer("num_groups")
    if x.shape[1] % groups:
        raise ValueError(f"{groups} groups do not divide the channels")

    # Before opset 21, scale and bias have one value for each group.
    repeats = x.shape[1] // groups if node.opset < 21 else 1
    scale, bias = (node[i].repeat(0, repeats).along(1, x.rank) for i in (1, 2))
    return in_groups(x, groups, node.real("epsilon")) * scale + bias


@lowers("BatchNormalization")
def batch_normalization(node: Node) -> tuple[Tensor, ...]:
    x, wide = node[0], precise(node[0].dtype)
    scale, bias, mean, variance = (tensor.astype(wide) for tensor in node.tensors(1))

    running: list[Tensor] = []
    if node.flag("training_mode"):
        batch = moments(x.astype(wide), [axis for axis in range(x.rank) if axis != 1])
        current, momentum = [moment.flatten() for moment in batch], node.real("momentum")
        for old, new in zip((mean, variance), current, strict=True):
            running.append((old * momentum + new * (1 - momentum)).astype(node[3].dtype))
        mean, variance = current

    return batch_norm(x, scale, bias, mean, variance, node.real("epsilon")), *running


@lowers("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Tensor:
    """Normalises by mean and variance, in place of ONNX's own function.

    That holds only for f32, and loses the variance beside a large mean.
    """
    x = node[0].astype(precise(node[0].dtype))
    mean, variance = moments(x, wrap_axes(node.integers("axes") or range(x.rank), x.rank))
    return ((x - mean) / (fn.sqrt(variance) + node.real("epsilon", 1e-9))).astype(node[0].dtype)


@lowers("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x, axis, p = node[0].astype(precise(node[0].dtype)), node.integer("axis"), node.integer("p")
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")

    norm = fn.total(abs(x), axis) if p == 1 else fn.sqrt(fn.total(x * x, axis))
    return (x / fn.where(norm.equals(0), 1, norm)).astype(node[0].dtype)


@lowers("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size = node[0].astype(precise(node[0].dtype)), node.integer("size")
    check_trip_count(size)
    squares = fn.pad(x * x, 1, (size - 1) // 2, size // 2, 0)
    first, *others = (squares.slice(1, i, i + x.shape[1]) for i in range(size))

    energy = sum(others, first) * (node.real("alpha") / size) + node.real("bias")
    return (x * energy ** -node.real("beta")).astype(node[0].dtype)
