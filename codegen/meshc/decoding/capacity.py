"""What a decoder keeps in DRAM, and the longest context that would fit."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from meshc.backends.laid_out import LaidOutProgram, layout_of
from meshc.frontends.checkpoint import DecoderModel
from meshc.frontends.checkpoint.graph import CACHES
from meshc.frontends.checkpoint.model import longest_context
from meshc.ir.tile_layouts import interleaved
from meshc.passes.tile.memory.refusals import OutOfMemory
from meshc.pipeline import Options, lower
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.support import type_of


@dataclass(frozen=True)
class DramUse:
    """The bytes in each chip's DRAM, from a memory plan."""

    weights: int
    cache: int
    activations: int
    capacity: int

    max_context: int
    """With the same split over chips, since only the cache grows with the context."""

    @classmethod
    def of(cls, model: DecoderModel, program: LaidOutProgram) -> Self:
        plan, chip, banks = program.plan, program.chip, len(program.chip.dram_banks)
        cache = _cache_bytes(program, model.shape.context)
        room = chip.dram_bank_bytes - (plan.dram_bytes - cache) + _padding_of_bands(program)

        contexts = range(1, longest_context(model.checkpoint) + 1)
        return cls(
            weights=plan.weight_bytes * banks,
            cache=cache * banks,
            activations=(plan.dram_bytes - plan.weight_bytes - cache) * banks,
            capacity=chip.dram_bank_bytes * banks,
            max_context=bisect_right(contexts, room, key=lambda n: _cache_bytes(program, n)),
        )


@contextmanager
def explaining_fit(model: DecoderModel, options: Options) -> Iterator[None]:
    """Turns a lack of DRAM into a refusal that gives the context which would fit."""
    try:
        yield
    except OutOfMemory as error:
        if "out of L1" in str(error):
            raise
        raise _too_large(model, options) or error from None


def _too_large(model: DecoderModel, options: Options) -> OutOfMemory | None:
    shape, name = model.shape, model.checkpoint.name
    least = replace(shape, context=min(TILE, shape.context), prompt_tokens=1)
    small = replace(model, shape=least, has_weights=False)
    narrower = "narrower formats (--precision performance, --weights), or a target with more chips"
    try:
        program = LaidOutProgram.of(lower(small, replace(options, save_plan=None, on_plan=None)))
    except OutOfMemory as error:
        cause = str(error).partition("\n")[0]
        smaller = "a smaller --batch, " if shape.batch > 1 else ""
        return OutOfMemory(f"{name} does not fit at any context: {cause}\nTry {smaller}{narrower}.")

    use = DramUse.of(small, program)
    if use.max_context >= shape.context:
        return None
    needed = _cache_bytes(program, shape.context) * len(program.chip.dram_banks)
    free = use.capacity - use.weights - use.activations
    return OutOfMemory(
        f"{name} does not fit in the DRAM of {program.target} at batch {shape.batch} and a context "
        f"of {shape.context:,}: the cache needs {needed / 2**30:,.2f} GiB on each chip, but "
        f"{free / 2**30:,.2f} GiB are free beside {use.weights / 2**30:,.2f} GiB of weights\n"
        f"The largest context that fits is {use.max_context}: give --context {use.max_context}, "
        f"{'a smaller --batch, ' if shape.batch > 1 else ''}{narrower}."
    )


def _padding_of_bands(program: LaidOutProgram) -> int:
    """What weights lose in each bank by being sharded, which the planner gives up if it must."""
    padding = 0
    for weight in program.weights:
        type, layout = type_of(weight.result), layout_of(weight.result)
        taken, least = (
            ops.bytes_per_bank(type.shape, type.element, each, program.chip)
            for each in (layout, interleaved(layout, ops.MemorySpace.Dram))
        )
        padding += max(0, taken - least)
    return padding


def _cache_bytes(program: LaidOutProgram, context: int) -> int:
    """In each bank, for a cache of this capacity."""
    chip, total = program.chip, 0
    for state in program.state:
        if state.symbol.endswith(CACHES):
            shape = ops.with_size(state.shape, 2, context)
            total += ops.bytes_per_bank(shape, state.element, layout_of(state.result), chip)
    return total
