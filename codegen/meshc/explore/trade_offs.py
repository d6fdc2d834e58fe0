"""Finds the points of a sweep that no other beats in both speed and hardware."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from meshc.explore.axes import Axis, Kind
from meshc.explore.points import Point, Request
from meshc.passes.mesh import available_chips
from meshc.targets.submeshes import chip_count

WORTHWHILE = 1.01
"""More hardware has to gain at least this factor."""

_WEIGHED = {
    *("target", "mesh", "mesh.shape", "mesh.links", "mesh.link_gb_per_s"),
    *("chip.grid", "chip.l1_bytes", "chip.dram_banks", "chip.dram_bank_bytes", "chip.clock_ghz"),
    *("chip.noc_bytes_per_cycle", "chip.dram_bank_gb_per_s", "chip.pcie_gb_per_s"),
    *("array.grid", "array.clock_ghz", "array.stream_bytes_per_cycle", "array.dram_bytes"),
    *("array.dram_gb_per_s", "array.core.memory_bytes"),
}
"""The keys whose price `hardware_of` knows."""

_FREE = {"level", "parallel", "submesh", "topology", "links", "data_tiled", "chunk", "batch"}
"""The keys that change only how the same hardware does the same work."""


def hardware_of(request: Request) -> dict[str, float]:
    """The resources of all the chips that a point may use."""
    target, chip = request.target, request.target.chip
    chips = chip_count(available_chips(target, request.options.mesh, None))
    cores, banks = chips * chip.grid.rows * chip.grid.columns, chips * len(chip.dram_banks)
    return {
        "chips": chips,
        "cores": cores,
        "l1_bytes": cores * chip.l1_bytes,
        "dram_bytes": banks * chip.dram_bank_bytes,
        "dram_gb_per_s": banks * chip.dram_bank_gb_per_s,
        "clock_ghz": chip.clock_ghz,
        "noc_bytes_per_cycle": chip.noc_bytes_per_cycle,
        "pcie_gb_per_s": chip.pcie_gb_per_s,
        "ethernet_gb_per_s": (chips > 1) * target.mesh.links * target.mesh.link_gb_per_s,
    }


def fixed_keys(axes: Sequence[Axis]) -> list[str]:
    """The keys that change the work, or have no known price. Rivals agree on them."""
    return [x.key for x in axes if x.kind == Kind.DIMENSION or x.name not in _WEIGHED | _FREE]


def mark_best(
    points: Sequence[Point], hardware: Sequence[dict[str, float]], axes: Sequence[Axis]
) -> None:
    keys = fixed_keys(axes)
    rivals: dict[Hashable, list[tuple[Point, list[float]]]] = defaultdict(list)
    for point, resources in zip(points, hardware, strict=True):
        if point.fits:
            rivals[tuple(point.values[key] for key in keys)].append((point, [*resources.values()]))

    for group in rivals.values():
        # In this order, whatever beats a point comes before it.
        group.sort(key=lambda pair: (pair[1], [-gain for gain in _gains(pair[0])]))
        costs = np.array([cost for _, cost in group])
        gains = np.array([_gains(point) for point, _ in group])
        kept = np.zeros(len(group), bool)
        for index, (point, _) in enumerate(group):
            cost, gain = costs[index], gains[index]
            is_cheaper = (costs <= cost).all(1) & (costs < cost).any(1)
            keeps_up = (gains * WORTHWHILE >= gain).all(1)
            is_faster = (costs == cost).all(1) & (gains >= gain).all(1) & (gains > gain).any(1)
            point.best = not (kept & (is_cheaper & keeps_up | is_faster)).any()
            kept[index] = point.best


def _gains(point: Point) -> list[float]:
    """More is better in each."""
    figures = point.figures
    if "tokens_per_s" not in figures:
        return [1 / max(figures["device_ns"], 1)]
    speeds = figures["tokens_per_s_per_user"], figures["tokens_per_s"]
    return [*speeds, 1 / figures["first_token_ns"], figures["max_context"]]
