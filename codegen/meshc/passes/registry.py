"""Every pass by name, and the text in which `meshc opt` takes a list of them."""

from dataclasses import fields

from xdsl.utils import arg_spec
from xdsl.utils.exceptions import ArgSpecParseError, ParseError

from meshc.errors import MeshcError, did_you_mean
from meshc.ir.passes import Pass
from meshc.passes import array, graph, mesh, tile

PASSES: dict[str, type[Pass]] = {
    export.name: export
    for package in (graph, mesh, tile, array)
    for export in vars(package).values()
    if isinstance(export, type) and issubclass(export, Pass) and export is not Pass
}

GROUPS: dict[str, tuple[Pass, ...]] = {"graph": graph.GRAPH_PASSES, "design": array.DESIGN_PASSES}
"""Names that stand for several passes."""


def parse_pipeline(text: str) -> list[Pass]:
    """Reads xDSL's syntax: `name,name{option=value option="any text",item}`."""
    try:
        entries = list(arg_spec.parse_pipeline(text))
    except (ArgSpecParseError, ParseError) as error:
        where = str(error).partition("pass-pipeline")[2].partition("\n")[2].rstrip()
        raise MeshcError(
            "cannot read the passes; write them as NAME,NAME{OPTION=VALUE OPTION=VALUE}, and put "
            f"a value in double quotes unless it is one word or number\n{where}"
        ) from error
    return [step for entry in entries for step in _instantiate(entry)]


def _instantiate(entry: arg_spec.ArgSpec) -> tuple[Pass, ...]:
    name = entry.name
    if name in GROUPS:
        if entry.parameters:
            raise MeshcError(f"'{name}' stands for several passes, and takes no options")
        return GROUPS[name]

    if name not in PASSES:
        names = [*GROUPS, *sorted(PASSES)]
        hint = did_you_mean(name, names) or f"; the passes are {', '.join(names)}"
        raise MeshcError(f"there is no pass '{name}'{hint}")

    kind = PASSES[name]
    return (kind(**dict(_read_option(kind, *option) for option in entry.parameters.items())),)


def _read_option(
    kind: type[Pass], key: str, values: arg_spec.ParameterListType
) -> tuple[str, object]:
    """The field that an option sets, and its value in the type of that field's default."""
    options = {field.name.replace("_", "-"): field for field in fields(kind)}
    if key not in options:
        hint = did_you_mean(key, options) or f"; it has {', '.join(options) or 'none'}"
        raise MeshcError(f"{kind.name} has no option '{key}'{hint}")

    field, text = options[key], ",".join(map(str, values))
    if isinstance(field.default, tuple):
        return field.name, tuple(map(str, values))
    if not isinstance(field.default, int):
        return field.name, text
    if len(values) != 1 or not isinstance(values[0], int):
        raise MeshcError(f"{kind.name}: {key} takes an integer, not '{text}'")
    return field.name, values[0]
