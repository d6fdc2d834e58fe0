"""Writes a program as C++ that a person can read, with the CMake file that builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PurePosixPath

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from xdsl.ir import SSAValue

from meshc.backends.cpp.calls import state_entry
from meshc.backends.cpp.designs import DesignText
from meshc.backends.cpp.functions import ModelText
from meshc.backends.cpp.identifiers import Scope, identifier
from meshc.backends.cpp.literals import literal, string_literal
from meshc.backends.cpp.wrapping import Code, braces, prefixed, wrap
from meshc.backends.laid_out import LaidOutProgram, whole_shape
from meshc.custom import CustomOps
from meshc.resources import data_path
from meshc_dialects import meshc as ops
from meshc_dialects.array import CoreArray
from meshc_dialects.support import ElementType, type_of

_FILES = ("model.cpp", "model.h", "main.cpp", "CMakeLists.txt")


@dataclass(frozen=True)
class DecoderSetup:
    """What a decoder's executable needs to generate tokens, as in program/program.h."""

    vocabulary: int
    context: int
    stop_tokens: tuple[int, ...]
    refills_at: int


@dataclass(frozen=True)
class _Port:
    name: str
    shape: tuple[int, ...]
    element: ElementType


@dataclass(frozen=True)
class _Interface:
    name: str
    inputs: list[_Port]
    outputs: list[_Port]


def emit_cpp(
    program: LaidOutProgram,
    name: str,
    weights_fingerprint: int | str,
    *,
    mpi: bool = False,
    decoder: DecoderSetup | None = None,
) -> dict[str, str]:
    """The text of each file. `name` becomes the namespace, as far as C++ allows.

    Until the fingerprint is known, a C++ expression may stand for it; see `with_fingerprint`.
    """
    model = ModelText(program)
    context = {
        "program": program,
        "name": name,
        "mpi": mpi,
        "decoder": decoder,
        "namespace": _namespace(name),
        "fingerprint": _spelt(weights_fingerprint),
        "interfaces": [
            _Interface(each.name, _ports(each.inputs), _ports(each.outputs))
            for each in program.functions
        ],
        "state_ports": [_Port(op.symbol, whole_shape(op), op.element) for op in program.state],
        "weights": model.weights.members,
        "layers": model.layers,
        "functions": model.functions,
        "state": [state_entry(op, model.constants) for op in program.state],
        "designs": [DesignText(each, model.constants) for each in program.designs],
        "constants": model.constants.definitions,
    }

    environment = _environment()
    return {file: environment.get_template(f"{file}.j2").render(context) for file in _FILES}


def with_fingerprint(model_cpp: str, stand_in: str, fingerprint: int) -> str:
    """The text that `emit_cpp` would have given with this fingerprint."""
    return model_cpp.replace(f" = {stand_in},\n", f" = {_spelt(fingerprint)},\n")


def _spelt(fingerprint: int | str) -> str:
    return fingerprint if isinstance(fingerprint, str) else f"{fingerprint:#018x}"


def emit_custom_ops(custom_ops: CustomOps) -> dict[str, bytes]:
    """The files of the folder custom/, which need nothing but the runtime."""
    sources = {
        name: content
        for name, content in custom_ops.sources.items()
        if PurePosixPath(name).parts[1:] not in (("flatbuffer.h",), ("flatbuffer.cpp",))
    }
    template = _environment().get_template("custom_ops.cmake.j2")
    build = template.render(custom_ops=custom_ops, custom_sources=sources)
    return sources | {"CMakeLists.txt": build.encode()}


def _namespace(name: str) -> str:
    """The model's C++ namespace, which must not hide an op or anything else that it calls."""
    stem = identifier(name, "model")
    return Scope([*ops.OPS, "chain", "loader"]).claim(stem, f"{stem}_model")


def _ports(values: Mapping[str, SSAValue]) -> list[_Port]:
    types = {name: type_of(value) for name, value in values.items()}
    return [_Port(name, type.shape, type.element) for name, type in types.items()]


def _members(
    struct: ops.Chip | ops.MemoryPlan | ops.Submesh | CoreArray | DecoderSetup,
) -> list[Code]:
    return [
        prefixed(f".{field.name} = ", literal(getattr(struct, field.name)))
        for field in fields(struct)
    ]


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(data_path("templates", "program")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "quoted": string_literal,
        "members": _members,
        "braced": lambda values: braces(*map(literal, values)),
        "wrapped_at": wrap,
    }
    return environment
