"""Combines `--precision` with `--dtype`, `--weights` and `--fidelity`, for one target."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from meshc.errors import MeshcError, Note, choice_among, did_you_mean, printable
from meshc.precision.model import CHOICES, ROLES, Precision, PrecisionRule, Settings
from meshc.precision.reader import precision_from, read_precision
from meshc.precision.shipped import RECIPES, load_recipe, recipe_name
from meshc.targets import FORMATS, Target
from meshc.targets.intrinsics import TILE_PRODUCT, offered_by
from meshc_dialects.meshc import DataFormat, MathFidelity

PrecisionSource: TypeAlias = str | Path | Mapping[str, Any] | Precision
"""A recipe's name, a file, a dict in the form of a file, or rules that are read already."""

_NAMES = {format: name for name, format in FORMATS.items()}


def load_precision(
    source: PrecisionSource | None = None,
    target: Target | None = None,
    *,
    dtype: str | None = None,
    weights: str | None = None,
    fidelity: str | None = None,
    arithmetic: str | None = None,
    accumulator: str | None = None,
) -> Precision:
    """The rules in order: `dtype`, the source's default, the other options, and its patterns."""
    precision = _read(source)
    defaults = list(precision.defaults)
    if dtype:
        format = parse_format(dtype, "--dtype", target)
        # f8 is for what products read. State is written too, and so stays wider.
        state = DataFormat.Bf16 if format == DataFormat.F8 else format
        settings = Settings(activations=format, weights=format, state=state)
        defaults.insert(0, PrecisionRule("", settings, f"--dtype {dtype}"))
        if settings.given().keys() <= precision.default.given().keys():
            message = f"--dtype {dtype} changes nothing, since {precision.origin} gives all formats"
            warnings.warn(Note(printable(message)), stacklevel=2)
    if weights:
        settings = Settings(weights=parse_format(weights, "--weights", target))
        defaults.append(PrecisionRule("", settings, f"--weights {weights}"))
    for key, text in {
        "fidelity": fidelity,
        "arithmetic": arithmetic,
        "accumulator": accumulator,
    }.items():
        if text:
            value = CHOICES[key][choice_among(CHOICES[key], f"--{key}", text)]
            defaults.append(PrecisionRule("", Settings(**{key: value}), f"--{key} {text}"))

    if target:
        for rule in (*defaults, *precision.nodes):
            _check(rule, target)
    return replace(precision, defaults=tuple(defaults))


def operand_format(target: Target) -> str:
    """The format in which the target's products read f32: the one that keeps most of its range."""
    widest = (format for format in ("f32", "bf16", "f16") if format in target.formats)
    return next(widest, target.formats[0])


def parse_format(text: str, option: str, target: Target | None = None) -> DataFormat:
    choices = target.formats if target else list(FORMATS)
    if (name := str(text).casefold()) not in choices:
        known = f"{target.name} has only the formats" if target else "the formats are"
        raise MeshcError(
            f"{option} {text}: {known} {', '.join(choices)}{did_you_mean(name, choices)}"
        )
    return FORMATS[name]


def _read(source: PrecisionSource | None) -> Precision:
    if source is None or isinstance(source, Precision):
        return source or Precision()
    if isinstance(source, Mapping):
        return precision_from(source)
    if name := recipe_name(source):
        return load_recipe(name)
    if not isinstance(source, str | os.PathLike):
        raise MeshcError(f"precision takes a file, a recipe's name or a dict, not {source!r}")

    if not os.access(source, os.F_OK):
        cure = f"; give a YAML file, or one of the recipes {', '.join(RECIPES)}"
        if str(source).casefold() in FORMATS:
            cure = f"; for one format, use --dtype {source} or --weights {source}"
        hint = did_you_mean(str(source), RECIPES)
        raise MeshcError(f"--precision {source}: there is no such file{hint or cure}")
    return read_precision(Path(source))


def _check(rule: PrecisionRule, target: Target) -> None:
    """Any target can store f32, though not every one multiplies it."""
    for role in ROLES:
        format = getattr(rule.settings, role)
        is_stored = format == DataFormat.Native and role in ("activations", "state")
        if format is not None and not is_stored and _NAMES[format] not in target.formats:
            raise MeshcError(
                f"{rule.origin}: {role}: {target.name} has no {_NAMES[format]}; write rules with "
                f"its formats, {', '.join(target.formats)}"
            )

    has_phases = TILE_PRODUCT in offered_by(target.chip)
    if rule.settings.is_silicon and not has_phases:
        raise MeshcError(
            f"{rule.origin}: silicon arithmetic and its accumulator are those of Tenstorrent's "
            f"chips, which {target.name} is not; leave it out, or use a target such as n150"
        )
    if rule.settings.fidelity not in (None, MathFidelity.Exact) and not has_phases:
        raise MeshcError(
            f"{rule.origin}: fidelity sets the phases of {TILE_PRODUCT.intrinsic}, but "
            f"the matrix unit of {target.name} has none; leave it out"
        )
