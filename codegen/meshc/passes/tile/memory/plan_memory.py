"""Fixes the address of every buffer, so that a program that compiles cannot run out of memory."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import ClassVar, NamedTuple

from meshc.cost.tiles import Split
from meshc.ir.passes import Pass
from meshc.ir.placement import schedule_of, set_addresses, set_reuses_buffer, set_schedule
from meshc.ir.program import Program
from meshc.ir.stacks import find_stacks
from meshc.ir.tile_layouts import interleaved
from meshc.passes.tile.attach_target import chip_of
from meshc.passes.tile.memory.buffers import Buffer, find_buffers, timeline
from meshc.passes.tile.memory.heap import Heap, Span
from meshc.passes.tile.memory.refusals import (
    OutOfMemory,
    out_of_dram,
    out_of_l1,
    state_too_large,
    weights_too_large,
)
from meshc.passes.tile.memory.slots import Slot, place_slots, shared_slots
from meshc.passes.tile.schedules.schedule_ops import Sizing, runs_on_cores, working_bytes
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, MemoryPlan, MemorySpace, Schedule
from meshc_dialects.support import SpecOp

CACHE_LINE = 64
"""Buffers start on the host's cache lines even where the chip would allow less."""

WORKING_SHARE = 0.25
"""Tensors are spilled until an op has this much of L1 to work in. Beyond that, the op shrinks."""


@dataclass(frozen=True)
class PlanMemory(Pass):
    """Assigns addresses. Where L1 is short, spills the tensor needed latest and shrinks buffers."""

    name: ClassVar[str] = "plan-memory"

    def run(self, program: Program) -> None:
        chip, sequence, buffers = chip_of(program), program.ops(), find_buffers(program)
        turns = {
            at: Turn(op, schedule_of(op)) for at, op in enumerate(sequence) if runs_on_cores(op)
        }

        allocation = Allocation(turns, buffers, chip, Sizing({}))
        for buffer in allocation.spilled:
            buffer.move_to(interleaved(buffer.layout, MemorySpace.Dram))
        for op, schedule in allocation.schedules.items():
            set_schedule(op, schedule)

        behind = {value: buffer for buffer in buffers for value in buffer.values}
        written = {
            op: [behind.get(result) for result in op.results]
            for op in sequence
            if runs_on_cores(op) or isinstance(op, ops.WeightOp | ops.StateOp)
        }
        for op, found in written.items():
            if any(each and each.producer is not op for each in found):
                set_reuses_buffer(op)

        stacks = (stack for function in program.functions for stack in find_stacks(function))
        allocation.share(list(shared_slots(stacks, buffers)))
        for op, found in written.items():
            set_addresses(op, (allocation.addresses[each] if each else 0 for each in found))

        program.memory_plan = MemoryPlan(
            weight_bytes=allocation.weight_bytes,
            dram_bytes=allocation.dram_bytes,
            l1_tensor_bytes=allocation.l1_tensor_bytes,
            l1_peak_bytes=_l1_peak(sequence, _in(MemorySpace.L1, buffers), chip),
            state_bytes=allocation.state_bytes,
        )


class Turn(NamedTuple):
    """An op that runs on the cores, with the schedule that it asks for."""

    op: SpecOp
    schedule: Schedule


