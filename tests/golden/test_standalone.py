"""An emitted folder builds with plain CMake: alone, and inside an application."""

import numpy as np
import pytest

from meshc.demo import HELD_OUT, MODEL
from support.cmake import CMAKE, build, with_prebuilt_runtime
from support.models import assert_matches, reference
from support.programs import REPOSITORY, Executable, meshc, succeed


@pytest.fixture
def folder(tmp_path):
    """The demo, moved to an awkward path after it was written."""
    meshc("compile", MODEL, "--dim", "images=1", "--no-build", "-o", tmp_path / "out")
    return (tmp_path / "out").rename(tmp_path / "my môdel [1]")


@pytest.mark.parametrize("builds_runtime", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_moved_folder_builds_and_finds_its_weights(folder, tmp_path, builds_runtime):
    settings = [] if builds_runtime else with_prebuilt_runtime(folder, tmp_path)
    executable = Executable(build(folder, tmp_path / "the build", *settings) / "model")
    folder.rename(tmp_path / "gone")
    inputs = {"pixels": np.load(HELD_OUT)["pixels"][:1].astype("f4")}

    assert_matches(executable.run(inputs).outputs, reference(str(MODEL), inputs))


def test_cmake_finds_the_runtime_inside_the_folder(folder, tmp_path):
    succeed(CMAKE, "-S", folder, "-B", tmp_path / "build")
    assert "meshc_runtime" in succeed(CMAKE, "--build", tmp_path / "build", "-t", "help").stdout


def test_the_embedding_example_reads_its_seven(folder, tmp_path):
    settings = with_prebuilt_runtime(folder, tmp_path)
    built = build(REPOSITORY / "examples" / "embed", tmp_path / "build", *settings)

    assert "This is a 7," in succeed(built / "read_digit", folder / "weights.bin").stdout
