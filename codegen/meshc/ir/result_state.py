"""State that only keeps a result on the device until the host asks for it, as logits do.

Precision rules treat it as an activation, whatever format they give to other state.
"""

from collections.abc import Iterable

from xdsl.dialects.builtin import ArrayAttr, StringAttr

from meshc.ir.program import Program

_KEY = "meshc.result_state"


def set_result_state(program: Program, names: Iterable[str]) -> None:
    program.module.attributes[_KEY] = ArrayAttr(StringAttr(name) for name in names)


def result_state(program: Program) -> set[str]:
    attribute = program.module.attributes.get(_KEY)
    names = attribute.data if isinstance(attribute, ArrayAttr) else ()
    return {name.data for name in names if isinstance(name, StringAttr)}
