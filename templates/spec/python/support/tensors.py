"""Tensor types as plain values, and their builtin form in the IR."""

import operator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from .elements import ElementType, byte_size
from .messages import failure
from .records import RecordAttr, wrap

_TO_XDSL: dict[ElementType, Attribute] = {
    ElementType.bool: builtin.i1,
    **{ElementType(f"i{bits}"): builtin.IntegerType(bits) for bits in (8, 16, 32, 64)},
    **{
        element: builtin.IntegerType(8 * byte_size(element), builtin.Signedness.UNSIGNED)
        for element in (ElementType.u8, ElementType.u16, ElementType.u32, ElementType.u64)
    },
    ElementType.f16: builtin.f16,
    ElementType.bf16: builtin.bf16,
    ElementType.f32: builtin.f32,
    ElementType.f64: builtin.f64,
}
_FROM_XDSL = {attribute: element for element, attribute in _TO_XDSL.items()}

# xDSL's types never change, so each keeps its plain form under this name once that is known.
_PLAIN_FORM = "_plain_form"


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    element: ElementType
    layout: Any = None
    """An attribute that implements the dialect's layout interface, or None."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(map(operator.index, self.shape)))

    @property
    def rank(self) -> int:
        return len(self.shape)


@lru_cache(maxsize=4096)
def to_xdsl(type: TensorType) -> builtin.TensorType[Attribute]:
    encoding = builtin.NoneAttr() if type.layout is None else wrap(type.layout)
    converted = builtin.TensorType(_TO_XDSL[type.element], type.shape, encoding)
    vars(converted)[_PLAIN_FORM] = type
    return converted


def from_xdsl(type: Attribute) -> TensorType:
    known: dict[str, TensorType] = vars(type)
    if _PLAIN_FORM not in known:
        known[_PLAIN_FORM] = _convert(type)
    return known[_PLAIN_FORM]


def type_of(value: SSAValue) -> TensorType:
    known: TensorType | None = getattr(type := value.type, _PLAIN_FORM, None)
    return known or from_xdsl(type)


def _convert(type: Attribute) -> TensorType:
    if not isinstance(type, builtin.TensorType) or any(size < 0 for size in type.get_shape()):
        raise failure("{} is not a tensor of static shape", type)
    if type.element_type not in _FROM_XDSL:
        raise failure("tensors cannot hold {}", type.element_type)
    if not isinstance(type.encoding, builtin.NoneAttr | RecordAttr):
        raise failure("{} is not a layout", type.encoding)

    layout = type.encoding.data if isinstance(type.encoding, RecordAttr) else None
    return TensorType(type.get_shape(), _FROM_XDSL[type.element_type], layout)
