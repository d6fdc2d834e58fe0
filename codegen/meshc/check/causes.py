"""Splits the error of each node under silicon arithmetic by what causes it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

from meshc.check.nodes import Finding
from meshc.precision import Arithmetic, Precision, PrecisionRule, Settings
from meshc_dialects.meshc import MathFidelity


class Causes(NamedTuple):
    """Relative L2 errors. They are nearly independent, so their squares add up to the node's."""

    formats: float
    fidelity: float
    accumulator: float


def find_causes(
    findings: Iterable[Finding], precision: Precision, measure: Callable[[Precision], list[Finding]]
) -> dict[str, Causes]:
    """Measures the nodes twice more: with ideal sums, and then with exact products too."""
    ideal, exact = (
        _errors(measure(replace(precision, nodes=(*precision.nodes, PrecisionRule("*", settings)))))
        for settings in (
            Settings(arithmetic=Arithmetic.IDEAL),
            Settings(arithmetic=Arithmetic.IDEAL, fidelity=MathFidelity.Exact),
        )
    )

    causes = {}
    for node, whole in _errors(findings).items():
        multiplied = min(ideal.get(node, 0), whole)
        stored = min(exact.get(node, 0), multiplied)
        causes[node] = Causes(
            stored, sqrt(multiplied**2 - stored**2), sqrt(whole**2 - multiplied**2)
        )
    return causes


def _errors(findings: Iterable[Finding]) -> dict[str, float]:
    """For each node, the error of its worst result."""
    errors: dict[str, float] = {}
    for finding in findings:
        errors[finding.node] = max(errors.get(finding.node, 0), finding.difference.relative_l2)
    return errors
