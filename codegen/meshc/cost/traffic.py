"""What lists of touches ask of a chip's movers, links and banks, under many layouts at once.

This follows runtime_cpp/device: storage.cpp for where pages lie, and noc.cpp for the routes.
"""

from collections.abc import Iterable, Iterator, Sequence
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

_VALUES_AT_A_TIME = 1 << 16
"""The size of the temporaries of one batch, which should stay in the CPU's cache."""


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


class _Trees(NamedTuple):
    """The multicasts of some groups of cores."""

    corner: Ints
    """For each core, the top-left core of the rectangle for which it asks."""

    core: Ints
    link: Ints
    """Each core that asks, with each link on which its transfers go on from that corner."""


class _Rings(NamedTuple):
    """The rows or the columns of the network. Each endpoint uses one."""

    routes: Floats
    """By endpoint, place on its ring and link: 1 if the route crosses the link."""

    members: Floats
    """By ring and endpoint: 1 if the endpoint uses the ring."""

    def loads(self, amounts: Floats) -> Floats:
        """The bytes on each link, for each matrix of whole bytes by endpoint and place.

        Whole bytes add up exactly, so the order in which BLAS sums them cannot sway a plan.
        """
        loads = amounts.swapaxes(0, 1) @ self.routes

        # As one product this would wake BLAS's threads, which costs more than they save.
        totals: Floats = self.members @ loads.swapaxes(0, 1)
        return totals.reshape(len(amounts), -1)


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
        self._core_at = np.zeros((self.columns, self.rows), np.int64)
        self._core_at[self._x[: self.cores], self._y[: self.cores]] = np.arange(self.cores)
        self._trees: dict[bytes, _Trees] = {}

        # A transfer runs along the source's row and then down the destination's column.
        xs, ys = self._x[: self.cores], self._y[: self.cores]
        self._along_x = _Rings(self._ring_x[self._x], np.eye(self.rows)[:, self._y])
        self._along_y = _Rings(self._ring_y.swapaxes(0, 1)[ys], np.eye(self.columns)[:, xs])

        sizes = [self.cores, self.cores, 2 * self.rows * self.columns, self.banks, 1]
        self.size = sum(sizes)
        self._starts = np.cumsum(sizes) - sizes
        self.movers = slice(0, 2 * self.cores)

    def busiest(self, traffic: Floats) -> Floats:
        """The fields of `Peaks`, along the last axis."""
        return np.maximum.reduceat(traffic, self._starts, axis=-1)

    def traffic(self, lists: Iterable[Touches], banks: Banks) -> Iterator[Floats]:
        """For each list, one vector for each layout.

        Lists are counted in batches, since NumPy takes longer to start on a short one than to
        go through it.
        """
        batch: list[Touches] = []
        values, bins = 0, len(self._x) * self.columns
        for touches in lists:
            batch.append(touches)
            values += len(banks.layouts) * max(len(touches.core), bins)
            if values >= _VALUES_AT_A_TIME:
                yield from self._traffic(batch, banks)
                batch, values = [], 0
        if batch:
            yield from self._traffic(batch, banks)

    def routes_from_bank(self, bank: int) -> Floats:
        """By core and link: 1 if the core's reads from the bank cross the link."""
        core, source = np.arange(self.cores), self.cores + bank
        x, y = self._x[core], self._y[core]
        along_x = np.zeros((self.cores, self.rows, self.columns))
        along_y = np.zeros((self.cores, self.columns, self.rows))
        along_x[core, self._y[source]] = self._ring_x[self._x[source], x]
        along_y[core, x] = self._ring_y[self._y[source], y]
        return np.hstack([along_x.reshape(self.cores, -1), along_y.reshape(self.cores, -1)])

    def _traffic(self, batch: Sequence[Touches], banks: Banks) -> Floats:
        """By list and layout. A `slot` is a core in one of the lists."""
        lists = [_in_pages(touches, banks) for touches in batch]
        lengths, layouts = [len(each.core) for each in lists], len(banks.layouts)
        number = np.repeat(np.arange(len(lists)), lengths)
        core = np.concatenate([each.core for each in lists])
        slot, slots = number * self.cores + core, len(lists) * self.cores

        source = banks.endpoints(
            np.concatenate([each.row for each in lists]),
            np.concatenate([each.column for each in lists]),
        )
        always_moves = [each.piece is not None or each.group is not None for each in batch]
        moves = source != np.where(np.repeat(always_moves, lengths), -1, core)
        size = moves * np.concatenate([_bytes_of(each, banks) for each in lists])

        # A multicast first goes to the top-left corner of its rectangle.
        trees = {
            at: self._trees_of(each.group)
            for at, each in enumerate(lists)
            if each.group is not None
        }
        corner = np.tile(np.arange(self.cores), (len(lists), 1))
        for at, tree in trees.items():
            corner[at] = tree.corner

        # By source and the destination's column, and by core and the source's row.
        sources = len(self._x)
        index = source * self.columns
        index += number * (sources * self.columns) + self._x[corner].take(slot)
        sent = _totals(index, size, len(lists) * sources * self.columns)
        sent = sent.reshape(-1, sources, self.columns)
        index = self._y.take(source)
        index += slot * self.rows
        received = _totals(index, size, slots * self.rows).reshape(-1, self.cores, self.rows)

        moved, memories = received.sum(axis=2), sent[:, self.cores :].sum(axis=2)
        received = np.rint(received)
        if trees:
            first = (corner + self.cores * np.arange(len(lists))[:, None]) * self.rows
            index = np.tile((first[..., None] + np.arange(self.rows)).ravel(), (layouts, 1))
            received = _totals(index, received, slots * self.rows).reshape(received.shape)

        loads = [self._along_x.loads(np.rint(sent)), self._along_y.loads(received)]
        traffic = np.concatenate([moved / banks.tile_bytes, moved, *loads, memories], axis=1)
        traffic = traffic.reshape(layouts, len(lists), self.size).swapaxes(0, 1)

        links = 2 * self.rows * self.columns
        for at, tree in trees.items():
            branches = np.bincount(tree.link, moved[at].take(tree.core), links)
            traffic[at, :, 2 * self.cores : 2 * self.cores + links] += branches
        if in_pieces := [at for at, each in enumerate(lists) if each.piece is not None]:
            count = moves * np.concatenate([each.count for each in lists])
            transfers = _totals(np.tile(slot, (layouts, 1)), count, slots)
            transfers = transfers.reshape(layouts, len(lists), self.cores).swapaxes(0, 1)
            traffic[in_pieces, :, : self.cores] = transfers[in_pieces]
        return traffic

    def _trees_of(self, group: Ints) -> _Trees:
        """A multicast goes on along the top of its rectangle, and down each of its columns."""
        if (key := group.tobytes()) not in self._trees:
            xs, ys = self._x[group], self._y[group]
            left, right = xs.min(axis=1), xs.max(axis=1)
            top, bottom = ys.min(axis=1), ys.max(axis=1)
            along_x = np.zeros((self.cores, self.rows, self.columns), np.bool_)
            along_y = np.zeros((self.cores, self.columns, self.rows), np.bool_)
            for core in np.flatnonzero(group.any(axis=1)):
                along_x[core, top[core], left[core] : right[core]] = True
                along_y[core, left[core] : right[core] + 1, top[core] : bottom[core]] = True

            links = np.hstack([each.reshape(self.cores, -1) for each in (along_x, along_y)])
            self._trees[key] = _Trees(self._core_at[left, top], *np.nonzero(links))
        return self._trees[key]


