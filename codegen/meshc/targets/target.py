"""What the compiler knows about the hardware."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from meshc.targets.gateways import gateway_of
from meshc.targets.mesh import ONE_CHIP
from meshc.targets.submeshes import chips_of
from meshc_dialects.array import CoreArray
from meshc_dialects.meshc import Chip, ChipPosition, DataFormat, Mesh, Submesh

FORMATS: Mapping[str, DataFormat] = {
    "f32" if format == DataFormat.Native else str(format): format for format in DataFormat
}
"""The number formats by the names that targets and `--dtype` use."""


class Quirk(StrEnum):
    """A restriction of some hardware or its library to work around, or a flaw to reproduce."""

    SINGLE_STEP_LAYOUT_CHANGES = "single_step_layout_changes"
    RANK_4_COLLECTIVES = "rank_4_collectives"
    MINUS_ONE_FLAW = "minus_one_flaw"


@dataclass(frozen=True)
class Origin:
    """The built-in target that another comes from, and the keys in which they differ."""

    name: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Target:
    name: str
    summary: str
    chip: Chip
    formats: tuple[str, ...]
    """Its number formats, as keys of FORMATS."""

    quirks: frozenset[Quirk] = frozenset()
    mesh: Mesh = ONE_CHIP

    core_array: CoreArray | None = None
    """The hardware of an array target, whose `chip` then describes its cores."""

    pcie_rates: tuple[tuple[ChipPosition, float], ...] = ()
    """The rate in GB/s of each chip whose link to the host differs from that of `chip`."""

    origin: Origin | None = None

    def chip_in(self, submesh: Submesh) -> Chip:
        """The chip, with the slowest PCIe rate of a submesh, whose chips work in step."""
        rates, usual = dict(self.pcie_rates), self.chip.pcie_gb_per_s
        slowest = min(rates.get(gateway_of(chip, self.mesh), usual) for chip in chips_of(submesh))
        return replace(self.chip, pcie_gb_per_s=slowest)
