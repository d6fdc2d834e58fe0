"""The options of one compilation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from meshc.custom import CustomOps
from meshc.ir.arrays import Array
from meshc.ir.program import Program
from meshc.plans import Plan, Planning, Progress
from meshc.precision import PrecisionSource
from meshc.targets import Overrides, Target
from meshc_dialects.meshc import Submesh

MODEL_OPTIONS = (
    "entry",
    "dims",
    "sample_inputs",
    "custom_ops",
    "allow_pickle",
    "extra_outputs",
    "state",
    "resident",
    "parameters",
    "more_state",
    "trips",
)
"""The options that importing and optimising read. All others belong to lowering."""


@dataclass(frozen=True)
class Options:
    """The user's choices, in the user's spelling. docs/reference/cli.md lists them."""

    target: str | Path | Target = "n150"
    set: Overrides = ()
    dims: Mapping[str, int] = field(default_factory=dict)
    sample_inputs: Mapping[str, Array] = field(default_factory=dict)
    dtype: str | None = None
    weights: str | None = None
    fidelity: str | None = None
    arithmetic: str | None = None
    accumulator: str | None = None
    precision: PrecisionSource | None = None
    intrinsics: Sequence[str] = ()
    data_tiled: bool = False
    level: int | None = None
    layouts: Sequence[str] | Mapping[str, str] = ()
    custom_ops: CustomOps = field(default_factory=CustomOps)
    allow_pickle: bool = False
    mesh: str | Submesh | None = None
    submesh: str | None = None
    parallel: str | None = None
    topology: str | None = None
    links: int | None = None
    state: Sequence[str] = ()
    resident: Sequence[str] = ()
    parameters: Mapping[str, Array] = field(default_factory=dict)
    entry: str | None = None
    trips: Sequence[str] = ()
    plan: str | Path | None = None
    save_plan: str | Path | None = None
    on_plan: Callable[[Plan], None] | None = field(default=None, compare=False)
    progress: Progress = field(default=Planning.progress, compare=False)

    more_state: Callable[[Program], Sequence[str]] | None = field(default=None, compare=False)
    """Looks at the program that `lower` has imported, and gives further entries for `state`."""

    extra_outputs: Sequence[str] = ()
    """Values inside the model to return as well."""
