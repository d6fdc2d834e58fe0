"""`--set`, and how a target that differs from the built-in ones says so."""

import json
import re

import numpy as np
import pytest

import meshc
from meshc.targets import load_target, target_file, target_names
from meshc.targets.keys import values_by_key
from support.checkpoints import FAMILIES, write_config
from support.models import make_model, node, random_floats, save
from support.programs import REPOSITORY, assert_refused
from support.programs import meshc as command

MODEL = make_model(
    [node("MatMul", ["x", "w"], "y")],
    {"x": ("f4", (64, 256))},
    ["y"],
    {"w": random_floats(256, 256)},
)


def edited(folder, base, **values):
    text = target_file(base).read_text()
    for key, value in values.items():
        text, count = re.subn(rf"(?m)^( *{key}:).*", rf"\1 {value}", text, count=1)
        assert count
    (folder / "copy.yaml").write_text(text)
    return folder / "copy.yaml"


@pytest.mark.parametrize(
    ("base", "key", "value"),
    [
        ("n150", "chip.grid", "12x16"),
        ("n150", "chip.l1_bytes", "512 KiB"),
        ("p150", "chip.dram_bank_gb_per_s", 48),
        ("p150", "chip.timing.dram_read_efficiency", 0.5),
        ("t3000", "mesh.links", 7),
        ("n300", "formats", "[bf16]"),
        ("npu1", "array.grid", "2x2"),
        ("npu4", "array.core.memory_bytes", "32 KiB"),
    ],
)
def test_setting_a_key_is_like_editing_the_file_and_both_show(base, key, value, tmp_path):
    target = load_target(base, {key: value})

    assert target == load_target(edited(tmp_path, base, **{key.rpartition(".")[2]: value}))
    assert target.name == f"{base} (changed: {key})"
    assert (target.origin.name, target.origin.keys) == (base, (key,))
    assert not target.chip.timing.calibrated


@pytest.mark.parametrize("name", target_names())
def test_every_key_that_is_offered_can_be_set(name):
    for key in values_by_key(load_target(name)):
        with pytest.raises(meshc.MeshcError) as refusal:
            load_target(name, {key: "{a: b}"})
        assert f"unknown key '{key.rpartition('.')[2]}'" not in str(refusal.value)


def test_the_same_value_in_another_spelling_changes_nothing():
    same = ["Chip.L1-Bytes=1_499_136", "chip.grid=[8, 8]", "chip.clock_ghz=1"]
    assert load_target("n150", same) == load_target("n150")
    assert load_target("n150", same).chip.timing.calibrated


def test_values_may_be_python_objects():
    values = {"chip.grid": (2, 3), "chip.dram_banks": np.int64(6), "formats": ["f32", "bf16"]}
    target = load_target("n150", values)

    assert (target.chip.grid.rows, target.chip.grid.columns) == (2, 3)
    assert (len(target.chip.dram_banks), target.formats) == (6, ("f32", "bf16"))


def test_an_own_name_stays_but_does_not_keep_the_calibration(tmp_path):
    assert load_target(edited(tmp_path, "p150", name="mine")).chip.timing.calibrated

    path = edited(tmp_path, "p150", name="mine", grid="4x4")
    target = load_target(path)
    assert (target.name, target.chip.timing.calibrated) == ("mine", False)
    assert (target.origin.name, target.origin.keys) == ("p150", ("chip.grid",))
    assert load_target(path, "chip.clock_ghz=2").name == "mine (changed: chip.clock_ghz)"


def test_calibration_cannot_be_switched_on():
    assert not load_target("mfma-mesh", "chip.timing.calibrated=true").chip.timing.calibrated


def test_other_time_constants_are_not_the_calibration(tmp_path):
    text = (REPOSITORY / "tests/released/0.1.0/target.yaml").read_text()
    (tmp_path / "old.yaml").write_text(re.sub(r"(_ns: )(\d{4})", r"\g<1>1\2", text))
    target = load_target(tmp_path / "old.yaml")

    assert "chip.timing" in target.origin.keys and not target.chip.timing.calibrated
    assert "intrinsics" not in target.origin.keys  # It leaves them to the default.
    assert target.name.startswith("n300 (changed: ")


@pytest.mark.parametrize("base", ["t3000", "galaxy"])
@pytest.mark.parametrize("shape", ["1x1", "2x2", "8x8"])
def test_a_mesh_takes_any_shape_and_keeps_a_way_to_the_host(base, shape):
    target = load_target(base, {"mesh.shape": shape})
    assert target.origin.keys == ("mesh.shape",) and target.mesh.shape.rows == int(shape[0])


@pytest.mark.parametrize(
    ("requests", "phrase"),
    [
        (["chip.dram_bank_gbps=48"], "did you mean 'chip.dram_bank_gb_per_s'"),
        (["clock_ghz=2"], "did you mean 'chip.clock_ghz'"),
        (["chips.grid=2x2"], "did you mean 'chip.grid'"),
        (["chip.grid.rows=2"], "did you mean 'chip.grid'"),
        (["chip.clock_ghz"], "give a key of the target's file and its value"),
        (["chip.clock_ghz=-1"], "--set chip.clock_ghz=-1: chip.clock_ghz: '-1' is not a positive"),
        (["chip.grid=[1,"], "--set chip.grid=[1,: invalid YAML"),
        (["chip.l1_bytes=1 KiB"], "--set chip.l1_bytes=1 KiB: chip.l1_bytes: l1_reserved_bytes"),
        (["mesh.shape=1x2"], "add links, link_gb_per_s, hop_ns"),
        (["chip.grid=1x1", "chip.grid=2x2"], "is both 1x1 and 2x2"),
    ],
)
def test_bad_overrides_are_refused_before_the_model_is_read(requests, phrase):
    flags = [word for request in requests for word in ("--set", request)]
    assert_refused(command("report", "absent.onnx", *flags), phrase)


@pytest.mark.parametrize("is_decoder", [False, True])
def test_a_report_names_what_differs(is_decoder, tmp_path):
    model = save(MODEL, tmp_path / "m.onnx")
    if is_decoder:
        write_config(model := tmp_path, FAMILIES["llama"] | {"model_type": "llama"})
    target = edited(tmp_path, "n150", grid="2x2")
    files = ["--stats", tmp_path / "s.json", "-o", tmp_path / "r.html"]
    result = command("report", model, "--target", target, "--set", "chip.clock_ghz=2", *files)

    run = json.loads((tmp_path / "s.json").read_text())
    assert run["target"] == "n150 (changed: chip.grid, chip.clock_ghz)"
    assert not run["hardware"]["calibrated"] and run["cores_used"] <= 4
    for text in (" ".join(result.stdout.split()), (tmp_path / "r.html").read_text()):
        assert "differs from the built-in n150 in chip.grid, chip.clock_ghz" in text


def test_python_takes_set():
    x, small = random_floats(64, 256), {"chip.grid": "1x2"}
    with meshc.compile(MODEL, set=small) as program:
        program(x=x)
        assert program.stats["cores_used"] == 2

    doubled = meshc.jit(lambda x: x + x, set=small)
    np.testing.assert_array_equal(doubled(x), x + x)
    assert doubled.stats["target"] == "n150 (changed: chip.grid)"
    assert meshc.open_mesh("t3000", set={"mesh.shape": "2x2"}).shape == (2, 2)
