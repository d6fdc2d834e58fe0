"""Finds a target by name or path, and reads it strictly."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from meshc.errors import MeshcError, did_you_mean
from meshc.spec.faults import Fault
from meshc.targets import values
from meshc.targets.array import read_array
from meshc.targets.chip import read_chip
from meshc.targets.entries import Entry, read_entries
from meshc.targets.intrinsics import read_intrinsics
from meshc.targets.keys import values_by_key
from meshc.targets.mesh import ONE_CHIP, read_mesh, read_pcie_rates
from meshc.targets.origins import with_origin
from meshc.targets.overrides import (
    Overrides,
    blamed_on,
    chips_within_shape,
    overridden,
    parse_overrides,
)
from meshc.targets.target import FORMATS, Quirk, Target

VERSION = 1
BUILT_IN = Path(__file__).parent


def target_names() -> list[str]:
    """The targets that ship with meshc."""
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def load_target(source: str | os.PathLike[str] | Target, overrides: Overrides = ()) -> Target:
    """Takes a built-in name, a path, or a target that is loaded already.

    `overrides` are those of `--set`. A target that differs from the built-in ones says so.
    """
    changes = parse_overrides(overrides)
    if isinstance(source, Target):
        if changes:
            raise MeshcError(
                f"--set changes a target's file; give the name or path of {source.name}"
            )
        return source

    path = target_file(source)
    root = read_entries(path)
    target = unset = _read_target(root, path)
    if changes:
        try:
            edits = chips_within_shape(unset, changes) | changes
            target = _read_target(overridden(root, edits, values_by_key(unset)), path)
        except Fault as fault:
            raise blamed_on(changes, fault) from None
    elif path.parent == BUILT_IN:
        return target
    return with_origin(target, unset, _built_in())


@cache
def _built_in() -> dict[str, Target]:
    return {name: load_target(name) for name in target_names()}


def _read_target(root: Entry, path: Path) -> Target:
    # The version is checked first, so that a newer file's keys are not called unknown.
    if version := root.get("version"):
        values.check_version(version, VERSION)
    if root.get("array"):
        return _array_target(root, path)

    fields = root.fields(
        ("version", "chip"), optional=("name", "summary", "mesh", "formats", "intrinsics", "quirks")
    )
    quirks = fields["quirks"].items if "quirks" in fields else []
    intrinsics = read_intrinsics(fields["intrinsics"]) if "intrinsics" in fields else ()
    mesh = read_mesh(fields["mesh"]) if "mesh" in fields else ONE_CHIP

    return Target(
        name=(fields["name"].text if "name" in fields else "") or path.stem,
        summary=fields["summary"].text if "summary" in fields else "",
        chip=read_chip(fields["chip"], intrinsics),
        formats=_formats(fields["formats"]) if "formats" in fields else tuple(FORMATS),
        quirks=frozenset(Quirk(values.word(quirk, Quirk)) for quirk in quirks),
        mesh=mesh,
        pcie_rates=read_pcie_rates(fields["mesh"], mesh) if "mesh" in fields else (),
    )


def target_file(name_or_path: str | os.PathLike[str]) -> Path:
    """The file of a target.

    A built-in name wins over a file of the same name, which `./NAME` reaches.
    """
    text, names = os.fspath(name_or_path), target_names()
    if isinstance(name_or_path, str) and text.strip().casefold() in names:
        return BUILT_IN / f"{text.strip().casefold()}.yaml"

    with suppress(OSError, RuntimeError):
        if text and (path := Path(text).expanduser()).exists():
            return path
    raise MeshcError(
        f"the target '{text}' is neither a file nor one of {', '.join(names)}"
        + did_you_mean(Path(text).stem, names)
    )


def _array_target(root: Entry, path: Path) -> Target:
    fields = root.fields(("version", "array"), optional=("name", "summary", "formats"))
    for format in fields["formats"].items if "formats" in fields else ():
        values.word(format, ["bf16"])

    hardware = read_array(fields["array"])
    return Target(
        name=(fields["name"].text if "name" in fields else "") or path.stem,
        summary=fields["summary"].text if "summary" in fields else "",
        chip=hardware.chip,
        formats=("bf16",),
        core_array=hardware,
    )


def _formats(entry: Entry) -> tuple[str, ...]:
    formats = tuple(dict.fromkeys(values.word(item, FORMATS) for item in entry.items))
    if not formats:
        entry.refuse(f"a target needs at least one of {', '.join(FORMATS)}")
    if "bf16" not in formats and not {"f32", "f16"}.issuperset(formats):
        entry.refuse(
            "masks and biases cannot use so narrow a format and fall back to bf16; add bf16"
        )
    return formats
