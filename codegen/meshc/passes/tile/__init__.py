"""The passes that take a graph onto a tile target: formats, layouts, schedules and addresses."""

from collections.abc import Mapping, Sequence

from meshc.errors import MeshcError
from meshc.ir.passes import Pass
from meshc.passes.tile.attach_target import AttachTarget
from meshc.passes.tile.formats.choose_formats import ChooseFormats
from meshc.passes.tile.layouts.force_layouts import ForceLayouts
from meshc.passes.tile.layouts.place_on_device import PlaceOnDevice
from meshc.passes.tile.layouts.plan_layouts import PlanLayouts
from meshc.passes.tile.layouts.requests import parse_request
from meshc.passes.tile.layouts.shard_in_l1 import ShardInL1
from meshc.passes.tile.layouts.split_layout_changes import SplitLayoutChanges
from meshc.passes.tile.memory.bufferize import Bufferize
from meshc.passes.tile.memory.insert_deallocations import InsertDeallocations
from meshc.passes.tile.memory.plan_memory import PlanMemory
from meshc.passes.tile.schedules.choose_intrinsics import ChooseIntrinsics
from meshc.passes.tile.schedules.intrinsic_requests import read_requests
from meshc.passes.tile.schedules.schedule_ops import ScheduleOps
from meshc.passes.tile.schedules.split_long_axes import SplitLongAxes
from meshc.precision import PrecisionSource, load_precision, operand_format
from meshc.targets import Quirk, Target

__all__ = [
    "LEVELS",
    "AttachTarget",
    "Bufferize",
    "ChooseFormats",
    "ChooseIntrinsics",
    "ForceLayouts",
    "InsertDeallocations",
    "PlaceOnDevice",
    "PlanLayouts",
    "PlanMemory",
    "ScheduleOps",
    "ShardInL1",
    "SplitLayoutChanges",
    "SplitLongAxes",
    "layout_passes",
]

LEVELS = (0, 1, 2)
"""The optimisation levels that exist."""


def layout_passes(
    target: Target,
    *,
    level: int = max(LEVELS),
    forced_layouts: Sequence[str] | Mapping[str, str] = (),
    precision: PrecisionSource | None = None,
    dtype: str | None = None,
    fidelity: str | None = None,
    intrinsics: Sequence[str] = (),
    data_tiled: bool = False,
) -> tuple[Pass, ...]:
    """The passes in order. Options are the user's strings, and bad ones are refused at once."""
    if level not in LEVELS:
        choices = " or ".join(f"-O{level}" for level in LEVELS)
        raise MeshcError(f"there is no optimisation level {level}; use {choices}")

    if isinstance(forced_layouts, Mapping):
        forced_layouts = [f"{node}={spec}" for node, spec in forced_layouts.items()]
    for text in forced_layouts:
        parse_request(text).check_against(target)
    read_requests(intrinsics, target.chip, data_tiled)

    by_single_steps = Quirk.SINGLE_STEP_LAYOUT_CHANGES in target.quirks
    passes = (
        AttachTarget(target),
        SplitLongAxes(),
        PlaceOnDevice(),
        ChooseFormats(
            load_precision(precision, target, dtype=dtype, fidelity=fidelity),
            widest_operand=operand_format(target),
            minus_one_flaw=Quirk.MINUS_ONE_FLAW in target.quirks,
        ),
        ForceLayouts(tuple(forced_layouts)) if forced_layouts else None,
        SplitLayoutChanges() if by_single_steps else None,
        Bufferize(),
        PlanLayouts(level, reshards=not by_single_steps),
        ChooseIntrinsics(tuple(intrinsics), data_tiled),
        InsertDeallocations(),
        PlanMemory(),
    )
    return tuple(step for step in passes if step is not None)
