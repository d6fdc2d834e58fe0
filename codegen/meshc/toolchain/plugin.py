"""Links the plug-in that runs flatbuffers with custom ops: the runner, with those ops in it."""

import sys
from collections.abc import Sequence
from pathlib import Path

from meshc.custom import CustomOps
from meshc.toolchain.cache import cached
from meshc.toolchain.custom_ops import FLAGS, INCLUDES, custom_objects, explain_link_failure
from meshc.toolchain.runner import SHARED_FLAGS, Runner, flatbuffer_runner
from meshc.toolchain.runtime import BuildProgress
from meshc.toolchain.sources import RuntimeSources
from meshc.toolchain.tools import ToolError, run_tool

# A function that a kernel fails to define must be found now, and not as the plug-in is loaded.
_LINK_FLAGS = (*SHARED_FLAGS, "-ldl", *(() if sys.platform == "darwin" else ("-Wl,-z,defs",)))

_ENTRY = """\
#include "flatbuffer/plugin.h"
{includes}
[[gnu::constructor]] static void register_custom_ops() {{
  meshc::flatbuffer::own_plugin_fingerprint = {fingerprint:#x};
{calls}}}
"""


def custom_plugin(custom_ops: CustomOps, progress: BuildProgress) -> Path:
    """Takes it from the cache, after building it and all that it holds there if need be."""
    runner = flatbuffer_runner(progress)
    objects = custom_objects(custom_ops, runner.runtime, progress)

    key = repr((custom_ops.plugin_name, runner.library.parent.name))
    entry = cached(key, lambda work: _build(custom_ops, objects, runner, work), progress.waiting)
    return entry / custom_ops.plugin_name


def _build(custom_ops: CustomOps, objects: Sequence[Path], runner: Runner, work: Path) -> Path:
    runtime, compiler, product = runner.runtime, runner.runtime.compiler, work / "product"

    RuntimeSources.installed(with_runner=True).write(work / "runtime")
    RuntimeSources(custom_ops.sources).write(work / "custom")
    (work / "entry.cpp").write_text(_entry_source(custom_ops))
    product.mkdir()

    command = [*compiler.command, *FLAGS, *INCLUDES, *runtime.options, *compiler.compile_flags]
    inputs = runtime.link_inputs([*objects, "entry.cpp", *runner.objects])
    output = product / custom_ops.plugin_name
    try:
        run_tool(
            [*command, *inputs, *_LINK_FLAGS, *compiler.link_flags, "-o", output],
            purpose="link the custom ops",
            folder=work,
        )
    except ToolError as error:
        raise explain_link_failure(error, custom_ops) from None
    return product


def _entry_source(custom_ops: CustomOps) -> str:
    files, functions = (
        ("flatbuffer.cpp", "formulas.h"),
        ("register_formulas", "register_op_readers"),
    )
    return _ENTRY.format(
        includes="".join(f'#include "{d}/{file}"\n' for d in custom_ops.bound for file in files),
        calls="".join(f"  {d}::{name}();\n" for d in custom_ops.bound for name in functions),
        fingerprint=custom_ops.fingerprint,
    )
