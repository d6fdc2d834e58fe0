"""The shortcuts by which a model is built: a precompiled header, and weights written meanwhile."""

import errno
import subprocess

import pytest

from meshc import api
from meshc.errors import MeshcError
from meshc.pipeline import Options
from meshc.toolchain import executable, find_compiler, headers
from support.models import assert_matches, reference
from support.programs import Executable
from support.samples import transformer_block

BLOCK = transformer_block()


def assert_runs_right(folder):
    run = Executable(folder / "model").run(BLOCK.inputs)
    assert_matches(run.outputs, reference(BLOCK.model, BLOCK.inputs))


@pytest.mark.skipif("__clang__" in find_compiler().macros, reason="only GCC has the header")
def test_the_header_is_used_and_leaves_no_trace_in_the_folder(tmp_path, monkeypatch):
    commands, running = [], executable.tool_running

    def recording(command, **options):
        commands.append(command[: command.index("main.cpp") - 3])
        return running(command, **options)

    monkeypatch.setattr(executable, "tool_running", recording)
    built, plain = tmp_path / "built", tmp_path / "plain"
    api.compile_to_cpp(BLOCK.model, built, Options())
    api.compile_to_cpp(BLOCK.model, plain, Options(), build=False)

    assert_runs_right(built)
    assert {file.name for file in built.iterdir()} == {"model", *(x.name for x in plain.iterdir())}
    assert (built / "model.cpp").read_text() == (plain / "model.cpp").read_text()

    # -H lists what is read: the precompiled header after "!", and others after dots.
    command = [*commands[0], "-H", "-fsyntax-only", "main.cpp"]
    listed = subprocess.run(command, cwd=built, capture_output=True, text=True, check=True).stderr
    assert listed.startswith("! ")
    assert ". runtime/" not in listed


def test_a_cache_that_cannot_take_the_header_only_costs_time(tmp_path, monkeypatch):
    def refuse(*_):
        raise MeshcError("cannot write to the cache")

    monkeypatch.setattr(headers, "cached", refuse)
    api.compile_to_cpp(BLOCK.model, tmp_path / "model", Options())

    assert_runs_right(tmp_path / "model")


def test_weights_that_fill_the_disk_are_refused_while_the_compiler_runs(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.pwrite", full)
    with pytest.raises(MeshcError, match="No space left"):
        api.compile_to_cpp(BLOCK.model, tmp_path / "model", Options())

    assert not (tmp_path / "model").exists()
