"""The inputs that a model itself keeps on the device: its parameters and its caches."""

from collections.abc import Mapping

from xdsl.dialects.builtin import DictionaryAttr, StringAttr

from meshc.ir.function import Function

_KEY = "declared_state"


def declared_state(function: Function) -> dict[str, str]:
    """The output that overwrites each such input, or an empty name for a parameter."""
    attribute = function.op.attributes.get(_KEY)
    entries = attribute.data.items() if isinstance(attribute, DictionaryAttr) else ()
    return {name: output.data for name, output in entries if isinstance(output, StringAttr)}


def declare_state(function: Function, outputs: Mapping[str, str]) -> None:
    """Makes inputs state or resident, unless `--state` or `--resident` speaks of them."""
    function.op.attributes.pop(_KEY, None)
    if entries := {name: StringAttr(output) for name, output in outputs.items()}:
        function.op.attributes[_KEY] = DictionaryAttr(entries)
