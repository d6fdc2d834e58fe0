"""No command writes over what it reads or twice to one file, and replaced files keep their mode."""

import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest

from meshc import MeshcError, compile, onnx_backend
from meshc.targets import target_file
from meshc.tensor_files import write_tensors
from support.full_disk import no_room_for_more_than
from support.models import make_model, node, random_floats, save
from support.programs import REPOSITORY, assert_refused, execute, meshc, snapshot

X, WEIGHT = random_floats(3, 40), random_floats(40, 40)
SPEC = "colours.yaml"
IS_AN_INPUT = "is an input of this command"


def model():
    nodes = [node("MatMul", ["x", "w"], "y"), node("Neg", ["y"], "z")]
    return make_model(nodes, {"x": X}, ["y", "z"], {"w": WEIGHT})


def succeeds(command):
    result = meshc(*command.split())
    assert result.exit_code == 0, result.stderr


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    save(model(), folder / "m.onnx", save_as_external_data=True, location="m.data")
    np.savez(folder / "x.npz", x=X)
    write_tensors(folder / "in", {"x": X})
    shutil.copy(target_file("n150"), folder / "chip.yaml")
    shutil.copy(REPOSITORY / "tests" / "spec" / "specs" / SPEC, folder)
    shutil.copytree(REPOSITORY / "examples" / "custom_ops", folder / "ops")
    (folder / "all.yaml").write_text("version: 1\ndialect: all\ninclude: [ops/my_ops.yaml]\n")

    flags = ("--emit", "flatbuffer", "--no-build", "--save-plan", folder / "plan.yaml")
    assert meshc("compile", folder / "m.onnx", *flags, "-o", folder / "out").exit_code == 0
    return folder


@pytest.fixture(autouse=True)
def folder(original, tmp_path, monkeypatch):
    """The current folder, with an input of every kind, and links."""
    monkeypatch.chdir(folder := shutil.copytree(original, tmp_path / "work"))
    Path("soft").symlink_to("m.data")
    Path("hard").hardlink_to("m.data")
    Path("here").symlink_to(".")
    Path("dangling").symlink_to("future")
    Path("linked").mkdir()
    Path("linked/y.npy").symlink_to("../in/x.npy")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        *(f"report m.onnx -o {name}" for name in ("m.data", "soft", "hard", "here/m.data")),
        "report m.onnx -o new/../m.data",
        "report m.onnx --stats fine.json --trace m.data",
        "report m.onnx --target chip.yaml -o chip.yaml",
        "report m.onnx --plan plan.yaml --stats plan.yaml",
        "report m.onnx --spec all.yaml -o ops/my_ops.yaml",
        "report m.onnx --spec ops/my_ops.yaml -o ops/unit_rows.cpp",
        "report out/model.mfb -o out/weights.bin",
        "run out/model.mfb --inputs in --stats out/model.mfb",
        "run m.onnx --inputs in --outputs m.data",
        "run m.onnx --inputs in --stats in/x.npy",
        "run m.onnx --inputs in --outputs linked",
        "check m.onnx --save-plan m.data",
        "compile m.onnx --no-build -o new --save-plan soft",
    ],
)
def test_an_input_is_never_overwritten(folder, command):
    before = snapshot(folder)

    assert_refused(meshc(*command.split()), IS_AN_INPUT)
    assert snapshot(folder) == before


def test_a_compile_spares_an_input_that_an_earlier_one_wrote(folder):
    shutil.copy("m.onnx", "out/model.fbs")
    shutil.copy("m.data", "out")
    before = snapshot(folder)

    assert_refused(meshc("compile", "out/model.fbs", "--no-build", "-o", "out"), IS_AN_INPUT)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "report m.onnx -o a --stats a",
        "report m.onnx --trace a --save-plan here/a",
        "report m.onnx --stats future --trace dangling",
        "report m.onnx --stats x.npz --trace ./x.npz",
        "run m.onnx --inputs in --outputs y.npz --stats y.npz",
        "run m.onnx --inputs in --outputs out --trace out/z.npy",
        "compile m.onnx --no-build -o out --save-plan out/weights.bin",
        "compile m.onnx --no-build -o new --save-plan new",
    ],
)
def test_two_outputs_never_share_a_file(folder, command):
    before = snapshot(folder)

    assert_refused(meshc(*command.split()), "would both write")
    assert snapshot(folder) == before


