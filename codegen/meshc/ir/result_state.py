"""State that only keeps a result on the device until the host asks for it, as logits do.

Precision rules treat it as an activation, whatever format they give to other state.
"""

from collections.abc import Iterable

from meshc.ir.program import Program
from meshc.ir.string_attributes import set_string_list, string_list

_KEY = "meshc.result_state"


def set_result_state(program: Program, names: Iterable[str]) -> None:
    set_string_list(program.module, _KEY, names)


def result_state(program: Program) -> set[str]:
    return set(string_list(program.module, _KEY))
