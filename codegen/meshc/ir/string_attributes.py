"""Lists and tables of strings, in which a module or a function keeps what is known about it."""

from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, StringAttr
from xdsl.ir import Operation


def string_list(op: Operation, key: str) -> list[str]:
    attribute = op.attributes.get(key)
    entries = attribute.data if isinstance(attribute, ArrayAttr) else ()
    return [entry.data for entry in entries if isinstance(entry, StringAttr)]


def set_string_list(op: Operation, key: str, strings: Iterable[str]) -> None:
    op.attributes[key] = ArrayAttr(map(StringAttr, strings))


def string_table(op: Operation, key: str) -> dict[str, str]:
    attribute = op.attributes.get(key)
    entries = attribute.data.items() if isinstance(attribute, DictionaryAttr) else ()
    return {name: entry.data for name, entry in entries if isinstance(entry, StringAttr)}


def string_in_table(op: Operation, key: str, name: str) -> str | None:
    """One entry, without reading the others."""
    attribute = op.attributes.get(key)
    entry = attribute.data.get(name) if isinstance(attribute, DictionaryAttr) else None
    return entry.data if isinstance(entry, StringAttr) else None


def set_string_table(op: Operation, key: str, table: Mapping[str, str]) -> None:
    """An empty table leaves no attribute."""
    if table:
        op.attributes[key] = DictionaryAttr({name: StringAttr(x) for name, x in table.items()})
    else:
        op.attributes.pop(key, None)
