"""Builds what executes flatbuffers: the meshc-run executable, and the C API's shared library."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path

from meshc.toolchain.cache import cached
from meshc.toolchain.compiler import find_ccache, find_compiler
from meshc.toolchain.mpi import SOURCES as MPI_SOURCES
from meshc.toolchain.mpi import Mpi
from meshc.toolchain.runtime import BuildProgress, RuntimeLibrary, runtime_library
from meshc.toolchain.sources import RuntimeSources
from meshc.toolchain.tools import run_tool

_EXECUTABLE = "meshc-run"
_LIBRARY = "libmeshc.so"

_FLAGS = ("-std=c++20", "-O1", "-fPIC", "-Wall", "-Wextra", "-pthread", "-I.", "-Igenerated")

# Calls within the library then bypass the dynamic linker's tables, which each op would find cold.
SHARED_FLAGS = ("-shared", *(("-Wl,-Bsymbolic-functions",) if sys.platform == "linux" else ()))


@dataclass(frozen=True)
class Runner:
    executable: Path
    library: Path
    runtime: RuntimeLibrary
    objects: tuple[Path, ...]
    """The object files of the executable and the library, from which plug-ins are linked too."""


def flatbuffer_runner(progress: BuildProgress) -> Runner:
    """Takes both from the cache, after building them and the runtime there if need be."""
    sources, compiler = RuntimeSources.installed(with_runner=True), find_compiler()
    runtime = runtime_library(RuntimeSources.installed(), compiler, progress)

    flags = _FLAGS, SHARED_FLAGS, compiler.link_flags
    key = repr((sources.digest(), runtime.archive.parent.name, flags))
    entry = cached(key, lambda work: _build(sources, runtime, work), progress.waiting)
    return Runner(entry / _EXECUTABLE, entry / _LIBRARY, runtime, tuple(sorted(entry.glob("*.o"))))


def mpi_runner(mpi: Mpi, progress: BuildProgress) -> Path:
    """The meshc-run for mpiexec. Only its `main` differs, so it shares the other objects."""
    runner = flatbuffer_runner(progress)
    key = repr((runner.executable.parent.name, mpi))
    return cached(key, lambda work: _link_mpi(runner, mpi, work), progress.waiting) / _EXECUTABLE


def _link_mpi(runner: Runner, mpi: Mpi, work: Path) -> Path:
    runtime, compiler = runner.runtime, runner.runtime.compiler
    entries = ("flatbuffer-main.cpp.o", "flatbuffer-c_api.cpp.o")
    RuntimeSources.installed(with_runner=True).write(work)
    (product := work / "product").mkdir()

    shared = [each for each in runner.objects if each.name not in entries]
    run_tool(
        [
            *(*compiler.command, *_FLAGS, *runtime.options, *compiler.compile_flags),
            *("-DMESHC_WITH_MPI", *mpi.compile_flags),
            *runtime.link_inputs(["flatbuffer/main.cpp", *MPI_SOURCES, *shared]),
            *(*compiler.link_flags, *mpi.link_flags, "-ldl"),
            *("-o", product / _EXECUTABLE),
        ],
        purpose=f"build {_EXECUTABLE} with MPI",
        folder=work,
    )
    return product


def _build(sources: RuntimeSources, runtime: RuntimeLibrary, work: Path) -> Path:
    compiler = runtime.compiler
    command = [*compiler.command, *_FLAGS, *runtime.options, *compiler.compile_flags]
    launcher = [ccache] if (ccache := find_ccache(compiler, work)) else []

    def compile_source(name: str) -> str:
        arguments = [*launcher, *command, "-c", name, "-o", f"{name}.o"]
        run_tool(arguments, purpose=f"compile {name}", folder=work)
        return f"{name}.o"

    sources.write(work)
    with ThreadPoolExecutor(cpu_count()) as pool:
        objects = list(pool.map(compile_source, sources.runner_sources()))

    product = work / "product"
    product.mkdir()
    for name, flags, omitted in ((_EXECUTABLE, (), "c_api"), (_LIBRARY, SHARED_FLAGS, "main")):
        inputs = [each for each in objects if each != f"flatbuffer/{omitted}.cpp.o"]
        run_tool(
            [
                *command,
                *flags,
                *runtime.link_inputs(inputs),
                *compiler.link_flags,
                "-ldl",
                "-o",
                product / name,
            ],
            purpose=f"link {name}",
            folder=work,
        )

    for name in objects:
        (work / name).rename(product / name.replace("/", "-"))
    return product
