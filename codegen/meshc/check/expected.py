"""A model's outputs according to the reference that `meshc check` would use."""

from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

from meshc.check.reference import OnnxReference
from meshc.check.trial import Trial
from meshc.errors import MeshcError
from meshc.execution import Mode
from meshc.frontends import ModelSource, is_stablehlo, open_model
from meshc.frontends.torch import capture_model, is_torch
from meshc.ir.arrays import Array
from meshc.pipeline import Options, require_source


class Expected(NamedTuple):
    source: Any
    """The model, opened."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]


def expected_of(model: Any, options: Options) -> Expected:
    """Refuses inputs that are missing, since made-up ones would prove nothing."""
    require_source(model)
    samples = options.sample_inputs
    if is_torch(model):
        model = capture_model(model, samples, allow_pickle=options.allow_pickle)
        samples = {**model.initial_state(), **samples}
    elif not is_stablehlo(model):
        model = open_model(model)

    trial = Trial(model, replace(options, sample_inputs=samples, level=0), 0, Mode.NORMAL, None)
    if trial.seeded:
        raise MeshcError(
            f"the input '{trial.seeded[0]}' is missing; give typical values for all with --inputs"
        )

    inputs = trial.declared_inputs()
    if is_torch(model):
        from meshc.check.eager import EagerReference

        outputs = EagerReference(model, inputs, options.dims).outputs()
    elif isinstance(model, ModelSource):
        outputs = OnnxReference(model, inputs, options.custom_ops).outputs()
    elif find_spec("jax"):
        from meshc.check.xla import xla_outputs

        outputs = xla_outputs(model, inputs, trial.entry)
    else:
        raise MeshcError("the reference for StableHLO is jax; run `pip install jax`")
    return Expected(model, inputs, dict(outputs))
