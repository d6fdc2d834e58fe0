"""Compares a target with the built-in one that it comes from, so that an edit cannot hide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from meshc.targets.keys import differing_keys
from meshc.targets.target import Origin, Target

_TIMING = "chip.timing"
_MOST_NAMED = 3


def with_origin(target: Target, unset: Target, built_in: Mapping[str, Target]) -> Target:
    """Marks a target that differs from the built-in ones, whose calibration it then loses.

    `unset` is the same target before `--set`. The user's own name shows only what that changed.
    """
    peers = [each for each in built_in.values() if bool(each.core_array) == bool(target.core_array)]
    namesake = next((each for each in peers if each.name == target.name.casefold()), None)
    base = namesake or min(peers, key=lambda each: len(differing_keys(unset, each)))
    keys = differing_keys(target, base)

    if shown := keys if namesake else differing_keys(target, unset):
        target = replace(target, name=f"{target.name} (changed: {_listed(shown)})")
    if keys and (namesake or target.chip.timing.calibrated):
        target = replace(target, origin=Origin(base.name, _grouped(keys)))
    if target.chip.timing.calibrated and (keys or not base.chip.timing.calibrated):
        timing = replace(target.chip.timing, calibrated=False)
        target = replace(target, chip=replace(target.chip, timing=timing))
    return target


def _grouped(keys: Sequence[str]) -> tuple[str, ...]:
    """Many time constants, as in a file from another release, count as their section."""
    hardware = tuple(key for key in keys if not key.startswith(_TIMING))
    return (*hardware, _TIMING) if len(keys) - len(hardware) > _MOST_NAMED else tuple(keys)


def _listed(keys: Sequence[str]) -> str:
    keys = _grouped(keys)
    more = f" and {len(keys) - _MOST_NAMED} more" if len(keys) > _MOST_NAMED else ""
    return ", ".join(keys[:_MOST_NAMED]) + more