@lru_cache(maxsize=8)
def routes_from_banks(chip: Chip) -> Floats:
    """By DRAM bank, core and link: 1 if the core's reads from the bank cross the link."""
    network = Network(chip)
    return np.stack([network.routes_from_bank(bank) for bank in range(network.banks)])


def _ring(length: int) -> Floats:
    """By start, end and link of a one-way ring: 1 if the route crosses the link."""
    start, end, link = np.ix_(*[np.arange(length)] * 3)
    return ((link - start) % length < (end - start) % length).astype(np.float64)


def _totals(index: Ints, amounts: Floats, bins: int) -> Floats:
    """Adds up each layout's amounts in bins of its own, one after another. Changes `index`."""
    if len(index) > 1:
        index += bins * np.arange(len(index))[:, None]
    totals = np.bincount(index.ravel(), amounts.ravel(), len(index) * bins)
    return totals.astype(np.float64, copy=False)


def _in_pages(touches: Touches, banks: Banks) -> Touches:
    """The touches with rows and columns as `Banks.endpoints` takes them."""
    if not banks.is_tiled:
        return _row_by_row(touches, banks) if touches.piece is None else touches
    if touches.piece is None:
        return touches
    matrix, within = np.divmod(touches.row, max(1, banks.tiles.matrix_height))
    row = matrix * banks.tiles.rows_per_matrix + within // TILE
    return replace(touches, row=row, column=touches.column // TILE)


def _bytes_of(touches: Touches, banks: Banks) -> Floats:
    share = 1.0 if touches.piece is None else touches.piece / TILE**2
    return touches.count * (share * banks.tile_bytes)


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
