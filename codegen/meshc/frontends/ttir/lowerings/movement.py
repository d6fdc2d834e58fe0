"""Ops that put elements in new places, all known at compile time."""

from meshc.frontends.common import functions as fn
from meshc.frontends.common.padding import pad_axis
from meshc.frontends.common.tensor import Tensor, wrap_axes
from meshc.frontends.ttir.op import Op, lowers


@lowers("reshape")
def reshape(op: Op, x: Tensor) -> Tensor:
    return x.reshape(*op.integers("shape"))


@lowers("squeeze")
def squeeze(op: Op, x: Tensor) -> Tensor:
    return x.squeeze(op.integer("dim"))


@lowers("unsqueeze")
def unsqueeze(op: Op, x: Tensor) -> Tensor:
    return x.unsqueeze(op.integer("dim"))


@lowers("permute")
def permute(op: Op, x: Tensor) -> Tensor:
    return x.transpose(*op.integers("permutation"))


@lowers("transpose")
def transpose(op: Op, x: Tensor) -> Tensor:
    first, second = x.axis(op.integer("dim0")), x.axis(op.integer("dim1"))
    swapped = {first: second, second: first}
    return x.transpose(*(swapped.get(axis, axis) for axis in range(x.rank)))


@lowers("broadcast", "repeat")
def repeat(op: Op, x: Tensor) -> Tensor:
    """As `numpy.tile`. Unlike StableHLO's, the dimensions of a broadcast are counts too."""
    counts = op.integers(f"{op.kind}_dimensions")
    pairs = list(zip(counts, x.shape, strict=True))
    if all(1 in pair for pair in pairs):
        return x.broadcast_to([count * size for count, size in pairs])

    tiled = x.unsqueeze(*range(0, 2 * x.rank, 2)).broadcast_to([n for pair in pairs for n in pair])
    return tiled.reshape(*(count * size for count, size in pairs))


@lowers("repeat_interleave")
def repeat_interleave(op: Op, x: Tensor) -> Tensor:
    return x.repeat(op.integer("dim"), op.integer("repeats"))


@lowers("slice_static")
def slice_static(op: Op, x: Tensor) -> Tensor:
    bounds = zip(x.shape, *map(op.integers, ["begins", "ends", "step"]), strict=True)
    return x.pick([range(size)[begin:end:step] for size, begin, end, step in bounds])


@lowers("index")
def index(op: Op, x: Tensor) -> Tensor:
    return x.slice(*map(op.integer, ["dim", "begin", "end", "step"]))


@lowers("reverse")
def reverse(op: Op, x: Tensor) -> Tensor:
    axes = wrap_axes(op.integers("dimensions"), x.rank)
    return x.pick([range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)])


@lowers("concat")
def concat(op: Op, first: Tensor, *others: Tensor) -> Tensor:
    return fn.concat([x.astype(op.dtype) for x in (first, *others)], op.integer("dim"))


@lowers("pad")
def pad(op: Op, x: Tensor) -> Tensor:
    widths = op.integers("padding")
    for axis, before, after in zip(range(x.rank), widths[::2], widths[1::2], strict=True):
        x = pad_axis(x, axis, before, after, "constant", op.number("value"))
    return x


@lowers("concatenate_heads")
def concatenate_heads(_: Op, x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).flatten(2)


@lowers("split_query_key_value_and_split_heads")
def split_heads(op: Op, x: Tensor, keys_and_values: Tensor | None = None) -> list[Tensor]:
    heads = op.integer("num_heads")
    counts = [heads, *[op.integer("num_kv_heads", heads)] * 2]
    if keys_and_values is None:
        parts = x.split(2, [count * (x.shape[2] // sum(counts)) for count in counts])
    else:
        parts = [x, *keys_and_values.chunks(2, 2)]

    query, key, value = (
        part.unflatten(2, count, -1).transpose(0, 2, 1, 3)
        for part, count in zip(parts, counts, strict=True)
    )
    return [query, key.mT if op.flag("transpose_key") else key, value]
