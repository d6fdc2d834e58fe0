"""Measures how far the reference departs from itself when only its rounding changes.

A quantiser or a phase turns a change in the last bit into a whole step. No two runtimes then agree
on a model's outputs, and only its nodes can be compared.
"""

from collections.abc import Iterable, Mapping
from math import isfinite

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from meshc.check.difference import Difference, Tolerance
from meshc.ir.arrays import Array

NOISE_MARGIN = 10
"""How many times the reference's own noise an error may be, since both are samples of one."""

_MOST_ULPS = 2
_LOW_BITS = 0xFF
_FEW = 8


def own_noise(
    errors: Mapping[str, Difference],
    expected: Mapping[str, Array],
    reruns: Iterable[Mapping[str, Array]],
    tolerance: Tolerance,
) -> dict[str, Difference]:
    """The noise in each output that does not match, if that explains them all. Otherwise empty."""
    departing = [name for name, error in errors.items() if not error.matches]
    noise: dict[str, Difference] = {}
    for rerun in reruns:
        for name in departing:
            sample = tolerance.compare(rerun[name], expected[name])
            if isfinite(sample.error) and errors[name].error <= NOISE_MARGIN * sample.error:
                noise.setdefault(name, sample)
        if len(noise) == len(departing):
            return noise
    return {}


def nudged(array: Array, random: np.random.Generator) -> Array:
    """Moves f32 values in their last place. A round number, which may decide a shape, stays."""
    if array.dtype != np.float32:
        return array
    bits = array.view(np.int32)
    steps = random.integers(-_MOST_ULPS, _MOST_ULPS + 1, bits.shape, np.int32)
    moved = np.asarray(bits + steps).view(np.float32)
    return np.where((bits & _LOW_BITS != 0) & np.isfinite(array) & np.isfinite(moved), moved, array)


def nudge_weights(model: ModelProto, random: np.random.Generator) -> None:
    """Those in other files, and short ones such as a threshold or the scales of a Resize, stay."""
    for tensor in model.graph.initializer:
        is_inline = tensor.data_location != TensorProto.EXTERNAL
        if tensor.data_type == TensorProto.FLOAT and is_inline and np.prod(tensor.dims) > _FEW:
            values = nudged(numpy_helper.to_array(tensor), random)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
