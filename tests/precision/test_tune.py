"""`meshc tune`."""

import itertools
import signal
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import meshc
from meshc.errors import InternalError, MeshcError, Note
from meshc.explore.tuning.groups import find_groups
from meshc.explore.tuning.workloads import Workload
from meshc.precision import load_precision
from meshc.precision.writer import as_text
from meshc.writing import scratch_folder
from support import programs
from support.checkpoints import write_checkpoint
from support.models import make_model, node, random_floats, reference, save
from support.precision import exact_in_bfp4, language_model, lowered

X = {"x": random_floats(32, 1024)}
BOUND = 0.012


@cache
def uneven_model():
    """The weights of `coarse` are exact in bfp4, and those of `fine` are not."""
    nodes, weights, x = [], {}, "x"
    for layer, name in itertools.product(range(2), ("coarse", "fine")):
        seed = len(weights)
        dense = random_floats(1024, 1024, seed=seed, scale=1 / 32)
        weights[f"w{seed}"] = exact_in_bfp4(1024, 1024, seed=seed) if name == "coarse" else dense
        nodes.append(node("MatMul", [x, f"w{seed}"], x := f"/layers.{layer}/{name}/MatMul"))
    return make_model([*nodes, node("Identity", [x], "y")], X, ["y"], weights)


def afresh(**options):
    with meshc.compile(uneven_model(), level=1, **options) as program:
        actual, expected = program(X)["y"], reference(uneven_model(), X)["y"]
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        return error, program.stats["device_ns"]


def tune(**options):
    return meshc.tune(uneven_model(), **{"inputs": X, "max_error": BOUND, "level": 1} | options)


def test_the_result_holds_afresh_and_beats_every_uniform_setting(tmp_path):
    tuning = tune()
    tuning.save(tmp_path / "p.yaml")
    assert load_precision(tmp_path / "p.yaml") == load_precision(tuning.precision)

    error, ns = afresh(precision=tmp_path / "p.yaml")
    assert (error, ns) == pytest.approx((tuning.best.error, tuning.best.device_ns), rel=1e-3)
    assert error <= BOUND
    assert tuning.precision["nodes"]["*.coarse"]["weights"] == "bfp4"
    assert 0 < tuning.best.held_out_error != tuning.best.searched_error

    for weights, fidelity in itertools.product(("bf16", "bfp8"), ("hifi3", "hifi2", "lofi")):
        uniform_error, uniform_ns = afresh(dtype="bf16", weights=weights, fidelity=fidelity)
        assert uniform_error > BOUND or uniform_ns > ns

    errors, times = zip(*((x.error, -x.device_ns) for x in tuning.trade_off), strict=True)
    assert (list(errors), list(times)) == (sorted(errors), sorted(times))


def test_a_coarser_setting_that_is_more_exact_is_not_ruled_out():
    """At HiFi2, this model loses less with activations in bf16 than in f32."""
    error, ns = afresh(dtype="bf16", weights="bfp8", fidelity="hifi2")
    assert afresh(weights="bfp8", fidelity="hifi2")[0] > 1.1 * error

    assert tune(max_error=1.05 * error, trials=16).best_uniform.device_ns <= ns


def test_the_users_metric_decides_and_sees_every_row():
    def largest(actual, expected):
        assert len(actual["y"]) == 32
        return np.abs(actual["y"] - expected["y"]).max()

    tuning = tune(metric=largest, max_error=0.5, trials=8)
    with meshc.compile(uneven_model(), level=1, precision=tuning.precision) as program:
        error = largest(program(X), reference(uneven_model(), X))
    assert BOUND < error == pytest.approx(tuning.best.error, rel=1e-3)
    assert error <= 0.5
    assert tuning.trials == 8


def test_a_bound_out_of_reach_is_refused_with_the_nearest():
    with pytest.raises(MeshcError, match=r"no mix is good enough: the least .* was 0\.00"):
        tune(max_error=1e-6, arithmetic="silicon", trials=20)


def fail_at(monkeypatch, trials, failure):
    attempt, calls = Workload.attempt, itertools.count()

    def failing(self, precision):
        if next(calls) in trials:
            failure()
        return attempt(self, precision)

    monkeypatch.setattr(Workload, "attempt", failing)


def fail_a_check():
    raise InternalError.at("fc", "a pass", "a slip")


def fill_the_disk():
    with scratch_folder("the weights"):
        Path("/dev/full").write_bytes(b"weights")


def test_a_late_trial_that_is_refused_is_passed_by(monkeypatch):
    def refuse():
        raise MeshcError("out of L1")

    fail_at(monkeypatch, range(8, 10), refuse)
    tuning = tune(trials=12)
    assert (tuning.trials, tuning.ended_by) == (12, None)
    assert afresh(precision=tuning.precision)[0] <= BOUND
    assert not any(each.refusal for each in tuning.trade_off)

    fail_at(monkeypatch, range(99), refuse)
    with pytest.raises(MeshcError, match=r"^out of L1$"):
        tune()


