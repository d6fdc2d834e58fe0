"""Random ops. Their noise is drawn at compile time, so that it may decide shapes."""

import warnings
from collections.abc import Sequence
from math import prod
from weakref import WeakKeyDictionary

from xdsl.ir import Block

from meshc.errors import MeshcError, Note
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32, F64, I32, DType, is_float, precise
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.node import Node, lowers
from meshc.frontends.onnx.noise import Generator, default_seed
from meshc.ir.builder import Builder
from meshc.ir.regions import enclosing
from meshc_dialects import meshc as ops

_generators: WeakKeyDictionary[Builder, dict[tuple[str, float], Generator]] = WeakKeyDictionary()
"""Each trip of an unrolled loop goes on where the last one stopped."""


def _generator(node: Node) -> Generator:
    builder = node.surroundings.reader.builder
    region = builder.before.parent_op() if isinstance(builder.before, Block) else builder.before
    around = (region, *enclosing(region)) if region else ()
    if any(isinstance(op, ops.ForOp | ops.WhileOp) for op in around):
        raise MeshcError("a loop on the device would give each trip the same random numbers")

    if builder not in _generators:
        message = (
            "the model's random numbers are drawn at compile time, so every run has the same; "
            "to change them, set the `seed` of its random nodes"
        )
        warnings.warn(Note(message), stacklevel=2)

    seed = node.real("seed", default_seed(node.proto))
    return _generators.setdefault(builder, {}).setdefault(
        (node.proto.output[0], seed), Generator(seed)
    )


def _shape_and_type(node: Node) -> tuple[Sequence[int], DType]:
    is_like = node.op_type.endswith("Like")
    shape = node[0].shape if is_like else node.integers("shape")
    dtype = node.dtype("dtype", node[0].dtype if is_like else F32)
    if not is_float(dtype) or min(shape, default=0) < 0:
        raise ValueError(f"it cannot make random numbers of {dtype.name}{list(shape)}")
    check_table_size(prod(shape))
    return shape, dtype


@lowers("RandomNormal", "RandomNormalLike")
def random_normal(node: Node) -> Tensor:
    shape, dtype = _shape_and_type(node)
    noise = _generator(node).normal(prod(shape), precise(dtype)).reshape(shape)
    return node.constant(noise * node.real("scale") + node.real("mean"), dtype)


@lowers("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node) -> Tensor:
    (shape, dtype), low = _shape_and_type(node), node.real("low")
    noise = _generator(node).uniform(prod(shape), precise(dtype)).reshape(shape)
    return node.constant(noise * (node.real("high") - low) + low, dtype)


@lowers("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    chances = fn.widened(node[0])
    noise = _generator(node).uniform(check_table_size(chances.size), chances.dtype)
    return (chances > noise.reshape(chances.shape)).astype(node.dtype("dtype", node[0].dtype))


@lowers("Multinomial")
def multinomial(node: Node) -> Tensor:
    """A sample is the number of classes whose running total lies at or below its noise."""
    logits, samples = node[0].astype(F64), node.integer("sample_size")
    if logits.rank != 2 or samples < 1:
        raise ValueError("it needs a matrix of logits, and at least one sample")

    weights = fn.exp(logits - fn.largest(logits, 1))
    totals = logits.emit(ops.ScanOp(weights.value, kind=ops.ReduceKind.Sum))
    noise = _generator(node).uniform(check_table_size(logits.shape[0] * samples), F64)
    marks = totals.slice(1, -1) * noise.reshape(-1, samples)
    passed = totals.slice(1, 0, -1).unsqueeze(1) <= marks.unsqueeze(2)
    return fn.total(passed.astype(I32), 2).squeeze(2).astype(node.dtype("dtype", I32))
