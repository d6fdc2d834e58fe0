"""The estimated time of an op, for many schedules and layouts at once."""

from collections.abc import Hashable, Iterable, Sequence, Sized
from functools import lru_cache

import numpy as np

from meshc.cost.blocks import Blocks, Floats
from meshc.cost.exchanges import timing_of
from meshc.cost.patterns import Pattern
from meshc.cost.products import on_intrinsics
from meshc.cost.tiles import Split, Tiles
from meshc.cost.traffic import Banks, Network, Peaks
from meshc.cost.work import Kernel, Work
from meshc.ir.placement import is_in_place, silicon_of
from meshc.ir.tile_layouts import HOST, layout_of
from meshc.targets.estimates import Load
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, MathFidelity, Schedule, Submesh, TileLayout
from meshc_dialects.support import ElementType, SpecOp, type_of

Layouts = tuple[TileLayout, ...]

KEPT_TRAFFIC = 2048
"""Each entry takes up to 100 kB, and the slices of a wide split share none."""


def choices_among(options: Iterable[Sized]) -> list[int]:
    """Only what has a choice gets an axis: an op may have more operands than NumPy has axes."""
    return [len(each) for each in options if len(each) > 1]


class CostModel:
    """Remembers all that it works out, so that the layers of a model are paid for only once."""

    def __init__(self, chip: Chip, submesh: Submesh) -> None:
        self.chip, self.submesh, self.network = chip, submesh, Network(chip)
        self._ops: dict[Hashable, OpCosts] = {}
        self._banks: dict[Hashable, Banks] = {}
        self._blocks: dict[tuple[Tiles, Split], Blocks] = {}
        self.one_block = Blocks(Tiles(1, 1, 1), Split(chip.grid, 1, 1), chip.grid)
        self.traffic = lru_cache(maxsize=KEPT_TRAFFIC)(self._traffic)

    def of(self, kernel: Kernel, tensors: Sequence[Hashable], weights: Sequence[bool]) -> "OpCosts":
        """`tensors` tells which of the op's operands and results are the same memory."""
        op = kernel.op
        numbers = {tensor: axis for axis, tensor in enumerate(dict.fromkeys(tensors))}
        axes = tuple(numbers[tensor] for tensor in tensors)
        kinds = tuple(
            (type.shape, type.element, layout.page, layout.collapse, layout.format, layout == HOST)
            for value in (*op.operands, *op.results)
            for type, layout in [(type_of(value), layout_of(value))]
        )
        groups = tuple(
            len(group) if isinstance(group, tuple) else group is None
            for group in op.operand_groups().values()
        )

        key = (
            op.name,
            *op.attribute_values().values(),
            kinds,
            groups,
            axes,
            *weights,
            is_in_place(op),
            silicon_of(op),
        )
        if key not in self._ops:
            self._ops[key] = OpCosts(self, kernel, axes, tuple(weights))
        return self._ops[key]

    def banks(self, tiles: Tiles, element: ElementType, layouts: Layouts) -> Banks:
        key = tiles, element, layouts
        if (banks := self._banks.get(key)) is None:
            banks = self._banks[key] = Banks(tiles, element, layouts, self.chip)
        return banks

    def blocks(self, tiles: Tiles, split: Split) -> Blocks:
        if (blocks := self._blocks.get((tiles, split))) is None:
            blocks = self._blocks[tiles, split] = Blocks(tiles, split, self.chip.grid)
        return blocks

    def _traffic(self, pattern: Pattern, blocks: Blocks, banks: Banks) -> Floats:
        return self.network.traffic(pattern.touches(blocks, banks.tiles), banks)


