"""Random graphs give ONNX Runtime's results, however they are laid out and run."""

import random

import numpy as np
import pytest

from meshc.api import load_lowered
from meshc.execution import Mode
from meshc.passes.tile import LEVELS
from meshc.pipeline import Options, lower
from meshc_dialects import meshc as ops
from support.layouts import EXACT_PAGES, random_spec
from support.trials.control import WRAPPERS, loops_on_the_device, plain
from support.trials.models import RandomModel, onnxruntime_outputs

SEEDS = range(24)
TOTALS = ("dram_bytes", "noc_bytes", "pcie_bytes", "l1_peak_bytes", "cores_used")


def run(program, wrapped, mode, threads):
    with load_lowered(program, "random", mode=mode, threads=threads) as compiled:
        outputs = compiled() if mode == Mode.DRY_RUN else wrapped.run(compiled)
        return outputs, compiled.stats


def check_in_every_mode(case, options, wrapper=plain, seed=0):
    wrapped = wrapper(case.model, case.inputs, random.Random(seed))
    program = lower(wrapped.model, wrapped.adapted(options))
    outputs, stats = run(program, wrapped, Mode.CHECKED, threads=2)

    for name, wanted in onnxruntime_outputs(case.model, case.inputs).items():
        np.testing.assert_allclose(outputs[name], wanted, 0, 5e-5, err_msg=name, strict=True)
    assert stats["l1_peak_bytes"] == program.memory_plan.l1_peak_bytes

    for mode, threads in ((Mode.NORMAL, 3), (Mode.NORMAL, 1), (Mode.DRY_RUN, 1)):
        again, counted = run(program, wrapped, mode, threads)
        assert [counted[key] for key in TOTALS] == [stats[key] for key in TOTALS], mode
        if mode != Mode.DRY_RUN:
            assert all(again[name].tobytes() == outputs[name].tobytes() for name in outputs)


def random_layouts(case, seed):
    choose = random.Random(seed)
    on_device = {
        op.node
        for op in lower(case.model, Options(level=0)).ops()
        if "schedule" in op.attributes and not isinstance(op, ops.WeightOp)
    }
    names = [*case.inputs, *(node.name for node in case.nodes)]
    forced = [name for name in names if name in on_device and choose.random() < 0.7]
    return {name: random_spec(choose, EXACT_PAGES) for name in forced}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_optimisation_level(seed):
    case = RandomModel(seed)
    for level in LEVELS:
        check_in_every_mode(case, Options(level=level))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_random_forced_layouts(seed):
    case = RandomModel(1000 + seed)
    level = sorted(LEVELS)[seed % len(LEVELS)]
    check_in_every_mode(case, Options(level=level, layouts=random_layouts(case, seed)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("control", WRAPPERS)
def test_in_loops_and_branches_and_with_state(control, seed):
    options = Options(level=sorted(LEVELS)[-seed % len(LEVELS)])
    with loops_on_the_device():
        check_in_every_mode(RandomModel(2000 + seed, steps=4), options, WRAPPERS[control], seed)


def test_the_graphs_have_every_kind_of_op():
    models = (RandomModel(start + seed).model for start in (0, 1000) for seed in SEEDS)
    programs = (lower(model, Options(level=0)) for model in models)
    used = {op.definition.mnemonic for program in programs for op in program.ops()}

    assert used >= {
        *("matmul", "conv", "pool", "reduce", "scan", "top_k", "softmax", "layer_norm", "rms_norm"),
        *("gather", "scatter", "concat", "rearrange", "view", "cast", "fused"),
    }
