"""The inputs that a model itself keeps on the device: its parameters and its caches."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr, UnitAttr

from meshc.ir.function import Function

_KEY = "declared_state"
_SHARED = "shares_declared_state"
_ARGUMENTS = "declared_arguments"


def declared_state(function: Function) -> dict[str, str]:
    """The output that overwrites each such input, or an empty name for a parameter."""
    attribute = function.op.attributes.get(_KEY)
    entries = attribute.data.items() if isinstance(attribute, DictionaryAttr) else ()
    return {name: output.data for name, output in entries if isinstance(output, StringAttr)}


def declare_state(function: Function, outputs: Mapping[str, str]) -> None:
    """Makes inputs state or resident, unless `--state` or `--resident` speaks of them."""
    if entries := {name: StringAttr(output) for name, output in outputs.items()}:
        function.op.attributes[_KEY] = DictionaryAttr(entries)


def settle_declared_state(function: Function) -> None:
    """Replaces the declarations by a list of all inputs, before some of them become state."""
    if function.op.attributes.pop(_KEY, None):
        function.op.attributes[_ARGUMENTS] = ArrayAttr(map(StringAttr, function.inputs))


def declared_arguments(function: Function) -> list[str]:
    """The inputs and the state in the model's order, if the model has declared any state."""
    attribute = function.op.attributes.get(_ARGUMENTS)
    entries = attribute.data if isinstance(attribute, ArrayAttr) else ()
    return [entry.data for entry in entries if isinstance(entry, StringAttr)]


def shares_state(function: Function) -> bool:
    """Whether a tensor that it declares is also the one of that name in other such functions."""
    return _SHARED in function.op.attributes


def share_state(function: Function) -> None:
    function.op.attributes[_SHARED] = UnitAttr()
