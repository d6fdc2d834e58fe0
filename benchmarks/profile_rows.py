"""Reads a row of a ttnn profile, and places its tensors on an emulated chip."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

from row_programs import FIDELITIES, FORMATS, MEASURED, emit
from xdsl.ir import SSAValue

from meshc.cost.tiles import first_cores
from meshc.frontends.common.dtypes import F32, DType
from meshc.frontends.common.tensor import Tensor
from meshc.ir.arrays import element_type_of
from meshc.ir.builder import Builder
from meshc.ir.placement import pin
from meshc.ir.tile_layouts import DRAM, all_banks, core_count, even_shard
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import DataFormat, Grid, MemorySpace, TensorMemoryLayout, TileLayout
from meshc_dialects.support import SpecOp, ceil_div

SHARDINGS = {str(case): case for case in TensorMemoryLayout}


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    format: DataFormat
    memory: str
    is_row_major: bool = False
    is_table: bool = False

    @property
    def is_sharded(self) -> bool:
        return self.memory.startswith("l1") and self.memory.endswith("sharded")

    @property
    def rows(self) -> int:
        """With the padding of tiles."""
        height = prod(self.shape[-2:-1])
        return prod(self.shape[:-2]) * (height if self.is_row_major else ops.round_up(height, TILE))

    @property
    def tiles(self) -> int:
        if self.is_row_major:
            return ceil_div(prod(self.shape), TILE * TILE)
        return self.rows // TILE * ceil_div(self.shape[-1], TILE)

    @property
    def has_short_rows(self) -> bool:
        """Whether each transfer is less than a row of a tile. ttnn moves long rows whole."""
        return self.is_row_major and self.shape[-1] <= 2 * TILE

    def tiled(self, *shape: int) -> "Operand":
        return replace(self, shape=shape, is_row_major=False)

    def as_column(self, tiles: int) -> "Operand":
        """ttnn deals tiles evenly among the cores, whatever the shape, and so meshc does these."""
        memory = "l1_height_sharded" if self.is_sharded else self.memory
        return replace(self, memory=memory).tiled(tiles * TILE, TILE)


@dataclass(frozen=True)
class ProfileRow:
    """What a row leaves out is taken to be like its first input, which by default is one tile."""

    op: str
    details: str
    inputs: tuple[Operand, ...]
    result: Operand
    cores: int
    fidelity: ops.MathFidelity
    has_fidelity: bool
    has_shape: bool

    @classmethod
    def of(cls, row: Mapping[str, str], chip_cores: int) -> "ProfileRow":
        first = _operand(row, "in0", Operand((TILE, TILE), DataFormat.Bf16, "l1_interleaved"))
        others = [name for name in ("in1", "in2") if row.get(f"{name}_shape")]
        is_product = "Matmul" in row["op"] or "Conv" in row["op"] or "dpa" in row["op"].lower()
        usual = replace(first, memory="dram_interleaved") if is_product else first

        destination = first.memory
        if row["op"].startswith(("InterleavedToSharded", "ShardedToInterleaved")):
            destination = "l1_interleaved" if first.is_sharded else "l1_width_sharded"
        fidelity = row.get("fidelity", "").lower()
        return cls(
            op=row["op"],
            details=row.get("detail", ""),
            inputs=(first, *(_operand(row, name, usual) for name in others)),
            result=_operand(row, "out", replace(first, memory=destination)),
            cores=min(int(row.get("cores") or 0) or chip_cores, chip_cores),
            fidelity=FIDELITIES[fidelity or "exact"],
            has_fidelity=bool(fidelity),
            has_shape=bool(row.get("in0_shape") or row.get("in1_shape")),
        )

    @property
    def detail(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.details.split() if "=" in pair)

    def sizes(self, key: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        return default if default and key not in self.detail else _sizes(self.detail[key])


class Bench:
    """Puts operands in place, by ops that are not timed."""

    def __init__(self, builder: Builder, chip: ops.Chip, cores: int) -> None:
        self.builder, self._chip, self._cores = builder, chip, cores
        self.chip_cores = core_count(chip.grid)

    def place(
        self, operand: Operand, dtype: DType = F32, *, is_weight: bool = False, cores: int = 0
    ) -> Tensor:
        layout = self.layout(operand, cores)
        layout = layout if dtype == F32 else replace(layout, format=DataFormat.Native)
        in_dram = (
            layout if layout.space == MemorySpace.Dram else replace(DRAM, format=layout.format)
        )
        in_dram = replace(in_dram, page=layout.page, collapse=layout.collapse)

        absent = ops.ParameterOp(shape=operand.shape, element=element_type_of(dtype), file="absent")
        op = ops.WeightOp(self.builder.emit(absent), layouts=[in_dram])
        if not (is_weight and layout == in_dram):
            pin(op)
            op = ops.ToMemoryConfigOp(self.builder.emit(op), layouts=[layout])
        pin(op)
        return Tensor(self.builder, self.builder.emit(op))

    def measure(self, op: SpecOp) -> SSAValue:
        """Adds an op whose time counts."""
        return emit(self.builder.program, op, MEASURED)

    def layout(self, operand: Operand, cores: int = 0) -> TileLayout:
        space, _, kind = operand.memory.partition("_")
        layout = TileLayout(space=MemorySpace.L1 if space == "l1" else MemorySpace.Dram)
        layout = replace(layout, format=operand.format)
        memory = SHARDINGS.get(kind, TensorMemoryLayout.Interleaved)
        if memory == TensorMemoryLayout.Interleaved:
            is_by_row = operand.has_short_rows or operand.is_table
            is_by_row = is_by_row and not ops.is_block_format(operand.format)
            return replace(layout, page=ops.PageLayout.RowMajor if is_by_row else layout.page)

        cores = cores or self._cores
        if layout.space == MemorySpace.Dram:
            grid = all_banks(layout.space, self._chip)
        elif memory == TensorMemoryLayout.BlockSharded:
            grid = self._rectangle(operand, cores)
        else:
            shard = even_shard(operand.shape, layout, memory, Grid(rows=1, columns=cores))
            shard = replace(shard, grid=first_cores(cores, self._chip.grid))
            return replace(layout, memory=memory, shard=shard)
        return replace(layout, memory=memory, shard=even_shard(operand.shape, layout, memory, grid))

    def _rectangle(self, operand: Operand, cores: int) -> Grid:
        """The grid of at most so many cores whose shards are smallest."""
        rows, columns = ceil_div(operand.rows, TILE), ceil_div(operand.shape[-1], TILE)
        whole = self._chip.grid
        grids = (
            Grid(rows=down, columns=min(whole.columns, cores // down))
            for down in range(1, min(whole.rows, cores) + 1)
        )
        return min(
            grids,
            key=lambda grid: (
                ceil_div(rows, grid.rows) * ceil_div(columns, grid.columns),
                -core_count(grid),
            ),
        )


def _operand(row: Mapping[str, str], name: str, usual: Operand) -> Operand:
    shape, dtype, layout, memory = (
        row.get(f"{name}_{column}", "").strip().lower()
        for column in ("shape", "dtype", "layout", "memory")
    )
    return Operand(
        shape=_sizes(shape) if shape else usual.shape,
        format=FORMATS.get(dtype, DataFormat.Native) if dtype else usual.format,
        memory=memory or usual.memory,
        is_row_major=layout == "row_major",
    )


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(int(size) for size in text.split("x"))
