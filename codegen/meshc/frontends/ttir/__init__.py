"""Imports TTIR, the IR of tt-mlir. Only this module can be imported without jaxlib."""

import re
from importlib.util import find_spec
from pathlib import Path

from meshc.errors import MeshcError
from meshc.frontends.common.front_end import FrontEnd, ImportOptions
from meshc.frontends.common.limits import read_mlir
from meshc.ir.program import Program

REVISION = "19c86fca (August 2026)"
"""The revision of tt-mlir whose ops are read. The dialect changes often."""

# StableHLO may name TTIR's ops in comments, and has attributes such as `ttir.name`.
_OP = re.compile(rb'"ttir\.\w+"\s*\(|=\s*ttir\.\w|ttcore\.device_module')
_COMMENT = re.compile(rb"//.*")


def is_ttir(model: object) -> bool:
    """Whether a model is an .mlir file with TTIR's ops."""
    if not isinstance(model, str | Path) or Path(model).suffix.lower() != ".mlir":
        return False
    try:
        text = read_mlir(Path(model))
    except OSError:
        return False
    return (b"ttir." in text or b"ttcore." in text) and bool(_OP.search(_COMMENT.sub(b"", text)))


def _load(model: str | Path, options: ImportOptions) -> Program:
    if find_spec("jaxlib") is None:
        raise MeshcError("reading TTIR needs jaxlib; run `pip install 'meshc[jax]'`")
    if options.extra_outputs:
        raise MeshcError("TTIR's values have no names; return them from the function")

    from meshc.frontends.ttir.load import load_ttir

    return load_ttir(Path(model), options)


FRONT_END = FrontEnd(reads=is_ttir, load=_load)
