"""Emits the Python package: the support library, and a subpackage for each dialect."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from meshc.spec import lowering
from meshc.spec.emit import python_code
from meshc.spec.emit.python_classes import PythonClasses
from meshc.spec.emit.shadowing import hidden_in, respelled
from meshc.spec.emit.templating import NOTICE, fixed_files, render_template
from meshc.spec.emit.wrapping import WIDTH
from meshc.spec.model import Dialect, Spec
from meshc.spec.names import words

_STANDARD_NAMES = {
    "collections.abc": words("Mapping Sequence"),
    "dataclasses": words("KW_ONLY dataclass"),
    "functools": words("cache"),
    "typing": words("Any TypeAlias"),
}
_XDSL_NAMES = {"xdsl.ir": words("Dialect SSAValue")}
_SUPPORT_NAMES = words("""
    BOOL ELEMENT_TYPE FLOAT FLOATS INT INTEGERS NUMBERS STRING Array AttributeValue ElementType
    EnumOf ListOf OneOf OpDefinition OperandValue OptionalOf Parameter PropertiesAttr Record
    RecordAttr RecordOf ResultValue Signature SpecOp SpelledEnum SpelledFlags TensorDefinition
    TensorType byte_size ceil_div expect_type failure guarded is_float is_integer is_signed max_of
    checked_shape fit narrow numerics present prod min_of range_of sum_of
""")
_MODULES = ("enums", "attributes", "verifiers", "ops")


def emit_python(spec: Spec, dialects: Sequence[Dialect]) -> Iterator[tuple[str, str]]:
    """The path and text of each Python file.

    Dialects of the spec that are not among `dialects` are imported from their own packages.
    """
    root = f"python/{spec.package}"
    packages = {dialect.name: f"{dialect.package}." for dialect in spec.dialects}
    packages |= {dialect.name: ".." for dialect in dialects}

    yield f"{root}/__init__.py", f'# {NOTICE}\n\n"""One subpackage for each dialect."""\n'
    yield f"{root}/py.typed", f"# {NOTICE}\n"

    if packages[spec.dialects[0].name] == "..":
        for name, text in fixed_files("python/support", "*.py", "#"):
            yield f"{root}/support/{name}", text

    for dialect in dialects:
        for module, text in _modules(spec, dialect, packages):
            yield f"{root}/{dialect.name}/{module}.py", text


def _modules(
    spec: Spec, dialect: Dialect, packages: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    sources = dict.fromkeys(_SUPPORT_NAMES, f"{packages[spec.dialects[0].name]}support")
    for earlier in spec.before(dialect):
        for names in _public_names(earlier).values():
            sources |= dict.fromkeys(names, f"{packages[earlier.name]}{earlier.name}")

    # What a later definition hides is imported under a name that no spec can have.
    aliases = {(owner, name): f"{owner}_{name}_" for owner, name in hidden_in(dialect, spec)}
    imported = {alias: f"{name} as {alias}" for (_, name), alias in aliases.items()}
    sources |= {alias: f"{packages[owner]}{owner}" for (owner, _), alias in aliases.items()}

    def spelling(owner: str, name: str) -> str:
        return aliases.get((owner, name), name)

    if aliases:
        spec, dialect = respelled((spec, dialect), spelling, spelling)

    public = _public_names(dialect)
    values = {
        "dialect": dialect,
        "classes": PythonClasses(spec),
        "functions": lowering.free_functions(dialect),
        "python": python_code,
        "exported": _sorted_names((name for names in public.values() for name in names), fold=str),
    }

    for module in (*_MODULES, "__init__"):
        text = render_template(f"python/{module}.py.jinja", **values)
        own = public.get(module, [])
        available = {name: source for name, source in sources.items() if name not in own}
        also = public if module == "__init__" else {}
        yield module, _with_imports(text, available, imported, also)

        sources |= dict.fromkeys(own, f".{module}")
        if module == "verifiers":
            sources["verifiers"] = "."


def _public_names(dialect: Dialect) -> dict[str, list[str]]:
    attributes = [each.name for each in (*dialect.structures, *dialect.counters)]
    attributes += [f"{attribute.name}Attr" for attribute in dialect.attributes]
    attributes += [procedure.name for procedure in lowering.free_functions(dialect)]

    return {
        "enums": [enum.name for enum in dialect.enums],
        "attributes": attributes,
        "verifiers": [
            f"{verb}_{op.mnemonic}" for op in dialect.ops for verb in ("infer", "verify")
        ],
        "ops": ["DIALECT", "OPS", *(f"{op.name}Op" for op in dialect.ops)],
    }


def _with_imports(
    text: str, sources: Mapping[str, str], renamed: Mapping[str, str], also: Mapping[str, list[str]]
) -> str:
    """Adds, below the module's docstring, imports of just the names that it uses."""
    used = {
        node.id
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    if "@cache" not in text:
        used.discard("cache")  # Then it is an operand's name.
    local: dict[str, list[str]] = {f".{module}": names for module, names in also.items()}
    for name in used & sources.keys():
        local.setdefault(sources[name], []).append(renamed.get(name, name))

    external = {module: names for module, names in local.items() if not module.startswith(".")}
    relative = {module: names for module, names in local.items() if module.startswith(".")}
    sections = [
        [] if also else ["from __future__ import annotations"],
        _imports({module: names & used for module, names in _STANDARD_NAMES.items()}),
        ["import numpy as np"] * ("np" in used)
        + _imports({module: names & used for module, names in _XDSL_NAMES.items()}),
        _imports(external),
        _imports(relative),
    ]

    notice, docstring, body = text.partition('"""\n\n') if '"""\n\n' in text else (text, "\n", "")
    imports = "\n\n".join("\n".join(section) for section in sections if section)
    return f"{notice}{docstring}{imports}\n\n{body}".rstrip() + "\n"


def _imports(names_by_module: Mapping[str, Iterable[str]]) -> list[str]:
    lines = []

    for module in sorted(names_by_module, key=lambda module: (module[:2] != "..", module)):
        names = _sorted_names(names_by_module[module])
        line = f"from {module} import {', '.join(names)}"

        if len(line) > WIDTH:
            line = f"from {module} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
        if names:
            lines.append(line)
    return lines


def _sorted_names(names: Iterable[str], fold: Callable[[str], str] = str.lower) -> list[str]:
    """Sorts names as isort does: constants, classes, then functions, with numbers by value.

    Linters fold case in imports, but not in `__all__`.
    """

    def key(name: str) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), fold(name))
        return 0 if name.isupper() and len(name) > 1 else 1 if name[0].isupper() else 2, padded

    return sorted(sorted(names), key=key)
