"""Precompiles the headers of a model's C++, which would otherwise take half of its build time."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from meshc.errors import MeshcError
from meshc.toolchain.cache import cached
from meshc.toolchain.runtime import BuildProgress, RuntimeLibrary
from meshc.toolchain.sources import RuntimeSources
from meshc.toolchain.tools import tool_running

_HEADER, _INSTANCES = "model_headers.h", "model_vectors.o"
_INCLUDES = """\
#include <cmath>
#include <tuple>

#include "meshc/ops.h"
#include "ops/control_flow.h"
#include "program/command_line.h"
#include "program/generation.h"
#include "program/session.h"
"""

# Unoptimised, members of vectors and strings are half of the functions in a model's object.
_VECTORS_OF = (
    *("meshc::Int", "meshc::Tensor", "meshc::Placement", "meshc::Mma", "meshc::Step"),
    *("meshc::Port", "meshc::Function", "meshc::Forward", "meshc::State", "meshc::FormatNote"),
    *("meshc::SpecialisedInput", "meshc::NocNode", "meshc::ChipPosition", "array::Design"),
    *("double", "std::string"),
)
_INSTANTIATIONS = [f"template class std::vector<{each}>;\n" for each in _VECTORS_OF]
_INSTANTIATIONS += ["template class std::basic_string<char>;\n"]


class PrecompiledHeader(NamedTuple):
    flags: tuple[str | Path, ...] = ()
    objects: tuple[Path, ...] = ()
    """What must be linked with code that was compiled with those flags."""


def precompiled_header(
    sources: RuntimeSources,
    runtime: RuntimeLibrary,
    command: Sequence[str],
    progress: BuildProgress,
) -> PrecompiledHeader:
    """Takes the header for a compiler's command from the cache, after building it there if need be.

    Only GCC has one. It knows a header by its content, and so takes each emitted folder's copy for
    the one that it has compiled. Clang goes by the path.
    """
    if "__clang__" in runtime.compiler.macros:
        return PrecompiledHeader()

    headers = RuntimeSources({n: text for n, text in sources.files.items() if n.endswith(".h")})
    text = _INCLUDES, _INSTANTIATIONS, headers.digest()
    key = repr((text, tuple(command), runtime.compiler.macros))
    try:
        entry = cached(key, lambda work: _build(headers, command, work), progress.waiting)
    except MeshcError:
        return PrecompiledHeader()  # A full or read-only cache may cost time, but no more.

    return PrecompiledHeader(("-include", entry / _HEADER), (entry / _INSTANCES,))


def _build(headers: RuntimeSources, command: Sequence[str], work: Path) -> Path:
    headers.write(work / "runtime")
    (product := work / "product").mkdir()
    declarations = [f"extern {each}" for each in _INSTANTIATIONS]
    (product / _HEADER).write_text("".join([_INCLUDES, *declarations]))
    (work / "vectors.cpp").write_text("".join([_INCLUDES, *_INSTANTIATIONS]))

    running = partial(tool_running, purpose="precompile the runtime's headers", folder=work)
    with (
        running(
            [*command, "-x", "c++-header", product / _HEADER, "-o", product / f"{_HEADER}.gch"]
        ),
        running([*command, "-c", "vectors.cpp", "-o", product / _INSTANCES]),
    ):
        pass
    return product
