"""Sets up the search for a target, and holds what it found."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from meshc.errors import MeshcError, Note
from meshc.explore.tuning.search import Search
from meshc.explore.tuning.workloads import Outcome, Workload
from meshc.pipeline import Options, passes_for
from meshc.precision import Settings, load_precision
from meshc.precision.writer import as_dict, as_text
from meshc.targets import FORMATS, Target, load_target
from meshc.targets.intrinsics import TILE_PRODUCT, offered_by
from meshc.writing import replacing
from meshc_dialects.meshc import DataFormat, MathFidelity

USUAL_TRIALS = 48

_BY_PRECISION = ("f32", "f16", "bf16", "f8", "bfp8", "bfp4")


@dataclass(frozen=True)
class Tuning:
    """The fastest mix that was found within the bound. All times are estimates."""

    best: Outcome
    best_uniform: Outcome | None
    trade_off: tuple[Outcome, ...]
    """The mixes that no other beat in both time and error, the most exact first."""

    trials: int
    ended_by: BaseException | None
    """The interrupt or the error that cut the search short, if any did."""

    @property
    def precision(self) -> dict[str, Any]:
        """The rules, as `precision=` takes them."""
        return as_dict(self.best.precision)

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as file:
            file.write(as_text(self.best.precision).encode())


def check_options(options: Options, max_error: float, trials: int) -> None:
    """Refuses what can be refused before the model is read."""
    if not 0 <= max_error < inf:
        raise MeshcError(f"--max-error {max_error}: give a number such as 0.02")
    if trials < 1:
        raise MeshcError(f"--trials {trials}: give at least 1")
    for name in ("dtype", "weights", "fidelity", "accumulator", "precision", "plan", "save_plan"):
        if getattr(options, name) is not None:
            raise MeshcError(
                f"leave out --{name.replace('_', '-')}: tune chooses the precision and a plan for "
                "it; use the option afterwards, with the file that tune writes"
            )
    if (target := load_target(options.target, options.set)).core_array:
        raise MeshcError(
            f"{target.name} is an array, which multiplies all floats in bf16 and has nothing to "
            "tune; give a target with tile chips, such as n150"
        )
    passes_for(options)


def search_precision(
    workload: Workload,
    options: Options,
    max_error: float,
    trials: int,
    on_trial: Callable[[Search], None] = lambda _: None,
) -> Tuning:
    """Whatever ends the search early, it keeps the best so far if there is one."""
    fixed = load_precision(arithmetic=options.arithmetic).default
    ladders = _ladders(load_target(options.target, options.set), fixed, workload.has_state)
    search, ended_by = Search(workload, ladders, fixed, max_error, trials, on_trial), None
    try:
        with warnings.catch_warnings(action="ignore", category=Note):
            search.run()
    except (KeyboardInterrupt, MemoryError, MeshcError, OSError) as ending:
        if search.best is None:
            raise
        ended_by = ending

    outcomes = list(search.outcomes.values())
    if all(each.refusal for each in outcomes):
        raise MeshcError(outcomes[-1].refusal)
    if search.best is None:
        ran = (each for each in outcomes if not each.refusal)
        nearest = min(ran, key=lambda each: max(each.error, each.searched_error))
        error = max(nearest.error, nearest.searched_error)
        cure = "--max-error" if len(outcomes) < trials else "--max-error or --trials"
        raise MeshcError(
            f"no mix is good enough: the least {workload.measure} was {error:.3g}, with "
            f"{as_text(nearest.precision).splitlines()[1]}; raise {cure}"
        )

    holding = (each for each in search.uniform if each.error <= max_error)
    uniform = min(holding, key=lambda each: each.device_ns, default=None)
    return Tuning(search.best, uniform, _front(outcomes), len(outcomes), ended_by)


def _ladders(target: Target, fixed: Settings, has_state: bool) -> dict[str, Sequence[Any]]:
    formats = [FORMATS[name] for name in _BY_PRECISION if name in target.formats]
    ladders: dict[str, Sequence[Any]] = {"activations": formats, "weights": formats}
    if has_state:
        ladders["state"] = formats
    if TILE_PRODUCT in offered_by(target.chip):
        # HiFi4 takes as long as exact products.
        ladders["fidelity"] = [x for x in reversed(MathFidelity) if x != MathFidelity.HiFi4]
    if fixed.is_silicon:
        ladders["accumulator"] = [DataFormat.Native, DataFormat.Bf16]
    return ladders


def _front(outcomes: Sequence[Outcome]) -> tuple[Outcome, ...]:
    front: list[Outcome] = []
    for outcome in sorted(outcomes, key=lambda each: (each.error, each.device_ns)):
        if not front or outcome.device_ns < front[-1].device_ns:
            front.append(outcome)
    return tuple(front)
