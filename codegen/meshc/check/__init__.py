"""Compares a model on the emulator with an independent reference, and finds where they part."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshc.check.causes import Causes, find_causes
from meshc.check.difference import Difference, Tolerance
from meshc.check.nodes import Finding, NodeProbe
from meshc.check.noise import own_noise
from meshc.check.reference import OnnxReference
from meshc.check.trial import Trial
from meshc.errors import MeshcError
from meshc.execution import Mode, check_threads, load_library
from meshc.frontends import ModelSource, is_stablehlo, open_model
from meshc.frontends.torch import capture_model, is_torch
from meshc.ir.arrays import Array
from meshc.ir.placement import silicon_of
from meshc.pipeline import Options, passes_for, require_source
from meshc.precision import load_precision
from meshc.toolchain import BuildProgress

if TYPE_CHECKING:
    from meshc.check.modules import ModuleProbe

__all__ = ["Difference", "Finding", "Verdict", "check"]


@dataclass(frozen=True)
class Verdict:
    reference: str
    tolerance: Tolerance
    seeded: tuple[str, ...]
    """The inputs that were made up."""

    outputs: Mapping[str, Difference]
    first_departure: Finding | None = None

    ranking: tuple[Finding, ...] = ()
    """The nodes that add any error, the worst first."""

    causes: Mapping[str, Causes] = field(default_factory=dict)
    """Under silicon arithmetic, where the error of each of those comes from."""

    noise: Mapping[str, Difference] = field(default_factory=dict)
    """How far the reference departs from itself, if that explains why outputs depart."""

    @property
    def matches(self) -> bool:
        return bool(self.noise) or all(difference.matches for difference in self.outputs.values())


def check(
    model: str | Path,
    options: Options,
    *,
    limit: float | None = None,
    seed: int = 0,
    checked: bool = False,
    lanes: bool = False,
    threads: int | None = None,
    progress: BuildProgress | None = None,
) -> Verdict:
    """Looks at the nodes too if an output departs, or if the device rounds more than f32."""
    require_source(model)
    check_threads(threads)
    passes_for(options)  # Refuses bad options before a large model is read.

    source = _opened(model, options)
    if is_torch(source):  # Buffers start from their own values, and are not made up.
        options = replace(
            options, sample_inputs={**source.initial_state(), **options.sample_inputs}
        )
    trial = Trial(source, options, seed, Mode.of(checked=checked, lanes=lanes), threads)
    load_library(progress)

    tolerance = Tolerance.usual(is_narrow=trial.rounds_coarsely())
    tolerance = tolerance if limit is None else replace(tolerance, limit=limit)

    # meshc goes first, because it tells best what is wrong with a model or its inputs.
    actual = trial.run()

    def compare(expected: Mapping[str, Array], reference: str) -> Verdict:
        if actual.keys() != expected.keys():
            raise MeshcError(f"meshc gives {list(actual)}, but {reference} gives {list(expected)}")
        outputs = {name: tolerance.compare(actual[name], expected[name]) for name in expected}
        return Verdict(reference, tolerance, trial.seeded, outputs)

    def with_nodes(
        verdict: Verdict, probe: Callable[[Trial], "NodeProbe | ModuleProbe"]
    ) -> Verdict:
        verdict = _with_nodes(verdict, probe(trial))
        if not any(map(silicon_of, trial.program.ops())):
            return verdict
        precision = load_precision(options.precision)
        causes = find_causes(verdict.ranking, precision, lambda x: probe(trial.under(x)).findings())
        return replace(verdict, causes=causes)

    if is_torch(source):
        from meshc.check.eager import EagerReference
        from meshc.check.modules import ModuleProbe

        eager = EagerReference(source, trial.declared_inputs(), options.dims)
        verdict = compare(eager.outputs(), eager.name)
        if verdict.matches and not tolerance.is_narrow:
            return verdict
        return with_nodes(verdict, lambda each: ModuleProbe(source, each, eager, tolerance))

    if not isinstance(source, ModelSource):
        if not find_spec("jax"):
            raise MeshcError("checking StableHLO needs jax; run `pip install jax`")
        from meshc.check.xla import xla_outputs

        return compare(xla_outputs(source, trial.declared_inputs(), trial.entry), "XLA")

    reference = OnnxReference(source, trial.declared_inputs(), options.custom_ops)
    expected = reference.outputs()
    verdict = compare(expected, reference.name)
    if verdict.matches and not tolerance.is_narrow:
        return verdict

    verdict = with_nodes(verdict, lambda each: NodeProbe(source, each, reference, tolerance))
    if verdict.first_departure or tolerance.is_narrow:
        return verdict
    departing = {name: actual[name] for name, each in verdict.outputs.items() if not each.matches}
    noise = own_noise(departing, expected, reference.reruns(), tolerance)
    return replace(verdict, noise=noise) if len(noise) == len(departing) else verdict


def _opened(model: str | Path, options: Options) -> Any:
    if is_torch(model):
        return capture_model(model, options.sample_inputs, allow_pickle=options.allow_pickle)
    return model if is_stablehlo(model) else open_model(model)


def _with_nodes(verdict: Verdict, probe: "NodeProbe | ModuleProbe") -> Verdict:
    findings = probe.findings()
    departing = (finding for finding in findings if finding.departs)
    first = None if verdict.matches else next(departing, None)

    # In a narrow format, taking an op apart would add roundings that the real program lacks.
    if first and not verdict.tolerance.is_narrow:
        return replace(verdict, first_departure=probe.narrowed(first))

    worst: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.difference.relative_l2):
        if finding.difference.relative_l2 > 0:
            worst.setdefault(finding.node, finding)
    return replace(verdict, first_departure=first, ranking=tuple(worst.values()))
