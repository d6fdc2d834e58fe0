"""The shortcuts by which a model is built: a precompiled header, gold, and weights meanwhile."""

import errno
import os
import shutil
import subprocess

import pytest

from meshc.emitting import compile_to_cpp
from meshc.errors import MeshcError
from meshc.pipeline import Options
from meshc.toolchain import BuildProgress, executable, find_compiler, headers, linker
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
    compile_to_cpp(BLOCK.model, built, Options())
    compile_to_cpp(BLOCK.model, plain, Options(), build=False)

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
    compile_to_cpp(BLOCK.model, tmp_path / "model", Options())

    assert_runs_right(tmp_path / "model")


@pytest.mark.parametrize(
    ("script", "ldflags", "expected"),
    [
        ('exec "$LD" "$@"', "", ("-fuse-ld=gold",)),
        ("exit 1", "", ()),
        ('exec "$LD" "$@"', "-s", ("-s",)),
    ],
)
def test_gold_links_only_if_it_works_and_no_flags_are_given(
    tmp_path, monkeypatch, script, ldflags, expected
):
    (tmp_path / "ld.gold").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "ld.gold").chmod(0o755)
    monkeypatch.setenv("LD", shutil.which("ld"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("COMPILER_PATH", str(tmp_path))
    monkeypatch.setenv("MESHC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LDFLAGS", ldflags)

    assert linker.linker_flags(find_compiler(), BuildProgress()) == expected


def test_weights_that_fill_the_disk_are_refused_while_the_compiler_runs(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.pwrite", full)
    with pytest.raises(MeshcError, match="No space left"):
        compile_to_cpp(BLOCK.model, tmp_path / "model", Options())

    assert not (tmp_path / "model").exists()