class Allocation:
    """The addresses, spills and final schedules for some buffers. It leaves the IR as it is.

    `turns` has the ops that run on cores, by position. Allocating the outcome a second time spills
    and shrinks nothing more, so a saved plan gives the same program.
    """

    def __init__(
        self, turns: Mapping[int, Turn], buffers: Sequence[Buffer], chip: Chip, sizing: Sizing
    ) -> None:
        self._turns, self._chip, self._sizing = turns, chip, sizing
        l1 = _plan_l1(turns, _in(MemorySpace.L1, buffers), chip, sizing)
        self.spilled, self.schedules = l1.spilled, l1.schedules

        self.room = l1.room
        """The L1 that the tensors leave to each op."""

        in_dram = {
            _spilled(buffer) if buffer in self.spilled else buffer: buffer
            for buffer in buffers
            if buffer in self.spilled or buffer.layout.space == MemorySpace.Dram
        }
        weights, self.weight_bytes = _place_weights(list(in_dram), chip)
        state, end = _place_state(list(in_dram), self.weight_bytes, chip)
        others, self.dram_bytes = _plan_dram(list(in_dram), end, chip)
        self.state_bytes = end - self.weight_bytes

        self.addresses = {in_dram[each]: at for each, at in (weights | state | others).items()}
        self.addresses |= l1.addresses()
        self.l1_tensor_bytes = chip.l1_bytes - min(l1.addresses().values(), default=chip.l1_bytes)

    def share(self, slots: Sequence[Slot]) -> None:
        """Gives each slot's buffers one address, in each memory where all still fits that way.

        Spilled buffers must have been moved to DRAM by now. No schedule or layout changes.
        """
        chip, top = self._chip, _l1_top(self._chip)
        base = self.weight_bytes + self.state_bytes

        room = {
            at: l1_capacity(chip) - self._sizing.working_bytes(op, self.schedules[op])
            for at, (op, _) in self._turns.items()
        }
        if spans := self._place_again(MemorySpace.L1, slots, room):
            self.addresses |= {buffer: top - span.end for buffer, span in spans.items()}
            self.l1_tensor_bytes = chip.l1_bytes - min(map(self.addresses.__getitem__, spans))

        room = dict.fromkeys(self._turns, chip.dram_bank_bytes - base)
        if spans := self._place_again(MemorySpace.Dram, slots, room):
            self.addresses |= {buffer: base + span.start for buffer, span in spans.items()}
            self.dram_bytes = base + max(span.end for span in spans.values())

    def _place_again(
        self, space: MemorySpace, slots: Sequence[Slot], room: Mapping[int, int]
    ) -> dict[Buffer, Span] | None:
        slots = [slot for slot in slots if slot[0].layout.space == space]
        if all(len({self.addresses[each] for each in slot}) == 1 for slot in slots):
            return None

        buffers = (each for each in _in(space, self.addresses) if not each.stays)
        in_order = sorted(buffers, key=lambda buffer: buffer.born)
        return place_slots(slots, {each: footprint(each, self._chip) for each in in_order}, room)


def l1_capacity(chip: Chip) -> int:
    """The bytes of a core's L1 that tensors and working buffers share."""
    return _l1_top(chip) - ops.round_up(chip.l1_reserved_bytes, chip.alignment)


def footprint(buffer: Buffer, chip: Chip) -> int:
    return ops.round_up(buffer.bytes_per_bank(chip), _granule(chip))


def _plan_l1(
    turns: Mapping[int, Turn], wishes: Sequence[Buffer], chip: Chip, sizing: Sizing
) -> "_L1Plan":
    """Allocates L1 again and again until nothing more spills, since a spill may leave a hole."""
    spilled: set[Buffer] = set()
    while True:
        try:
            plan = _L1Plan(turns, wishes, chip, sizing, spilled)
        except OutOfMemory:
            plan = _L1Plan(turns, wishes, chip, sizing, spilled | _in_the_way(wishes))
        if plan.spilled == spilled:
            return plan
        spilled = plan.spilled


def _in_the_way(wishes: Sequence[Buffer]) -> set[Buffer]:
    """The buffers that can spill and are alive when one that cannot is allocated.

    They may have pushed that one into the middle of L1, where it splits the free space.
    """
    arrivals = [buffer.born for buffer in wishes if not _can_spill(buffer)]
    return {
        buffer
        for buffer in filter(_can_spill, wishes)
        if bisect_left(arrivals, buffer.born) < bisect_left(arrivals, buffer.freed or float("inf"))
    }


