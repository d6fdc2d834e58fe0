"""Passes that take a graph onto an array and its host. See docs/internals/array-passes.md."""

from meshc.ir.passes import Pass
from meshc.passes.array.assign_channels import AssignChannels
from meshc.passes.array.assign_depths import AssignDepths
from meshc.passes.array.assign_tiles import AssignTiles
from meshc.passes.array.distribute_memory import DistributeMemory
from meshc.passes.array.form_programs import FormPrograms
from meshc.passes.array.host import AttachArray, PlanSharedMemory, ShareTensors
from meshc.passes.array.insert_locks import InsertLocks
from meshc.passes.array.tile_products import TileProducts
from meshc.passes.array.unroll_local_loops import UnrollLocalLoops
from meshc.passes.graph import Cse
from meshc.passes.tile import (
    Bufferize,
    ChooseFormats,
    InsertDeallocations,
    PlaceOnDevice,
    ScheduleOps,
)
from meshc.precision import load_precision
from meshc.targets import Target

__all__ = [
    "DESIGN_PASSES",
    "AssignChannels",
    "AssignDepths",
    "AssignTiles",
    "AttachArray",
    "DistributeMemory",
    "FormPrograms",
    "InsertLocks",
    "PlanSharedMemory",
    "ShareTensors",
    "TileProducts",
    "UnrollLocalLoops",
    "array_passes",
]

DESIGN_PASSES: tuple[Pass, ...] = (
    UnrollLocalLoops(),
    DistributeMemory(),
    AssignTiles(),
    AssignDepths(),
    InsertLocks(),
    FormPrograms(),
    AssignChannels(),
)
"""The passes that complete a design. Each skips what is done, so any stage will do."""


def array_passes(target: Target, *, dtype: str | None = None) -> tuple[Pass, ...]:
    """The passes that follow the graph passes.

    Without a `dtype`, only the operands of the array's products are narrowed.
    """
    formats = () if dtype is None else (ChooseFormats(load_precision(None, target, dtype=dtype)),)
    return (
        AttachArray(target),
        TileProducts(narrows_sums=dtype is not None),
        Cse(),  # Products that share an operand pad it only once.
        *DESIGN_PASSES,
        # The host's ops are those of any target, on a chip that stands for the host.
        PlaceOnDevice(),
        *formats,
        ShareTensors(),
        Bufferize(),
        ScheduleOps(),
        InsertDeallocations(),
        PlanSharedMemory(),
    )
