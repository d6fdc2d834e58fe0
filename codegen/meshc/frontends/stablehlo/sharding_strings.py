"""Shardy's meshes and shardings as torch_xla writes them: as strings among frontend attributes."""

import re

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from meshc.errors import MeshcError
from meshc.frontends.stablehlo.marks import FRONTEND_ATTRIBUTES
from meshc.frontends.stablehlo.settings import Settings
from meshc.frontends.stablehlo.shardings import ANNOTATION, mesh_of
from meshc.frontends.stablehlo.structure import entry_point

SHARDING = "xla.sdy.sharding"
_MESHES = "xla.sdy.meshes"


def adopt_sharding_strings(module: ir.Module) -> None:
    """Declares the meshes, and annotates the entry point's arguments."""
    attributes, function = module.operation.attributes, entry_point(module)
    settings = Settings(attributes.get(FRONTEND_ATTRIBUTES, {}))
    if not settings.has(_MESHES):
        return

    try:
        for mesh in ir.DictAttr(_parsed(settings.text(_MESHES))):
            if mesh.name not in ir.SymbolTable(module.operation):
                sdy.MeshOp(mesh.name, sdy.MeshAttr(mesh.attr), ip=ir.InsertionPoint(module.body))
        if "arg_attrs" in function.attributes:
            annotated = [_annotated(own, module) for own in function.attributes["arg_attrs"]]
            function.attributes["arg_attrs"] = ir.ArrayAttr.get(annotated)
    except (ValueError, TypeError) as error:
        raise MeshcError(
            f"the module's shardings are not valid: {error}; export it again"
        ) from None


def sharding_from(text: str, module: ir.Module) -> ir.Attribute | None:
    """The annotation that a string spells, or None if the module lacks its mesh."""
    annotation = _parsed(text)
    if sdy.TensorShardingPerValueAttr.isinstance(annotation):
        (annotation,) = sdy.TensorShardingPerValueAttr(annotation).shardings
    if not sdy.TensorShardingAttr.isinstance(annotation):
        raise ValueError(f"{text} is not a sharding")

    sharding = sdy.TensorShardingAttr(annotation)
    is_named = isinstance(sharding.mesh_or_ref, ir.FlatSymbolRefAttr)
    if is_named and sharding.mesh_or_ref.value not in ir.SymbolTable(module.operation):
        return None

    # tt-xla numbers the axes where it does not know their names yet.
    axes = [sdy.MeshAxisAttr(axis).name for axis in mesh_of(sharding, module).axes]
    names = {f"mesh_idx_{i}": name for i, name in enumerate(axes)} | {name: name for name in axes}

    def named(axis: re.Match[str]) -> str:
        if axis[1] not in names:
            raise ValueError(f"the mesh of {text} has no axis '{axis[1]}'")
        return str(ir.StringAttr.get(names[axis[1]]))

    return _parsed(re.sub(r'"([^"]*)"', named, str(annotation)))


def _annotated(attributes: ir.DictAttr, module: ir.Module) -> ir.DictAttr:
    own = {each.name: each.attr for each in attributes}
    settings = Settings(own.get(FRONTEND_ATTRIBUTES, {}))
    if settings.has(SHARDING) and (sharding := sharding_from(settings.text(SHARDING), module)):
        own.setdefault(ANNOTATION, sharding)
    return ir.DictAttr.get(own)


def _parsed(text: str) -> ir.Attribute:
    try:
        return ir.Attribute.parse(text)
    except ir.MLIRError:
        raise ValueError(f"MLIR cannot read {text}") from None
