"""Finds the user's C++ compiler and checks that it can build the runtime."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from meshc.errors import MeshcError

_USUAL_NAMES = ("c++", "g++", "clang++")
_OLDEST_GCC = 11
_OLDEST_CLANG = 14
_CURE = (
    f"install g++ {_OLDEST_GCC} or clang++ {_OLDEST_CLANG} or later (on Debian and Ubuntu: "
    "apt install g++), or point CXX at one; --no-build writes the C++ without building it"
)


@dataclass(frozen=True)
class Compiler:
    """A C++20 compiler, with the flags that the user's CXXFLAGS and LDFLAGS give it."""

    command: tuple[str, ...]
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    macros: str
    """What it predefines for this machine, which tells its version and the CPU's features."""


def find_compiler() -> Compiler:
    """The compiler that CXX names, or else the first usual one on the PATH that is new enough."""
    if os.environ.get("CXX", "").strip():
        return _examine(_command_from_environment())

    refusals = []
    for path in filter(None, map(shutil.which, _USUAL_NAMES)):
        try:
            return _examine((path,))
        except MeshcError as refusal:
            refusals.append(refusal)

    raise refusals[0] if refusals else MeshcError(f"no C++ compiler is on the PATH; {_CURE}")


def find_ccache(compiler: Compiler, work: Path) -> str | None:
    """ccache, if it is on the PATH and works. It does not where its own folder is read-only."""
    ccache = shutil.which("ccache")
    if ccache is None:
        return None

    (work / "probe.cpp").write_text("int probe;\n")
    command = [ccache, *compiler.command, "-c", "probe.cpp", "-o", "probe.o"]
    return (
        ccache if subprocess.run(command, cwd=work, capture_output=True).returncode == 0 else None
    )


def _command_from_environment() -> tuple[str, ...]:
    # As in CMake, CXX is either a path, which may hold spaces, or a command with arguments.
    setting = os.environ["CXX"].strip()
    name, *arguments = (setting,) if shutil.which(setting) else _words_of("CXX")

    path = shutil.which(name)
    if path is None:
        raise MeshcError(f"CXX names the C++ compiler '{name}', which was not found; {_CURE}")
    return (os.path.abspath(path), *arguments)  # noqa: PTH100 - a link's name selects the driver


def _words_of(variable: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(variable, "")))
    except ValueError as error:
        raise MeshcError(f"cannot split {variable} into words: {error}; fix its quotes") from None


def _examine(command: tuple[str, ...]) -> Compiler:
    compile_flags = _words_of("CXXFLAGS")
    macros = _predefined_macros(command, compile_flags)

    def version(macro: str) -> int | None:
        found = re.search(rf"^#define {macro} (\d+)", macros, re.MULTILINE)
        return int(found[1]) if found else None

    clang, gcc = version("__clang_major__"), version("__GNUC__")
    if clang is not None and clang < _OLDEST_CLANG:
        raise MeshcError(f"the C++ compiler {command[0]} is clang {clang}, too old; {_CURE}")
    if clang is None and gcc is not None and gcc < _OLDEST_GCC:
        raise MeshcError(f"the C++ compiler {command[0]} is GCC {gcc}, too old; {_CURE}")
    if clang is None and gcc is None:
        raise MeshcError(f"the C++ compiler {command[0]} is neither GCC nor clang; {_CURE}")
    if version("__FAST_MATH__") or version("__FINITE_MATH_ONLY__"):
        raise MeshcError("fast-math flags would make results wrong; remove them from CXXFLAGS")

    return Compiler(command, compile_flags, _words_of("LDFLAGS"), macros)


def _predefined_macros(command: tuple[str, ...], flags: tuple[str, ...]) -> str:
    complaint = ""
    for tuning in (["-march=native"], ["-mcpu=native"], []):
        arguments = [*command, *tuning, *flags, "-x", "c++", "-dM", "-E", os.devnull]
        try:
            probe = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
        except OSError as error:
            complaint = str(error.strerror)
            break

        if probe.returncode == 0:
            return "\n".join(sorted(probe.stdout.splitlines()))
        complaint = probe.stderr.strip() or f"exit status {probe.returncode}"

    raise MeshcError(f"the C++ compiler {command[0]} does not work ({complaint}); {_CURE}")