class _L1Plan:
    """Allocates L1 in one pass. Tensors grow down from the top, towards the working buffers.

    A spilled tensor is written to DRAM in the first place. That costs no copy, and it only frees
    memory at earlier ops, so nothing that was decided there has to be revisited.
    """

    def __init__(
        self,
        turns: Mapping[int, Turn],
        buffers: Sequence[Buffer],
        chip: Chip,
        sizing: Sizing,
        spilled: Iterable[Buffer],
    ) -> None:
        self.chip, self.sizing = chip, sizing
        self.capacity = l1_capacity(chip)
        self.heap: Heap[Buffer] = Heap()

        self.can_spill = cache(_can_spill)
        self.spilled = set(spilled)
        self.spans: dict[Buffer, Span] = {}
        self.schedules: dict[SpecOp, Schedule] = {}
        self.room: dict[SpecOp, int] = {}

        born, freed = timeline(buffer for buffer in buffers if buffer not in self.spilled)
        for position in sorted(turns.keys() | freed.keys()):
            if position in turns:
                self._fit(*turns[position], position, born[position])
            for buffer in freed[position]:
                if buffer in self.heap:
                    self.heap.free(buffer)

    def addresses(self) -> dict[Buffer, int]:
        top = _l1_top(self.chip)
        return {buffer: top - span.end for buffer, span in self.spans.items()}

    @property
    def _gap(self) -> int:
        """The bytes that the tensors leave for working buffers."""
        return self.capacity - self.heap.extent

    def _fit(
        self, op: SpecOp, schedule: Schedule, position: int, results: Sequence[Buffer]
    ) -> None:
        wanted = self.sizing.working_bytes(op, schedule)
        self._place(results)

        if wanted > self._gap:
            split = Split.of(schedule)
            least = self.sizing.working_bytes(op, self.sizing.schedule_within(op, split, 0))
            deserved = max(least, min(wanted, int(self.capacity * WORKING_SHARE)))

            while deserved > self._gap and (victim := self._victim(position, deserved)):
                self._spill(victim)
                self._place(results)

            if least > self._gap:
                raise out_of_l1(op, least, list(self.heap), self.capacity, self.chip)
            if wanted > self._gap:
                schedule = self.sizing.schedule_within(op, split, self._gap)

        self.schedules[op], self.room[op] = schedule, self._gap

    def _place(self, results: Sequence[Buffer]) -> None:
        """Allocates an op's results, afresh if a spill has opened better places."""
        results = [result for result in results if result not in self.spilled]
        for result in results:
            if result in self.heap:
                self.heap.free(result)
        for result in results:
            self.spans[result] = self.heap.allocate(result, footprint(result, self.chip))

    def _victim(self, position: int, working: int) -> Buffer | None:
        """The buffer to spill next, so that an op gets `working` bytes."""
        outermost = max(self.heap, key=lambda buffer: self.heap[buffer].end, default=None)
        if outermost is None:
            return None

        # If only holes are to blame, an older tensor that borders the gap is the one in the way.
        if self.heap.used + working <= self.capacity and outermost.born < position:
            return outermost if self.can_spill(outermost) else None

        def next_read(buffer: Buffer) -> tuple[float, int]:
            at = bisect_left(buffer.reads, position)
            read = buffer.reads[at] if at < len(buffer.reads) else float("inf")
            return read, self.heap[buffer].end

        return max(filter(self.can_spill, self.heap), key=next_read, default=None)

    def _spill(self, buffer: Buffer) -> None:
        self.heap.free(buffer)
        del self.spans[buffer]
        self.spilled.add(buffer)


def _place_weights(buffers: Sequence[Buffer], chip: Chip) -> tuple[dict[Buffer, int], int]:
    """Each weight's address, in the order in which the program reads them, and where they end."""
    weights = [buffer for buffer in buffers if buffer.is_weight]
    *starts, end = accumulate((footprint(weight, chip) for weight in weights), initial=0)
    if end > chip.dram_bank_bytes:
        raise weights_too_large(weights, end, chip)
    return dict(zip(weights, starts, strict=True)), end


def _place_state(buffers: Sequence[Buffer], base: int, chip: Chip) -> tuple[dict[Buffer, int], int]:
    state = [buffer for buffer in buffers if buffer.is_state]
    *starts, end = accumulate((footprint(each, chip) for each in state), initial=base)
    if end > chip.dram_bank_bytes:
        raise state_too_large(state, end - base, base, chip)
    return dict(zip(state, starts, strict=True)), end


def _plan_dram(buffers: Sequence[Buffer], base: int, chip: Chip) -> tuple[dict[Buffer, int], int]:
    born, freed = timeline(buffer for buffer in buffers if not buffer.stays)
    heap: Heap[Buffer] = Heap()
    addresses: dict[Buffer, int] = {}
    end = base

    for position in sorted(born.keys() | freed.keys()):
        for buffer in born[position]:
            span = heap.allocate(buffer, footprint(buffer, chip))
            if base + span.end > chip.dram_bank_bytes:
                free = chip.dram_bank_bytes - base - span.start
                raise out_of_dram(buffer, list(heap), base, free, chip)
            addresses[buffer] = base + span.start
            end = max(end, base + span.end)
        for buffer in freed[position]:
            heap.free(buffer)
    return addresses, end


def _l1_peak(sequence: Sequence[SpecOp], buffers: Sequence[Buffer], chip: Chip) -> int:
    born, freed = timeline(buffers)
    peak = tensors = 0
    for position, op in enumerate(sequence):
        tensors += sum(buffer.bytes_per_bank(chip) for buffer in born[position])
        if runs_on_cores(op):
            peak = max(peak, tensors + working_bytes(op, schedule_of(op)))
        tensors -= sum(buffer.bytes_per_bank(chip) for buffer in freed[position])
    return peak


def _in(space: MemorySpace, buffers: Iterable[Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.layout.space == space]


def _spilled(buffer: Buffer) -> Buffer:
    return replace(buffer, supposed=interleaved(buffer.layout, MemorySpace.Dram))


def _can_spill(buffer: Buffer) -> bool:
    return buffer.may_move_to(interleaved(buffer.layout, MemorySpace.Dram))


def _granule(chip: Chip) -> int:
    return max(chip.alignment, CACHE_LINE)


def _l1_top(chip: Chip) -> int:
    return chip.l1_bytes // _granule(chip) * _granule(chip)
