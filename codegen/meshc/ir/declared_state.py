"""The inputs that a model itself keeps on the device: its parameters and its caches."""

from collections.abc import Mapping

from xdsl.dialects.builtin import UnitAttr

from meshc.ir.function import Function
from meshc.ir.string_attributes import set_string_list, set_string_table, string_list, string_table

_KEY = "declared_state"
_SHARED = "shares_declared_state"
_ARGUMENTS = "declared_arguments"


def declared_state(function: Function) -> dict[str, str]:
    """The output that overwrites each such input, or an empty name for a parameter."""
    return string_table(function.op, _KEY)


def declare_state(function: Function, outputs: Mapping[str, str]) -> None:
    """Makes inputs state or resident, unless `--state` or `--resident` speaks of them."""
    set_string_table(function.op, _KEY, outputs)


def settle_declared_state(function: Function) -> None:
    """Replaces the declarations by a list of all inputs, before some of them become state."""
    if function.op.attributes.pop(_KEY, None):
        set_string_list(function.op, _ARGUMENTS, function.inputs)


def declared_arguments(function: Function) -> list[str]:
    """The inputs and the state in the model's order, if the model has declared any state."""
    return string_list(function.op, _ARGUMENTS)


def shares_state(function: Function) -> bool:
    """Whether a tensor that it declares is also the one of that name in other such functions."""
    return _SHARED in function.op.attributes


def share_state(function: Function) -> None:
    function.op.attributes[_SHARED] = UnitAttr()
