"""The estimated time of an op, for many schedules and layouts at once."""

from collections.abc import Hashable, Iterable, Sequence, Sized
from functools import reduce
from math import prod

import numpy as np

from meshc.cost.blocks import Blocks, Floats, Touches
from meshc.cost.exchanges import timing_of
from meshc.cost.patterns import Pattern
from meshc.cost.products import on_intrinsics
from meshc.cost.tiles import Split, Tiles
from meshc.cost.traffic import Banks, Network, Peaks
from meshc.cost.work import Kernel, Work
from meshc.ir.placement import is_in_place, silicon_of
from meshc.ir.tile_layouts import HOST, layout_of
from meshc.ir.traits import has_fidelity
from meshc.targets.estimates import Load
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, MathFidelity, Schedule, Submesh, TileLayout
from meshc_dialects.support import ElementType, SpecOp, type_of

Layouts = tuple[TileLayout, ...]
Access = tuple[Pattern, Blocks]

KEPT_TRAFFIC = 1 << 15
"""How many vectors of traffic are kept. Each takes 3 kB or so."""

KEPT_TOUCHES = 1 << 20
"""How many entries of lists of touches are kept. Each takes 32 bytes."""

_VALUES_AT_A_TIME = 1 << 16
_MOST_TERMS = 64
"""The traffic of more operands than this is added up as it comes, to bound the memory."""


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
        self._traffic: dict[Banks, dict[Access | None, Floats]] = {}
        self._vectors = 0
        self._touches: dict[tuple[Access, Tiles], Touches] = {}
        self._entries = 0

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

    def traffic(self, accesses: Sequence[Access | None], banks: Banks) -> Floats:
        """A vector of `Network` for each access and layout. None touches nothing."""
        if self._vectors > KEPT_TRAFFIC:
            self._traffic, self._vectors = {}, 0
        if banks not in self._traffic:
            self._traffic[banks] = {None: np.zeros((len(banks.layouts), self.network.size))}

        known = self._traffic[banks]
        new = [each for each in dict.fromkeys(accesses) if each and each not in known]
        lists = (self._touches_of(each, banks.tiles) for each in new)
        known.update(zip(new, self.network.traffic(lists, banks), strict=True))
        self._vectors += len(new) * len(banks.layouts)
        return np.array([known[each] for each in accesses])

    def _touches_of(self, access: Access, tiles: Tiles) -> Touches:
        if (touches := self._touches.get((access, tiles))) is None:
            if self._entries > KEPT_TOUCHES:
                self._touches, self._entries = {}, 0
            pattern, blocks = access
            touches = self._touches[access, tiles] = pattern.touches(blocks, tiles)
            self._entries += len(touches.core)
        return touches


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
        reads, writes = self._busiest(schedules, banks, layouts)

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
        self, schedules: Sequence[Schedule], banks: Sequence[Banks], layouts: Sequence[Layouts]
    ) -> tuple[Peaks, Peaks]:
        """The peaks of the first mover with all reads, and of the second with all writes."""
        network, result = self.model.network, len(self.op.operands)
        free = [axis for axis, own in enumerate(layouts) if len(own) > 1]
        nothing = np.zeros((len(schedules), *(1,) * len(free), network.size))
        reads: list[Floats] = []
        writes: list[Floats] = []

        uses = [(index, index >= result) for index in range(len(banks))]
        uses += [(result, False), (result, True)]
        by_use = zip(*map(self._accesses, schedules), strict=True)
        for (index, is_write), accesses in zip(uses, by_use, strict=True):
            if not any(accesses):
                continue
            shape = [-1 if axis == self.axes[index] else 1 for axis in free]
            traffic = self.model.traffic(accesses, banks[index])
            traffic = traffic.reshape(len(schedules), *shape, network.size)

            if not is_write and self.weights[index]:
                # The mover that writes results also reads the weights.
                writes.append(np.zeros_like(traffic))
                writes[-1][..., network.movers] = traffic[..., network.movers]
                traffic[..., network.movers] = 0
            (writes if is_write else reads).append(traffic)

            for terms in (reads, writes):
                if len(terms) > _MOST_TERMS:
                    terms[:] = [reduce(np.add, terms)]
        return self._peaks(reads or [nothing]), self._peaks(writes or [nothing])

    def _accesses(self, schedule: Schedule) -> list[Access | None]:
        """One for each operand and result, and then the rereading and rewriting of the result."""
        work, one_block = self.work(schedule), self.model.one_block
        blocks = self.model.blocks(self.kernel.result, Split.of(schedule))
        return [
            None if each is None else (each, blocks if each.follows_blocks else one_block)
            for each in (*work.patterns, work.reread, work.rewritten)
        ]

    def _peaks(self, terms: Sequence[Floats]) -> Peaks:
        """Those of a sum of traffic, which is formed for a few schedules at a time."""
        schedules, *shape = map(max, zip(*(term.shape for term in terms), strict=True))
        step = max(1, _VALUES_AT_A_TIME // prod(shape))
        peaks = [
            self.model.network.busiest(reduce(np.add, (term[at : at + step] for term in terms)))
            for at in range(0, schedules, step)
        ]
        return Peaks(*np.moveaxis(np.concatenate(peaks), -1, 0))


def _phases_of(op: SpecOp) -> int:
    fidelity = op.attribute_values()["fidelity"] if has_fidelity(op) else MathFidelity.Exact
    return ops.fidelity_phases(fidelity)