class OpCosts:
    """The times of one kind of op. Each distinct tensor of the op has a number in `axes`."""

    def __init__(
        self, model: CostModel, kernel: Kernel, axes: tuple[int, ...], weights: tuple[bool, ...]
    ) -> None:
        op = kernel.op
        self.model, self.op, self.kernel = model, op, kernel
        self.axes, self.weights = axes, weights
        self._elements = [type_of(value).element for value in (*op.operands, *op.results)]
        self._timing = timing_of(op, model.chip, model.submesh)
        self._products = kernel.products()
        self._phases = _phases_of(op)
        self._work: dict[Schedule, Work] = {}
        self._ns: dict[tuple[Schedule, Layouts], float] = {}

    def work(self, schedule: Schedule) -> Work:
        if (work := self._work.get(schedule)) is None:
            blocks = self.model.blocks(self.kernel.result, Split.of(schedule))
            work = self._work[schedule] = self.kernel.work(schedule, blocks)
        return work

    def ns(self, schedule: Schedule, layouts: Layouts) -> float:
        """With one layout for each axis."""
        if (ns := self._ns.get((schedule, layouts))) is None:
            ns = self.times([schedule], [(layout,) for layout in layouts]).item()
            self._ns[schedule, layouts] = ns
        return ns

    def times(self, schedules: Sequence[Schedule], layouts: Sequence[Layouts]) -> Floats:
        """An array by schedule, and then by the layout of each tensor that has more than one."""
        times = self._timing(self.load(schedules, layouts))
        return np.broadcast_to(times, (len(schedules), *choices_among(layouts)))

    def load(self, schedules: Sequence[Schedule], layouts: Sequence[Layouts]) -> Load:
        banks = [
            self.model.banks(tiles, element, layouts[axis])
            for tiles, element, axis in zip(
                self.kernel.tiles, self._elements, self.axes, strict=True
            )
        ]
        busiest = [self._busiest(schedule, banks, layouts) for schedule in schedules]
        reads, writes = (
            Peaks(*np.moveaxis(np.stack(np.broadcast_arrays(*side)), -1, 0))
            for side in zip(*busiest, strict=True)
        )

        works = [self.work(schedule) for schedule in schedules]
        by_schedule = (-1, *(1,) * len(choices_among(layouts)))
        products = np.reshape([work.products for work in works], by_schedule)
        load = Load(
            products=products,
            product_phases=products * self._phases,
            unpacked_bytes=products * sum(each.tile_bytes for each in banks[:2]),
            vector_passes=np.reshape([work.vector_passes for work in works], by_schedule),
            transfers=np.maximum(reads.transfers, writes.transfers),
            transfer_bytes=np.maximum(reads.mover_bytes, writes.mover_bytes),
            link_bytes=np.maximum(reads.link_bytes, writes.link_bytes),
            bank_read_bytes=reads.bank_bytes,
            bank_write_bytes=writes.bank_bytes,
            upload_bytes=reads.pcie_bytes,
            download_bytes=writes.pcie_bytes,
            function_cycles=np.reshape([self._function_cycles(x) for x in works], by_schedule),
            buffer_bytes=np.reshape([self._landing(x, banks) for x in schedules], by_schedule),
        )
        return on_intrinsics(load, self._products, self.model.chip)

    def _function_cycles(self, work: Work) -> float:
        cycles = self.model.chip.timing.functions
        return sum(tiles * ops.scalar_cycles(cycles, name) for name, tiles in work.functions)

    def _landing(self, schedule: Schedule, banks: Sequence[Banks]) -> int:
        operands = range(len(self.op.operands))
        return sum(schedule.buffers[at] * banks[at].tile_bytes for at in operands)

    def _busiest(
        self, schedule: Schedule, banks: Sequence[Banks], layouts: Sequence[Layouts]
    ) -> tuple[Floats, Floats]:
        """The peaks of the first mover with all reads, and of the second with all writes."""
        network, rank = self.model.network, len(choices_among(layouts))
        free = [axis for axis, own in enumerate(layouts) if len(own) > 1]
        blocks = self.model.blocks(self.kernel.result, Split.of(schedule))
        reads, writes = np.zeros((2, *(1,) * rank, network.size))

        work, result = self.work(schedule), len(self.op.operands)
        accesses = [(index, each, index >= result) for index, each in enumerate(work.patterns)]
        accesses += [(result, work.reread, False), (result, work.rewritten, True)]

        for index, pattern, is_write in accesses:
            if pattern is None:
                continue
            shape = [*(-1 if axis == self.axes[index] else 1 for axis in free), network.size]
            own = blocks if pattern.follows_blocks else self.model.one_block
            traffic = self.model.traffic(pattern, own, banks[index]).reshape(shape)

            if is_write:
                writes = writes + traffic
            elif self.weights[index]:
                # The mover that writes results also reads the weights.
                movers = np.zeros_like(traffic)
                movers[..., network.movers] = traffic[..., network.movers]
                reads, writes = reads + (traffic - movers), writes + movers
            else:
                reads = reads + traffic
        return network.busiest(reads), network.busiest(writes)


def _phases_of(op: SpecOp) -> int:
    exact = MathFidelity.Exact
    has_fidelity = ops.takes_formats(type_of(op.results[0]).element)
    fidelity = op.attribute_values().get("fidelity", exact) if has_fidelity else exact
    return ops.fidelity_phases(fidelity)
