"""Emits the C++ include root: the support headers, and a folder for each dialect."""

from collections.abc import Iterator, Sequence

from meshc.spec import lowering
from meshc.spec.emit import cpp_code
from meshc.spec.emit.cpp_parts import CppParts
from meshc.spec.emit.shadowing import hidden_in, respelled
from meshc.spec.emit.templating import fixed_files, render_template
from meshc.spec.model import Dialect, Op, Spec
from meshc.spec.names import snake_case
from meshc.spec.tree import Procedure
from meshc.spec.types import Named

_FILES = (
    *("enums.h", "attributes.h", "verifiers.h", "formulas.h", "ops.h"),
    *("enums.cpp", "attributes.cpp", "verifiers.cpp"),
)
_RUNTIME_FILES = ("execute.h", "formulas.cpp", "ops.cpp")


def emit_cpp(spec: Spec, dialects: Sequence[Dialect]) -> Iterator[tuple[str, str]]:
    """The path and text of each C++ file.

    The support headers come with the first dialect of the spec.
    """
    if dialects[0] is spec.dialects[0]:
        for name, text in fixed_files("cpp/spec", "*.h", "//"):
            yield f"cpp/spec/{name}", text

    for written in dialects:
        dialect = with_qualified_names(written, spec)
        parts = CppParts(spec, dialect)
        values = {
            "dialect": dialect,
            "earlier": spec.before(dialect),
            "inherited": _inherited_types(dialect, spec),
            "functions": lowering.free_functions(dialect),
            "procedures": {op.mnemonic: _procedures(op) for op in dialect.ops},
            "runnable": [op for op in dialect.ops if "compile_time" not in op.traits],
            "lowering": lowering,
            "parts": parts,
            "writer": parts.writer,
            "comment": cpp_code.comment,
            "quoted": cpp_code.quoted,
            "snake_case": snake_case,
        }

        for name in _FILES + _RUNTIME_FILES * dialect.runtime:
            yield f"cpp/{dialect.name}/{name}", render_template(f"cpp/{name}.jinja", **values)


def with_qualified_names(dialect: Dialect, spec: Spec) -> Dialect:
    """A dialect in which C++ cannot take a user's definition for one of meshc's, or the reverse.

    Calls of a user's functions are always qualified, since their arguments bring in all of meshc's.
    """
    built_in = {each.name for each in spec.dialects if each.is_built_in}
    if dialect.is_built_in or not built_in:
        return dialect

    hidden = hidden_in(dialect, spec)

    def types(owner: str, name: str) -> str:
        return cpp_code.qualified(owner, name) if (owner, name) in hidden else name

    def calls(owner: str, name: str) -> str:
        return types(owner, name) if owner in built_in else cpp_code.qualified(owner, name)

    return respelled(dialect, types, calls)


def _inherited_types(dialect: Dialect, spec: Spec) -> list[Named]:
    """The types that get a using-declaration, so that none of the runtime's can get in the way."""
    hidden = hidden_in(dialect, spec)
    return [
        definition.type
        for each in spec.before(dialect)
        for definition in (*each.enums, *each.structures, *each.counters * (not each.is_built_in))
        if (each.name, definition.name) not in hidden
    ]


def _procedures(op: Op) -> list[Procedure]:
    """The functions that are generated for an op.

    Built-in kernels count their own arithmetic, so only a custom one needs its flops.
    """
    counter = lowering.flop_counter(op)
    inference, _ = lowering.op_procedures(op)
    counters = [counter] if counter and op.kernel else []
    return [inference, *lowering.verifier_parts(op), *counters]
