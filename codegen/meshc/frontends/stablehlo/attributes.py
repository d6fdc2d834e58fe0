"""MLIR's types and constants, as NumPy's."""

from math import prod

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from meshc.frontends.common.dtypes import DType
from meshc.frontends.common.limits import MAX_RANK
from meshc.ir.arrays import Array

_BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)

_DTYPES: dict[str, DType] = {
    "i1": np.dtype(np.bool_),
    "bf16": _BFLOAT16,
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"si{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def dtype_of(type: ir.Type) -> DType:
    return _DTYPES[str(ir.RankedTensorType(type).element_type)]


def shape_of(type: ir.Type) -> tuple[int, ...]:
    return tuple(ir.RankedTensorType(type).shape)


def members_of(type: ir.Type) -> list[ir.Type]:
    """The types in a tuple, however deep. Any other type is its own only member."""
    if not isinstance(type, ir.TupleType):
        return [type]
    return [member for i in range(type.num_types) for member in members_of(type.get_type(i))]


def is_dynamic(type: ir.Type) -> bool:
    return isinstance(type, ir.ShapedType) and not type.has_static_shape


def unsupported_part(type: ir.Type) -> str | None:
    """What keeps values of a type off the device, if anything."""
    for member in members_of(type):
        if is_dynamic(member):
            return "sizes that are not known at compile time"
        if not isinstance(member, ir.RankedTensorType):
            return f"values of type {member}"
        if str(member.element_type) not in _DTYPES:
            return f"{member.element_type} elements"
        if member.rank > MAX_RANK:
            return f"over {MAX_RANK} dimensions"
    return None


def array_of(attribute: ir.Attribute) -> Array:
    """A dense constant. A repeated value takes no memory."""
    dense = ir.DenseElementsAttr(attribute)
    shape, dtype = shape_of(dense.type), dtype_of(dense.type)
    if prod(shape) == 0:
        return np.empty(shape, dtype)
    if dtype == _BFLOAT16:
        return _bfloat16_array(dense, shape)

    view = np.asarray(dense)
    return np.broadcast_to(view.flat[0], shape) if dense.is_splat else view.copy()


def _bfloat16_array(dense: ir.DenseElementsAttr, shape: tuple[int, ...]) -> Array:
    """A bf16 constant, read from its text, since the bindings give no buffer for this type."""
    if dense.is_splat:
        return np.broadcast_to(_BFLOAT16.type(ir.FloatAttr(dense.get_splat_value()).value), shape)

    # A large constant prints as its bytes, and MLIR's interpreter widens a small one.
    if (text := str(dense)).startswith('dense<"0x'):
        return np.frombuffer(bytes.fromhex(text.split('"')[1][2:]), _BFLOAT16).reshape(shape)

    module, wide = ir.Module.create(), ir.RankedTensorType.get(shape, ir.F32Type.get())
    main = func.FuncOp("main", ([], [wide]), ip=ir.InsertionPoint(module.body))
    with ir.InsertionPoint(main.add_entry_block()):
        func.ReturnOp([stablehlo.convert(wide, stablehlo.constant(dense))])
    return array_of(stablehlo.eval_module(module, [])[0]).astype(_BFLOAT16)
