"""Files that a release read or wrote keep their meaning. Never edit them: users have the like."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import meshc
from meshc.errors import Note
from meshc.pipeline import Options, lower
from meshc.plans import read_plan
from meshc.spec.loading.loader import load_spec
from meshc.spec.rendering import render_spec
from support.models import assert_matches, make_model, node, random_floats, reference

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))

X = random_floats(2, 40)
MODEL = make_model([node("MatMul", ["x", "w"], "y")], {"x": X}, ["y"], {"w": random_floats(40, 8)})

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def fields_of(value, path=""):
    """Where a JSON value has what: a script that reads it relies on each of these."""
    if isinstance(value, dict):
        return {each for key in value for each in fields_of(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, "list"), *(each for item in value for each in fields_of(item, f"{path}[]"))}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def test_a_spec_still_renders(release):
    spec = load_spec(release / "spec.yaml")

    assert [op.mnemonic for op in spec.dialects[0].ops] == ["mix", "spectrogram", "soft_clip"]
    assert "soft_clip" in render_spec(spec)["cpp/audio/ops.h"]


def test_a_target_still_runs_and_the_statistics_still_have_their_fields(release):
    with meshc.compile(MODEL, target=release / "target.yaml", submesh="1x1", level=1) as program:
        assert_matches(program(X), reference(MODEL, {"x": X}))
        statistics = program.stats

    released = json.loads((release / "statistics.json").read_bytes())
    assert statistics["version"] == released["version"]
    assert statistics["chips_used"] == released["chips_used"] == 2
    assert fields_of(released) <= fields_of(statistics)


def test_a_plan_for_ops_that_a_loop_or_one_op_has_replaced_still_opens(release):
    inputs = {"x": random_floats(20, 1, 8), "w": random_floats(1, 40, 8)}
    inputs["r"] = random_floats(1, 40, 40, scale=0.1)
    nodes = [
        node("RNN", ["x", "w", "r"], ["all"], name="rnn", hidden_size=40),
        node("ArgMax", ["all"], "best", axis=-1),
    ]
    model = make_model(nodes, inputs, ["best"])

    with pytest.warns(Note, match=r"other ops for best, rnn; .* planned afresh"):
        program = meshc.compile(model, plan=release / "unrolled_plan.yaml")
    with program:
        assert_matches(program(inputs), reference(model, inputs))


def test_a_plan_for_an_unrolled_jax_scan_still_opens(release):
    w, xs = random_floats(32, 32, scale=0.1), random_floats(17, 8, 32)
    state, sums = xs[0], []
    for x in xs:
        sums.append(state.sum(0))
        state = np.tanh(state @ w + x)

    with pytest.warns(Note, match=r"other ops for .* planned afresh"):
        program = meshc.compile(release / "scan.mlir", plan=release / "scan_plan.yaml")
    with program:
        assert_matches(program(w, xs), {"out0": 2 * state, "out1": 2 * np.stack(sums)})


def test_a_plan_for_a_loop_is_refused_if_it_does_not_fit_the_body(release, tmp_path):
    plan = tmp_path / "plan.yaml"
    meshc.compile(release / "scan.mlir", save_plan=plan).close()
    plan.write_text(plan.read_text().replace("op: matmul", "op: conv"))

    with pytest.raises(meshc.MeshcError, match="the plan is for the op conv"):
        meshc.compile(release / "scan.mlir", plan=plan)


def upsampler(images=1):
    """Since 0.1.0, the nodes `norm`, `up`, `scaled` and `best` have become other ops."""
    x = random_floats(images, 8, 20, 20)
    weights = {name: 1.5 + random_floats(40, seed=seed) for seed, name in enumerate("sbmv")}
    weights |= {"w": random_floats(40, 8, 3, 3), "u": random_floats(40, 4, 2, 2)}
    weights |= {"p": random_floats(40, 50), "three": np.float32(3)}
    nodes = [
        node("Conv", ["x", "w"], "conv", pads=[1] * 4),
        node("BatchNormalization", ["conv", *"sbmv"], "norm"),
        node("ConvTranspose", ["norm", "u"], "up", strides=[2, 2]),
        node("Div", ["up", "three"], "scaled"),
        node("MatMul", ["scaled", "p"], "scores"),
        node("ArgMax", ["scores"], "best", axis=-1),
    ]
    return make_model(nodes, {"x": x}, ["scores", "best"], weights), {"x": x}


@pytest.mark.parametrize("target", ["n150", "n300", "p150"])
def test_a_plan_opens_whichever_nodes_have_other_ops_now(release, target):
    model, inputs = upsampler()
    plan = release / f"upsampler_{target}.yaml"

    with pytest.warns(Note, match="planned afresh"):
        program = meshc.compile(model, target=target, plan=plan)
    with program:
        assert_matches(program(inputs), reference(model, inputs))
        assert program.stats["chips_used"] == (2 if target == "n300" else 1)


@pytest.mark.filterwarnings("ignore::meshc.errors.Note")
def test_the_entries_that_still_fit_are_followed(release, tmp_path):
    old, new = tmp_path / "old.yaml", tmp_path / "new.yaml"
    text = (release / "upsampler_n150.yaml").read_text()
    old.write_text(re.sub(r"(?s)(\n  conv:.*?layout: )\S+", r"\1dram:interleaved", text, count=1))
    lower(upsampler()[0], Options(plan=old, save_plan=new))

    assert read_plan(new).ops["conv"] == read_plan(old).ops["conv"]


@pytest.mark.filterwarnings("ignore::meshc.errors.Note")
def test_an_old_plan_is_still_refused_for_a_misspelt_node_or_other_inputs(release, tmp_path):
    plan, misspelt = release / "upsampler_n150.yaml", tmp_path / "plan.yaml"
    with pytest.raises(meshc.MeshcError, match=r"^x: .*it is now \[2, 8, 20, 20\]"):
        lower(upsampler(images=2)[0], Options(plan=plan))

    by_hand = "version: 1\nops: {score: {op: matmul, shape: [1, 4, 40, 50]}}"
    for text in (plan.read_text().replace("  scores", "  score"), by_hand):
        misspelt.write_text(text)
        with pytest.raises(meshc.MeshcError, match=r"^score\b.*did you mean 'scores"):
            lower(upsampler()[0], Options(plan=misspelt))
