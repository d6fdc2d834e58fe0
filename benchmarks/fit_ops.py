"""Fits the constants of a chip and of its collectives to single measured ops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from measured_kernels import Collective
from measured_rows import Case, case_of, counts_of, measured_ns, read_rows
from row_programs import Counted
from scipy.optimize import least_squares

from meshc.targets import load_target
from meshc.targets.estimates import Load, collective_ns, op_ns
from meshc_dialects.meshc import Chip, FunctionCycles, scalar_cycles

Constants = Mapping[str, float]
"""By their keys under `timing`, such as "startup_ns" or "gather.setup_ns"."""

VECTOR_GUESS = {
    "vector_pass_cycles": 75.0,
    "functions.select": 200.0,
    "functions.divide": 500.0,
    "functions.trig": 1500.0,
}
"""Only Blackhole's rows settle these. Wormhole's vector unit is much the same, and takes them."""

CHIP_GUESS = {
    "startup_ns": 400.0,
    "compute_startup_ns": 700.0,
    "matrix_startup_ns": 2000.0,
    "product_cycles": 3.0,
    "unpack_bytes_per_cycle": 100.0,
    "transfer_cycles": 30.0,
    "transfer_bytes_per_cycle": 30.0,
    "latency_cycles": 500.0,
    "copy_wait_share": 0.3,
    "overlap": 0.8,
    "noc_efficiency": 0.9,
    "dram_read_efficiency": 0.9,
    "dram_write_efficiency": 0.6,
    "functions.exp": 2000.0,
    "functions.erf": 1500.0,
    "functions.softmax": 600.0,
    "functions.row_statistics": 4000.0,
    "functions.tilize": 80.0,
}
COLLECTIVE_GUESS = {"chunk_bytes": 20000.0} | {
    f"{kind}.{name}": guess
    for kind in ("gather", "reduce", "exchange")
    for name, guess in {
        "setup_ns": 3000.0,
        "step_ns": 1500.0,
        "pair_efficiency": 0.7,
        "line_efficiency": 0.7,
        "ring_efficiency": 0.7,
    }.items()
}

FAMILIES = {
    "Blackhole": ("p150", "p100", "p150x4"),
    "Wormhole": ("n150", "n300", "t3000", "galaxy"),
}
"""The targets that share a kind of chip, and so its constants."""

FOLDS = 5

NOISE = {"matmuls": 0.05, "collectives": 0.03, "ops": 0.15}
"""Beyond this relative error, a row pulls on the fit ever less, so outliers do not bend it."""

ANCHOR = 0.3
"""How much a constant is drawn to its guess. It settles those that few rows depend on."""

LIKELY = 2 / 3
"""The share of measurements that a likely range is to hold."""


@dataclass(frozen=True)
class Sample:
    case: Case
    rows: str
    """Its file's kind, as a key of NOISE."""

    measured_ns: float
    ops: Sequence[Counted]


@dataclass(frozen=True)
class Validation:
    """Estimates by constants that were fitted without any row of the same shape or model."""

    family: str
    rows: str
    measured_ns: np.ndarray
    estimated_ns: np.ndarray

    is_rate: bool = False
    """Whether it is judged by the inverse of the time."""

    @property
    def errors(self) -> np.ndarray:
        return abs((self.estimated_ns / self.measured_ns) ** (-1 if self.is_rate else 1) - 1)


def samples_in(paths: Sequence[Path]) -> list[Sample]:
    samples = []
    for row in (row for path in paths for row in read_rows(path)[1]):
        if measured := measured_ns(row):
            case = case_of(row)
            rows = "ops" if "ns" in row else "matmuls" if "card" in row else "collectives"
            samples.append(Sample(case, rows, measured, counts_of(case)))
    return samples


def with_constants(chip: Chip, constants: Constants) -> Chip:
    timing = chip.timing
    for key, value in constants.items():
        kind, _, name = key.rpartition(".")
        change = {kind: replace(getattr(timing, kind), **{name: value})} if kind else {name: value}
        timing = replace(timing, **change)
    return replace(chip, timing=timing)


def estimator(samples: Sequence[Sample]) -> Callable[[Chip], np.ndarray]:
    """The estimates of all samples for a chip. They are all collectives, or none is."""
    if isinstance(samples[0].case, Collective):
        return lambda chip: np.array(
            [
                sum(collective_ns(chip, each.case.mesh, op.load, op.exchange) for op in each.ops)
                + each.case.beyond_ops_ns(chip.timing, len(each.ops))
                for each in samples
            ]
        )

    counted = [op for each in samples for op in each.ops]
    names = [field.name for field in fields(Load)]
    loads = Load(**{name: np.array([getattr(op.load, name) for op in counted]) for name in names})
    uses = {field.name: _uses(counted, field.name) for field in fields(FunctionCycles)}
    owners = [at for at, each in enumerate(samples) for _ in each.ops]

    def estimates(chip: Chip) -> np.ndarray:
        timing = chip.timing
        cycles = sum(getattr(timing.functions, name) * tiles for name, tiles in uses.items())
        beyond = [each.case.beyond_ops_ns(timing, len(each.ops)) for each in samples]
        return np.bincount(owners, op_ns(chip, replace(loads, function_cycles=cycles))) + beyond

    return estimates


