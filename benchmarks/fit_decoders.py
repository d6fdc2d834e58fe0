"""Fits the host's part of a decoder's time, leaving out one model at a time to judge the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from fit_ops import FAMILIES, Constants, Validation, likely_error
from measured_decoders import DecoderSample, report_on
from measured_rows import read_rows
from scipy.optimize import minimize_scalar

from meshc.decoding.speeds import first_token_ns, step_ns
from meshc_dialects.meshc import LikelyErrors, Timing


def fit_host(samples: Sequence[DecoderSample]) -> Timing:
    """The same for all chips, since it is the host's. Each constant minimises the mean error."""

    def best(timing: Timing, name: str, errors: Callable[..., list[float]], most: float) -> Timing:
        found = minimize_scalar(
            lambda value: np.mean(errors(replace(timing, **{name: float(value)}), samples)),
            bounds=(0, most),
        )
        return replace(timing, **{name: float(f"{found.x:.3g}")})

    timing = best(Timing(), "token_ns", _step_errors, 1e8)
    timing = best(timing, "dispatch_ns", _first_token_errors, 1e6)

    # Of a long prompt, the host's part is too small to be seen.
    parts = [(each.measured_step_ns - each.step.device_ns) / timing.token_ns for each in samples]
    for each in samples:
        host_ns = first_token_ns(timing, each.prompt)[0] - each.prompt.device_ns
        if host_ns > each.prompt.device_ns / 2:
            parts.append((each.measured_first_token_ns - each.prompt.device_ns) / host_ns)
    return replace(timing, errors=LikelyErrors(host=likely_error(np.maximum(parts, 0.01))))


def calibrate_decoders(rows: Path, sizes: Path) -> tuple[dict[str, Constants], list[Validation]]:
    models = {row["model"]: row for row in read_rows(sizes)[1]}
    tests = [row for row in read_rows(rows)[1] if row.get("use", "test") == "test"]
    samples = [report_on(row, models[row["model"]]) for row in tests]

    steps, first_tokens = [], []
    for sample in samples:
        timing = fit_host([each for each in samples if each.model != sample.model])
        steps.append((sample.measured_step_ns, *step_ns(timing, sample.step)))
        first_tokens.append(
            (sample.measured_first_token_ns, *first_token_ns(timing, sample.prompt))
        )
        print(sample.model, sample.target, *_figures(steps[-1], first_tokens[-1]), sep="  ")

    validations = []
    for title, table in {
        "tokens/s": np.array(steps),
        "first token": np.array(first_tokens),
    }.items():
        measured, estimated, low, high = table.T
        inside = np.count_nonzero((low <= measured) & (measured <= high))
        print(f"{title}: {inside} of {len(samples)} published figures are in the likely range")
        for family, targets in FAMILIES.items():
            if (own := np.array([each.target in targets for each in samples])).any():
                is_rate = title == "tokens/s"
                validations.append(
                    Validation(family, title, measured[own], estimated[own], is_rate)
                )

    timing = fit_host(samples)
    constants = {
        "token_ns": timing.token_ns,
        "dispatch_ns": timing.dispatch_ns,
        "errors.host": timing.errors.host,
    }
    return dict.fromkeys(FAMILIES, constants), validations


def _step_errors(timing: Timing, samples: Sequence[DecoderSample]) -> list[float]:
    return [abs(x.measured_step_ns / step_ns(timing, x.step)[0] - 1) for x in samples]


def _first_token_errors(timing: Timing, samples: Sequence[DecoderSample]) -> list[float]:
    return [
        abs(first_token_ns(timing, x.prompt)[0] / x.measured_first_token_ns - 1) for x in samples
    ]


def _figures(step: Sequence[float], first_token: Sequence[float]) -> tuple[str, str]:
    return (
        f"{1e9 / step[1]:.1f} tokens/s for {1e9 / step[0]:.1f}",
        f"first token {first_token[1] / 1e6:.0f} ms for {first_token[0] / 1e6:.0f}",
    )
