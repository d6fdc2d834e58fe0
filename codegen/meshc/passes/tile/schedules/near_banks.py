"""Splits that give each block of a product to a core near the DRAM bank of its weight's columns."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from meshc.cost.blocks import Floats
from meshc.cost.tiles import Split, Tiles
from meshc.cost.traffic import routes_from_banks
from meshc.ir.tile_layouts import core_count, layout_of
from meshc.op_rules import rule_of
from meshc.targets.tiles import TILE
from meshc_dialects.meshc import Chip, MemorySpace, TensorMemoryLayout, TileLayout, WeightOp
from meshc_dialects.support import SpecOp, ceil_div

CROWDING = 4
"""A link costs its load to this power, so that two light links are better than a busy one."""


def band_of(layout: TileLayout) -> int | None:
    """The columns of tiles in each bank, for a tensor that is width-sharded over DRAM."""
    is_banded = (layout.space, layout.memory) == (MemorySpace.Dram, TensorMemoryLayout.WidthSharded)
    return ceil_div(layout.shard.width, TILE) if is_banded and layout.shard else None


def streamed_band(op: SpecOp) -> int | None:
    """The band of the weight that an op streams, if it has one that lies in bands."""
    position = rule_of(op).streamed_operand
    if position is None or not isinstance(op.operands[position].owner, WeightOp):
        return None
    return band_of(layout_of(op.operands[position]))


def splits_near_banks(tiles: Tiles, band: int, chip: Chip) -> Iterator[Split]:
    """The narrowest blocks that the cores allow, and wider ones, which leave the far cores idle."""
    cores = core_count(chip.grid)
    per_bank = cores // ceil_div(tiles.columns, band)
    wider = (ceil_div(band, count) for count in (per_bank, per_bank - 1) if count > 0)
    least = ceil_div(tiles.columns, cores)
    for columns in dict.fromkeys(max(least, each) for each in (least, *wider)):
        yield near_banks(tiles, columns, band, chip)


def near_banks(tiles: Tiles, columns: int, band: int, chip: Chip) -> Split:
    """Blocks of all rows and some columns. There must be a core for each."""
    return Split(chip.grid, tiles.rows, columns, cores=_cores(tiles.columns, columns, band, chip))


@lru_cache(maxsize=256)
def _cores(width: int, columns: int, band: int, chip: Chip) -> tuple[int, ...]:
    """The banks take turns, and each block takes the free core that crowds the links least.

    On a network of one-way rings, near means downstream of the bank and out of the others' way.
    """
    column = np.arange(width)
    shares = np.zeros((ceil_div(width, columns), len(chip.dram_banks)))
    np.add.at(shares, (column // columns, column // band), 1 / band)

    routes = routes_from_banks(chip)
    routes = routes[..., routes.any(axis=(0, 1))]
    load: Floats = np.zeros(routes.shape[-1])
    free = list(range(core_count(chip.grid)))
    cores = [0] * len(shares)

    for block in sorted(range(len(shares)), key=lambda block: block * columns % band):
        banks = np.flatnonzero(shares[block])
        loads = load + sum(shares[block, bank] * routes[bank, free] for bank in banks)
        best = int((loads**CROWDING).sum(axis=1).round(9).argmin())
        cores[block], load = free.pop(best), loads[best]
    return tuple(cores)
