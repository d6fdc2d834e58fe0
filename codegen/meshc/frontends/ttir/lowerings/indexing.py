"""Reads and writes at positions that are data."""

from jaxlib.mlir.dialects import stablehlo

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import I32, I64, is_float
from meshc.frontends.common.indexing import scatter_along
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.tenstorrent import caches, layers
from meshc.frontends.stablehlo.lowerings.indexing import slices_at
from meshc.frontends.ttir.op import Op, lowers, overwrite
from meshc_dialects.meshc import ReduceKind

_COMBINATIONS = {
    "invalid": None,
    "sum": ReduceKind.Sum,
    "prod": ReduceKind.Prod,
    "max": ReduceKind.Max,
    "min": ReduceKind.Min,
}


def _integers(indices: Tensor) -> Tensor:
    """Some front ends hand indices on as floats."""
    return indices.astype(I32) if is_float(indices.dtype) else indices


@lowers("embedding")
def embedding(_: Op, indices: Tensor, table: Tensor) -> Tensor:
    return table.reshape(*table.shape[-2:]).take(0, _integers(indices))


@lowers("gather")
def gather(op: Op, x: Tensor, indices: Tensor) -> Tensor:
    """As `torch.gather`. In older files it has the attributes and the meaning of StableHLO's."""
    if not op.integers("slice_sizes", []):
        return layers.gather(x, op.integer("dim"), _integers(indices))

    numbers = stablehlo.GatherDimensionNumbers.get(
        offset_dims=op.integers("offset_dims"),
        collapsed_slice_dims=op.integers("collapsed_slice_dims"),
        operand_batching_dims=op.integers("operand_batching_dims", []),
        start_indices_batching_dims=op.integers("start_indices_batching_dims", []),
        start_index_map=op.integers("start_index_map"),
        index_vector_dim=op.integer("index_vector_dim"),
    )
    return slices_at(op.node, numbers)


@lowers("scatter")
def scatter(op: Op, x: Tensor, indices: Tensor, source: Tensor) -> Tensor:
    axis, combine = x.axis(op.integer("dim")), op.choice("scatter_reduce_type", _COMBINATIONS)
    indices = layers.checked_along(x, axis, _integers(indices))
    if any(wanted > size for wanted, size in zip(indices.shape, source.shape, strict=True)):
        raise ValueError("the source must be at least as large as the indices")
    updates = source.pick(list(map(range, indices.shape))).astype(x.dtype)
    return scatter_along(x, axis, indices, updates, combine)


@lowers("slice_dynamic")
def slice_dynamic(op: Op, x: Tensor, begins: Tensor, _: Tensor) -> Tensor:
    """The result's shape tells where each range ends."""
    steps = op.integers("step", [1] * x.rank)
    for axis, (size, step) in enumerate(zip(op.shape, steps, strict=True)):
        if (size, step) != (x.shape[axis], 1):
            x = x.take(axis, begins.at(0, axis).astype(I64) + fn.iota(x, size) * step)
    return x


@lowers("fill_cache")
def fill_cache(op: Op, cache: Tensor, values: Tensor) -> list[Tensor]:
    return overwrite(cache, caches.fill(cache, values, op.integer("batch_offset")))


@lowers("update_cache")
def update_cache(op: Op, cache: Tensor, values: Tensor, positions: Tensor) -> list[Tensor]:
    """The values are [1, heads, users, size]."""
    by_user, first = values.transpose(2, 1, 0, 3), op.integer("batch_offset")
    if values.shape[0] != 1:
        raise ValueError("the values must be [1, heads, users, size]")
    return overwrite(cache, caches.update(cache, by_user, _integers(positions), first))


@lowers("paged_update_cache")
def paged_update_cache(
    op: Op, cache: Tensor, values: Tensor, positions: Tensor, table: Tensor | None = None
) -> list[Tensor]:
    is_shared = op.flag("share_cache")
    return overwrite(cache, caches.paged_update(cache, values, positions, table, is_shared))


@lowers("paged_fill_cache")
def paged_fill_cache(
    _: Op, cache: Tensor, values: Tensor, table: Tensor, users: Tensor | None = None
) -> list[Tensor]:
    return overwrite(cache, caches.paged_fill(cache, values, table, users))
