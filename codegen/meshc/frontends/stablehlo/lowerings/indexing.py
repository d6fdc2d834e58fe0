"""Slices and gathers at positions that are data. Starts are clamped, so that a slice fits."""

from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I64, U64, limits
from meshc.frontends.common.elements import take_merged
from meshc.frontends.common.indexing import flat_position, update_slice
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.stablehlo.node import Node, lowers
from meshc.ir.recipes import is_recipe
from meshc_dialects import meshc as ops


def clamped(start: Tensor, last: int) -> Tensor:
    """An index of any integer type, as an i64 from 0 to `last`."""
    return fn.clip(start, 0, min(last, limits(start.dtype)[1])).astype(I64)


@lowers("dynamic_slice")
def dynamic_slice(node: Node) -> Tensor:
    x = node[0]
    for axis, (start, size) in enumerate(zip(node.operands[1:], node.shape, strict=True)):
        if size == x.shape[axis]:
            continue

        start = clamped(start, x.shape[axis] - size)
        if (known := start.known()) is not None:
            x = x.slice(axis, int(known), int(known) + size)
        else:
            x = x.take(axis, start + fn.iota(x, size))
    return x


@lowers("dynamic_update_slice")
def dynamic_update_slice(node: Node) -> Tensor:
    x, update, *starts = node.operands
    if update.size == 0:
        return x

    slack = {axis: x.shape[axis] - size for axis, size in enumerate(update.shape)}
    moving = {axis: starts[axis] for axis, last in slack.items() if last}

    # An unrolled loop fills a constant piece by piece, which comes to one concat.
    if len(moving) == 1 and (isinstance(x.value.owner, ops.ConcatOp) or is_recipe(x.value)):
        ((axis, start),) = moving.items()
        if (known := clamped(start, slack[axis]).known()) is not None:
            first, end = int(known), int(known) + update.shape[axis]
            before, after = _part(x, axis, 0, first), _part(x, axis, end, x.shape[axis])
            return fn.concat([before, update, after], axis)

    # The op clamps, but the largest unsigned starts would turn negative on their way to it.
    safe = {
        i: clamped(start, slack[i]) if start.dtype == U64 else start for i, start in moving.items()
    }
    return update_slice(x, update, safe)


def _part(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    """A slice that looks through a concat, so that a loop does not copy its output on each trip."""
    op = x.value.owner
    if start == stop or not isinstance(op, ops.ConcatOp) or op.axis != axis:
        return x.slice(axis, start, stop)

    pieces = []
    for piece in (Tensor(x.builder, value) for value in op.inputs):
        pieces.append(piece.slice(axis, max(start, 0), max(stop, 0)))
        start, stop = start - piece.shape[axis], stop - piece.shape[axis]
    return fn.concat(pieces, axis)


def index_components(
    indices: Tensor,
    vector_axis: int,
    indexed_axes: Sequence[int],
    batching: Sequence[tuple[int, int]],
) -> tuple[tuple[int, ...], dict[int, Tensor]]:
    """The shape of a batch of starts, and the starts along each dimension that has any.

    `batching` pairs a dimension of the operand with the one of the indices that runs along it.
    """
    if vector_axis == indices.rank:
        indices = indices.unsqueeze(-1)
    batch = indices.shape[:vector_axis] + indices.shape[vector_axis + 1 :]

    starts = {axis: indices.at(vector_axis, i) for i, axis in enumerate(indexed_axes)}
    for axis, own_axis in batching:
        own_axis -= own_axis > vector_axis
        starts[axis] = fn.iota(indices, batch[own_axis]).along(own_axis, len(batch))
    return batch, starts


def window_positions(
    starts: dict[int, Tensor], shape: Sequence[int], window: dict[int, int]
) -> Tensor:
    """Flat positions among the dimensions of `starts`: [batch..., sizes of `window`...]."""
    coordinates = []
    for axis, start in starts.items():
        coordinate = start.reshape(*start.shape, *[1] * len(window))
        if window.get(axis, 1) > 1:
            offsets = fn.iota(start, window[axis]).along(list(window).index(axis), len(window))
            coordinate = coordinate + offsets
        coordinates.append(coordinate)
    return flat_position(coordinates, [shape[axis] for axis in starts])


@lowers("gather")
def gather(node: Node) -> Tensor:
    return slices_at(node, stablehlo.GatherDimensionNumbers(node.attribute("dimension_numbers")))


def slices_at(node: Node, numbers: stablehlo.GatherDimensionNumbers) -> Tensor:
    """The slices of a node's first operand that start at the indices in its second."""
    x, sizes = node[0], node.integers("slice_sizes")
    batching = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    batch, given = index_components(
        node[1], numbers.index_vector_dim, numbers.start_index_map, list(batching)
    )

    # Along the other dimensions, every slice starts at 0.
    moving = [axis for axis in sorted(given) if sizes[axis] < x.shape[axis]]
    fixed = [axis for axis in range(x.rank) if axis not in moving]
    x = x.pick([range(x.shape[axis] if axis in moving else sizes[axis]) for axis in range(x.rank)])
    starts = {axis: clamped(given[axis], x.shape[axis] - sizes[axis]) for axis in moving}

    dropped = [*numbers.collapsed_slice_dims, *numbers.operand_batching_dims]
    window = {axis: sizes[axis] for axis in moving if axis not in dropped}
    positions = window_positions(starts, x.shape, window) if moving else x.lift(0, I64)

    # The moving dimensions merge where the first of them stands, which usually moves nothing.
    place = min(moving, default=0)
    table = x.transpose(*fixed[:place], *moving, *fixed[place:])
    positions = positions.broadcast_to([*batch, *window.values()])
    taken = take_merged(table, place, place + len(moving), positions)

    # Dimensions are labelled by their number in x, and those of the batch count on from there.
    batch_labels = range(x.rank, x.rank + len(batch))
    labels = [*fixed[:place], *batch_labels, *window, *fixed[place:]]
    taken = taken.squeeze(*(index for index, label in enumerate(labels) if label in dropped))
    labels = [label for label in labels if label not in dropped]

    offsets, batches = (axis for axis in range(x.rank) if axis not in dropped), iter(batch_labels)
    wanted = [next(offsets if i in numbers.offset_dims else batches) for i in range(len(labels))]
    return taken.transpose(*map(labels.index, wanted))