def fit(samples: Sequence[Sample], chip: Chip, guess: Constants) -> dict[str, float]:
    """Minimises the relative errors. It works on logarithms, so every constant stays positive."""
    samples = [each for each in samples if each.ops[0].kind != "other"]
    start, estimates = np.log(list(guess.values())), estimator(samples)
    limits = [0 if key.endswith(("efficiency", "overlap", "share")) else np.inf for key in guess]
    measured = np.array([each.measured_ns for each in samples])
    noise = np.array([NOISE[each.rows] for each in samples])

    def constants_at(point: np.ndarray) -> dict[str, float]:
        return dict(zip(guess, np.exp(point).tolist(), strict=True))

    def residuals(point: np.ndarray) -> np.ndarray:
        ratios = estimates(with_constants(chip, constants_at(point))) / measured
        return np.concatenate([np.log(ratios) / noise, ANCHOR * (point - start)])

    # Many profiled ops are far from tuned, whereas a collective's large error is the model's own.
    # The loss that ignores outliers has local minima, so it starts from the other's answer.
    best = start
    for loss in ("soft_l1",) if isinstance(samples[0].case, Collective) else ("soft_l1", "cauchy"):
        best = least_squares(
            residuals, best, bounds=(-np.inf, limits), loss=loss, ftol=1e-5, diff_step=1e-4
        ).x
    rounded = {key: float(f"{value:.3g}") for key, value in constants_at(best).items()}

    # The emulator counts whole cycles.
    return rounded | {key: round(rounded[key]) for key in guess if key.startswith("functions.")}


def held_out_estimates(samples: Sequence[Sample], chip: Chip, guess: Constants) -> np.ndarray:
    sizes = {size: at for at, size in enumerate(sorted({each.case.size for each in samples}))}
    folds = np.array([sizes[each.case.size] % FOLDS for each in samples])

    estimates, estimate = np.zeros(len(samples)), estimator(samples)
    for fold in set(folds):
        others = [samples[index] for index in np.flatnonzero(folds != fold)]
        fitted = with_constants(chip, fit(others, chip, guess))
        estimates[folds == fold] = estimate(fitted)[folds == fold]
    return estimates


def calibrate_chips(samples: Sequence[Sample]) -> tuple[dict[str, Constants], list[Validation]]:
    """The chip comes first, because a collective also loads it."""
    constants: dict[str, dict[str, float]] = {}
    judged: list[tuple[str, Sample, float]] = []

    for family, targets in FAMILIES.items():
        shared = {k: v for own in constants.values() for k, v in own.items() if k in VECTOR_GUESS}
        own = dict(shared)
        for are_collectives in (False, True):
            guess = COLLECTIVE_GUESS if are_collectives else CHIP_GUESS | VECTOR_GUESS
            chosen = [
                each
                for each in samples
                if each.case.card in targets
                and isinstance(each.case, Collective) == are_collectives
            ]
            guess = {k: v for k, v in guess.items() if k not in shared and _is_used(k, chosen)}
            if chosen:
                chip = with_constants(load_target(targets[0]).chip, own)
                estimates = held_out_estimates(chosen, chip, guess)
                judged += zip([family] * len(chosen), chosen, estimates, strict=True)
                constants[family] = own = own | fit(chosen, chip, guess)

    errors = _likely_errors(judged)
    return {family: own | errors for family, own in constants.items()}, _validations(judged)


def likely_error(ratios: Sequence[float], share: float = LIKELY) -> float:
    spread = np.quantile(abs(np.log(ratios)), share)
    return round(float(np.expm1(spread)), 2)


def _likely_errors(judged: Sequence[tuple[str, Sample, float]]) -> Constants:
    """From the ops that were profiled in models, since tuned benchmarks flatter the estimate."""
    ratios: dict[str, list[float]] = {}
    for _, sample, estimate in judged:
        if sample.rows == "ops":
            ratios.setdefault(sample.ops[0].kind, []).append(estimate / sample.measured_ns)
    errors = {f"errors.{kind}": likely_error(own) for kind, own in ratios.items()}

    # An op that no row is like is taken to be as far off as the worst tenth of those rows.
    known = [ratio for kind, own in ratios.items() if kind != "other" for ratio in own]
    return errors | {"errors.other": likely_error(known, 0.9)} if known else {}


def _validations(judged: Sequence[tuple[str, Sample, float]]) -> list[Validation]:
    groups: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for family, sample, estimate in judged:
        groups.setdefault((family, sample.rows), []).append((sample.measured_ns, estimate))
    return [Validation(*key, *np.array(pairs).T) for key, pairs in groups.items()]


def _is_used(key: str, samples: Sequence[Sample]) -> bool:
    """The cost of a function that no row has stays as the target file gives it."""
    kind, _, name = key.partition(".")
    return kind != "functions" or any(_uses(each.ops, name).any() for each in samples)


def _uses(counted: Sequence[Counted], constant: str) -> np.ndarray:
    """How often each op pays one of the constants of `FunctionCycles`."""
    unit = FunctionCycles(**{constant: 1.0})
    return np.array(
        [sum(tiles * scalar_cycles(unit, name) for name, tiles in op.functions) for op in counted]
    )
