"""Builds the runtime library once for each version of its sources, compiler, flags and CPU."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from meshc.toolchain.cache import cached
from meshc.toolchain.compiler import Compiler, find_ccache
from meshc.toolchain.sources import RuntimeSources
from meshc.toolchain.tools import run_tool

_ARCHIVE = "libmeshc_runtime.a"
_PUBLIC_OPTIONS = "public_options.txt"
_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] Building")


class BuildProgress:
    """Receives the progress of a build of the runtime. This base class ignores it."""

    def waiting(self) -> None:
        """Called when another process is building into the same cache."""

    def building(self, done: int, total: int | None) -> None:
        """Called with the number of files compiled so far. The total is unknown at first."""

    def finished(self) -> None:
        """Called when the library is built, or its build has failed."""


@dataclass(frozen=True)
class RuntimeLibrary:
    """A built runtime, and how to compile code that links against it."""

    compiler: Compiler
    archive: Path
    options: tuple[str, ...]

    def link_inputs(self, objects: Sequence[str | Path]) -> list[str | Path]:
        """The library and some objects, in the order in which to link them.

        The linker keeps the first copy of an inline function, and the library's is optimised.
        """
        if sys.platform != "linux":
            return [*objects, self.archive]
        return ["-Wl,--whole-archive", self.archive, "-Wl,--no-whole-archive", *objects]


def runtime_library(
    sources: RuntimeSources, compiler: Compiler, progress: BuildProgress
) -> RuntimeLibrary:
    """Takes the library from the cache, after building it there if need be."""
    key = repr((sources.digest(), compiler.command, compiler.compile_flags, compiler.macros))
    try:
        entry = cached(
            key, lambda work: _build(sources, compiler, work, progress), progress.waiting
        )
    finally:
        progress.finished()

    options = (entry / _PUBLIC_OPTIONS).read_text().split()
    return RuntimeLibrary(compiler, entry / _ARCHIVE, tuple(options))


def _build(
    sources: RuntimeSources, compiler: Compiler, work: Path, progress: BuildProgress
) -> Path:
    def report(line: str) -> None:
        if step := _NINJA_STEP.match(line):
            progress.building(int(step[1]), int(step[2]))

    import ninja

    progress.building(0, None)
    sources.write(work / "source")

    ninja_path = Path(ninja.BIN_DIR, "ninja")
    environment = os.environ | {"CXXFLAGS": shlex.join(compiler.compile_flags)}
    environment["NINJA_STATUS"] = "[%f/%t] "

    run_tool(
        _configure_command(compiler, ninja_path, work),
        purpose="configure the runtime",
        folder=work,
        environment=environment,
    )
    run_tool(
        [ninja_path, "-C", "build"],
        purpose="build the runtime",
        folder=work,
        environment=environment,
        on_line=report,
    )

    product = work / "product"
    product.mkdir()
    for name in (_ARCHIVE, _PUBLIC_OPTIONS):
        (work / "build" / name).rename(product / name)
    return product


def _configure_command(compiler: Compiler, ninja_path: Path, work: Path) -> list[str | Path]:
    import cmake  # It reads the list of its package's files, which takes 40 ms.

    settings = {
        "CMAKE_BUILD_TYPE": "",
        "CMAKE_MAKE_PROGRAM": str(ninja_path),
        "CMAKE_CXX_COMPILER": ";".join(compiler.command),
    }

    # With ccache, an edit to the runtime recompiles only the files that it touches.
    if ccache := find_ccache(compiler, work):
        settings["CMAKE_CXX_COMPILER_LAUNCHER"] = ccache

    return [
        Path(cmake.CMAKE_BIN_DIR, "cmake"),
        *("-S", "source", "-B", "build", "-G", "Ninja"),
        *(f"-D{name}={value}" for name, value in settings.items()),
    ]
