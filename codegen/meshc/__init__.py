"""Compiles models into programs that run on an emulated mesh of accelerator chips."""

from importlib import import_module
from typing import TYPE_CHECKING

from meshc.errors import MeshcError

if TYPE_CHECKING:
    from meshc import onnx_backend, ops
    from meshc.api import compile
    from meshc.decoding import Decoder, compile_decoder
    from meshc.execution import CompiledModel
    from meshc.explore.sweeping import sweep
    from meshc.explore.tuning import Tuning, tune
    from meshc.tracer import Mesh, MeshArray, Placeholder, jit, open_mesh

__all__ = [
    "CompiledModel",
    "Decoder",
    "Mesh",
    "MeshArray",
    "MeshcError",
    "Placeholder",
    "Tuning",
    "compile",
    "compile_decoder",
    "jit",
    "onnx_backend",
    "open_mesh",
    "ops",
    "sweep",
    "tune",
]

# The compiler is imported when it is first used, so that `meshc --help` is instant.
_HOMES = {
    "CompiledModel": "meshc.execution",
    "Decoder": "meshc.decoding",
    "Mesh": "meshc.tracer",
    "MeshArray": "meshc.tracer",
    "Placeholder": "meshc.tracer",
    "Tuning": "meshc.explore.tuning",
    "compile": "meshc.api",
    "compile_decoder": "meshc.decoding",
    "jit": "meshc.tracer",
    "open_mesh": "meshc.tracer",
    "sweep": "meshc.explore.sweeping",
    "tune": "meshc.explore.tuning",
}


if not TYPE_CHECKING:

    def __getattr__(name):
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        if name in __all__:
            return import_module(f"meshc.{name}")
        raise AttributeError(f"module 'meshc' has no attribute '{name}'")

    def __dir__():
        return sorted({*globals(), *__all__})
