"""Compiles an emitted folder's own two files and links them against the cached runtime."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from meshc.custom import CustomOps
from meshc.toolchain.custom_ops import INCLUDES, custom_objects, explain_link_failure
from meshc.toolchain.headers import precompiled_header
from meshc.toolchain.linker import linker_flags
from meshc.toolchain.mpi import SOURCES as MPI_SOURCES
from meshc.toolchain.mpi import Mpi
from meshc.toolchain.runtime import BuildProgress, RuntimeLibrary
from meshc.toolchain.sources import RuntimeSources
from meshc.toolchain.tools import ToolError, run_tool, tool_running

LINKED_FINGERPRINT = "::meshc_weights_fingerprint"
"""What model.cpp has for the fingerprint of its weights while it is compiled."""

_DECLARATION = "extern const unsigned long long meshc_weights_fingerprint"

# The model only calls into the runtime, so optimising it would cost seconds and gain nothing.
_FLAGS = ("-std=c++20", "-O0", "-Wall", "-Wextra", "-pthread", *INCLUDES)


def build_executable(
    folder: Path,
    sources: RuntimeSources,
    runtime: RuntimeLibrary,
    write_weights: Callable[[], int],
    *,
    custom_ops: CustomOps,
    progress: BuildProgress,
    mpi: Mpi | None = None,
) -> int:
    """Writes `folder`/model, as the folder's CMakeLists.txt would.

    The weights are written while the compiler runs, so their fingerprint is only linked in. It is
    also the result.
    """
    compiler = runtime.compiler
    command = [*compiler.command, *_FLAGS, *runtime.options, *compiler.compile_flags]
    header = precompiled_header(sources, runtime, command, progress)
    custom = custom_objects(custom_ops, runtime, progress) if custom_ops else []
    link_flags = [*linker_flags(compiler, progress), *(mpi.link_flags if mpi else ())]
    command += mpi.compile_flags if mpi else ()

    # The assembler of a compiler that was stopped may still be writing.
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as name:
        scratch = Path(name).absolute()
        declaration, definition = scratch / "fingerprint.h", scratch / "fingerprint.cpp"
        declaration.write_text(f"{_DECLARATION};\n")

        # As one unit, the two files instantiate the templates of their headers only once.
        units: dict[str, Sequence[str | Path]] = {
            "model.cpp": [*header.flags, "-include", declaration, "-include", "main.cpp"]
        }
        units |= {f"runtime/{source}": [] for source in (MPI_SOURCES if mpi else ())}
        objects = [scratch / f"{Path(source).stem}.o" for source in units]

        with ExitStack() as running:
            for (source, flags), output in zip(units.items(), objects, strict=True):
                arguments = [*command, *flags, "-pipe", "-c", source, "-o", output]
                running.enter_context(
                    tool_running(arguments, purpose=f"compile {source}", folder=folder)
                )
            fingerprint = write_weights()

        definition.write_text(f"{_DECLARATION} = {fingerprint:#x};\n")
        inputs = runtime.link_inputs([*custom, *objects, *header.objects, definition])
        try:
            link = [*command, *inputs, *link_flags, "-o", "model"]
            run_tool(link, purpose="link the model", folder=folder)
        except ToolError as error:
            raise explain_link_failure(error, custom_ops) from None
    return fingerprint
