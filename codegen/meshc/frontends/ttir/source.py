"""Prepares TTIR for MLIR's own parser, which reads an unknown dialect's ops in generic form."""

import re
from math import prod

from jaxlib.mlir import ir

from meshc.errors import MeshcError
from meshc.frontends.stablehlo.meshes import MOST_CHIPS, Mesh, too_many_chips
from meshc.frontends.stablehlo.settings import Settings
from meshc.frontends.stablehlo.source import TextFormat
from meshc.frontends.stablehlo.structure import reachable_ops
from meshc.frontends.ttir import REVISION

_TENSOR = rb"(tensor<[^<>]*>)"

# The few ops that have a syntax of their own. Each stays on its line.
_RESPELLINGS = {
    rb"ttcore\.device_module\b": rb"builtin.module",
    rb"= ttir\.empty\(\) *:": rb'= "ttir.empty"() : () ->',
    rb"= ttir\.to_layout (%[^,\s]+), %\S+ : " + _TENSOR + rb" into [^\n]*? -> " + _TENSOR: (
        rb'= "ttir.typecast"(\1) : (\2) -> \3'
    ),
}

_MESH = re.compile(r'<\s*"[^"]*"\s*=\s*(\d{1,9}(?:\s*x\s*\d{1,9})*)\s*>')


def _in_generic_form(text: bytes) -> bytes:
    for pattern, replacement in _RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return text


TTIR = TextFormat(
    name="TTIR", cure=f"meshc reads what tt-mlir {REVISION} prints", prepare=_in_generic_form
)


def mesh_of(module: ir.Module) -> Mesh:
    """The module's mesh, or else the one that its `mesh_shard` ops imply."""
    attributes = module.operation.attributes
    if "ttcore.meshes" not in attributes:
        mesh = _implied_mesh(module)
    else:
        listed = _MESH.findall(str(attributes["ttcore.meshes"]))
        meshes = {tuple(map(int, sizes.split("x"))) for sizes in listed}
        if len(meshes) != 1 or 0 in (mesh := meshes.pop()):
            raise MeshcError(
                f"the module has {attributes['ttcore.meshes']}, but meshc needs one mesh; "
                'write it as #ttcore.meshes<[<"mesh" = 2x4>]>'
            )

    if prod(mesh) > MOST_CHIPS:
        raise too_many_chips("the module names", prod(mesh))
    return mesh


def _implied_mesh(module: ir.Module) -> Mesh:
    sizes: dict[int, int] = {}
    for op in (op for op in reachable_ops(module) if op.name == "ttir.mesh_shard"):
        settings = Settings(op.attributes)
        try:
            dims, counts = settings.integers("shard_dims"), settings.integers("shard_shape")
            for axis, dim in enumerate(dims):
                if dim >= 0 and dims.count(dim) == 1:
                    sizes[axis] = max(sizes.get(axis, 1), counts[dim])
        except (ValueError, IndexError):
            continue  # Its lowering says what is wrong.
    return (sizes.get(0, 1), sizes.get(1, 1)) if sizes else ()
