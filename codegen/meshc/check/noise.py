"""Measures how far the reference departs from itself when only its rounding changes.

A quantiser or a phase turns a change in the last bit into a whole step. No two runtimes then agree
on a model's outputs, and only its nodes can be compared.
"""

from collections.abc import Iterable, Mapping
from math import inf

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from meshc.check.difference import Difference, Tolerance
from meshc.ir.arrays import Array

NOISE_MARGIN = 10
"""How many times the reference's own noise an error may be, since both are samples of one."""

_LOW_BITS = 0xFF
_FEW = 8


def own_noise(
    actual: Mapping[str, Array],
    expected: Mapping[str, Array],
    reruns: Iterable[Mapping[str, Array]],
    tolerance: Tolerance,
    *,
    least: float = 0,
) -> dict[str, Difference]:
    """For each of these values, a rerun's error that explains its own, if one over `least` does."""
    noise: dict[str, Difference] = {}
    for rerun in reruns if actual else ():
        for name in actual.keys() - noise.keys():
            sample = tolerance.compare(rerun[name], expected[name])
            if actual[name].shape != expected[name].shape:
                own, error = (_size_error(each[name], expected[name]) for each in (rerun, actual))
            else:
                own, error = sample.error, tolerance.compare(actual[name], expected[name]).error
            if least < own < inf and error <= NOISE_MARGIN * own:
                noise[name] = sample
        if len(noise) == len(actual):
            break
    return {name: noise[name] for name in actual if name in noise}


def _size_error(actual: Array, expected: Array) -> float:
    """How far apart two shapes are, where data decides them."""
    if actual.ndim != expected.ndim:
        return inf
    return float(np.abs(np.subtract(actual.shape, expected.shape)).sum())


def nudged(array: Array, random: np.random.Generator, ulps: int) -> Array:
    """Moves f32 values in their last places. A round number, which may decide a shape, stays."""
    if array.dtype != np.float32:
        return array
    bits = array.view(np.int32)
    steps = random.integers(-ulps, ulps + 1, bits.shape, np.int32)
    moved = np.asarray(bits + steps).view(np.float32)
    return np.where((bits & _LOW_BITS != 0) & np.isfinite(array) & np.isfinite(moved), moved, array)


def nudge_weights(model: ModelProto, random: np.random.Generator, ulps: int) -> None:
    """Those in other files, and short ones such as a threshold or the scales of a Resize, stay."""
    for tensor in model.graph.initializer:
        is_inline = tensor.data_location != TensorProto.EXTERNAL
        if tensor.data_type == TensorProto.FLOAT and is_inline and np.prod(tensor.dims) > _FEW:
            values = nudged(numpy_helper.to_array(tensor), random, ulps)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
