"""A quick slice of the trials that `make trials` runs by the thousand, and their runner."""

import os
import signal
import time
from collections import defaultdict
from dataclasses import replace

import pytest

from meshc import MeshcError
from meshc.errors import InternalError
from meshc.pipeline import Options, lower
from meshc.targets import FORMATS, target_names
from support.models import make_model, node, random_floats
from support.trials.control import WRAPPERS
from support.trials.graphs import CONSTANTS, ROUGH_NUMBERS, TrialModel
from support.trials.runner import Outcome, attempt, outcomes
from support.trials.summary import summary
from support.trials.trial import Trial


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 400), marks=pytest.mark.slow)])
def test_random_graphs_targets_and_options_give_the_reference_results(seeds):
    assert [outcome for outcome in map(attempt, seeds) if outcome.cause] == []


@pytest.mark.slow
def test_onnx_runtime_passes_trials_of_every_kind():
    """This ties the judge's own arithmetic to an independent one."""
    done = [attempt(seed, onnxruntime=True) for seed in range(250)]
    assert [outcome for outcome in done if outcome.cause] == []

    drawn = defaultdict(set)
    for subject, choice in (pair for outcome in done for pair in outcome.drawn):
        drawn[subject].add(choice)
    assert drawn["step"] == {name[5:] for name in dir(TrialModel) if name.startswith("grow_")}
    assert drawn["control"] == {"none", *WRAPPERS}
    assert drawn["target"] == set(target_names())
    assert drawn["format"] == {"default", *FORMATS}
    assert drawn["model type"] == {"float32", "float16"}
    assert (drawn["rough numbers"], drawn["constants"]) == (set(ROUGH_NUMBERS), set(CONSTANTS))


def test_a_tensor_that_differs_by_chip_cannot_be_forced_to_the_host():
    """All chips would read the first chip's piece back."""
    nodes = [node("MatMul", ["x", "w"], "fc"), node("Softmax", ["fc"], "y")]
    model = make_model(nodes, {"x": random_floats(64, 64)}, ["y"], {"w": random_floats(64, 64)})

    with pytest.raises(MeshcError, match=r"each chip has its own; try fc=dram"):
        lower(model, Options(target="n300", parallel="data", layouts={"fc": "host"}))


def compiled_despite(error):
    """The options that a trial ends up with, if its forced layout meets an error."""

    def compile_with(options):
        if options.layouts:
            raise error
        return options

    trial = replace(Trial.of(0), options=Options(layouts={"fc": "l1"}, parallel="data"))
    return trial.compile(compile_with)


def test_a_blind_option_that_is_refused_is_dropped():
    assert compiled_despite(MeshcError("fc: --layout fc=l1: too large")) == Options(parallel="data")


@pytest.mark.parametrize("error", [MeshcError("out of L1"), InternalError("--layout fc=l1")])
def test_any_other_refusal_fails_its_trial(error):
    with pytest.raises(type(error)):
        compiled_despite(error)


def unreliable(seed):
    if seed == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if seed == 3:
        time.sleep(600)
    return Outcome(seed, drawn=[("format", "f32")])


def test_a_run_outlives_a_crash():
    done = list(outcomes([0, 1, 2, 4], unreliable, jobs=2))

    assert sorted(outcome.seed for outcome in done) == [0, 1, 2, 4]
    assert "1 x crashed with status -9\n      --seeds 1\n3 right and 1 failed" in summary(done)


def test_a_run_outlives_a_hang():
    done = outcomes([3, 3], unreliable, timeout=0.05)

    assert [outcome.cause for outcome in done] == ["hung", "hung"]
