"""The values with which state starts, where a model gives it others than zeros."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, StringAttr

from meshc.ir.arrays import Array
from meshc.ir.function import Function

_KEY = "initial_state"


def set_initial_state(function: Function, arrays: Mapping[str, Array]) -> None:
    """Records the values of inputs that will become state. Zeros need no record."""
    plain = {name: np.ascontiguousarray(array).reshape(-1) for name, array in arrays.items()}
    entries = {
        name: StringAttr(base64.b64encode(array.tobytes()).decode())
        for name, array in plain.items()
        if array.view(np.uint8).any()
    }
    if entries:
        function.op.attributes[_KEY] = DictionaryAttr(entries)


def initial_bytes(functions: Iterable[Function], state: str) -> bytes | None:
    """The row-major bytes with which a tensor of the state starts, or None for zeros."""
    for function in functions:
        attribute = function.op.attributes.get(_KEY)
        entries = attribute.data if isinstance(attribute, DictionaryAttr) else {}
        if isinstance(text := entries.get(state.removeprefix(f"{function.name}/")), StringAttr):
            return base64.b64decode(text.data)
    return None
