import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from meshc.errors import MeshcError
from meshc.toolchain import BuildProgress, RuntimeSources, find_compiler, runtime_library
from meshc.toolchain.cache import cached

TINY_CMAKE = b"""
cmake_minimum_required(VERSION 3.20)
project(tiny CXX)
add_library(meshc_runtime STATIC one.cpp)
file(GENERATE OUTPUT public_options.txt CONTENT "-DTINY")
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MESHC_CACHE_DIR", str(tmp_path / "my caché"))
    return tmp_path / "my caché"


class Builder:
    def __init__(self, meanwhile=lambda: None):
        self.builds, self.meanwhile = 0, meanwhile

    def __call__(self, work):
        self.builds += 1
        (work / "product").mkdir()
        (work / "product" / "library").write_text("whole")
        self.meanwhile()
        return work / "product"


class Recorder(BuildProgress):
    builds = 0

    def building(self, done, total):
        self.builds += done == 1


def raising(error):
    def fail():
        raise error

    return fail


def test_each_key_is_built_once():
    build = Builder()

    first, again, other = cached("a", build), cached("a", build), cached("b", build)

    assert first == again != other
    assert build.builds == 2


@pytest.mark.parametrize("file", ["library", "checksum"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(b"\xff")])
def test_a_damaged_entry_is_rebuilt(file, damage):
    build = Builder()
    damage(cached("a", build) / file)

    assert (cached("a", build) / "library").read_text() == "whole"
    assert build.builds == 2


@pytest.mark.parametrize("place", [0, 20_000_001, 40_000_002])
def test_one_wrong_byte_in_a_large_file_is_found(place):
    builds = []

    def build(work):
        builds.append(work / "product")
        builds[-1].mkdir()
        (builds[-1] / "header").write_bytes(b"meshc" * 8_000_000 + b"end")
        return builds[-1]

    cached("a", build)
    with (cached("a", build) / "header").open("r+b") as file:
        file.seek(place)
        file.write(b"?")
    assert len(builds) == 1

    cached("a", build)
    assert len(builds) == 2


def test_an_interrupted_build_leaves_the_cache_usable():
    with pytest.raises(KeyboardInterrupt):
        cached("a", Builder(raising(KeyboardInterrupt())))

    build = Builder()
    assert (cached("a", build) / "library").read_text() == "whole"
    assert build.builds == 1


def test_a_full_disk_is_refused_with_the_cure():
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(MeshcError, match=r"No space left.*MESHC_CACHE_DIR"):
        cached("a", Builder(raising(full)))


def test_a_second_compile_waits_for_the_first_and_shares_its_build():
    someone_waits = threading.Event()
    build = Builder(lambda: someone_waits.wait(60))

    with ThreadPoolExecutor(2) as pool:
        entries = list(pool.map(lambda _: cached("a", build, someone_waits.set), range(2)))

    assert someone_waits.is_set()
    assert entries[0] == entries[1]
    assert build.builds == 1


def test_only_old_entries_are_dropped_and_only_when_there_are_many():
    entries = [cached(str(number), Builder()) for number in range(20)]
    os.utime(entries[3], (0, 0))

    cached("one more", Builder())

    assert [entry for entry in entries if not entry.exists()] == [entries[3]]


def test_the_runtime_is_rebuilt_for_other_sources_flags_or_cpu():
    sources = RuntimeSources({"CMakeLists.txt": TINY_CMAKE, "one.cpp": b"int one = 1;"})
    edited = RuntimeSources({**sources.files, "one.cpp": b"int one = 2;"})
    compiler, progress = find_compiler(), Recorder()

    libraries = [
        runtime_library(sources, compiler, progress),
        runtime_library(sources, compiler, progress),
        runtime_library(edited, compiler, progress),
        runtime_library(sources, replace(compiler, compile_flags=("-g",)), progress),
        runtime_library(sources, replace(compiler, macros="#define __AVX__ 1"), progress),
    ]

    assert progress.builds == len({library.archive for library in libraries}) == 4
    assert libraries[0].options == ("-DTINY",)


def test_a_failed_build_shows_what_the_compiler_said():
    sources = RuntimeSources({"CMakeLists.txt": TINY_CMAKE, "one.cpp": b"#error out of order"})

    with pytest.raises(MeshcError, match=r"(?s)could not build the runtime.*out of order"):
        runtime_library(sources, find_compiler(), BuildProgress())
