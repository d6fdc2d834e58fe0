"""Weights that differ from chip to chip, in the file and in the programs that map it."""

import struct

import numpy as np
import pytest

import meshc
from meshc.emitting import compile_to_flatbuffer
from meshc.errors import MeshcError
from meshc.pipeline import Options
from meshc_dialects.meshc import ChipGroups
from partition.blocks import dry_run, mlp, write_plan
from support import programs
from support.meshes import join, load, ops_of, program_of, split
from support.models import assert_matches, random_floats, reference, save


@pytest.mark.parametrize(
    ("mesh", "axes", "dims"), [((8,), (0,), (1,)), ((2, 4), (1, 0), (0, 0)), ((4, 2), (1,), (1,))]
)
def test_each_chip_has_the_piece_of_a_weight_that_it_would_get_of_an_input(mesh, axes, dims):
    table, groups = random_floats(40, 72), ChipGroups(mesh=mesh, axes=axes)

    def body(builder):
        piece = split(builder, builder.constant(table), groups, dims)
        return {"y": join(builder, piece, groups, dims)}

    with load(program_of(body), target="t3000") as model:
        np.testing.assert_array_equal(model()["y"], table)
        assert len(ops_of(model.stats, "mesh_shard")) == 1


@pytest.fixture
def folder(tmp_path):
    """Four stamps of two chips, each of which has half of both matrices."""
    plan = write_plan(tmp_path, "{shape: 2, ops: {up: {split: n}, down: {split: k}}}")
    options = Options(target="t3000", submesh="1x2", plan=plan)
    compile_to_flatbuffer(mlp(16, 384, 768)[0], tmp_path / "out", options, build=False)
    return tmp_path / "out"


def test_the_file_holds_each_shard_once(folder):
    model, inputs = mlp(16, 384, 768)
    assert_matches(meshc.compile(folder / "model.mfb")(inputs), reference(model, inputs))
    assert 1 < (folder / "weights.bin").stat().st_size / (2 * 384 * 768 * 4) < 1.1


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [(1, 8, "damaged"), (2, 2**40, "damaged"), (3, 4096, "its shard in weights.bin has 4096")],
)
def test_a_damaged_list_of_shards_is_refused(folder, field, value, message):
    data = bytearray((folder / "weights.bin").read_bytes())
    (directory,) = struct.unpack_from("<Q", data, 48)
    struct.pack_into("<Q", data, directory + 8 * field, value)
    (folder / "weights.bin").write_bytes(data)

    with pytest.raises(MeshcError, match=message):
        meshc.compile(folder / "model.mfb")


def test_a_file_without_the_end_of_its_list_is_refused(folder):
    (folder / "weights.bin").write_bytes((folder / "weights.bin").read_bytes()[:-1])
    with pytest.raises(MeshcError, match="cut short"):
        meshc.compile(folder / "model.mfb")


def test_a_dry_run_splits_weights_that_are_absent(tmp_path):
    path = save(mlp()[0], tmp_path / "model.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()

    options = ["--target", "t3000", "--parallel", "tensor", "--dtype", "bfp8"]
    result = programs.meshc("report", path, "-o", tmp_path / "report.html", *options)
    assert result.exit_code == 0, result.output


@pytest.mark.slow
def test_an_executable_gives_the_bits_of_the_flatbuffer(tmp_path):
    model, inputs = mlp(5, 37, 101)
    options = {"target": "t3000", "parallel": "tensor"}

    run = programs.Executable.compile(model, tmp_path / "out", **options).run(inputs)
    assert_matches(run.outputs, meshc.compile(model, **options)(inputs), tolerance=0)
    assert run.stats["device_ns"] == dry_run(model, **options)[0]["device_ns"]
