"""Files as users have them give the right result, or a message that names the cause."""

import shutil
import sys

import numpy as np
import onnx
import pytest

from meshc import compile
from meshc.tensor_files import write_tensors
from support.full_disk import no_room_for_more_than
from support.models import make_model, node, random_floats, save
from support.programs import assert_refused, meshc, snapshot

TABLE, X, IDS = random_floats(500, 40), random_floats(3, 40), np.array([7, 0, 499])
MODEL = make_model(
    [node("Gather", ["table", "ids"], "rows"), node("Add", ["rows", "x"], "y")],
    {"ids": IDS, "x": X},
    ["y"],
    {"table": TABLE},
)

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 80000\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The current folder, with m.onnx, its m.data and x.npz."""
    (folder := tmp_path / "my môdels 模型").mkdir()
    monkeypatch.chdir(folder)

    copy = onnx.load_from_string(MODEL.SerializeToString())
    save(copy, folder / "m.onnx", save_as_external_data=True, location="m.data")
    np.savez("x.npz", ids=IDS, x=X)
    return folder


@pytest.mark.parametrize("command", ["run", "check"])
def test_commands_convert_near_types_with_one_note_each(command):
    np.savez("near.npz", ids=IDS.astype("i4"), x=X.astype("f8"))

    result = meshc(command, "m.onnx", "--inputs", "near.npz", "--dtype", "bf16")

    assert result.exit_code == 0
    assert [line for line in result.stderr.splitlines() if "convert" in line] == [
        "note: input 'ids' was converted from i32 to i64",
        "note: input 'x' was converted from f64 to f32",
    ]


def test_python_warns_of_a_converted_array_at_the_call():
    with compile(MODEL) as program, pytest.warns(UserWarning, match="'x' .* f64 to f32") as notes:
        np.testing.assert_array_equal(program(IDS, X.astype("f8"))["y"], TABLE[IDS] + X)
        program(IDS.astype(">i8"), X.tolist())

    assert [note.filename for note in notes] == [__file__]


@pytest.mark.parametrize(
    ("pointer", "arguments"),
    [
        ("m.data", ["m.onnx", "--inputs", "x.npz"]),
        ("x.npz", ["m.onnx", "--inputs", "x.npz"]),
        ("x.npy", ["m.onnx", "--inputs", "."]),
        ("chip.yaml", ["m.onnx", "--target", "chip.yaml"]),
        ("m.mlir", ["m.mlir"]),
    ],
)
def test_a_git_lfs_pointer_is_recognised_in_place_of_any_file(folder, pointer, arguments):
    (folder / pointer).write_text(LFS_POINTER)

    assert_refused(meshc("run", *arguments), f"{pointer} is a Git LFS pointer", "git lfs pull")


def test_arrays_without_names_are_refused_with_the_cure():
    np.save("one.npy", X)
    np.savez("unnamed.npz", IDS, X)

    for path in ("one.npy", "unnamed.npz"):
        assert_refused(meshc("run", "m.onnx", "--inputs", path), "numpy.savez(FILE, NAME=array)")


def test_outputs_go_into_a_new_folder_that_ends_with_a_slash():
    assert meshc("run", "m.onnx", "--inputs", "x.npz", "--outputs", "new/y/").exit_code == 0

    np.testing.assert_array_equal(np.load("new/y/y.npy"), TABLE[IDS] + X)


@pytest.mark.parametrize(
    ("command", "saying"),
    [
        ("run m.onnx --inputs x.npz --outputs y.npy", "give y.npz, or a folder such as y/"),
        ("run m.onnx --inputs x.npz --outputs ./x.npz", "x.npz is an input of this command"),
        ("report m.onnx -o m.onnx", "m.onnx is an input of this command"),
        ("check m.onnx --save-plan m.onnx", "m.onnx is an input of this command"),
    ],
)
def test_a_slip_in_an_outputs_path_costs_no_file(folder, command, saying):
    before = snapshot(folder)

    assert_refused(meshc(*command.split()), saying)
    assert snapshot(folder) == before


def test_a_shape_too_large_for_numpy_is_refused(folder):
    write_tensors(folder / "in", {"ids": IDS})
    with (folder / "in" / "x.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**70, 40)}
        np.lib.format.write_array_header_1_0(file, header)

    assert_refused(meshc("run", "m.onnx", "--inputs", "in"), "x.npy", "numpy.save")


@pytest.fixture
def in_the_hubs_cache(folder):
    """There, a model and its data are links to blobs."""
    (snapshot := folder / "snapshots" / "0a1b" / "onnx").mkdir(parents=True)
    (folder / "blobs").mkdir()
    for blob, name in enumerate(["m.onnx", "m.data"]):
        shutil.move(name, f"blobs/{blob}")
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    return snapshot / "m.onnx"


@pytest.mark.parametrize("reference", ["ONNX Runtime", "onnx.reference"])
def test_a_model_in_the_hubs_cache_can_be_checked(in_the_hubs_cache, monkeypatch, reference):
    if reference == "onnx.reference":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)

    result = meshc("check", in_the_hubs_cache, "--inputs", "x.npz")

    assert result.exit_code == 0, result.stderr
    assert f"Compared with {reference}" in result.stdout


def test_a_model_in_the_hubs_cache_runs(in_the_hubs_cache):
    result = meshc("run", in_the_hubs_cache, "--inputs", "x.npz", "--outputs", "résultat 1.npz")

    assert result.exit_code == 0, result.stderr
    np.testing.assert_array_equal(np.load("résultat 1.npz")["y"], TABLE[IDS] + X)


@pytest.mark.slow
def test_a_tensor_of_over_2_gb(folder):
    rows, last_row = 540_000, random_floats(1024)
    table = onnx.TensorProto(name="table", dims=[rows, 1024], data_type=onnx.TensorProto.FLOAT)
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="large.data")
    with (folder / "large.data").open("wb") as file:
        file.seek((rows - 1) * last_row.nbytes)
        file.write(last_row.tobytes())

    ids = np.array([0, rows - 1])
    model = make_model([node("Gather", ["table", "ids"], "y")], {"ids": ids}, ["y"])
    model.graph.initializer.append(table)
    (folder / "large.onnx").write_bytes(model.SerializeToString())

    with compile("large.onnx") as program:
        np.testing.assert_array_equal(program(ids)["y"], [np.zeros(1024), last_row])


@pytest.mark.parametrize(
    "command",
    [
        "compile m.onnx --no-build -o out",
        "report m.onnx -o report.html",
        "run m.onnx --inputs x.npz --outputs y.npz",
        "gen ops.yaml -o out",
    ],
)
def test_a_full_disk_leaves_earlier_outputs_whole(folder, command):
    (folder / "ops.yaml").write_text("version: 1\ndialects: {mine: {}}\n")
    assert meshc(*command.split()).exit_code == 0
    for generated in folder.glob("out/cpp/spec/*.h"):  # So that `gen` has something to write.
        generated.write_text(generated.read_text() + "// stale\n")
    before = snapshot(folder)

    with no_room_for_more_than(2000):
        result = meshc(*command.split())

    assert_refused(result, "File too large")
    assert "None" not in result.stderr
    assert snapshot(folder) == before
