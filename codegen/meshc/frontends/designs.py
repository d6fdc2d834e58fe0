"""The front end for meshc's own IR, with a design for an array that was written by hand."""

import re
from pathlib import Path

from meshc.file_claims import claim_input
from meshc.frontends.common.front_end import FrontEnd, ImportOptions
from meshc.frontends.common.limits import read_mlir
from meshc.ir.program import Program
from meshc.ir.text import read_program
from meshc_dialects.meshc import ParameterOp

_DESIGN = re.compile(rb"^[ \t]*array\.design\b", re.MULTILINE)


def _holds_a_design(model: object) -> bool:
    if not isinstance(model, str | Path) or Path(model).suffix != ".mlir":
        return False
    try:
        return bool(_DESIGN.search(read_mlir(Path(model))))
    except (OSError, ValueError):
        return False


def _load(model: str | Path, options: ImportOptions) -> Program:
    program = read_program(Path(model), options.custom_ops.dialects)
    for op in program.ops():
        if isinstance(op, ParameterOp):
            claim_input(program.store.directory / op.file)
    return program


FRONT_END = FrontEnd(reads=_holds_a_design, load=_load, is_verbatim=True)
