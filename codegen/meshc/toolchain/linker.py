"""Chooses the linker for a model's executable."""

import shutil
from contextlib import suppress
from pathlib import Path

from meshc.errors import MeshcError
from meshc.toolchain.cache import cached
from meshc.toolchain.compiler import Compiler
from meshc.toolchain.runtime import BuildProgress
from meshc.toolchain.tools import ToolError, run_tool

_USE_GOLD, _GOLD_WORKS = "-fuse-ld=gold", "gold-works"


def linker_flags(compiler: Compiler, progress: BuildProgress) -> tuple[str, ...]:
    """The user's LDFLAGS, or else gold where it works, which takes half of GNU ld's time."""
    if compiler.link_flags or not shutil.which("ld.gold"):
        return compiler.link_flags

    with suppress(MeshcError):  # A full or read-only cache may cost time, but no more.
        key = repr((_USE_GOLD, compiler))
        entry = cached(key, lambda work: _try_gold(compiler, work), progress.waiting)
        if (entry / _GOLD_WORKS).exists():
            return (_USE_GOLD,)
    return ()


def _try_gold(compiler: Compiler, work: Path) -> Path:
    (product := work / "product").mkdir()
    (work / "main.cpp").write_text("int main() {}\n")
    command = [*compiler.command, *compiler.compile_flags, _USE_GOLD, "main.cpp", "-o", "main"]
    with suppress(ToolError):
        run_tool(command, purpose="link with gold", folder=work)
        (product / _GOLD_WORKS).touch()
    return product
