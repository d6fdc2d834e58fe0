"""Builds, measures and spells the layouts of tile targets."""

from dataclasses import replace
from functools import lru_cache

from xdsl.ir import SSAValue

from meshc.errors import IRError
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import (
    Chip,
    DataFormat,
    Grid,
    MemorySpace,
    PageLayout,
    ShardOrientation,
    ShardSpec,
    TensorMemoryLayout,
    TileLayout,
)
from meshc_dialects.support import TensorType, ceil_div, type_of

HOST = TileLayout(
    space=MemorySpace.Host, memory=TensorMemoryLayout.NoneLayout, page=PageLayout.RowMajor
)
DRAM = TileLayout(space=MemorySpace.Dram)

SHARDINGS = (
    TensorMemoryLayout.HeightSharded,
    TensorMemoryLayout.WidthSharded,
    TensorMemoryLayout.BlockSharded,
)


def layout_of(value: SSAValue) -> TileLayout:
    layout = type_of(value).layout
    if not isinstance(layout, TileLayout):
        raise IRError("the program's tensors have no tile layouts; run place-on-device first")
    return layout


def core_count(grid: Grid) -> int:
    return grid.rows * grid.columns


def usable_l1(chip: Chip) -> int:
    """The bytes of each core's memory that the program may use."""
    return chip.l1_bytes - chip.l1_reserved_bytes


@lru_cache(maxsize=4096)
def bytes_per_bank(type: TensorType, layout: TileLayout, chip: Chip) -> int:
    if layout.space == MemorySpace.Host:
        return 0
    return ops.bytes_per_bank(type.shape, type.element, layout, chip)


@lru_cache(maxsize=4096)
def interleaved(layout: TileLayout, space: MemorySpace) -> TileLayout:
    """The same pages, dealt round the banks of a device memory."""
    return replace(layout, space=space, memory=TensorMemoryLayout.Interleaved, shard=None)


def paged(layout: TileLayout, page: PageLayout) -> TileLayout:
    """An unsharded layout with other pages. Rows cannot hold a block format, and take bf16."""
    widen = page == PageLayout.RowMajor and ops.is_block_format(layout.format)
    return replace(layout, page=page, format=DataFormat.Bf16 if widen else layout.format)


def all_banks(space: MemorySpace, chip: Chip) -> Grid:
    """The largest grid over which a memory can shard a tensor."""
    return chip.grid if space == MemorySpace.L1 else Grid(rows=1, columns=len(chip.dram_banks))


def even_shard(
    shape: tuple[int, ...],
    layout: TileLayout,
    memory: TensorMemoryLayout,
    grid: Grid,
    orientation: ShardOrientation = ShardOrientation.RowMajor,
) -> ShardSpec:
    """The smallest shard with which a grid holds the layout's pages."""
    if memory == TensorMemoryLayout.HeightSharded:
        down, across = core_count(grid), 1
    elif memory == TensorMemoryLayout.WidthSharded:
        down, across = 1, core_count(grid)
    elif orientation == ShardOrientation.RowMajor:
        down, across = grid.rows, grid.columns
    else:
        down, across = grid.columns, grid.rows

    side = ops.page_side(layout)
    height = ops.round_up(ceil_div(ops.storage_height(shape, layout), down), side)
    width = ops.round_up(ceil_div(ops.storage_width(shape, layout), across), side)
    return ShardSpec(
        grid=grid, height=max(height, side), width=max(width, side), orientation=orientation
    )


def spell_grid(grid: Grid) -> str:
    return f"{grid.rows}x{grid.columns}"


def spell(layout: TileLayout) -> str:
    """A layout as `--layout` takes it, without the fields that have their usual values."""
    if layout.space == MemorySpace.Host:
        return str(layout.space)

    fields = [str(layout.space), str(layout.memory)]
    if layout.shard:
        fields.append(spell_grid(layout.shard.grid))
        if layout.shard.orientation == ShardOrientation.ColMajor:
            fields.append(str(layout.shard.orientation))
    if layout.page != DRAM.page:
        fields.append(str(layout.page))
    if layout.collapse != DRAM.collapse:
        fields.append(str(layout.collapse))
    if layout.format != DRAM.format:
        fields.append(str(layout.format))
    return ":".join(fields)
