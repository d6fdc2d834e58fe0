"""What a list of touches asks of a chip's movers, links and banks, under many layouts at once.

This follows runtime_cpp/device: storage.cpp for where pages lie, and noc.cpp for the routes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from meshc.cost.blocks import Floats, Ints, Touches, cores_at, spread
from meshc.cost.tiles import Tiles
from meshc.ir.tile_layouts import core_count
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import (
    Chip,
    MemorySpace,
    PageLayout,
    ShardOrientation,
    TensorMemoryLayout,
    TileLayout,
)
from meshc_dialects.support import ElementType, ceil_div

_UNSHARDED = 1 << 60


class Banks:
    """Where the pages of one tensor lie under each of some layouts, which have the same pages."""

    def __init__(
        self, tiles: Tiles, element: ElementType, layouts: Sequence[TileLayout], chip: Chip
    ) -> None:
        self.tiles, self.layouts = tiles, tuple(layouts)
        self.tile_bytes = ops.tile_bytes(element, layouts[0].format)
        self.is_tiled = layouts[0].page == PageLayout.Tile
        self.is_on_host = layouts[0].space == MemorySpace.Host

        rules = [self._rule(layout, chip) for layout in layouts]
        self._height, self._width, self._line = np.array([rule[:3] for rule in rules]).T[..., None]
        self._count = np.array([[len(rule[3])] for rule in rules])

        # Each layout's endpoints stand twice, so that the sum of two positions needs no wrapping.
        self._start = 2 * (np.cumsum(self._count)[:, None] - self._count)
        self._endpoints = np.concatenate([rule[3] for rule in rules for _ in range(2)])

    def endpoints(self, row: Ints, column: Ints) -> Ints:
        """For each layout and tile, or value if untiled: the cores, DRAM's banks, the host."""
        if self.is_tiled and len(row) > self.tiles.rows + self.tiles.columns:
            # Dividing is slow, so it is done once for each row and each column.
            down = np.arange(self.tiles.rows) // self._height * self._line % self._count
            across = np.arange(self.tiles.columns) // self._width % self._count
            position = (down + self._start).take(row, axis=1, mode="clip")
            position += across.take(column, axis=1, mode="clip")
        else:
            position = row // self._height * self._line + column // self._width
            position = self._start + position % self._count
        endpoints: Ints = self._endpoints.take(position)
        return endpoints

    def _rule(self, layout: TileLayout, chip: Chip) -> tuple[int, int, int, Ints]:
        """Pieces of some height and width, so many to a line, are dealt round some endpoints."""
        cores, banks = core_count(chip.grid), len(chip.dram_banks)
        in_l1 = layout.space == MemorySpace.L1
        endpoints = np.arange(cores) if in_l1 else cores + np.arange(banks)

        if (shard := layout.shard) is None:
            if self.is_on_host:
                endpoints = np.array([cores + banks])
            elif layout.memory == TensorMemoryLayout.SingleBank:
                endpoints = endpoints[:1]
            if self.is_tiled:
                return 1, 1, self.tiles.columns, endpoints
            return 1, _UNSHARDED, 1, endpoints

        if in_l1:
            positions = np.arange(core_count(shard.grid))
            endpoints = cores_at(positions, shard.grid, shard.orientation, chip.grid)

        side = TILE if self.is_tiled else 1
        line = ceil_div(max(1, self.tiles.width), shard.width)
        if layout.memory == TensorMemoryLayout.BlockSharded:
            along_rows = shard.orientation == ShardOrientation.RowMajor
            line = shard.grid.columns if along_rows else shard.grid.rows
        return shard.height // side, shard.width // side, line, endpoints


class Peaks(NamedTuple):
    """The most that some traffic asks of any one data mover, link, DRAM bank and PCIe link."""

    transfers: Floats
    mover_bytes: Floats
    link_bytes: Floats
    bank_bytes: Floats
    pcie_bytes: Floats


