"""Dot products and convolutions."""

from collections.abc import Sequence
from math import prod

from jaxlib.mlir.dialects import stablehlo

from meshc.frontends.common.contractions import Term, contract
from meshc.frontends.common.dtypes import BOOL, F32, F64, I32, DType, is_float
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.lowerings.dilated_images import convolve_real_pixels, skips_padding
from meshc.frontends.stablehlo.lowerings.elementwise import converted
from meshc.frontends.stablehlo.lowerings.windows import window_of
from meshc.frontends.stablehlo.node import Node, lowers
from meshc.ir.recipes import is_recipe
from meshc_dialects import meshc as ops


def _factors(node: Node) -> list[Tensor]:
    """The operands in one type, in which neither they nor the result lose anything."""
    dtypes = {node[0].dtype, node[1].dtype, node.dtype}
    return [x.astype(_working_type(dtypes, node.dtype)) for x in node.operands[:2]]


def _working_type(dtypes: set[DType], result: DType) -> DType:
    floats = {dtype for dtype in dtypes if is_float(dtype)}
    if not floats:
        return I32 if result == BOOL else result
    return floats.pop() if len(floats) == 1 else F64 if F64 in floats else F32


@lowers("dot_general")
def dot_general(node: Node) -> Tensor:
    return dot(node, stablehlo.DotDimensionNumbers(node.attribute("dot_dimension_numbers")))


def dot(node: Node, numbers: stablehlo.DotDimensionNumbers) -> Tensor:
    """The product of a node's two operands over the given dimensions."""
    a, b = _factors(node)
    batch = numbers.lhs_batching_dimensions
    shared = [*batch, *numbers.lhs_contracting_dimensions]
    partners = [*numbers.rhs_batching_dimensions, *numbers.rhs_contracting_dimensions]

    # A dimension of a is labelled by its number, and one that only b has counts on from there.
    partner_of = dict(zip(partners, shared, strict=True))
    right = [partner_of.get(axis, a.rank + axis) for axis in range(b.rank)]
    free = [label for label in (*range(a.rank), *right) if label not in shared]

    result = _labels([*batch, *free])
    first, second = Term(a, _labels(range(a.rank))), Term(b, _labels(right))

    # JAX's einsum often puts the operands in the order that transposes the larger one.
    if _transposed(second, first, result) + prod(node.shape) < _transposed(first, second, result):
        first, second = second, first
    return converted(contract(first, second, result).arranged(result), node.dtype)


def _transposed(left: Term, right: Term, result: str) -> int:
    """How many elements must move before a matrix product. Weights move at compile time."""

    def cost(term: Term, other: Term, summed_place: int) -> int:
        places = [
            2 if label not in other.labels else 0 if label in result else summed_place
            for label in term.labels
            if term.size(label) > 1
        ]
        return 0 if places == sorted(places) or is_recipe(term.tensor.value) else term.tensor.size

    return cost(left, right, 3) + cost(right, left, 1)


def _labels(numbers: Sequence[int]) -> str:
    return "".join(map(chr, numbers))


@lowers("convolution")
def convolution(node: Node) -> Tensor:
    numbers = stablehlo.ConvDimensionNumbers(node.attribute("dimension_numbers"))
    x, kernel = _factors(node)
    if x.size == 0 or kernel.size == 0:
        return x.lift(0, node.dtype).broadcast_to(node.shape)

    x = x.transpose(
        numbers.input_batch_dimension,
        *numbers.input_spatial_dimensions,
        numbers.input_feature_dimension,
    )
    kernel = kernel.transpose(
        *numbers.kernel_spatial_dimensions,
        numbers.kernel_input_feature_dimension,
        numbers.kernel_output_feature_dimension,
    )
    for axis, is_reversed in enumerate(node.integers("window_reversal")):
        kernel = kernel.flip(axis) if is_reversed else kernel

    # Groups of images become groups of channels.
    pixels, batch_groups = x.flatten(1, x.rank - 1), node.integer("batch_group_count")
    if batch_groups > 1:
        pixels = pixels.unflatten(0, batch_groups, -1).transpose(1, 2, 0, 3).flatten(2)

    window = window_of(node, x.shape[1:-1], kernel.shape[:-2], "rhs_dilation", "lhs_dilation")
    groups = batch_groups * node.integer("feature_group_count")

    positions = ops.window_positions(window)
    if skips_padding(window, groups) and is_float(x.dtype) and all(positions):
        result = convolve_real_pixels(x, kernel, window)
    else:
        op = ops.ConvOp(pixels.value, kernel.flatten(0, -1).value, window=window, groups=groups)
        result = x.emit(op).unflatten(1, *positions)
    return converted(result, node.dtype).untranspose(
        numbers.output_batch_dimension,
        *numbers.output_spatial_dimensions,
        numbers.output_feature_dimension,
    )
