"""Reads a module through jaxlib's bindings of MLIR."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import accumulate
from pathlib import Path

from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

from meshc.errors import MeshcError, did_you_mean, refuse_lfs_pointer
from meshc.frontends.common.front_end import Entry
from meshc.frontends.common.limits import MAX_BRACKETS, check_node_count, read_mlir
from meshc.frontends.stablehlo import BYTECODE_MAGIC, Lowered, StableHloModel
from meshc.frontends.stablehlo.locations import position
from meshc.frontends.stablehlo.structure import functions_of, lift_inner_module, ops_in
from meshc.writing import scratch_folder


@dataclass(frozen=True)
class TextFormat:
    """A dialect's text, as messages speak of it."""

    name: str
    cure: str

    prepare: Callable[[bytes], bytes] = bytes
    """Respells what MLIR cannot parse without the dialect."""


STABLEHLO = TextFormat("StableHLO", "write the file from jax.jit(f).lower(...).as_text()")

# Strings, comments and arrows may hold brackets that open or close nothing.
_NOT_BRACKETS = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|//.*|->')
_DEPTH_CHANGES = dict.fromkeys(b"([{<", 1) | dict.fromkeys(b")]}>", -1)


def new_context() -> ir.Context:
    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)

    context = ir.Context()
    context.allow_unregistered_dialects = True  # Tenstorrent's `ttcore` and `ttir`.
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for dialect in (stablehlo, chlo, sdy):
        dialect.register_dialect(context)
    mhlo.register_mhlo_dialect(context)
    return context


def read_module(
    model: StableHloModel, format: TextFormat = STABLEHLO, entry: Entry | None = None
) -> ir.Module:
    """A verified module in the current context, which the caller is free to change."""
    if isinstance(model, Lowered):
        return ir.Module.parse(bytecode_of(model.compiler_ir("stablehlo")))

    path = Path(model)
    contents = _read(path)
    refuse_lfs_pointer(path, contents)
    try:
        if contents.startswith(BYTECODE_MAGIC):
            module = _from_bytecode(contents)
        else:
            _check_brackets(path, contents, format)
            module = _from_text(path, contents, format)
    except ir.MLIRError as error:
        raise _invalid(path, contents, format, _complaint(error)) from error
    except ValueError as error:
        raise _invalid(path, contents, format, str(error)) from error

    lift_inner_module(module, entry)
    # MLIR counts a block's ops at once, where a walk over so many would take a minute.
    for function in functions_of(module).values():
        check_node_count(sum(len(block.operations) for block in function.regions[0].blocks))
    return module


def bytecode_of(module: ir.Module) -> bytes:
    buffer = BytesIO()
    module.operation.write_bytecode(buffer)
    return buffer.getvalue()


def _complaint(error: ir.MLIRError) -> str:
    """The first thing that MLIR objects to, without its dump of the op."""
    for diagnostic in error.error_diagnostics:
        where = position(ir.Location.from_attr(diagnostic.location.attr))
        return f"{diagnostic.message} ({where})" if where else str(diagnostic.message)
    return str(error.message)


def _read(path: Path) -> bytes:
    try:
        return read_mlir(path)
    except FileNotFoundError as error:
        neighbours = (str(found) for found in path.parent.glob("*.mlir"))
        suggestion = did_you_mean(str(path), neighbours)
        raise MeshcError(f"there is no model file {path}{suggestion}") from error
    except OSError as error:
        raise MeshcError(f"cannot read {path}: {error.strerror}") from error


def _check_brackets(path: Path, text: bytes, format: TextFormat) -> None:
    """Refuses text that nests so deep that MLIR's parser would overflow the stack."""
    others = bytes(byte for byte in range(256) if byte not in _DEPTH_CHANGES)
    brackets = _NOT_BRACKETS.sub(b"", text).translate(None, others)

    if max(accumulate(map(_DEPTH_CHANGES.__getitem__, brackets)), default=0) > MAX_BRACKETS:
        raise MeshcError(
            f"the brackets in {path} nest over {MAX_BRACKETS} deep, which is the limit; "
            f"{format.cure}"
        )


def _from_text(path: Path, text: bytes, format: TextFormat) -> ir.Module:
    if (prepared := format.prepare(text)) == text:
        module = ir.Module.parseFile(str(path))
    else:
        # Only a file gives its name to the locations of its ops.
        with scratch_folder("a copy of the model") as folder:
            (copy := folder / path.name).write_bytes(prepared)
            module = ir.Module.parseFile(str(copy))

    return _from_bytecode(bytecode_of(module)) if _is_versioned(module) else module


def _is_versioned(module: ir.Module) -> bool:
    return any(op.name.startswith("vhlo.") for op in ops_in(module.body))


def _from_bytecode(contents: bytes) -> ir.Module:
    # Parsing first turns damage into an exception. The deserialiser would print it.
    module = ir.Module.parse(contents)
    if _is_versioned(module):
        return stablehlo.deserialize_portable_artifact(module.context, contents)
    return module


def _invalid(path: Path, contents: bytes, format: TextFormat, reason: str) -> MeshcError:
    if b"= meshc." in contents:
        return MeshcError(f"{path} holds meshc's own IR, not StableHLO; give it to `meshc opt`")
    return MeshcError(f"{path} is not valid {format.name}: {reason}; {format.cure}")
