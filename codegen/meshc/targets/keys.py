"""A target's values by their dotted keys, as its file spells them."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from meshc.targets.intrinsics import TILE_PRODUCT
from meshc.targets.target import Target
from meshc_dialects.array import CoreArray
from meshc_dialects.meshc import ChipPosition, Grid, NocNode

CALIBRATED = "chip.timing.calibrated"

_FOLLOW = {
    "chip.grid": ("chip.noc", "chip.core_xs", "chip.core_ys"),
    "chip.dram_banks": ("chip.noc",),
    "mesh.shape": ("mesh.pcie", "mesh.pcie_rates"),
}
"""The positions that the loader adapts to a key, which are no changes of their own then."""


def values_by_key(target: Target) -> dict[str, Any]:
    """Every key that a file of this kind may have, whether this one has it or not."""
    if target.core_array:
        return _array_values(target.core_array) | {"formats": target.formats}

    values = dict(_flattened("chip", target.chip)) | dict(_flattened("mesh", target.mesh))
    intrinsics = values.pop("chip.intrinsics") or (TILE_PRODUCT,)
    return values | {
        "mesh.pcie_rates": target.pcie_rates,
        "formats": target.formats,
        "intrinsics": intrinsics,
        "quirks": target.quirks,
    }


def differing_keys(first: Target, second: Target) -> tuple[str, ...]:
    ours, theirs = values_by_key(first), values_by_key(second)
    keys = [key for key, value in ours.items() if value != theirs.get(key)]
    left_out = {CALIBRATED, *(other for key in keys for other in _FOLLOW.get(key, ()))}
    return tuple(key for key in keys if key not in left_out)


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if is_dataclass(value) and not isinstance(value, Grid | NocNode | ChipPosition):
        for field in fields(value):
            yield from _flattened(f"{key}.{field.name}", getattr(value, field.name))
    else:
        yield key, value


def _array_values(array: CoreArray) -> dict[str, Any]:
    chip = array.chip
    own = {
        key: value
        for key, value in _flattened("array", array)
        if not key.startswith("array.chip.") and key != "array.shim.memory_bytes"
    }
    return {
        "array.grid": chip.grid,
        "array.clock_ghz": chip.clock_ghz,
        "array.stream_bytes_per_cycle": chip.timing.transfer_bytes_per_cycle,
        "array.dram_bytes": chip.dram_bank_bytes,
        "array.dram_gb_per_s": chip.dram_bank_gb_per_s,
        "array.intrinsics": chip.intrinsics,
    } | own
