"""Finds the paths that JAX gave a function's arguments and results."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import Any

from jaxlib.mlir import ir

from meshc.frontends.stablehlo import Lowered, StableHloModel
from meshc.frontends.stablehlo.attributes import members_of
from meshc.frontends.stablehlo.marks import marks_of
from meshc.frontends.stablehlo.structure import body_of, entry_point, functions_of
from meshc.ir.paths import dotted

_PATH = re.compile(r"[^\W\d]\w*([.\[].*)?")

# An argument that is called like a port, or like the outputs, would mean two things.
_RESERVED = re.compile(r"((arg|out)\d+|result)\b")


def argument_paths(model: StableHloModel, module: ir.Module) -> dict[str, str]:
    """A file has them only if it was written with its debug information, or by tt-xla."""
    if isinstance(model, Lowered):
        return _by_port("arg", _traced_paths(model))

    # An export with symbolic sizes wraps the function, and passes those sizes first.
    main = entry_point(module)
    traced = list(body_of(functions_of(module).get("_wrapped_jax_export_main", main)).arguments)
    paths = [
        each.location.name_str if isinstance(each.location, ir.NameLoc) else ""
        for each in traced[len(traced) - len(body_of(main).arguments) :]
        for _ in members_of(each.type)
    ]

    names = [marks.text("ttir.name", "") for marks in marks_of(main)]
    return _by_port("arg", names if any(names) else paths)


def result_paths(module: ir.Module) -> dict[str, str]:
    results = entry_point(module).attributes.get("res_attrs") or ()
    infos = [{entry.name: entry.attr for entry in each}.get("jax.result_info") for each in results]
    return _by_port("out", [x.value if isinstance(x, ir.StringAttr) else "" for x in infos])


def unlike(nodes: Container[str], paths: Mapping[str, str]) -> dict[str, str]:
    """Without the paths that are the name of a node already."""
    return {port: path for port, path in paths.items() if dotted(path) not in nodes}


def _traced_paths(lowered: Any) -> list[str]:
    """The module lacks those of unused arguments, and JAX has no public way to ask for them."""
    arguments = getattr(lowered._lowering, "compile_args", {}).get("all_args_info")
    return list(arguments.debug_info.arg_names or ()) if arguments else []


def _by_port(prefix: str, paths: list[str]) -> dict[str, str]:
    """Only what is a path, and tells one port from all others."""
    counts = Counter(paths)
    return {
        f"{prefix}{index}": path
        for index, path in enumerate(paths)
        if counts[path] == 1
        and _PATH.fullmatch(path)
        and not (prefix == "arg" and _RESERVED.match(path))
    }
