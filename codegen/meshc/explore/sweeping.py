"""Estimates a model at every combination of some values."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

from meshc.api import options_for
from meshc.errors import InternalError, MeshcError, Note, printable
from meshc.execution import load_library
from meshc.explore.axes import SIZES, Axis, Vary, read_axes
from meshc.explore.estimators import DecoderEstimator, Estimator, ModelEstimator
from meshc.explore.points import Point, Request, request_for
from meshc.explore.refusals import is_refusal
from meshc.explore.results import IncompleteSweep, Sweep
from meshc.explore.trade_offs import hardware_of, mark_best
from meshc.explore.workers import in_parallel, usable_processors
from meshc.file_claims import claiming_files
from meshc.frontends import Model
from meshc.frontends.checkpoint import Checkpoint, find_checkpoint
from meshc.options import Options
from meshc.pipeline import Module, require_source
from meshc.report import title_of
from meshc.targets.overrides import ClashingOverrides
from meshc.toolchain import BuildProgress

MOST_JOBS = 256


@claiming_files()
def sweep(
    model: Model | Module,
    vary: Vary,
    *,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """Estimates a model by a dry run at every combination of some values.

    Args:
        model: Anything that `meshc.compile` compiles, or a checkpoint.
        vary: The values of each key, as in {"chip.grid": ["4x4", "8x8"], "dtype": ["bf16"]}.
        jobs: How many points run at once. The default is one per processor.
        progress: Is told how many points are done, and how many there are.
        options: What all points share: keywords of `meshc.compile` or `meshc.compile_decoder`.

    Raises:
        MeshcError: The model, a key or a value cannot be used. Not fitting is no error.
        InternalError: meshc failed at some points. The error's `sweep` has the others' rows.
    """
    sizes = {name: options.pop(name) for name in SIZES if name in options}
    checkpoint = find_checkpoint(model)
    if sizes and checkpoint is None:
        raise MeshcError(f"{next(iter(sizes))} is for a checkpoint; size other models with `dims`")
    model, shared = options_for(model, **options)
    return run_sweep(checkpoint or model, vary, shared, sizes, jobs=jobs, progress=progress)


def run_sweep(
    model: Model | Module | Checkpoint,
    vary: Vary,
    options: Options,
    sizes: Mapping[str, int | None],
    *,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    building: BuildProgress | None = None,
    on_stop: Callable[[Sweep], None] | None = None,
) -> Sweep:
    """As `sweep`. If a signal or the host ends it after some points, `on_stop` gets their rows."""
    if jobs is not None and not (isinstance(jobs, Integral) and 1 <= jobs <= MOST_JOBS):
        raise MeshcError(f"--jobs {jobs!r}: give a whole number from 1 to {MOST_JOBS}")
    if options.save_plan is not None:
        raise MeshcError("leave out --save-plan: each point has a plan, which `meshc report` saves")

    estimator: Estimator
    if isinstance(model, Checkpoint):
        name, estimator = model.name, DecoderEstimator(model)
    else:
        require_source(model)
        name, estimator = title_of(model), ModelEstimator(model)

    axes = read_axes(vary, options, is_decoder=isinstance(model, Checkpoint))
    keys = [axis.key for axis in axes]
    combinations = product(*(axis.labels for axis in axes))
    points = [Point(dict(zip(keys, labels, strict=True))) for labels in combinations]
    requests = _requests(
        points, axes, replace(options, progress=Options.progress), sizes, estimator
    )

    def so_far() -> Sweep:
        hardware = [hardware_of(requests[n]) if n in requests else {} for n in range(len(points))]
        mark_best(points, hardware, axes)
        targets = [request.target for request in requests.values()]
        return Sweep(name, axes, points, hardware, targets, isinstance(model, Checkpoint))

    load_library(building)
    try:
        _run(
            points, requests, estimator, jobs or usable_processors(), progress or (lambda *_: None)
        )
    except (KeyboardInterrupt, MemoryError, MeshcError, OSError):
        if on_stop and any(point.figures for point in points):
            for point in points:
                if not (point.figures or point.reason):
                    point.reason, point.failed = "the sweep ended before this point", True
            on_stop(so_far())
        raise

    result = so_far()
    if faults := _faults(points):
        raise IncompleteSweep(faults, result)
    return result


def _requests(
    points: Sequence[Point],
    axes: Sequence[Axis],
    options: Options,
    sizes: Mapping[str, int | None],
    estimator: Estimator,
) -> dict[int, Request]:
    """Those of the points whose values go together. The others get their reason."""

    def changes(index: int) -> int:
        return sum(points[index].values[axis.key] != axis.labels[0] for axis in axes)

    # In this order every value comes up early, so one that is malformed is refused at once.
    requests = {}
    for index in sorted(range(len(points)), key=changes):
        point = points[index]
        try:
            requests[index] = request_for(point, axes, options, sizes)
        except ClashingOverrides as error:
            point.reason = error.reason

    requests = dict(sorted(requests.items()))
    for index, request in list(requests.items()):
        with _recording_errors(points[index]):
            estimator.prepare(request)
        if points[index].reason:
            del requests[index]

    if not requests:
        faults = _faults(points)
        raise InternalError(faults) if faults else MeshcError(points[0].reason)
    return requests


@contextmanager
def _recording_errors(point: Point) -> Iterator[None]:
    """Gives a point its reason. Trouble with the host, which all points share, ends the sweep."""
    try:
        yield
    except InternalError as error:
        point.reason, point.failed = str(error), True
    except MeshcError as error:
        if not is_refusal(error):
            raise
        point.reason = str(error)
    except (MemoryError, OSError):
        raise
    except Exception as error:
        point.reason, point.failed = str(InternalError.at("", "the sweep", repr(error))), True


def _faults(points: Sequence[Point]) -> str:
    """A message about the points that failed, if any did."""
    if not (failed := [point for point in points if point.failed]):
        return ""
    others = f" and {len(failed) - 1:,} more" if failed[1:] else ""
    return f"at {printable(failed[0].label)}{others}: {failed[0].reason}"


def _run(
    points: list[Point],
    requests: Mapping[int, Request],
    estimator: Estimator,
    jobs: int,
    progress: Callable[[int, int], None],
) -> None:
    def work(index: int) -> tuple[Point, list[str]]:
        with (
            warnings.catch_warnings(record=True, action="always", category=Note) as caught,
            _recording_errors(point := points[index]),
        ):
            point.figures = estimator.estimate(requests[index])
        return point, [str(x.message) for x in caught or () if x.category is Note]

    # Points of one shape follow each other, so that a worker still has their graph.
    order = sorted(requests, key=lambda index: [n or 0 for n in requests[index].sizes.values()])
    refused, notes = len(points) - len(requests), []
    with in_parallel(work, order, min(jobs, len(order))) as results:
        progress(refused, len(points))
        for done, (index, (point, noted)) in enumerate(results, start=refused + 1):
            points[index] = point
            notes += noted
            progress(done, len(points))

    for note in dict.fromkeys(notes):
        warnings.warn(Note(note), stacklevel=2)
