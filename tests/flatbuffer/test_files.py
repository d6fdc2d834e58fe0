"""Files from other versions of the spec keep their meaning, and damaged ones are refused."""

import random
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import meshc
from meshc.backends import flatbuffer
from meshc.emitting import compile_to_flatbuffer
from meshc.pipeline import Options
from meshc.tensor_files import read_tensors
from meshc_dialects.meshc import flatbuffer as tables
from meshc_dialects.support.flatbuffer import INT, Table
from support.models import assert_matches, make_model, node, random_floats, reference

RELEASED = sorted(Path(__file__).with_name("released").iterdir())

X = random_floats(3, 40)


def write(folder, seed=0):
    nodes = [node("MatMul", ["x", "w"], "fc"), node("Sub", ["fc", "x"], "y")]
    model = make_model(nodes, {"x": X}, ["y"], {"w": random_floats(40, 40, seed=seed)})
    compile_to_flatbuffer(model, folder, Options(), build=False)
    return model, folder / "model.mfb"


def assert_is_right(model, path):
    assert_matches(meshc.compile(path)(X), reference(model, {"x": X}))


def assert_is_refused(path, message):
    with pytest.raises(meshc.MeshcError, match=message):
        meshc.compile(path)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_a_released_file_still_gives_its_results(folder):
    """Never write these files again: users have others like them."""
    inputs = read_tensors(folder / "inputs.npz")
    outputs = meshc.compile(folder / "model.mfb", checked=True)(inputs)
    assert_matches(outputs, reference(onnx.load(folder / "model.onnx"), inputs))


def test_the_order_of_ops_and_fields_has_no_meaning(tmp_path, monkeypatch):
    _, usual = write(tmp_path / "usual")

    for name, (tag, table) in tables.OPS.items():
        monkeypatch.setitem(tables.OPS, name, (tag + 1, table))
    attributes = [each for each in vars(tables).values() if isinstance(each, Table)]
    for table in attributes + [table for _, table in tables.OPS.values()]:
        monkeypatch.setattr(table, "fields", dict(reversed(table.fields.items())))

    model, path = write(tmp_path / "reordered")
    assert path.read_bytes() != usual.read_bytes()
    assert_is_right(model, path)


def test_a_field_that_an_older_file_lacks_has_its_default(tmp_path, monkeypatch):
    for table in (tables.TILE_LAYOUT, tables.OPS["meshc.matmul"][1]):
        older = table.fields.keys() - {"collapse", "fidelity", "bias"}
        monkeypatch.setattr(table, "fields", {name: table.fields[name] for name in sorted(older)})
    assert_is_right(*write(tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"meshc.matmul", b"other.matmul", "the op 'other.matmul' is unknown"),
        (b"fidelity", b"sparsity", "the field 'sparsity' of meshc.matmul is unknown"),
        (b"collapse", b"swizzles", "the field 'swizzles' of meshc.TileLayout is unknown"),
        (b"f32\0", b"f24\0", "the element type 'f24' is unknown"),
    ],
)
def test_what_a_newer_spec_added_is_refused_by_name(tmp_path, old, new, message):
    _, path = write(tmp_path)
    path.write_bytes(flatbuffer.seal(path.read_bytes().replace(old, new)))
    assert_is_refused(path, f"{message}; if a newer meshc wrote")


def test_a_newer_enum_case_is_refused(tmp_path, monkeypatch):
    ninety = type(INT)("PrependInt64", convert=lambda case: 90)
    monkeypatch.setitem(tables.OPS["meshc.matmul"][1].fields, "fidelity", ninety)
    assert_is_refused(write(tmp_path)[1], "90 is not a valid MathFidelity; if a newer meshc")


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(flatbuffer, "_VERSION", 2)
    assert_is_refused(write(tmp_path)[1], "format version 2.*use a newer meshc")


def test_the_weights_of_another_model_are_refused(tmp_path):
    (_, path), (_, other) = write(tmp_path / "one"), write(tmp_path / "other", seed=1)
    shutil.copy(other.with_name("weights.bin"), path.parent)
    assert_is_refused(path, "weights of another program")

    path.with_name("weights.bin").unlink()
    assert_is_refused(path, "weights.bin")


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    _, path = write(tmp_path)
    whole = path.read_bytes()

    for size in (*range(80), *range(80, len(whole), 37), len(whole) - 1):
        path.write_bytes(whole[:size])
        assert_is_refused(path, "cut short")


def test_any_flipped_bit_is_refused(tmp_path):
    _, path = write(tmp_path)
    whole = path.read_bytes()

    for at in (*range(80), *range(80, len(whole), 13)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        assert_is_refused(path, "damaged|cut short|not a meshc flatbuffer|format version")


def test_offsets_are_checked_even_where_the_checksum_is_right(tmp_path):
    _, path = write(tmp_path)
    words, choose = np.frombuffer(path.read_bytes(), "<u4"), random.Random(0)
    messages = []

    for at in range(20, len(words), 2):
        damaged = words.copy()
        damaged[at] = choose.choice([0, 4 * len(words), 2**31, 2**32 - 4])
        path.write_bytes(flatbuffer.seal(damaged.tobytes()))
        try:
            meshc.compile(path, threads=1)(X)
        except meshc.MeshcError as error:
            messages.append(str(error))

    assert any("outside the file" in message for message in messages)
