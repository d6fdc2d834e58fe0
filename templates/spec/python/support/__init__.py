"""What every generated dialect builds on."""

from . import numerics
from .accessors import AttributeValue, OperandValue, ResultValue
from .arithmetic import (
    ceil_div,
    fit,
    guarded,
    max_of,
    min_of,
    narrow,
    present,
    prod,
    range_of,
    sum_of,
)
from .definitions import OpDefinition, TensorDefinition
from .elements import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    ElementType,
    byte_size,
    is_float,
    is_integer,
    is_signed,
)
from .enums import SpelledEnum, SpelledFlags
from .kinds import (
    BOOL,
    ELEMENT_TYPE,
    FLOAT,
    INT,
    STRING,
    EnumOf,
    Kind,
    ListOf,
    OptionalOf,
    Parameter,
)
from .messages import VerifyError, failure, to_string
from .numerics import Array
from .ops import SpecOp
from .properties import PropertiesAttr
from .records import OneOf, Record, RecordAttr, RecordOf
from .signature import Signature, checked_shape, expect_type
from .tensors import TensorType, from_xdsl, to_xdsl, type_of

__all__ = [
    "BOOL",
    "ELEMENT_TYPE",
    "FLOAT",
    "FLOATS",
    "INT",
    "INTEGERS",
    "NUMBERS",
    "STRING",
    "Array",
    "AttributeValue",
    "ElementType",
    "EnumOf",
    "Kind",
    "ListOf",
    "OneOf",
    "OpDefinition",
    "OperandValue",
    "OptionalOf",
    "Parameter",
    "PropertiesAttr",
    "Record",
    "RecordAttr",
    "RecordOf",
    "ResultValue",
    "Signature",
    "SpecOp",
    "SpelledEnum",
    "SpelledFlags",
    "TensorDefinition",
    "TensorType",
    "VerifyError",
    "byte_size",
    "ceil_div",
    "checked_shape",
    "expect_type",
    "failure",
    "fit",
    "from_xdsl",
    "guarded",
    "is_float",
    "is_integer",
    "is_signed",
    "max_of",
    "min_of",
    "narrow",
    "numerics",
    "present",
    "prod",
    "range_of",
    "sum_of",
    "to_string",
    "to_xdsl",
    "type_of",
]