def test_two_outputs_of_a_model_never_share_a_name():
    nodes = [node("SequenceConstruct", ["x"], "s"), node("Neg", ["x"], "s[0]")]

    with pytest.raises(MeshcError, match=r"two outputs of the model would be called 's\[0\]'"):
        compile(make_model(nodes, {"x": X}, ["s", "s[0]"]))


def test_python_saves_no_plan_over_an_input(folder):
    before = snapshot(folder)

    with pytest.raises(MeshcError, match=IS_AN_INPUT):
        compile("m.onnx", save_plan="m.data")
    with pytest.raises(MeshcError, match=IS_AN_INPUT):
        onnx_backend.prepare(model(), target="chip.yaml", save_plan="chip.yaml")
    assert snapshot(folder) == before


def test_outputs_may_share_a_folder_or_a_stream_and_a_plan_may_be_completed():
    succeeds(f"run m.onnx --inputs in --outputs in --stats {os.devnull} --trace {os.devnull}")
    np.testing.assert_allclose(np.load("in/y.npy"), X @ WEIGHT, atol=1e-5)

    Path("out/plan.yaml").write_text("version: 1\n")
    succeeds("compile m.onnx --no-build -o out --plan out/plan.yaml --save-plan out/plan.yaml")
    assert Path("out/plan.yaml").read_text() == Path("plan.yaml").read_text()


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx --inputs in --outputs new/y.npz --stats new/stats --trace new/trace",
        "run m.onnx --inputs in --outputs new/",
        "report m.onnx -o new/page.html --save-plan new/plan.yaml",
        "compile m.onnx --no-build -o new",
        "mma MFMA_F32_32x32x8_F16 -o new/lanes.svg",
        f"gen {SPEC} -o new",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_replaced_file_keeps_its_mode(command):
    succeeds(command)
    files = sorted(path for path in Path("new").rglob("*") if path.is_file())
    contents = [path.read_bytes() for path in files]
    modes = [(0o600, 0o664, 0o400)[index % 3] for index in range(len(files))]
    for path, content, mode in zip(files, contents, modes, strict=True):
        path.write_bytes(content + b"\n// stale\n")
        path.chmod(mode)

    succeeds(command)

    assert not any(b"// stale\n" in path.read_bytes() for path in files)
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == modes


@pytest.mark.parametrize(
    "command",
    [
        "run m.onnx --inputs in",
        "check m.onnx",
        "report m.onnx --spec ops/my_ops.yaml",
        "compile m.onnx -o out",
        "demo",
        "mma MFMA_F32_32x32x8_F16 -o lanes.svg",
        f"gen {SPEC} -o new",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_that_can_write_no_byte_is_refused(folder, command, monkeypatch):
    succeeds("run m.onnx --inputs in")  # The runtime is in the cache.
    before = {name: data for name, data in snapshot(folder).items() if data is not None}
    monkeypatch.setattr("tempfile.tempdir", None)

    with no_room_for_more_than(0):
        result = meshc(*command.split())

    assert_refused(result, "make room")
    assert {name: data for name, data in snapshot(folder).items() if data is not None} == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("redirection", [">/dev/full", ">/dev/full 2>&1"])
def test_a_full_standard_output_is_refused(redirection):
    result = execute("sh", "-c", f'"$0" -m meshc --help {redirection}', sys.executable)

    assert_refused(result)
    assert "Traceback" not in result.stderr
