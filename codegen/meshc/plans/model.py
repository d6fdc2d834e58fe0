"""A plan: how each op is split over the chips, and how it then runs on one chip."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from meshc.errors import MeshcError
from meshc_dialects.meshc import Grid, ShardOrientation

VERSION = 1
NEAR_BANKS = "near_banks"

Progress = Callable[[str, int, int], None]
"""Takes what is being planned, the steps done, and the steps in all."""


def this_release() -> str:
    from importlib.metadata import version  # It takes 20 ms, and only plan files need it.

    return f"meshc {version('meshc')}"


@dataclass(frozen=True)
class Rival:
    """A choice that was not taken."""

    choice: str
    extra_ns: float | None
    """How much longer the program would take with it. None if it does not fit in memory."""


@dataclass(frozen=True, kw_only=True)
class Explained:
    """A part of a plan with its estimated time and its rivals.

    Those are written as comments, so a plan that was read from a file has none.
    """

    estimate_ns: float | None = field(default=None, compare=False)
    rivals: tuple[Rival, ...] = field(default=(), compare=False)

    origin: str = field(default="", compare=False)
    """The file and line that it was read from."""


@dataclass(frozen=True, kw_only=True)
class Decision(Explained):
    """What is decided about one op. The planner chooses whatever is None or empty."""

    name: str
    op: str | None = None
    shape: tuple[int, ...] | None = None
    """The op's kind and the shape of its first result, which show when a plan is stale."""

    function: str = field(default="", compare=False)
    """The function that the op belongs to. A file does not hold it, and state has none."""

    may_lapse: bool = field(default=False, compare=False)
    """Whether another release saved it, for ops that this one may no longer make."""

    def refuse(self, message: str) -> NoReturn:
        text = f"{self.name}: {self.origin or 'the plan'}: {message}"
        raise Lapsed(text, self, message) if self.may_lapse else MeshcError(text)


class Lapsed(MeshcError):
    """An entry from another release cannot be followed, so the compiler goes on without it."""

    def __init__(self, text: str, decision: Decision, message: str) -> None:
        super().__init__(text)
        self.decision, self.cause = decision, message.partition(";")[0]


@dataclass(frozen=True, kw_only=True)
class MeshDecision(Decision):
    split: tuple[str, ...] = ()
    """For each mesh axis, the factor that it splits, in lower case, or `none`."""

    def describe(self) -> str:
        return f"[{', '.join(self.split)}]"


@dataclass(frozen=True, kw_only=True)
class OpDecision(Decision):
    layouts: tuple[str, ...] = ()
    """One for each result, as `--layout` spells it."""

    reshards: Mapping[int, str] = field(default_factory=dict)
    """The layouts into which operands, counted from 0, are copied before the op reads them."""

    weight: str | None = None
    """The layout of a matmul's weight, as `--layout` spells it."""

    block: tuple[int, int] | None = None
    """The rows and columns of result tiles that one core computes."""

    grid: Grid | None = None
    orientation: ShardOrientation | None = None

    near_banks: bool = False
    """Whether the blocks go to the cores next to the weight's banks, and not to a grid in order."""

    step: tuple[int, int, int] | None = None
    """The tile rows, columns and depth that a contraction multiplies at a time."""


@dataclass(frozen=True, kw_only=True)
class MeshPlan(Explained):
    shape: tuple[int, ...] | None = None
    """The sizes of the mesh axes in use. Further chips are idle."""

    ops: Mapping[str, MeshDecision] = field(default_factory=dict)

    def refuse(self, message: str) -> NoReturn:
        raise MeshcError(f"{self.origin or 'the plan'}: {message}")


@dataclass(frozen=True, kw_only=True)
class Plan(Explained):
    mesh: MeshPlan | None = None
    ops: Mapping[str, OpDecision] = field(default_factory=dict)

    written_by: str = field(default="", compare=False)
    """The release that saved the file, if the file says so."""

    def __repr__(self) -> str:
        return f"<meshc plan of {len(self.ops)} ops>"


@dataclass
class Planning:
    """What the passes of one program are told, and what they have decided so far."""

    given: Plan = field(default_factory=Plan)
    chosen: Plan = field(default_factory=Plan)

    explains: bool = False
    """Whether anyone will read `chosen`. If not, a pass may leave its part out."""

    progress: Progress = lambda _stage, _done, _total: None