class Network:
    """Traffic is a vector: each core's transfers, its bytes, each link, each DRAM bank, the host.

    A write takes the route of a read backwards, on a NoC of its own, so both are counted alike.
    """

    def __init__(self, chip: Chip) -> None:
        self.cores, self.banks = core_count(chip.grid), len(chip.dram_banks)
        self.rows, self.columns = chip.noc.rows, chip.noc.columns

        nodes = [(x, y) for y in chip.core_ys for x in chip.core_xs]
        nodes += [(node.x, node.y) for node in (*chip.dram_banks, chip.pcie)]
        self._x, self._y = np.array(nodes).T
        self._ring_x, self._ring_y = _ring(self.columns), _ring(self.rows)

        sizes = [self.cores, self.cores, 2 * self.rows * self.columns, self.banks, 1]
        self.size = sum(sizes)
        self._starts = np.cumsum(sizes) - sizes
        self.movers = slice(0, 2 * self.cores)

    def busiest(self, traffic: Floats) -> Floats:
        """The fields of `Peaks`, along the last axis."""
        return np.maximum.reduceat(traffic, self._starts, axis=-1)

    def traffic(self, touches: Touches, banks: Banks) -> Floats:
        """One vector for each layout."""
        always_moves = touches.piece is not None or touches.group is not None
        if not banks.is_tiled and touches.piece is None:
            touches = _row_by_row(touches, banks)
        row, column = touches.row, touches.column
        if banks.is_tiled and touches.piece is not None:
            matrix, within = np.divmod(row, max(1, banks.tiles.matrix_height))
            row, column = matrix * banks.tiles.rows_per_matrix + within // TILE, column // TILE

        core, source = touches.core, banks.endpoints(row, column)
        count = touches.count * (always_moves | (source != core))
        share = 1.0 if touches.piece is None else touches.piece / TILE**2
        size = count * (share * banks.tile_bytes)

        # A multicast first goes to the top-left corner of its rectangle.
        xs, ys = self._x[: self.cores], self._y[: self.cores]
        if touches.group is not None:
            corners = [self._x[touches.group], self._y[touches.group]]
            xs, ys = (side.min(axis=1) for side in corners)

        sent = _totals(source * self.columns + xs[core], size, len(self._x), self.columns)
        received = _totals(self._y[source] + core * self.rows, size, self.cores, self.rows)
        moved, memories = received.sum(axis=2), sent[:, self.cores :].sum(axis=2)

        links = self._routes(sent, received, xs, ys)
        if touches.group is not None:
            links += self._branches(moved[0], xs, ys, *(side.max(axis=1) for side in corners))
        transfers = moved / banks.tile_bytes
        if touches.piece is not None:
            transfers = _totals(core, count, self.cores, 1)[..., 0]
        return np.hstack([transfers, moved, links, memories])

    def routes_from_bank(self, bank: int) -> Floats:
        """By core and link: 1 if the core's reads from the bank cross the link."""
        core, source = np.arange(self.cores), self.cores + bank
        x, y = self._x[core], self._y[core]
        along_x = np.zeros((self.cores, self.rows, self.columns))
        along_y = np.zeros((self.cores, self.columns, self.rows))
        along_x[core, self._y[source]] = self._ring_x[self._x[source], x]
        along_y[core, x] = self._ring_y[self._y[source], y]
        return np.hstack([along_x.reshape(self.cores, -1), along_y.reshape(self.cores, -1)])

    def _routes(self, sent: Floats, received: Floats, xs: Ints, ys: Ints) -> Floats:
        """A transfer runs along the source's row and then down the destination's column.

        For each layout, `sent` has the bytes by source and by the destination's column, and
        `received` by core and by the source's row.
        """
        along_x = _on_rings(sent, self._ring_x[self._x], self._y, self.rows)
        along_y = _on_rings(received, self._ring_y.swapaxes(0, 1)[ys], xs, self.columns)
        return np.hstack([along_x, along_y])

    def _branches(self, size: Floats, left: Ints, top: Ints, right: Ints, bottom: Ints) -> Floats:
        """A multicast goes on along the top of its rectangle, and down each of its columns."""
        along_x = np.zeros((self.rows, self.columns))
        along_y = np.zeros((self.columns, self.rows))
        for core in np.flatnonzero(size):
            along_x[top[core], left[core] : right[core]] += size[core]
            along_y[left[core] : right[core] + 1, top[core] : bottom[core]] += size[core]
        return np.concatenate([along_x.ravel(), along_y.ravel()])


@lru_cache(maxsize=8)
def routes_from_banks(chip: Chip) -> Floats:
    """By DRAM bank, core and link: 1 if the core's reads from the bank cross the link."""
    network = Network(chip)
    return np.stack([network.routes_from_bank(bank) for bank in range(network.banks)])


def _ring(length: int) -> Floats:
    """By start, end and link of a one-way ring: 1 if the way crosses the link."""
    start, end, link = np.ix_(*[np.arange(length)] * 3)
    return ((link - start) % length < (end - start) % length).astype(np.float64)


def _on_rings(amounts: Floats, ways: Floats, ring: Ints, rings: int) -> Floats:
    """The load on each link of some rings, by layout.

    Each endpoint uses one ring, and has an amount and a way for each place on it. Whole bytes add
    up exactly, so the order in which BLAS sums them cannot sway a plan.
    """
    loads = np.rint(amounts).swapaxes(0, 1) @ ways
    totals = np.eye(rings)[ring].T @ loads.reshape(len(ring), -1)
    return totals.reshape(rings, len(amounts), -1).swapaxes(0, 1).reshape(len(amounts), -1)


def _totals(index: Ints, amounts: Floats, height: int, width: int) -> Floats:
    """Adds up each row of amounts in a matrix of its own, by the index into that."""
    rows, bins = len(amounts), height * width
    flat = (index + np.arange(0, rows * bins, bins)[:, None]).ravel()
    totals = np.bincount(flat, amounts.ravel(), rows * bins)
    return totals.astype(np.float64, copy=False).reshape(rows, height, width)


def _row_by_row(touches: Touches, banks: Banks) -> Touches:
    """Without tiles in memory, each row of a tile is a transfer."""
    first_row, rows, columns = extents(banks.tiles, touches.row, touches.column)
    if banks.is_on_host:
        return replace(touches, count=touches.count * rows, piece=columns.astype(np.float64))

    # A row that crosses from one shard into the next takes a transfer for each.
    width = min((each.shard.width for each in banks.layouts if each.shard), default=_UNSHARDED)
    start = touches.column * TILE
    runs = (start + columns - 1) // width - start // width + 1
    tile, index = spread(rows * runs)
    row, run = np.divmod(index, runs[tile])

    shard_start = (start[tile] // width + run) * width
    first = np.maximum(start[tile], shard_start)
    size = np.minimum((start + columns)[tile], shard_start + width) - first
    return Touches(
        touches.core[tile], first_row[tile] + row, first, touches.count[tile], 1.0 * size
    )


def extents(tiles: Tiles, row: Ints, column: Ints) -> tuple[Ints, Ints, Ints]:
    """The first row of values in some tiles, and how many rows and columns are not padding."""
    matrix, within = np.divmod(row, tiles.rows_per_matrix)
    return (
        matrix * tiles.matrix_height + within * TILE,
        np.minimum(TILE, tiles.matrix_height - within * TILE),
        np.minimum(TILE, tiles.width - column * TILE),
    )
