"""The values with which state starts, where a model gives it others than zeros."""

import base64
from collections.abc import Iterable, Mapping

import numpy as np

from meshc.ir.arrays import Array
from meshc.ir.function import Function
from meshc.ir.string_attributes import set_string_table, string_in_table

_KEY = "initial_state"


def set_initial_state(function: Function, arrays: Mapping[str, Array]) -> None:
    """Records the values of inputs that will become state. Zeros need no record."""
    plain = {name: np.ascontiguousarray(array).reshape(-1) for name, array in arrays.items()}
    entries = {
        name: base64.b64encode(array.tobytes()).decode()
        for name, array in plain.items()
        if array.view(np.uint8).any()
    }
    set_string_table(function.op, _KEY, entries)


def initial_bytes(functions: Iterable[Function], state: str) -> bytes | None:
    """The row-major bytes with which a tensor of the state starts, or None for zeros."""
    for function in functions:
        if text := string_in_table(function.op, _KEY, state.removeprefix(f"{function.name}/")):
            return base64.b64decode(text)
    return None