def test_a_fault_keeps_the_best_so_far_with_a_note(monkeypatch):
    fail_at(monkeypatch, [3], fail_a_check)
    with pytest.warns(Note, match="ended after 3 trials: fc: an internal check"):
        assert tune(max_error=0.1).best.error <= 0.1


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (lambda: signal.raise_signal(signal.SIGTERM), 143, "interrupted"),
        (lambda: signal.default_int_handler(signal.SIGINT, None), 130, "interrupted"),
        (fail_a_check, 2, "fault in meshc"),
        (fill_the_disk, 2, "cannot write the weights"),
    ],
    ids=["terminated", "ctrl-c", "fault", "full disk"],
)
def test_an_early_end_keeps_the_best_so_far(failure, status, message, tmp_path, monkeypatch):
    fail_at(monkeypatch, [3], failure)
    model, file = save(uneven_model(), tmp_path / "m.onnx"), tmp_path / "p.yaml"
    np.savez(tmp_path / "x.npz", **X)
    inputs = ["--inputs", tmp_path / "x.npz", "-O1"]

    result = programs.meshc("tune", model, *inputs, "--max-error", 0.1, "-o", file)
    assert result.exit_code == status and message in result.stderr
    assert "Trial 3 of" in result.stderr
    assert "3 trials, until it was interrupted" in result.stdout
    assert "last 8 rows of the inputs, which were held out" in result.stdout
    checked = programs.meshc("check", model, *inputs, "--precision", file, "--tolerance", 0.1)
    assert checked.exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "the input 'x' is missing"),
        (["--dtype", "bf16"], "leave out --dtype"),
        (["--target", "npu1"], "nothing to tune"),
        (["--prompt", "Once"], "are for a checkpoint"),
        (["--max-error", "nan"], "give a number"),
        (["-o", "absent/p.yaml"], "there is no folder"),
    ],
)
def test_what_cannot_be_tuned_is_refused(tmp_path, arguments, message):
    model = save(uneven_model(), tmp_path / "m.onnx")
    programs.assert_refused(programs.meshc("tune", model, "--max-error", 0.1, *arguments), message)


@pytest.mark.parametrize("name", ["fc\x1b[2J\x7f", "fc ", 'a: "b" #\\ é'])
def test_the_pattern_for_any_name_survives_in_a_file(name, tmp_path):
    nodes = [node("MatMul", ["x", "w"], "y", name)]
    model = make_model(nodes, X, ["y"], {"w": random_floats(1024, 32)})
    program = lowered(model)
    (product,) = (op for op in program.ops() if op.name == "meshc.matmul")
    (group,) = find_groups(program, {product.node: 1})

    rules = load_precision({"nodes": {"x": {"weights": "bfp8"}}})
    rules = replace(rules, nodes=(replace(rules.nodes[0], pattern=group.pattern),))
    (tmp_path / "p.yaml").write_bytes(as_text(rules).encode())
    assert load_precision(tmp_path / "p.yaml").nodes == rules.nodes
    assert "weights" in group.keys
    lowered(model, precision=tmp_path / "p.yaml")


def test_rules_that_cannot_be_written_are_still_shown(tmp_path):
    model = save(uneven_model(), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **X)
    options = ["--inputs", tmp_path / "x.npz", "-O0", "--max-error", 1, "--trials", 1]
    (tmp_path / "p.yaml").symlink_to(model / "under_a_file")
    result = programs.meshc("tune", model, *options, "-o", tmp_path / "p.yaml")
    assert result.exit_code == 2
    assert "version: 1" in result.stdout


def test_layers_that_agree_share_a_short_pattern():
    program = lowered(language_model(2))
    groups = find_groups(program, {op.node: 1 for op in program.running_ops()})
    by_pattern = {group.pattern: group for group in groups}

    assert [each.pattern for each in by_pattern["*.gate_proj"].members] == [
        "*.0.mlp.gate_proj",
        "*.1.mlp.gate_proj",
    ]
    assert by_pattern["*.norm"].keys == ("activations",)
    assert "weights" in by_pattern["lm_head"].keys


def test_accumulators_are_searched_under_silicon_arithmetic():
    tuning = tune(arithmetic="silicon", max_error=0.5, trials=4)
    assert tuning.precision["default"].keys() >= {"arithmetic", "accumulator"}
    assert afresh(precision=tuning.precision)[0] == pytest.approx(tuning.best.error, rel=1e-3)


@pytest.mark.slow
def test_a_checkpoint_is_bound_by_the_top_1_agreement_that_check_gives(tmp_path):
    write_checkpoint(tmp_path / "model", "llama")
    text = [tmp_path / "model", "--max-new-tokens", 32]
    file = tmp_path / "p.yaml"

    result = programs.meshc("tune", *text, "--max-error", 0.1, "--trials", 6, "-o", file)
    assert "last 8 positions" in result.stdout
    assert load_precision(file).narrows

    agreed = programs.meshc("check", *text, "--precision", file).stdout.split("(")[1].split()[0]
    assert f"disagreement of {1 - int(agreed) / 32:.3g}\n" in result.stdout
    assert int(agreed) >= 29
