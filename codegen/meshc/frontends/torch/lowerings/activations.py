"""The activation functions that have settings."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Node, lowers
from meshc_dialects import meshc as ops

# From here on, softplus is its argument to within the precision of f32.
_LINEAR_SOFTPLUS = 20


@lowers("gelu")
def gelu(node: Node) -> Tensor:
    return node.x.apply(ops.GeluTanhOp if node["approximate"] == "tanh" else ops.GeluOp)


@lowers("leaky_relu")
def leaky_relu(node: Node) -> Tensor:
    x = fn.widened(node.x)
    return fn.where(x < 0, x * node.number("negative_slope"), x)


@lowers("elu")
def elu(node: Node) -> Tensor:
    x = fn.widened(node.x)
    alpha, scale, input_scale = map(node.number, ("alpha", "scale", "input_scale"))
    negative = fn.scaled(fn.expm1(fn.scaled(x, input_scale)), alpha * scale)
    return fn.where(x > 0, fn.scaled(x, scale), negative)


@lowers("softplus")
def softplus(node: Node) -> Tensor:
    x, beta, threshold = fn.widened(node.x), node.number("beta"), node.number("threshold")
    y = fn.softplus(x) if beta == 1 else fn.softplus(x * beta) / beta
    return y if threshold >= _LINEAR_SOFTPLUS else fn.where(x * beta > threshold, x, y)
