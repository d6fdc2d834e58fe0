"""The types of a tensor's elements."""

from enum import Enum


class ElementType(Enum):
    bool = "bool"
    i8 = "i8"
    i16 = "i16"
    i32 = "i32"
    i64 = "i64"
    u8 = "u8"
    u16 = "u16"
    u32 = "u32"
    u64 = "u64"
    f16 = "f16"
    bf16 = "bf16"
    f32 = "f32"
    f64 = "f64"

    __hash__ = object.__hash__  # Each case exists once, and Enum's own hash is slow.

    def __str__(self) -> str:
        return self.value


INTEGERS = tuple(element for element in ElementType if element.value[0] in "iu")
FLOATS = (ElementType.f16, ElementType.bf16, ElementType.f32, ElementType.f64)
NUMBERS = INTEGERS + FLOATS


def is_float(element: ElementType) -> bool:
    return element in FLOATS


def is_integer(element: ElementType) -> bool:
    return element in INTEGERS


def is_signed(element: ElementType) -> bool:
    """Whether it holds negative values, as floats do too."""
    return element.value[0] == "i" or is_float(element)


def byte_size(element: ElementType) -> int:
    return 1 if element is ElementType.bool else int(element.value.lstrip("iubf")) // 8
