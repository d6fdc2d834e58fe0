"""Turns emitted C++ into an executable, and puts output folders in place without losing files."""

from meshc.toolchain.compiler import Compiler, find_compiler
from meshc.toolchain.executable import LINKED_FINGERPRINT, build_executable
from meshc.toolchain.mpi import Mpi, find_mpi
from meshc.toolchain.output_folder import staged_folder
from meshc.toolchain.plugin import custom_plugin
from meshc.toolchain.runner import flatbuffer_runner, mpi_runner
from meshc.toolchain.runtime import BuildProgress, RuntimeLibrary, runtime_library
from meshc.toolchain.sources import RuntimeSources

__all__ = [
    "LINKED_FINGERPRINT",
    "BuildProgress",
    "Compiler",
    "Mpi",
    "RuntimeLibrary",
    "RuntimeSources",
    "build_executable",
    "custom_plugin",
    "find_compiler",
    "find_mpi",
    "flatbuffer_runner",
    "mpi_runner",
    "runtime_library",
    "staged_folder",
]
